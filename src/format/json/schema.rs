//! The JSON Schema of what a sink writes, for a registry.

use crate::{data::Type, format::content::Content};
use serde_json::{Map, Value as Json, json};

/// An object has no other members than the fields, since only then does a registry call a new field compatible.
pub(in crate::format) fn json_schema(content: Content<'_>, quotes_decimals: bool) -> String {
    if let Some(field) = content.whole() {
        return of_type(&field.ty, quotes_decimals).to_string();
    }
    let properties: Map<String, Json> =
        content.fields.iter().map(|field| (field.name.clone(), of_type(&field.ty, quotes_decimals))).collect();
    let title = content.record_name();
    json!({"title": title, "type": "object", "properties": properties, "additionalProperties": false}).to_string()
}

fn of_type(ty: &Type, quotes_decimals: bool) -> Json {
    let name = match ty {
        Type::Json => return json!({}),
        Type::List(item) => return json!({"type": ["array", "null"], "items": of_type(item, quotes_decimals)}),
        // NaN and the infinities are texts.
        Type::Float => return json!({"type": ["number", "string", "null"]}),
        Type::Bool => "boolean",
        Type::Int => "integer",
        Type::Decimal(..) if !quotes_decimals => "number",
        Type::Decimal(..) | Type::String | Type::Bytes | Type::Date | Type::Timestamp => "string",
    };
    json!({"type": [name, "null"]})
}
