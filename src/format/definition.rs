//! All that a format says of how records become rows and rows records, as text.
//!
//! Checkpoints hold hashes of these texts, so what they are for a released format must never change. They leave out
//! where schemas come from, since a registry's address or a file's path may move.

use super::{
    field::InputField,
    input::{Format, Syntax},
    output::Encoding,
};
use crate::data::Type;
use serde_json::{Value as Json, json};

impl Format {
    /// What decides which rows there are.
    pub(crate) fn definition(&self) -> String {
        let payload = match &self.syntax {
            Syntax::Json => Encoding::Json,
            Syntax::Text => Encoding::Text,
            Syntax::Csv(options) => Encoding::Csv(options.clone()),
            Syntax::Avro(options) => Encoding::Avro(options.clone()),
            Syntax::Protobuf(options) => Encoding::Protobuf(options.clone()),
        };
        let key = Encoding::of_keys(&self.format_of_keys());
        let envelope = self.envelope.map(|envelope| envelope as u8);
        json!([payload.definition(), key.definition(), envelope, self.has_documents, self.skips_tombstones()])
            .to_string()
    }

    /// What decides the values of a field. It is the same for all types that hold those exactly.
    pub(crate) fn definition_of_field(&self, name: &str) -> String {
        let Some(field) = self.fields.iter().find(|field| field.name == name) else { return name.to_owned() };
        let InputField { from, ty, round, unit, format, timezone, encoding, .. } = field;
        let is_exact_number = matches!(ty, Type::Int | Type::Decimal(..)) && !round && encoding.is_none();
        let ty = if is_exact_number { "exact".to_owned() } else { kind_of(ty) };
        let unit = unit.map(|unit| unit as u8);
        let encoding = encoding.map(|encoding| encoding as u8);
        json!([from.as_deref().unwrap_or(name), ty, unit, format, timezone, encoding]).to_string()
    }

    /// Whether each field is read from the column at its own position. `is_file` decides whether CSV has a header by default.
    pub(crate) fn goes_by_position(&self, is_file: bool) -> bool {
        matches!(&self.syntax, Syntax::Csv(options) if options.lacks_names(is_file))
    }

    /// What else decides which records are bad.
    pub(crate) fn definition_of_limits(&self) -> String {
        let limits =
            |field: &InputField| (field.name.clone(), json!([field.ty.to_string(), field.required, field.round]));
        Json::Object(self.fields.iter().map(limits).collect()).to_string()
    }
}

/// A decimal's precision is only a limit.
fn kind_of(ty: &Type) -> String {
    match ty {
        Type::Decimal(_, scale) => format!("decimal with {scale} places"),
        other => other.to_string(),
    }
}

impl Encoding {
    pub fn definition(&self) -> Json {
        match self {
            Self::Json => json!("json"),
            Self::JsonSchema(_) => json!("json schema"),
            Self::Text => json!("text"),
            Self::Csv(options) => options.definition(),
            Self::Avro(_) => json!("avro"),
            Self::Protobuf(options) => json!(["protobuf", options.message]),
            Self::Int(bytes) => json!(bytes),
        }
    }
}
