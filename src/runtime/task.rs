//! One partition of one stage, for one batch.

use super::{batch::Batch, effects::Effects, probe::Probe, route::Outlet, timer::DueTimers};
use std::sync::Arc;

/// What the operators of one chain share.
pub(crate) struct Task {
    pub batch: Arc<Batch>,
    pub partition: usize,
    pub partitions: usize,
    /// Whether users' data made the batch, as far as this stage can tell.
    pub has_input: bool,
    pub probes: Vec<Probe>,
    /// Where the rows of the chain's last step go: one for each stage that reads them.
    pub outlets: Vec<Outlet>,
    /// The timers that are due, which the stage's first step must take.
    pub due: DueTimers,
    pub effects: Effects,
    /// In a query, an input of the first step that has had all its rows. Those of its other input then need not be kept.
    pub ended_input: Option<usize>,
    /// In a query, no further row of the stage's input could change the answer.
    pub has_enough: bool,
}

impl Task {
    /// The only partition of its stage, until it is told otherwise.
    pub fn new(batch: Arc<Batch>, outlets: Vec<Outlet>) -> Self {
        Self {
            batch,
            partition: 0,
            partitions: 1,
            has_input: true,
            probes: Vec::new(),
            outlets,
            due: DueTimers::default(),
            effects: Effects::default(),
            ended_input: None,
            has_enough: false,
        }
    }
}
