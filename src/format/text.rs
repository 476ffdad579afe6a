//! Writes values as JSON, or as plain text.

use crate::data::{Value, WRITABLE_MICROS, show_time};
use base64::{Engine, engine::general_purpose::STANDARD};
use chrono::{DateTime, Datelike, NaiveDate};
use serde::Serialize;

pub(crate) fn write_json(out: &mut Vec<u8>, value: &Value<'_>, quote_decimals: bool) {
    let is_quoted = match value {
        Value::Null => return out.extend_from_slice(b"null"),
        Value::String(text) if text.bytes().fold(false, |any, byte| any | matches!(byte, b'"' | b'\\' | ..0x20)) => {
            return serialize(out, text);
        }
        Value::String(_) => true,
        Value::Bytes(bytes) => return serialize(out, &STANDARD.encode(bytes)),
        Value::List(items) => {
            out.push(b'[');
            for (index, item) in items.iter().enumerate() {
                if index > 0 {
                    out.push(b',');
                }
                write_json(out, item, quote_decimals);
            }
            return out.push(b']');
        }
        Value::Bool(_) | Value::Int(_) | Value::Json(_) => false,
        Value::Date(_) | Value::Timestamp(_) => true,
        Value::Decimal(_) => quote_decimals,
        // JSON has no number for these, and null would hide them.
        Value::Float(number) => !number.is_finite(),
    };
    out.extend(is_quoted.then_some(b'"'));
    write_plain(out, value);
    out.extend(is_quoted.then_some(b'"'));
}

/// Writes a value with no quotes, as a Kafka key or a line of text has it. Null is nothing.
pub(crate) fn write_plain(out: &mut Vec<u8>, value: &Value<'_>) {
    let mut text = |text: &str| out.extend_from_slice(text.as_bytes());
    match value {
        Value::Null => {}
        Value::Bool(value) => serialize(out, value),
        Value::Int(number) => text(itoa::Buffer::new().format(*number)),
        Value::Float(number) if number.is_finite() => serialize(out, number),
        Value::Float(number) if number.is_nan() => text("NaN"),
        Value::Float(number) => text(if *number > 0.0 { "Infinity" } else { "-Infinity" }),
        Value::String(value) | Value::Json(value) => text(value),
        Value::Bytes(bytes) => out.extend_from_slice(bytes),
        Value::Decimal(number) => number.write(out),
        // Arithmetic can reach days that no calendar names. They come out as the number they are.
        Value::Date(days) => {
            text(&NaiveDate::from_epoch_days(*days).map_or_else(|| days.to_string(), |day| day.to_string()))
        }
        Value::Timestamp(micros) => write_time(out, *micros),
        Value::List(_) => write_json(out, value, false),
    }
}

/// As [`show_time`], which takes several times as long.
fn write_time(out: &mut Vec<u8>, micros: i64) {
    let Some(day) = DateTime::from_timestamp_micros(micros).filter(|_| WRITABLE_MICROS.contains(&micros)) else {
        return out.extend_from_slice(show_time(micros).as_bytes());
    };
    let (day, of_day, mut text) =
        (day.naive_utc().date(), micros.rem_euclid(86_400_000_000), *b"0000-00-00T00:00:00.000000");
    let (seconds, fraction, year) = ((of_day / 1_000_000) as u32, (of_day % 1_000_000) as u32, day.year() as u32);
    let date = [(0, year / 100), (2, year % 100), (5, day.month()), (8, day.day())];
    let time = [(11, seconds / 3600), (14, seconds / 60 % 60), (17, seconds % 60)];
    let rest = [(20, fraction / 10_000), (22, fraction / 100 % 100), (24, fraction % 100)];
    for (at, pair) in date.into_iter().chain(time).chain(rest) {
        (text[at], text[at + 1]) = (b'0' + (pair / 10) as u8, b'0' + (pair % 10) as u8);
    }
    out.extend_from_slice(
        &text[..if fraction == 0 {
            19
        } else if fraction % 1000 == 0 {
            23
        } else {
            26
        }],
    );
    out.push(b'Z');
}

pub(super) fn serialize<T: Serialize + ?Sized>(out: &mut Vec<u8>, value: &T) {
    serde_json::to_writer(out, value).expect("a string or number always serializes into memory");
}

/// A value as parsed JSON. Decimals are strings there, since its numbers are floats.
pub(crate) fn to_json(value: &Value<'_>) -> serde_json::Value {
    let mut json = Vec::new();
    write_json(&mut json, value, true);
    serde_json::from_slice(&json).unwrap_or_else(|_| String::from_utf8_lossy(&json).into())
}
