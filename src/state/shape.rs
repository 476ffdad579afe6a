//! The shape of a state: what the manifest records of the bytes in its cells.

use crate::data::Type;
use serde::{Deserialize, Serialize};

/// In the name of a hidden state that holds when keys were last written. It comes and goes with a `ttl`.
pub(crate) const TTL_MARK: &str = "//ttl";

/// The user's state that a stored one belongs to. `totals/ids` holds the elements of a field of `totals`.
pub(crate) fn users_name(stored: &str) -> &str {
    stored.split_once('/').map_or(stored, |(name, _)| name)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StateShape {
    /// What else its cells depend on, such as a window's length. It is empty for aggregates.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub kind: String,
    /// Each field's name and type.
    pub key: Vec<(String, String)>,
    /// In the order of their parts in a cell. New ones join at the end, and older cells lack them.
    pub aggregates: Vec<AggregateShape>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct AggregateShape {
    pub field: String,
    pub call: String,
    #[serde(rename = "type")]
    pub ty: String,
    /// The [form](stored_form) of the values that it saves or adds up. A manifest of an early version lacks it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input: Option<String>,
    /// The forms of the values that it saves only to compare them, as for an `ORDER BY`. Such a manifest lacks these too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub compared: Vec<String>,
}

/// One name for all the types whose values are stored as the same bytes.
pub(crate) fn stored_form(ty: &Type) -> String {
    match ty {
        Type::Decimal(_, scale) => Type::Decimal(Type::MAX_DIGITS, *scale).to_string(),
        Type::Json | Type::Bytes => Type::String.to_string(),
        Type::List(item) => format!("list<{}>", stored_form(item)),
        other => other.to_string(),
    }
}

impl StateShape {
    /// Whether cells of either shape can be read as the other. One may have more parts, which older cells lack.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let mut parts = self.aggregates.iter().zip(&other.aggregates);
        self.kind == other.kind && self.key == other.key && parts.all(|(ours, theirs)| ours.agrees_with(theirs))
    }
}

impl AggregateShape {
    /// Input types count only where both sides have them, since an early version drops them.
    fn agrees_with(&self, other: &Self) -> bool {
        let has_same_input = self.input.is_none() || other.input.is_none() || self.input == other.input;
        let compares_alike = self.compared.is_empty() || other.compared.is_empty() || self.compared == other.compared;
        self.field == other.field && self.call == other.call && self.ty == other.ty && has_same_input && compares_alike
    }

    /// Whether it is an `avg` of ints or of floats, and does not say which. Only its cells can tell.
    pub fn is_mean_of_unknown_type(&self) -> bool {
        self.input.is_none() && self.call.starts_with("avg(") && self.ty == "float"
    }
}
