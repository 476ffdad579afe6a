//! The shape of a state: what the manifest records of the bytes in its cells.

use crate::data::Type;
use serde::{Deserialize, Serialize};

/// In the name of a hidden state that holds when keys were last written. It comes and goes with a `ttl`.
pub(crate) const TTL_MARK: &str = "//ttl";

/// The kind of the hidden state that holds a distinct count's elements, before their type.
pub(crate) const ELEMENTS_OF: &str = "elements of ";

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
    /// In the order of their parts in a cell. New ones join at the end, and older cells lack them. None ever leaves.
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
    /// The call without the cast of its value to a decimal, if it has one. Such a manifest lacks this too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uncast: Option<String>,
}

/// What a part of a cell is for. One that an edit has retired is written empty, and only older cells have bytes in it.
///
/// A retired part says so in its `field` and `call`. Every version of Tine keeps those, and an early one refuses them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    Live,
    /// It held a field before that was widened, and is converted when it is read. Its `type` is its input's.
    Widened,
    /// Its field was removed, and it is skipped.
    Removed,
}

impl Role {
    /// What follows a part's field, and what precedes its call. Stored manifests hold these words.
    fn marks(self) -> (&'static str, &'static str) {
        match self {
            Self::Live => ("", ""),
            Self::Widened => (" (widened)", "widened: "),
            Self::Removed => (" (removed)", "removed: "),
        }
    }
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
    pub fn role(&self) -> Role {
        let retired = [Role::Widened, Role::Removed].into_iter().find(|role| self.call.starts_with(role.marks().1));
        retired.unwrap_or(Role::Live)
    }

    /// The field and the call that it had while it was live.
    pub fn origin(&self) -> (&str, &str) {
        let (suffix, prefix) = self.role().marks();
        (self.field.strip_suffix(suffix).unwrap_or(&self.field), &self.call[prefix.len()..])
    }

    pub(super) fn retired(&self, role: Role) -> Self {
        let (field, call) = self.origin();
        let (suffix, prefix) = role.marks();
        Self { field: format!("{field}{suffix}"), call: format!("{prefix}{call}"), uncast: None, ..self.clone() }
    }

    /// Whether it is a call of this function.
    pub(super) fn calls(&self, function: &str) -> bool {
        self.origin().1.strip_prefix(function).is_some_and(|rest| rest.starts_with('('))
    }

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
