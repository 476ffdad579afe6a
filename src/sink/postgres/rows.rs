//! Writes values as COPY reads them, and refuses those that their column could never take.

use crate::{
    base::excerpt,
    data::{Value, WRITABLE_MICROS},
    format::write_plain,
};
use std::io::Write;

pub(super) const NULL: &[u8] = b"\\N";
/// Postgres has no year 0.
const FIRST_MICROS: i64 = -62_135_596_800_000_000;

pub(super) enum Form {
    Plain,
    /// Of at most so many characters.
    Text(Option<usize>),
    Label(Vec<String>),
    Uuid,
    Json,
    Bytes,
    /// Up to this number.
    Int(i64),
    /// With at most so many before the point.
    Digits(i32),
    /// In steps of so many microseconds.
    Time(i64),
}

pub(in crate::sink) struct Rule {
    pub(super) form: Form,
    pub(super) is_array: bool,
    pub(super) is_required: bool,
}

impl Form {
    /// With nothing escaped.
    fn write(&self, out: &mut Vec<u8>, value: &Value<'_>) -> Result<(), String> {
        let start = out.len();
        if let Value::Bytes(bytes) = value {
            out.extend_from_slice(b"\\x");
            return bytes.iter().try_for_each(|byte| write!(out, "{byte:02x}")).map_err(|cause| cause.to_string());
        }
        write_plain(out, value);
        let (text, times) = (&out[start..], FIRST_MICROS..=*WRITABLE_MICROS.end());
        let string = || String::from_utf8_lossy(text);
        let refusal = match (self, value) {
            (Self::Text(_), _) if text.contains(&0) => "has a NUL, which text in Postgres can't",
            (Self::Text(Some(most)), _) if string().chars().count() > *most => "is longer than its column",
            (Self::Label(labels), _) if !labels.iter().any(|label| label.as_bytes() == text) => {
                "is no label of its column's enum"
            }
            (Self::Uuid, _) if apache_avro::Uuid::try_parse_ascii(text).is_err() || text.starts_with(b"u") => {
                "is not a UUID"
            }
            (Self::Json, _) if string().replace("\\\\", "").contains("\\u0000") => {
                "has a NUL, which JSON in Postgres can't"
            }
            (Self::Int(most), Value::Int(number)) if !(-most - 1..=*most).contains(number) => {
                "is too wide for its column"
            }
            (Self::Digits(most), _) if whole_digits(text) > *most => "is too wide for its column",
            (Self::Time(step), Value::Timestamp(micros)) if micros % step != 0 => "is finer than its column",
            (Self::Time(_), Value::Timestamp(micros)) if !times.contains(micros) => "is outside the years 1 to 9999",
            (Self::Time(_), Value::Date(days)) if !times.contains(&i64::from(*days).saturating_mul(86_400_000_000)) => {
                "is outside the years 1 to 9999"
            }
            _ => return Ok(()),
        };
        Err(format!("{} {refusal}", excerpt(text)))
    }
}

fn whole_digits(number: &[u8]) -> i32 {
    number.iter().skip_while(|byte| b"-0".contains(byte)).take_while(|byte| byte.is_ascii_digit()).count() as i32
}

/// Escapes what has been written from `start` on.
fn escape(out: &mut Vec<u8>, start: usize, is_special: impl Fn(u8) -> bool) {
    if out[start..].iter().any(|&byte| is_special(byte)) {
        for byte in out.split_off(start) {
            match byte {
                _ if !is_special(byte) => out.push(byte),
                ..b' ' => out.extend(format!("\\{byte:03o}").bytes()),
                _ => out.extend([b'\\', byte]),
            }
        }
    }
}

impl Rule {
    pub(super) fn write(&self, out: &mut Vec<u8>, value: &Value<'_>) -> Result<(), String> {
        let start = out.len();
        match value {
            Value::Null if self.is_required => return Err("it is null, which its column does not take".to_owned()),
            Value::Null => {
                out.extend_from_slice(NULL);
                return Ok(());
            }
            Value::List(items) if self.is_array => {
                out.push(b'{');
                for (index, item) in items.iter().enumerate() {
                    out.extend((index > 0).then_some(b','));
                    out.extend_from_slice(if item.is_null() { b"NULL" } else { b"\"" });
                    if !item.is_null() {
                        let start = out.len();
                        self.form.write(out, item)?;
                        escape(out, start, |byte| b"\"\\".contains(&byte));
                        out.push(b'"');
                    }
                }
                out.push(b'}');
            }
            _ => self.form.write(out, value)?,
        }
        escape(out, start, |byte| byte < b' ' || byte == b'\\');
        Ok(())
    }
}
