//! A shard's status, as the HTTP API gives it.

use crate::plan::Plan;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// Where an engine is in its loop of recovering and running.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Phase {
    /// The daemon has just begun, or the owners' group has changed which shards it has.
    Starting,
    /// Something failed, and recovery will be tried again.
    Waiting,
    /// Another daemon owns the shard.
    StandingBy,
    Recovering,
    Running,
    Finished,
}

impl Phase {
    /// Whether the daemon has recovered the shard, and still owns it as far as it knows.
    pub(super) fn is_owning(self) -> bool {
        matches!(self, Self::Running | Self::Finished)
    }
}

#[derive(Clone, Serialize)]
pub(crate) struct Status {
    pub phase: Phase,
    /// Why the shard is in that phase, or how far it has come.
    pub reason: Option<String>,
    /// The address of the daemon that runs the shard, if this one knows it.
    pub owner: Option<String>,
    /// The last committed batch. For a standby, it is the batch that its store has reached.
    pub committed_txid: Option<u64>,
    /// Offsets of the ledger that a standby has yet to read.
    pub standby_lag: Option<u64>,
    /// How many attempts have failed since the shard last committed or caught up.
    pub failures: u64,
    pub last_failure: Option<String>,
    pub spouts: BTreeMap<String, SpoutStatus>,
    /// The views that are still filling themselves.
    pub filling: BTreeSet<String>,
    /// How many rows each check has. Any is a failure.
    pub checks: BTreeMap<String, u64>,
    /// The sinks that are away or slow, with how many committed rows wait for each.
    pub stuck_sinks: BTreeMap<String, u64>,
}

impl Status {
    pub(super) fn starting(plan: &Plan) -> Self {
        Self {
            phase: Phase::Starting,
            reason: None,
            owner: None,
            committed_txid: None,
            standby_lag: None,
            failures: 0,
            last_failure: None,
            filling: BTreeSet::new(),
            checks: BTreeMap::new(),
            stuck_sinks: BTreeMap::new(),
            spouts: plan.spouts.iter().map(|spout| (spout.name.to_string(), SpoutStatus::default())).collect(),
        }
    }
}

#[derive(Clone, Default, Serialize)]
pub(crate) struct SpoutStatus {
    /// The records that have committed since this process started.
    pub records: u64,
    /// `None` if the lag is not known, as while Kafka is away.
    pub lag: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watermark: Option<String>,
    /// The quiet partition that a timer waits for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watermark_held_by: Option<String>,
}
