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
}
