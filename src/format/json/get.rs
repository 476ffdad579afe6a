//! SQL's `json_get`.

use crate::{
    base::excerpt,
    format::path::{Segment, parse},
};
use serde_json::value::RawValue;
use std::collections::HashMap;

/// The value at a path: a string's text, any other value's JSON, or `None` where it is null or missing.
pub(crate) fn json_get(json: &str, path: &str) -> Result<Option<String>, String> {
    let not_json = |_| format!("{} is not JSON", excerpt(json));
    let mut value: &RawValue = serde_json::from_str(json).map_err(not_json)?;
    for segment in parse(path)? {
        let inner = match segment {
            Segment::Key(key) => serde_json::from_str::<HashMap<String, &RawValue>>(value.get())
                .ok()
                .and_then(|mut map| map.remove(&key)),
            Segment::Index(index) => {
                serde_json::from_str::<Vec<&RawValue>>(value.get()).ok().and_then(|list| list.get(index).copied())
            }
        };
        let Some(inner) = inner else { return Ok(None) };
        value = inner;
    }
    match value.get() {
        "null" => Ok(None),
        text if text.starts_with('"') => serde_json::from_str(text).map_err(not_json),
        other => Ok(Some(other.to_owned())),
    }
}
