//! A bad record as a JSON object, with its place, the cause, and all that it takes to send it again.

use crate::{
    base::Result,
    data::{Fields, Type, WRITABLE_MICROS, show_time},
    format::{BadRecord, Metadata, as_text},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde::Serialize;
use serde_json::value::RawValue;

/// How many of the first [`columns`] a table must have. It gets the others only if it has them.
pub(super) const NEEDED_COLUMNS: usize = 7;

/// The columns of a Postgres table of dead letters.
pub(super) fn columns() -> Result<Fields> {
    Fields::declared([
        ("error", Type::String),
        ("step", Type::String),
        ("source", Type::String),
        ("payload", Type::String),
        ("payload_base64", Type::String),
        ("partition", Type::Int),
        ("offset", Type::Int),
        ("key", Type::String),
        ("key_base64", Type::String),
        ("headers", Type::Json),
        ("timestamp", Type::Timestamp),
    ])
}

/// The letter of a record, in at most `limit` bytes. `None` if not even its place and its cause fit.
///
/// A record that was too large to be set aside would stop the job that `on_error` is to keep running. So its payload is cut
/// short, and its key and headers are left out if they alone are too large.
pub(super) fn dead_letter(step: &str, bad: &BadRecord<'_>, limit: usize) -> Option<Vec<u8>> {
    for metadata in [bad.metadata, None] {
        let mut kept = bad.payload.len();
        loop {
            let letter = DeadLetter::new(step, bad, metadata, kept);
            let json = serde_json::to_vec(&letter).expect("strings and numbers can always be written as JSON");
            if json.len() <= limit {
                return Some(json);
            }
            if kept == 0 {
                break;
            }
            kept = (kept / 2).min(limit / 2);
        }
    }
    None
}

#[derive(Serialize)]
struct DeadLetter<'a> {
    error: &'a str,
    step: &'a str,
    source: Option<&'a str>,
    partition: Option<i32>,
    offset: Option<i64>,
    #[serde(flatten)]
    payload: Payload<'a>,
    /// The size of the whole payload, where the letter lacks a part of the record.
    #[serde(skip_serializing_if = "Option::is_none")]
    truncated_from: Option<usize>,
    #[serde(flatten)]
    kafka: Option<KafkaParts<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Payload<'a> {
    Payload(Option<&'a str>),
    PayloadBase64(String),
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Key<'a> {
    Key(Option<&'a str>),
    KeyBase64(String),
}

#[derive(Serialize)]
struct KafkaParts<'a> {
    #[serde(flatten)]
    key: Key<'a>,
    headers: &'a RawValue,
    timestamp: Option<String>,
}

impl<'a> DeadLetter<'a> {
    /// A letter with the first `kept` bytes of the payload.
    fn new(step: &'a str, bad: &'a BadRecord<'_>, metadata: Option<&'a Metadata>, kept: usize) -> Self {
        let place = bad.place.as_ref();
        let is_whole = kept == bad.payload.len() && metadata.is_some() == bad.metadata.is_some();
        Self {
            error: &bad.cause,
            step,
            source: place.map(|place| &*place.origin.source),
            partition: place.and_then(|place| place.origin.partition),
            offset: place.map(|place| place.offset),
            payload: match as_text(bad.payload) {
                _ if bad.metadata.is_some_and(|metadata| metadata.is_tombstone) => Payload::Payload(None),
                Some(text) => Payload::Payload(Some(&text[..text.floor_char_boundary(kept)])),
                None => Payload::PayloadBase64(STANDARD.encode(&bad.payload[..kept])),
            },
            truncated_from: (!is_whole).then_some(bad.payload.len()),
            kafka: metadata.map(KafkaParts::new),
        }
    }
}

impl<'a> KafkaParts<'a> {
    fn new(metadata: &'a Metadata) -> Self {
        let micros = metadata.timestamp_ms.map(|ms| ms.saturating_mul(1000));
        Self {
            key: match &metadata.key {
                None => Key::Key(None),
                Some(bytes) if let Some(text) = as_text(bytes) => Key::Key(Some(text)),
                Some(bytes) => Key::KeyBase64(STANDARD.encode(bytes)),
            },
            headers: serde_json::from_str(&metadata.headers).expect("the decoder has written them as JSON"),
            timestamp: micros.filter(|micros| WRITABLE_MICROS.contains(micros)).map(show_time),
        }
    }
}
