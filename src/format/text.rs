//! Writes one value as JSON or as plain text. Every format that has text uses these spellings.

use crate::data::{MICROS_A_DAY, Value, WRITABLE_MICROS, show_time};
use base64::{Engine, engine::general_purpose::STANDARD};
use chrono::{DateTime, Datelike, NaiveDate};
use serde::Serialize;

pub(super) const BARE_CARRIAGE_RETURNS: &str = "its lines end with a carriage return alone. Save it with LF or CRLF";

/// UTF-8 text without the mark that some editors put first.
#[inline]
pub(super) fn without_byte_order_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(text)
}

/// Writes a value as JSON. `quote_decimals` makes strings of decimals, for readers whose numbers are floats.
pub(crate) fn write_json(out: &mut Vec<u8>, value: &Value<'_>, quote_decimals: bool) {
    // Most values are their plain text, with or without quotes.
    let is_quoted = match value {
        Value::Null => return out.extend_from_slice(b"null"),
        Value::String(text) if needs_escapes(text) => return serialize(out, text),
        Value::Bytes(bytes) => return serialize(out, &STANDARD.encode(bytes)),
        Value::List(items) => return write_json_array(out, items, quote_decimals),
        Value::Bool(_) | Value::Int(_) | Value::Json(_) => false,
        Value::String(_) | Value::Date(_) | Value::Timestamp(_) => true,
        Value::Decimal(_) => quote_decimals,
        // JSON has no number for NaN or an infinity, and null would hide them.
        Value::Float(number) => !number.is_finite(),
    };
    if is_quoted {
        out.push(b'"');
    }
    write_plain(out, value);
    if is_quoted {
        out.push(b'"');
    }
}

/// Whether JSON escapes some character of a string. Unlike `any`, a fold has no early exit, so it can be vectorized.
#[inline(always)]
fn needs_escapes(text: &str) -> bool {
    text.bytes().fold(false, |found, byte| found | matches!(byte, b'"' | b'\\' | ..0x20))
}

fn write_json_array(out: &mut Vec<u8>, items: &[Value<'_>], quote_decimals: bool) {
    out.push(b'[');
    for (index, item) in items.iter().enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write_json(out, item, quote_decimals);
    }
    out.push(b']');
}

/// Writes a value with no quotes, as a Kafka key or a line of text has it. A null writes nothing.
pub(crate) fn write_plain(out: &mut Vec<u8>, value: &Value<'_>) {
    match value {
        Value::Null => {}
        Value::Bool(value) => serialize(out, value),
        Value::Int(number) => out.extend_from_slice(itoa::Buffer::new().format(*number).as_bytes()),
        Value::Float(number) if number.is_finite() => serialize(out, number),
        Value::Float(number) if number.is_nan() => out.extend_from_slice(b"NaN"),
        Value::Float(number) if *number > 0.0 => out.extend_from_slice(b"Infinity"),
        Value::Float(_) => out.extend_from_slice(b"-Infinity"),
        Value::String(text) | Value::Json(text) => out.extend_from_slice(text.as_bytes()),
        Value::Bytes(bytes) => out.extend_from_slice(bytes),
        Value::Decimal(number) => number.write(out),
        Value::Date(days) => write_date(out, *days),
        Value::Timestamp(micros) => write_time(out, *micros),
        Value::List(_) => write_json(out, value, false),
    }
}

fn write_date(out: &mut Vec<u8>, days: i32) {
    let text = match NaiveDate::from_epoch_days(days) {
        Some(date) => date.to_string(),
        // Arithmetic can reach days that no calendar names. They come out as the number that they are.
        None => days.to_string(),
    };
    out.extend_from_slice(text.as_bytes());
}

/// Writes what [`show_time`] gives, in a fraction of its time: RFC 3339 in UTC, with 0, 3 or 6 places.
fn write_time(out: &mut Vec<u8>, micros: i64) {
    let date = match DateTime::from_timestamp_micros(micros) {
        Some(instant) if WRITABLE_MICROS.contains(&micros) => instant.naive_utc().date(),
        _ => return out.extend_from_slice(show_time(micros).as_bytes()),
    };
    let year = date.year() as u32;
    let micros_of_day = micros.rem_euclid(MICROS_A_DAY);
    let seconds = (micros_of_day / 1_000_000) as u32;
    let fraction = (micros_of_day % 1_000_000) as u32;

    let mut text = *b"0000-00-00T00:00:00.000000";
    set_two_digits(&mut text, 0, year / 100);
    set_two_digits(&mut text, 2, year % 100);
    set_two_digits(&mut text, 5, date.month());
    set_two_digits(&mut text, 8, date.day());
    set_two_digits(&mut text, 11, seconds / 3600);
    set_two_digits(&mut text, 14, seconds / 60 % 60);
    set_two_digits(&mut text, 17, seconds % 60);
    set_two_digits(&mut text, 20, fraction / 10_000);
    set_two_digits(&mut text, 22, fraction / 100 % 100);
    set_two_digits(&mut text, 24, fraction % 100);

    let length = if fraction == 0 {
        "0000-00-00T00:00:00".len()
    } else if fraction.is_multiple_of(1000) {
        "0000-00-00T00:00:00.000".len()
    } else {
        text.len()
    };
    out.extend_from_slice(&text[..length]);
    out.push(b'Z');
}

#[inline(always)]
fn set_two_digits(text: &mut [u8], at: usize, number: u32) {
    text[at] = b'0' + (number / 10) as u8;
    text[at + 1] = b'0' + (number % 10) as u8;
}

/// Writes a string, a number or a boolean as JSON.
pub(super) fn serialize<T: Serialize + ?Sized>(out: &mut Vec<u8>, value: &T) {
    serde_json::to_writer(out, value).expect("a string or number always serializes into memory");
}

/// A value as parsed JSON. Decimals are strings there, since its numbers are floats.
pub(crate) fn to_json(value: &Value<'_>) -> serde_json::Value {
    let mut json = Vec::new();
    write_json(&mut json, value, true);
    serde_json::from_slice(&json).unwrap_or_else(|_| String::from_utf8_lossy(&json).into())
}
