//! A record's headers as JSON, which is how a field and a dead letter hold them.
//!
//! They are a list, since a name may repeat: `[{"key":"trace","value":"a1"},{"key":"id","value_base64":"AP8="}]`.

use super::text::write_json;
use crate::data::{Headers, Value, put_header};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde::Deserialize;
use std::borrow::Cow;

/// Bytes as text, if they are that. Postgres takes no NUL in text.
pub(crate) fn as_text(bytes: &[u8]) -> Option<&str> {
    std::str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'))
}

pub(crate) fn headers_to_json(headers: Headers<'_>) -> String {
    let mut json = Vec::with_capacity(128);
    json.push(b'[');
    for (index, (name, value)) in headers.enumerate() {
        if index > 0 {
            json.push(b',');
        }
        write_header(&mut json, name, value);
    }
    json.push(b']');
    String::from_utf8(json).expect("JSON is text")
}

fn write_header(json: &mut Vec<u8>, name: &[u8], value: Option<&[u8]>) {
    json.extend_from_slice(br#"{"key":"#);
    write_json(json, &Value::String(String::from_utf8_lossy(name)), false);
    let (label, value) = match value {
        None => (r#","value":"#, Value::Null),
        Some(bytes) if let Some(text) = as_text(bytes) => (r#","value":"#, text.into()),
        Some(bytes) => (r#","value_base64":"#, Value::Bytes(bytes.into())),
    };
    json.extend_from_slice(label.as_bytes());
    write_json(json, &value, false);
    json.push(b'}');
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct JsonHeader<'a> {
    #[serde(borrow)]
    key: Cow<'a, str>,
    #[serde(borrow)]
    value: Option<Text<'a>>,
    value_base64: Option<String>,
}

/// serde borrows a `Cow` only where it is a member itself.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// Appends those of the headers in some JSON whose names are wanted to a packed list.
pub(crate) fn put_json_headers(
    packed: &mut Vec<u8>,
    json: &str,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<(), String> {
    let headers: Vec<JsonHeader<'_>> = serde_json::from_str(json)
        .map_err(|cause| format!(r#"it is no list of headers such as [{{"key": "a", "value": "b"}}]: {cause}"#))?;
    for JsonHeader { key, value, value_base64 } in headers.iter().filter(|header| is_wanted(&header.key)) {
        let decoded = value_base64.as_ref().map(|text| STANDARD.decode(text)).transpose();
        let decoded = decoded.map_err(|_| "a header's `value_base64` is not base64")?;
        let text = value.as_ref().map(|Text(text)| text.as_bytes());
        put_header(packed, key.as_bytes(), text.or(decoded.as_deref()));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_come_back_from_json_as_they_were() {
        let mut packed = Vec::new();
        for value in [Some(&b"\"\xC3\xA9"[..]), Some(b""), None, Some(b"\xFF"), Some(b"\0")] {
            put_header(&mut packed, b"a", value);
        }
        let json = headers_to_json(Headers::new(&packed));
        let values =
            [r#"value":"\"é""#, r#"value":"""#, r#"value":null"#, r#"value_base64":"/w==""#, r#"value_base64":"AA==""#];
        assert_eq!(json, format!("[{}]", values.map(|value| format!(r#"{{"key":"a","{value}}}"#)).join(",")));
        let mut again = Vec::new();
        put_json_headers(&mut again, &json, |_| true).unwrap();
        assert_eq!(again, packed);
        assert_eq!(Headers::new(&packed).get("a"), Some(&b"\0"[..]));
    }
}
