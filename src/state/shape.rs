//! The shape of a state: what the manifest records of the bytes in its cells.
//!
//! A cell of aggregates has one *part* for each aggregate: its saved bytes. Parts are known by their position, so an
//! edit never moves or drops one. It *retires* the part, and adds a new one at the end if need be.

use super::stored_words::{
    AVG, FLOAT, KEYSPACE_SEPARATOR, REMOVED_CALL_PREFIX, REMOVED_FIELD_SUFFIX, WIDENED_CALL_PREFIX,
    WIDENED_FIELD_SUFFIX,
};
use crate::data::Type;
use serde::{Deserialize, Serialize};

/// The user's state that a stored one belongs to. `totals/ids` holds the elements of a field of `totals`.
pub(crate) fn users_name(stored: &str) -> &str {
    match stored.split_once(KEYSPACE_SEPARATOR) {
        Some((owner, _)) => owner,
        None => stored,
    }
}

/// A state's *shape* is all that the layout of its keys and cells depends on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StateShape {
    /// What else the cells depend on, such as a window's length. It is empty for plain aggregates.
    ///
    /// The text is stored and compared, so its wording must never change.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub kind: String,
    /// The name and the type of each field of the key.
    pub key: Vec<(String, String)>,
    /// The parts of a cell, in order. New ones join at the end, and older cells lack them. None ever leaves.
    pub aggregates: Vec<AggregateShape>,
}

/// The shape of one part. The manifests of early versions lack `input`, `compared` and `uncast`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct AggregateShape {
    /// The name of the field that has the aggregate's answer.
    pub field: String,
    /// The aggregate's call in its canonical spelling, such as `sum(amount)`.
    pub call: String,
    /// The type of the answer.
    #[serde(rename = "type")]
    pub ty: String,
    /// The [form](stored_form) of the values that the part saves or adds up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input: Option<String>,
    /// The forms of the values that the part saves only to compare them, as for an `ORDER BY`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub compared: Vec<String>,
    /// The call without the cast of its value to a decimal, if it has such a cast.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uncast: Option<String>,
}

/// What a part of a cell is for. A retired part is written empty, and only older cells have bytes in it.
///
/// A retired part says so in its `field` and `call`, and not in a key of its own. An early version of Tine would drop
/// such a key and misread the part, whereas it keeps these two and refuses them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    /// The part holds a field of the topology.
    Live,
    /// The part held a field before that was widened, and is converted when it is read. Its `type` is its input's.
    Widened,
    /// The part's field was removed, and it is skipped.
    Removed,
}

impl Role {
    fn field_suffix(self) -> &'static str {
        match self {
            Self::Live => "",
            Self::Widened => WIDENED_FIELD_SUFFIX,
            Self::Removed => REMOVED_FIELD_SUFFIX,
        }
    }

    fn call_prefix(self) -> &'static str {
        match self {
            Self::Live => "",
            Self::Widened => WIDENED_CALL_PREFIX,
            Self::Removed => REMOVED_CALL_PREFIX,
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
        if self.call.starts_with(WIDENED_CALL_PREFIX) {
            Role::Widened
        } else if self.call.starts_with(REMOVED_CALL_PREFIX) {
            Role::Removed
        } else {
            Role::Live
        }
    }

    /// The field and the call that the part had while it was live.
    pub fn origin(&self) -> (&str, &str) {
        (self.live_field(), self.live_call())
    }

    pub(super) fn live_field(&self) -> &str {
        self.field.strip_suffix(self.role().field_suffix()).unwrap_or(&self.field)
    }

    fn live_call(&self) -> &str {
        &self.call[self.role().call_prefix().len()..]
    }

    /// This part, marked with the role that an edit has retired it to.
    pub(super) fn retired(&self, role: Role) -> Self {
        let field = format!("{}{}", self.live_field(), role.field_suffix());
        let call = format!("{}{}", role.call_prefix(), self.live_call());
        Self { field, call, uncast: None, ..self.clone() }
    }

    /// Whether the part is, or was, a call of this function.
    pub(super) fn calls(&self, function: &str) -> bool {
        self.live_call().strip_prefix(function).is_some_and(|rest| rest.starts_with('('))
    }

    /// Input types count only where both sides have them, since an early version drops them.
    fn agrees_with(&self, other: &Self) -> bool {
        let has_same_input = self.input.is_none() || other.input.is_none() || self.input == other.input;
        let compares_alike = self.compared.is_empty() || other.compared.is_empty() || self.compared == other.compared;
        self.field == other.field && self.call == other.call && self.ty == other.ty && has_same_input && compares_alike
    }

    /// Whether the part is a live `avg` of ints or of floats, and does not say which. Only its cells can tell.
    pub fn is_mean_of_unknown_type(&self) -> bool {
        self.input.is_none() && self.role() == Role::Live && self.calls(AVG) && self.ty == FLOAT
    }
}
