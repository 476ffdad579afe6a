//! What operators know of their batch, and what they leave for its commit.

use super::Outlet;
use crate::{
    data::{Reservation, Txid},
    sink::Outputs,
    state::{BatchCells, Key, Manifest, StateId},
};
use std::{collections::BTreeMap, sync::Arc};

/// One attempt of a batch.
pub(crate) struct Batch {
    pub txid: Txid,
    pub time_ms: i64,
    pub manifest: Arc<Manifest>,
    pub cells: BatchCells,
    pub memory: Arc<Reservation>,
    /// Set in the batches that follow the end of finite input.
    pub final_page: Option<FinalPage>,
}

/// The part of a state that a batch emits for `emit: final`.
#[derive(Clone, Debug)]
pub(crate) struct FinalPage {
    pub state: StateId,
    pub after: Option<Vec<u8>>,
    pub limit: usize,
}

/// One partition of one stage, for one batch.
pub(crate) struct Task {
    pub batch: Arc<Batch>,
    pub partition: usize,
    pub outlets: Vec<Outlet>,
    pub effects: Effects,
}

/// None of this shows unless the batch commits, so a replay counts and logs nothing twice.
#[derive(Default)]
pub(crate) struct Effects {
    pub outputs: Outputs,
    /// By what is counted, then the spout, step or sink.
    pub tallies: BTreeMap<(Tally, Arc<str>), u64>,
    /// The first bad record of each step, for the log.
    pub complaints: BTreeMap<Arc<str>, String>,
    /// The last key of a [`FinalPage`] that was full.
    pub final_cursor: Option<Key>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Tally {
    RecordsIn,
    RecordsOut,
    BadRecords,
    Tombstones,
}

impl Effects {
    pub fn count(&mut self, tally: Tally, label: &Arc<str>, count: u64) {
        *self.tallies.entry((tally, label.clone())).or_default() += count;
    }

    /// Adds those of a later task.
    pub fn absorb(&mut self, later: Self) {
        self.outputs.topics.extend(later.outputs.topics);
        self.outputs.outbox.extend(later.outputs.outbox);
        later.tallies.into_iter().for_each(|((tally, label), count)| self.count(tally, &label, count));
        for (step, complaint) in later.complaints {
            self.complaints.entry(step).or_insert(complaint);
        }
        self.final_cursor = later.final_cursor.or(self.final_cursor.take());
    }
}
