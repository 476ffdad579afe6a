//! What a batch's tasks leave for its commit, beside the cells that they change.
//!
//! None of it shows unless the batch commits, so a replay writes, counts and logs nothing twice.

use super::{
    check_rows::CheckRows,
    complaints::{Complaints, Example, Gist},
    timer::Timer,
};
use crate::{data::Chunk, sink::Outputs, state::Key};
use std::{collections::BTreeMap, sync::Arc};

#[derive(Default)]
pub(crate) struct Effects {
    /// What goes to sinks.
    pub outputs: Outputs,
    /// By what is counted, and then by the spout, step or sink.
    pub counts: BTreeMap<(Counter, Arc<str>), u64>,
    /// Each step's first bad record of each cause, and its first late row, for the log and the page.
    pub complaints: BTreeMap<(Counter, Arc<str>), Complaints>,
    /// Some rows of each stream that someone taps.
    pub samples: BTreeMap<Arc<str>, Vec<Chunk>>,
    /// The timers that were set. They are stored as soon as their stage has ended.
    pub timers: Vec<Timer>,
    /// By shard, the encoded rows that go there through the exchange.
    pub exchanged: BTreeMap<u32, Vec<u8>>,
    /// Where the next final page starts, if the state that is being closed has more to emit.
    pub final_cursor: Option<Key>,
    /// The last cell that each fill has read, or `None` if it has ended.
    pub fills: BTreeMap<String, Option<Key>>,
    /// The rows of views that have begun or ceased to fail, and that may fail only for a moment.
    pub failures: Vec<RowFailure>,
    /// How the rows of each check have changed.
    pub checks: BTreeMap<Arc<str>, CheckRows>,
}

pub(crate) struct RowFailure {
    /// The view's name in messages.
    pub step: Arc<str>,
    /// A hash of the row's values, and of the operator that fails on it.
    pub id: u128,
    pub json: Vec<u8>,
    pub cause: String,
    /// How many more copies of the row fail than before.
    pub weight: i64,
}

/// What a batch counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Counter {
    RecordsIn,
    RecordsOut,
    BadRecords,
    LateRows,
    /// Lookups `as_of` a time that the table had not reached, which went on because it was idle.
    IdleLookups,
    /// Tombstones that were skipped.
    Tombstones,
    /// Tombstones that became a table's deletes, or rows.
    KeptTombstones,
    /// Records of a table whose key was last seen in another Kafka partition.
    MovedKeys,
    StreamRows,
}

impl Effects {
    pub fn count(&mut self, counter: Counter, label: &Arc<str>, count: u64) {
        *self.counts.entry((counter, label.clone())).or_default() += count;
    }

    /// Counts rows that a step could not take. `example` is asked for the first of their cause.
    pub fn complain(
        &mut self,
        counter: Counter,
        step: &Arc<str>,
        cause: &str,
        rows: u64,
        example: impl FnOnce() -> Example,
    ) {
        self.count(counter, step, rows);
        self.complaints.entry((counter, step.clone())).or_default().add(Gist::of(cause), rows, example);
    }

    /// Adds the effects of a later task. Tasks are absorbed in order, so output keeps the order of its rows.
    pub fn absorb(&mut self, later: Self) {
        self.outputs.topics.extend(later.outputs.topics);
        self.outputs.outbox.extend(later.outputs.outbox);
        for ((counter, label), count) in later.counts {
            self.count(counter, &label, count);
        }
        for (step, complaints) in later.complaints {
            self.complaints.entry(step).or_default().absorb(complaints);
        }
        for (stream, chunks) in later.samples {
            self.samples.entry(stream).or_default().extend(chunks);
        }
        if self.timers.is_empty() {
            self.timers = later.timers;
        } else {
            self.timers.extend(later.timers);
        }
        for (check, rows) in later.checks {
            self.checks.entry(check).or_default().absorb(rows);
        }
        self.fills.extend(later.fills);
        self.failures.extend(later.failures);
        if later.final_cursor.is_some() {
            self.final_cursor = later.final_cursor;
        }
    }
}
