//! What a topology says about the job as a whole.

use std::time::Duration;

/// Where batches become committed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LedgerKind {
    /// A compacted topic, from which a lost disk is rebuilt. The default where Kafka is used.
    Kafka,
    /// The store itself. It serves topologies with no Kafka sink, on one machine.
    Local,
}

/// Each `None` leaves the choice to Tine.
#[derive(Clone, Debug)]
pub(crate) struct Options {
    pub shards: u32,
    pub parallelism: Option<usize>,
    pub max_records: Option<usize>,
    pub max_bytes: Option<usize>,
    pub interval: Duration,
    pub max_pending: usize,
    pub ledger: Option<LedgerKind>,
    pub at_least_once: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            shards: 1,
            parallelism: None,
            max_records: None,
            max_bytes: None,
            interval: Duration::from_millis(100),
            max_pending: 2,
            ledger: None,
            at_least_once: false,
        }
    }
}
