//! The shape of a state: what the manifest records of the bytes in its cells.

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
}
