//! Looks a path up in JSON text, for SQL's `json_get`.

use crate::{
    base::excerpt,
    format::path::{self, Segment},
};
use serde_json::value::RawValue;
use std::collections::HashMap;

/// The value at a path: a string's text, any other value's JSON, or `None` where it is null or missing.
pub(crate) fn json_get(json: &str, path: &str) -> Result<Option<String>, String> {
    let not_json = || format!("{} is not JSON", excerpt(json));
    let mut value: &RawValue = serde_json::from_str(json).map_err(|_| not_json())?;
    for segment in path::parse(path)? {
        let Some(inner) = child(value, &segment) else { return Ok(None) };
        value = inner;
    }
    match value.get() {
        "null" => Ok(None),
        text if text.starts_with('"') => serde_json::from_str(text).map_err(|_| not_json()),
        other => Ok(Some(other.to_owned())),
    }
}

/// The member or item of a value. `None` if it is missing, or if the value is of another kind.
fn child<'a>(value: &'a RawValue, segment: &Segment) -> Option<&'a RawValue> {
    match segment {
        Segment::Key(key) => {
            let members: HashMap<String, &RawValue> = serde_json::from_str(value.get()).ok()?;
            members.get(key).copied()
        }
        Segment::Index(index) => {
            let items: Vec<&RawValue> = serde_json::from_str(value.get()).ok()?;
            items.get(*index).copied()
        }
    }
}
