//! MongoDB's documents, which Debezium sends as texts of *extended JSON*.
//!
//! There, a value that JSON has no type for is an object such as `{"$oid": "…"}` or `{"$numberDecimal": "19.99"}`.

use super::{fault::Fault, json::parse_tree, raw::Raw, scalar::from_base64};
use crate::data::Value;

/// The member that identifies a document.
pub(super) const ID: &str = "_id";

pub(super) fn read_document(text: &str) -> Result<Raw<'static>, Fault> {
    Ok(plain(parse_tree(text.as_bytes())?))
}

/// The document that has only the id which a record's key has. `None` if the key is not that of a document.
pub(super) fn document_of_key(key: &Raw<'_>) -> Result<Option<Raw<'static>>, Fault> {
    match key.members() {
        [(name, id)]
            if name == "id"
                && let Some(text) = id.text() =>
        {
            Ok(Some(Raw::Map(vec![(ID.into(), read_document(text)?)])))
        }
        _ => Ok(None),
    }
}

/// A value with each such object in it replaced by what it stands for.
fn plain(value: Raw<'static>) -> Raw<'static> {
    match value {
        Raw::List(items) => Raw::List(items.into_iter().map(plain).collect()),
        Raw::Map(members) => {
            let object = Raw::Map(members.into_iter().map(|(name, value)| (name, plain(value))).collect());
            single_value(&object).map_or(object, Raw::Value)
        }
        single => single,
    }
}

fn single_value(object: &Raw<'_>) -> Option<Value<'static>> {
    let (name, value) = object.members().first()?;
    Some(match &**name {
        "$oid" | "$uuid" | "$symbol" => value.text()?.to_owned().into(),
        "$numberInt" | "$numberLong" | "$numberDouble" | "$numberDecimal" => {
            let text = value.text()?.to_owned();
            // NaN and the infinities are no JSON, and stay texts.
            let is_number = matches!(parse_tree(text.as_bytes()), Ok(Raw::Value(Value::Json(_))));
            if is_number { Value::Json(text.into()) } else { text.into() }
        }
        "$date" if let Some(millis) = value.int() => Value::Timestamp(millis.saturating_mul(1000)),
        "$date" => value.text()?.to_owned().into(),
        "$binary" => Value::Bytes(from_base64(value.member("base64").unwrap_or(value).text()?).ok()?.into()),
        _ => return None,
    })
}
