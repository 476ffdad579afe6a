//! What the writers of Avro and Protobuf share to write JSON as nested values.

use super::{fault::FaultKind, json::parse_tree, raw::Raw, scalar::Scalar};
use crate::{
    base::excerpt,
    data::{Type, Value},
};

pub(super) fn parse(json: &str) -> Result<Raw<'static>, String> {
    parse_tree(json.as_bytes()).map_err(|fault| match fault.into_kind() {
        FaultKind::BadRecord { cause, .. } => cause,
        FaultKind::SchemaNotFetched => unreachable!("JSON has no schema"),
    })
}

/// A single value of JSON as one of a type. It must be of the kind that a sink writes for that type.
pub(super) fn single_value(json: &Raw<'_>, ty: &Type) -> Result<Value<'static>, String> {
    let is_of_kind = match json {
        Raw::Value(Value::Bool(_)) => *ty == Type::Bool,
        Raw::Value(Value::Json(_)) => matches!(ty, Type::Int | Type::Float | Type::Decimal(..)),
        Raw::Value(Value::String(_)) => !matches!(ty, Type::Bool | Type::Int),
        _ => false,
    };
    if !is_of_kind {
        return Err(misfit(json));
    }
    let scalar = Scalar::of(ty).map_err(|error| error.to_string())?;
    json.convert(ty, &scalar).map(Value::into_owned)
}

/// The text of a value for a member that is a string. Any other value is its JSON.
pub(super) fn text(json: &Raw<'_>) -> String {
    if let Some(text) = json.text() {
        return text.to_owned();
    }
    let mut bytes = Vec::new();
    json.write_json(&mut bytes);
    String::from_utf8_lossy(&bytes).into_owned()
}

#[cold]
pub(super) fn misfit(json: &Raw<'_>) -> String {
    let mut text = Vec::new();
    json.write_json(&mut text);
    format!("{} does not fit its place in the schema", excerpt(text))
}

/// Says inside which member a value is that does not fit.
pub(super) fn inside(name: &str) -> impl Fn(String) -> String {
    move |cause| format!("in {}: {cause}", excerpt(name))
}
