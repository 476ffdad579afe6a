//! Writes values as COPY's text format has them, and refuses those that their column could never take.

use crate::{
    base::excerpt,
    data::{MICROS_A_DAY, Value, WRITABLE_MICROS},
    format::write_plain,
};
use std::io::Write;

/// How COPY writes a null.
pub(super) const NULL: &[u8] = b"\\N";
/// The start of the year 1. Postgres has no year 0.
const FIRST_MICROS: i64 = -62_135_596_800_000_000;

/// Which values a column takes, or which items if it is an array.
pub(super) enum ColumnKind {
    /// The column takes every value of its field.
    Plain,
    Text {
        max_chars: Option<usize>,
    },
    Enum {
        labels: Vec<String>,
    },
    Uuid,
    Json,
    Bytes,
    /// A signed integer that is narrower than Tine's.
    Int {
        max: i64,
    },
    /// A `numeric` with so many digits before the point.
    Numeric {
        max_whole_digits: i32,
    },
    /// A date or a timestamp, in steps of so many microseconds.
    Time {
        step_micros: i64,
    },
}

/// How one field is written to its column.
pub(in crate::sink) struct Rule {
    pub(super) kind: ColumnKind,
    pub(super) is_array: bool,
    /// The column takes no null.
    pub(super) is_required: bool,
}

impl Rule {
    /// Whether its column takes a null, has no limit of its own, and keeps a record's milliseconds.
    pub fn takes_all_values(&self) -> bool {
        let is_limited =
            matches!(self.kind, ColumnKind::Text { max_chars: Some(_) } | ColumnKind::Uuid | ColumnKind::Enum { .. });
        let is_coarse = matches!(self.kind, ColumnKind::Time { step_micros: 1001.. });
        !self.is_required && !is_limited && !is_coarse
    }

    /// Writes one value of a line. An `Err` is why the column can never take it.
    pub(super) fn write(&self, out: &mut Vec<u8>, value: &Value<'_>) -> Result<(), String> {
        let start = out.len();
        match value {
            Value::Null if self.is_required => return Err("it is null, which its column does not take".to_owned()),
            Value::Null => {
                out.extend_from_slice(NULL);
                return Ok(());
            }
            Value::List(items) if self.is_array => self.write_array(out, items)?,
            _ => self.kind.write(out, value)?,
        }
        escape(out, start, |byte| byte < b' ' || byte == b'\\');
        Ok(())
    }

    /// Writes an array's literal, as in `{"a",NULL}`. It is yet to be escaped for COPY.
    fn write_array(&self, out: &mut Vec<u8>, items: &[Value<'_>]) -> Result<(), String> {
        out.push(b'{');
        for (index, item) in items.iter().enumerate() {
            if index > 0 {
                out.push(b',');
            }
            if item.is_null() {
                out.extend_from_slice(b"NULL");
                continue;
            }
            out.push(b'"');
            let start = out.len();
            self.kind.write(out, item)?;
            escape(out, start, |byte| byte == b'"' || byte == b'\\');
            out.push(b'"');
        }
        out.push(b'}');
        Ok(())
    }
}

impl ColumnKind {
    /// Writes a value that is not null, with nothing escaped.
    fn write(&self, out: &mut Vec<u8>, value: &Value<'_>) -> Result<(), String> {
        if let Value::Bytes(bytes) = value {
            out.extend_from_slice(b"\\x");
            for byte in bytes.iter() {
                write!(out, "{byte:02x}").map_err(|cause| cause.to_string())?;
            }
            return Ok(());
        }
        let start = out.len();
        write_plain(out, value);
        let text = &out[start..];
        match self.refusal(value, text) {
            Some(refusal) => Err(format!("{} {refusal}", excerpt(text))),
            None => Ok(()),
        }
    }

    /// Why the column can't take a value, which is written as `text`. The answer completes "The value …".
    fn refusal(&self, value: &Value<'_>, text: &[u8]) -> Option<&'static str> {
        let refusal = match (self, value) {
            (Self::Text { .. }, _) if text.contains(&0) => "has a NUL, which text in Postgres can't",
            (Self::Text { max_chars: Some(max) }, _) if count_chars(text) > *max => "is longer than its column",
            (Self::Enum { labels }, _) if !labels.iter().any(|label| label.as_bytes() == text) => {
                "is no label of its column's enum"
            }
            (Self::Uuid, _) if !is_uuid(text) => "is not a UUID",
            (Self::Json, _) if has_escaped_nul(text) => "has a NUL, which JSON in Postgres can't",
            (Self::Int { max }, Value::Int(number)) if !(-max - 1..=*max).contains(number) => {
                "is too wide for its column"
            }
            (Self::Numeric { max_whole_digits }, _) if whole_digits(text) > *max_whole_digits => {
                "is too wide for its column"
            }
            (Self::Time { step_micros }, Value::Timestamp(micros)) if micros % step_micros != 0 => {
                "is finer than its column"
            }
            (Self::Time { .. }, _) if is_out_of_range(value) => "is outside the years 1 to 9999",
            _ => return None,
        };
        Some(refusal)
    }
}

fn count_chars(text: &[u8]) -> usize {
    String::from_utf8_lossy(text).chars().count()
}

fn is_uuid(text: &[u8]) -> bool {
    // The library also reads the form `urn:uuid:…`, which Postgres does not.
    apache_avro::Uuid::try_parse_ascii(text).is_ok() && !text.starts_with(b"u")
}

fn has_escaped_nul(json: &[u8]) -> bool {
    // A backslash that is itself escaped starts no escape.
    String::from_utf8_lossy(json).replace("\\\\", "").contains("\\u0000")
}

/// How many digits a number has before its point, without leading zeros.
fn whole_digits(number: &[u8]) -> i32 {
    number.iter().skip_while(|byte| b"-0".contains(byte)).take_while(|byte| byte.is_ascii_digit()).count() as i32
}

/// Whether a value is a date or a timestamp outside the years 1 to 9999.
fn is_out_of_range(value: &Value<'_>) -> bool {
    let micros = match value {
        Value::Timestamp(micros) => *micros,
        Value::Date(days) => i64::from(*days).saturating_mul(MICROS_A_DAY),
        _ => return false,
    };
    !(FIRST_MICROS..=*WRITABLE_MICROS.end()).contains(&micros)
}

/// Puts a backslash before each special byte that has been written from `start` on. A control character goes in octal.
fn escape(out: &mut Vec<u8>, start: usize, is_special: impl Fn(u8) -> bool) {
    if !out[start..].iter().any(|&byte| is_special(byte)) {
        return;
    }
    for byte in out.split_off(start) {
        if !is_special(byte) {
            out.push(byte);
        } else if byte < b' ' {
            out.extend(format!("\\{byte:03o}").bytes());
        } else {
            out.extend([b'\\', byte]);
        }
    }
}
