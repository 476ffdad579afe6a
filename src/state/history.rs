//! What a job's states were made of: where each spout began, and what the topology meant meanwhile.
//!
//! A replay needs the first to read the same input again, and the second to know whether it should come to the same.

use super::position::Position;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// A job that began under an earlier release has no entry for its spouts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct History {
    pub spouts: BTreeMap<String, Beginning>,
    /// By the name of each state, and by the label of each sink that has a key.
    pub results: BTreeMap<String, Provenance>,
    /// The signature of the topology that a recompute has switched to, until a daemon has run the shard.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub switched_to: Option<u32>,
}

/// What a spout has read, up to its position.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Beginning {
    /// It has read each record from here on, once.
    At(Position),
    Reset {
        /// How a reset has moved it.
        change: String,
        /// Where it began before that, unless it has gone back to earlier records.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        began: Option<Position>,
    },
}

/// How a state or a sink has come by its rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Provenance {
    /// What it meant when the job last started.
    #[serde(flatten)]
    pub meaning: StoredMeaning,
    /// It is *whole*: it has meant just that ever since its spouts began.
    pub is_whole: bool,
}

/// The hashes of a meaning, which the logical plan works out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredMeaning {
    pub rows: u32,
    pub fields: BTreeMap<String, u32>,
    pub pitfalls: u32,
    pub skips: bool,
}

impl Beginning {
    /// The spout has read no record before this.
    pub fn position(&self) -> Option<&Position> {
        match self {
            Self::At(began) => Some(began),
            Self::Reset { began, .. } => began.as_ref(),
        }
    }
}

impl History {
    pub fn is_empty(&self) -> bool {
        self.spouts.is_empty() && self.results.is_empty()
    }

    /// Whether a state or a sink is known not to be whole.
    pub fn is_partial(&self, result: &str) -> bool {
        self.results.get(result).is_some_and(|provenance| !provenance.is_whole)
    }
}

impl StoredMeaning {
    /// Whether the same input could give the two other rows, or other values in a field that both have.
    pub fn differs_from(&self, other: &Self) -> bool {
        let differs = |(name, hash): (&String, &u32)| other.fields.get(name).is_some_and(|others| others != hash);
        let skips_other_rows = (self.skips || other.skips) && self.pitfalls != other.pitfalls;
        self.rows != other.rows || skips_other_rows || self.fields.iter().any(differs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Golden: users' checkpoints hold this.
    #[test]
    fn stored_names() {
        let json = r#"{"spouts":{"a":{"at":7},"b":{"reset":{"change":"why","began":6}}},"results":{"s":{"rows":1,"fields":{"n":2},"pitfalls":3,"skips":false,"is_whole":true}},"switched_to":4}"#;
        let history: History = serde_json::from_str(json).unwrap();
        assert_eq!(history.spouts["a"], Beginning::At(Position::new(&7).unwrap()));
        assert_eq!(serde_json::to_string(&history).unwrap(), json);
    }
}
