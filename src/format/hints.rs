//! Says what the bytes of a record that can't be read seem to be, and which setting reads those.

use super::{
    avro::SINGLE_OBJECT_MARK,
    headers::as_text,
    input::{Format, Syntax},
    json::{DOCUMENTS, is_json},
    registry::split_schema_id,
    text::without_byte_order_mark,
};
use jiter::Jiter;
use memchr::memmem;

/// How some kinds of content start.
const MAGIC: [(&[u8], &str); 7] = [
    (b"Obj\x01", "It seems to be an Avro container file, which a file spout reads with `format: avro`"),
    (b"PAR1", "It seems to be Parquet, which Tine does not read. `from: $value` takes it as bytes"),
    (
        b"\x1F\x8B",
        "It seems to be gzipped. Have its producer use Kafka's own compression, or take it as bytes `from: $value`",
    ),
    (
        b"\x28\xB5\x2F\xFD",
        "It seems to be packed with zstd. Unpack it, or have its producer use Kafka's own compression",
    ),
    (b"\xAC\xED\0", "It seems to be a serialized Java object. `from: $value` takes it as bytes"),
    (b"\xFF\xFE", "It seems to be UTF-16. Have its producer write UTF-8"),
    (b"\xFE\xFF", "It seems to be UTF-16. Have its producer write UTF-8"),
];

/// A sentence about the payload of a bad record, if there is something to tell.
#[cold]
pub(super) fn of_payload(payload: &[u8], format: &Format) -> Option<String> {
    if let Some((_, hint)) = MAGIC.iter().find(|(magic, _)| payload.starts_with(magic)) {
        return Some((*hint).to_owned());
    }
    let framed = split_schema_id(payload).map(|(_, rest)| rest);
    let content = without_byte_order_mark(framed.unwrap_or(payload)).trim_ascii_start();
    let is_object = content.starts_with(b"{");
    let is_single_object = payload.starts_with(SINGLE_OBJECT_MARK);
    let hint = match &format.syntax {
        Syntax::Json if is_object || content.starts_with(b"[") => return of_json(content, format),
        _ if is_object && is_json(content) => "It seems to be JSON, which `format: json` reads",
        Syntax::Avro(options) if is_single_object && options.registry.is_none() => {
            "It seems to be in Avro's single-object encoding. If so, `schema` must be just the one that it was written with"
        }
        Syntax::Avro(_) | Syntax::Protobuf(_) => return None,
        _ if is_single_object => {
            "It seems to be in Avro's single-object encoding, which `format: {avro: {schema: FILE}}` reads"
        }
        _ if framed.is_some() => {
            "It seems to start with the id of a registry's schema. Write `format: {avro: {registry: URL}}`, or the same \
             with `protobuf`"
        }
        Syntax::Json if is_binary(payload) => {
            "It seems to be binary. Set `format` to `avro` or `protobuf`, or take it as bytes `from: $value`"
        }
        Syntax::Json if is_json(content) => "It is one value with no keys, which `from: $value` reads",
        Syntax::Json if !content.is_empty() => "If it is plain text, `format: text` or `format: csv` reads it",
        Syntax::Json | Syntax::Text | Syntax::Csv(_) => return None,
    };
    Some(hint.to_owned())
}

/// As [`of_payload`], for text that starts as an object or an array does.
fn of_json(json: &[u8], format: &Format) -> Option<String> {
    let has = |text: &str| memmem::find(json, text.as_bytes()).is_some();
    if let Some(word) = ["NaN", "Infinity"].into_iter().find(|word| has(word))
        && !is_json(json)
        && Jiter::new(json).with_allow_inf_nan().next_skip().is_ok()
    {
        return Some(format!(
            "It has a bare `{word}`, which JSON lacks. Have its producer write null, or \"{word}\" in quotes"
        ));
    }
    if json.starts_with(b"[") && !format.has_documents && is_json(json) {
        return Some(format!("For a row of each item of an array, write {DOCUMENTS}"));
    }
    if format.envelope.is_none() && has(r#""schema""#) && has(r#""payload""#) {
        let envelope = if has(r#""op""#) { "debezium" } else { "connect" };
        return Some(format!("It seems to have Kafka Connect's schema and types, which `envelope: {envelope}` reads"));
    }
    None
}

/// A sentence about a key that is not plain text. `None` if it is.
#[cold]
pub(super) fn of_key(key: &[u8]) -> Option<&'static str> {
    if !is_binary(key) {
        return is_quoted(key).then_some("It seems to be a string of JSON, which `key_format: json` reads");
    }
    Some(match key.len() {
        4 => "It seems to be a number of four bytes, which `key_format: int32` reads",
        8 => "It seems to be a number of eight bytes, which `key_format: int64` reads, or else Avro",
        _ if split_schema_id(key).is_some() => {
            "It seems to start with the id of a registry's schema. Write `key_format: {avro: {registry: URL}}`, or the \
             same with `protobuf`"
        }
        _ => "It seems to be binary. Give the spout a `key_format`, or the field the type `bytes`",
    })
}

pub(super) fn is_quoted(key: &[u8]) -> bool {
    key.starts_with(b"\"") && is_json(key)
}

pub(super) fn is_binary(bytes: &[u8]) -> bool {
    as_text(bytes).is_none_or(|text| text.contains(|c: char| c.is_ascii_control() && !c.is_ascii_whitespace()))
}
