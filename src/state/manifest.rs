//! What the stored cells mean and whose they are.

use super::{key::StateId, shape::StateShape};
use crate::base::{Error, Result, TopicId};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, fmt};

/// The *manifest* is the catalogue of a job's stored states: for each, the id that starts its keys and the shape of
/// its bytes. It also says which job and ledger they belong to.
///
/// Cells don't describe themselves, so none can be read without it. Every checkpoint holds the manifest, which thus
/// commits together with the cells that it describes. A start compares it with the topology, and refuses an edit that
/// the cells would not survive.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Manifest {
    /// The format that the shard writes. `migrations/README.md` describes each.
    pub format: usize,
    /// A random id from the first start. It tells this job's txids from those of an earlier job of the same name.
    pub lineage: u64,
    pub identity: Identity,
    /// Every keyspace by name: each state's own, and the hidden ones that serve it.
    pub states: BTreeMap<String, StoredState>,
    /// The id for the next new state. It only grows, so no id is used twice.
    pub next_state: StateId,
}

/// What must be the same in every daemon that runs a job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub shards: u32,
    pub deployment: String,
    pub ledger: LedgerId,
}

/// Which ledger a job commits to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum LedgerId {
    Local,
    Kafka { cluster: String, topic: TopicId },
}

impl LedgerId {
    /// Whether the two prove that their ledgers are not the same.
    pub fn contradicts(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Kafka { cluster, topic }, Self::Kafka { cluster: other_cluster, topic: other_topic }) => {
                cluster != other_cluster || topic.contradicts(other_topic)
            }
            _ => self != other,
        }
    }

    /// Takes on the id that an upgraded broker has given the same topic.
    pub fn learn(&mut self, reported: &Self) {
        if let (Self::Kafka { topic, .. }, Self::Kafka { topic: reported, .. }) = (self, reported) {
            topic.learn(reported);
        }
    }
}

impl fmt::Display for LedgerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local => f.write_str("the local ledger"),
            Self::Kafka { cluster, topic } => write!(f, "the ledger topic with id {topic} in Kafka cluster {cluster}"),
        }
    }
}

/// One state's entry in the manifest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredState {
    pub id: StateId,
    #[serde(flatten)]
    pub shape: StateShape,
}

impl Identity {
    /// Refuses to use the stored job that this describes under another deployment or number of shards. A command passes
    /// `None` for a setting that does not bind it.
    pub fn check_settings(&self, deployment: Option<&str>, shards: Option<u32>) -> Result<()> {
        let asked = Self {
            shards: shards.unwrap_or(self.shards),
            deployment: deployment.unwrap_or(&self.deployment).to_owned(),
            ledger: self.ledger.clone(),
        };
        asked.check(self)
    }

    /// Refuses to run what `stored` describes as if it were this.
    pub fn check(&self, stored: &Self) -> Result<()> {
        let refusal = if self.ledger.contradicts(&stored.ledger) {
            format!(
                "the data folder belongs to {}, and this daemon would use {}. \
                 Check --brokers and `ledger`, or give this job its own --data-dir",
                stored.ledger, self.ledger
            )
        } else if self.deployment != stored.deployment {
            format!(
                "this job belongs to the deployment `{0}`, and this daemon is of `{1}`. \
                 If you mean to run it here, pass --deployment {0}",
                stored.deployment, self.deployment
            )
        } else if self.shards != stored.shards {
            format!(
                "this job has `shards: {}`, and the topology asks for {1}. \
                 Undo the edit, or stop the job and run `tine reshard` with `--to {1}`",
                stored.shards, self.shards
            )
        } else {
            return Ok(());
        };
        Err(Error::invalid(refusal))
    }
}

impl Manifest {
    /// It has format 1, which every release reads, until its checkpoint is [upgraded](super::Checkpoint::upgrade).
    pub fn new(identity: Identity) -> Self {
        // The lineage has 53 bits, so that any JSON tool shows it exactly.
        let lineage = fastrand::u64(..1 << 53);
        Self { format: 1, lineage, identity, states: BTreeMap::new(), next_state: StateId::FIRST_USER }
    }

    /// The manifest of cells that are never stored, such as those of a query's operators.
    pub fn of_scratch(shapes: &BTreeMap<String, StateShape>) -> Result<Self> {
        let identity = Identity { shards: 1, deployment: String::new(), ledger: LedgerId::Local };
        Self { format: 2, lineage: 0, identity, states: BTreeMap::new(), next_state: StateId::FIRST_USER }
            .edited(shapes)
    }

    /// Whether the shard may write what only format 2 can hold. Until then a daemon of the first release may take over.
    pub fn has_format_2(&self) -> bool {
        self.format >= 2
    }

    /// The first of these manifests, with shapes that can read the cells of them all. `None` if they disagree.
    pub fn covering(all: &[&Self]) -> Option<Self> {
        let mut covering = (*all.first()?).clone();
        for other in all {
            if !covering.states.keys().eq(other.states.keys()) {
                return None;
            }
            for (ours, theirs) in covering.states.values_mut().zip(other.states.values()) {
                if !ours.shape.agrees_with(&theirs.shape) {
                    return None;
                }
                if theirs.shape.aggregates.len() > ours.shape.aggregates.len() {
                    ours.shape = theirs.shape.clone();
                }
                for (own_part, their_part) in ours.shape.aggregates.iter_mut().zip(&theirs.shape.aggregates) {
                    if own_part.input.is_none() {
                        own_part.input.clone_from(&their_part.input);
                    }
                }
            }
        }
        Some(covering)
    }

    pub fn state(&self, name: &str) -> Result<&StoredState> {
        self.states.get(name).ok_or_else(|| Error::failed(format!("state `{name}` is not in the manifest")))
    }
}
