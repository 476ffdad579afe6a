//! What the stored cells mean and whose they are, and which edits of a topology they survive.

use super::{StateId, migrate};
use crate::data::{Error, Result, TopicId, reset_command};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, fmt};

/// What an edited topology makes of a state.
#[derive(Debug, PartialEq)]
pub(crate) enum Fate {
    /// With these fields added.
    Kept(Vec<String>),
    New,
    /// It can't keep its cells, for this reason.
    Incompatible(String),
}

/// In the name of a hidden state that holds when keys were last written. It comes and goes with a `ttl`.
pub(crate) const TTL_MARK: &str = "//ttl";

/// The user's state that a stored one belongs to. `totals/ids` holds the elements of a field of `totals`.
pub(crate) fn users_name(stored: &str) -> &str {
    stored.split_once('/').map_or(stored, |(name, _)| name)
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub format: usize,
    /// Random, from the first start. It tells this job's txids from those of an earlier job of the same name.
    pub lineage: u64,
    pub identity: Identity,
    pub states: BTreeMap<String, StoredState>,
    pub next_state: StateId,
}

/// What must be the same in every daemon that runs a job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Identity {
    pub shards: u32,
    pub deployment: String,
    pub ledger: LedgerId,
}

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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredState {
    pub id: StateId,
    #[serde(flatten)]
    pub shape: StateShape,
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

impl Identity {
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
                "this job has `shards: {}`, and the topology asks for {1}. Undo the edit, or stop the job and run `tine reshard` with `--to {1}`",
                stored.shards, self.shards
            )
        } else {
            return Ok(());
        };
        Err(Error::invalid(refusal))
    }
}

impl Manifest {
    pub fn new(identity: Identity) -> Self {
        let (format, lineage) = (migrate::FORMAT, fastrand::u64(..1 << 53));
        Self { format, lineage, identity, states: BTreeMap::new(), next_state: StateId::FIRST_USER }
    }

    /// The fate of each user's state that is stored or wanted.
    pub fn fates(&self, wanted: &BTreeMap<String, StateShape>) -> BTreeMap<String, Fate> {
        let mut fates = BTreeMap::new();
        for name in self.states.keys().chain(wanted.keys()).filter(|name| !name.contains(TTL_MARK)) {
            let fate = match (self.states.get(name), wanted.get(name)) {
                (None, _) => Fate::New,
                (Some(_), None) => Fate::Incompatible("it is no longer in the topology".to_owned()),
                (Some(stored), Some(shape)) => {
                    stored.shape.clone().extend(shape).map_or_else(Fate::Incompatible, Fate::Kept)
                }
            };
            // A state's name sorts before those of its hidden ones, which matter only if they alone forbid the edit.
            let owner = users_name(name);
            let is_worse = matches!((fates.get(owner), &fate), (Some(Fate::Kept(_)), Fate::Incompatible(_)));
            if owner == name && !fates.contains_key(owner) || is_worse {
                fates.insert(owner.to_owned(), fate);
            }
        }
        fates
    }

    /// This manifest with a topology's new states and fields added, and without a `ttl` that is gone. Other changes are refused.
    pub fn edited(&self, wanted: &BTreeMap<String, StateShape>) -> Result<Self> {
        let (mut changes, mut flags) = (Vec::new(), Vec::new());
        for (name, fate) in self.fates(wanted) {
            if let Fate::Incompatible(change) = fate {
                changes.push(format!("state `{name}` can't keep its cells, because {change}"));
                flags.push(format!("--state {name}"));
            }
        }
        if !changes.is_empty() {
            let cure = format!("Undo the edit, or drop the cells with {}", reset_command(flags.join(" ")));
            return Err(Error::invalid(changes.join("; ")).advise(&cure));
        }
        let mut edited = self.clone();
        edited.states.retain(|name, _| wanted.contains_key(name));
        for (name, shape) in wanted {
            if let Some(stored) = edited.states.get_mut(name) {
                stored.shape.extend(shape).map_err(Error::invalid)?;
            } else {
                edited.states.insert(name.clone(), StoredState { id: edited.next_state, shape: shape.clone() });
                edited.next_state.0 += 1;
            }
        }
        Ok(edited)
    }

    pub fn state(&self, name: &str) -> Result<&StoredState> {
        self.states.get(name).ok_or_else(|| Error::failed(format!("state `{name}` is not in the manifest")))
    }
}

impl StateShape {
    /// Gives the fields that were added, or else the change that forbids the edit.
    fn extend(&mut self, wanted: &Self) -> Result<Vec<String>, String> {
        if self.kind != wanted.kind {
            let show = |kind: &str| if kind.is_empty() { "aggregates" } else { kind }.to_owned();
            return Err(format!("it held {}, and now holds {}", show(&self.kind), show(&wanted.kind)));
        }
        if self.key != wanted.key {
            let show =
                |key: &[(String, String)]| key.iter().map(|(name, ty)| format!("{name}: {ty}")).collect::<Vec<_>>();
            return Err(format!(
                "its key was [{}] and is now [{}]",
                show(&self.key).join(", "),
                show(&wanted.key).join(", ")
            ));
        }
        for old in &self.aggregates {
            let AggregateShape { field, call, ty } = old;
            match wanted.aggregates.iter().find(|new| new.field == *field) {
                None => return Err(format!("its field `{field}` is gone")),
                Some(new) if new != old => {
                    return Err(format!(
                        "its field `{field}` was {call} of type {ty} and is now {} of type {}",
                        new.call, new.ty
                    ));
                }
                Some(_) => {}
            }
        }
        let new: Vec<_> = wanted.aggregates.iter().filter(|new| !self.aggregates.contains(new)).cloned().collect();
        self.aggregates.extend(new.iter().cloned());
        Ok(new.into_iter().map(|aggregate| aggregate.field).collect())
    }
}
