//! The stages that one batch or one query runs.

use super::exchanges::ExchangeEdge;
use crate::runtime::{Probe, Routing, Step, Wait};
use std::sync::Arc;

pub(crate) struct Program {
    /// Rows flow only from a stage to later ones.
    pub stages: Vec<Stage>,
    /// Each stage runs after those that feed it, and after the writers of the states that it should see written.
    pub order: Vec<usize>,
    /// There are none unless the job has several shards.
    pub exchange_edges: Vec<ExchangeEdge>,
}

/// Steps that one task for each partition runs as a chain.
#[derive(Default)]
pub(crate) struct Stage {
    /// The spout whose part of the batch it reads. Otherwise its rows come from earlier stages, or are the request.
    pub spout: Option<usize>,
    pub steps: Vec<Arc<Step>>,
    pub probes: Vec<Probe>,
    pub outlets: Vec<Edge>,
    pub partitions: usize,
    /// How many times its rows may have gone through the exchange, or those of a table that they wait for.
    pub depth: usize,
}

/// Leads from one stage to a later one.
pub(crate) struct Edge {
    pub stage: usize,
    /// Which of that stage's inputs this is.
    pub side: usize,
    pub routing: Routing,
    /// An index into [`Program::exchange_edges`], if the rows go through the exchange.
    pub exchange_edge: Option<usize>,
}

impl Program {
    /// The greatest exchange depth of a stage.
    pub fn depth(&self) -> usize {
        self.stages.iter().map(|stage| stage.depth).max().unwrap_or(0)
    }
}

impl Stage {
    /// How far the batch before must have come, before the stage runs.
    pub fn waits(&self) -> Wait {
        self.steps.iter().map(|step| step.access.waits).max().unwrap_or_default()
    }

    /// The keyspace of the timers that wake it. A step that touches state starts a stage, so only the first has any.
    pub fn timers(&self) -> Option<&String> {
        self.steps.first()?.access.timers.as_ref()
    }
}
