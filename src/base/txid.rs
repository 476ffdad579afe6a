//! The number of a batch.

use serde::{Deserialize, Serialize};
use std::fmt;

/// A *txid* (transaction id) is the number of a batch within its shard.
///
/// Batches count from 1, and commit in that order with no gap. Txid 0 stands for the moment before the first batch.
///
/// A batch that fails is tried again under the same txid, and with an opaque spout it may then hold other rows. So a
/// txid names a place in the order of commits, and only a checkpoint's `attempt` names one try at filling it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Txid(pub u64);

impl Txid {
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

impl fmt::Display for Txid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
