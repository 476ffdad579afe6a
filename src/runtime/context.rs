//! What operators know of their batch, and what they leave for its commit.

use super::{
    chain::Output,
    probe::Probe,
    route::Outlet,
    state_def::StateDef,
    time::{DueTimers, EventClock, NextTimers, Time, Timer, TimerSpec},
};
use crate::{
    base::{Error, Reservation, Result, Txid, blocking, users_code},
    data::Chunk,
    kafka::Limits,
    sink::Outputs,
    state::{BatchCells, Key, Loaded, Manifest, Reader, SetBack, StateId},
};
use parking_lot::Mutex;
use std::{collections::BTreeMap, sync::Arc};
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

/// One attempt of a batch, or one query.
pub(crate) struct Batch {
    pub txid: Txid,
    pub time_ms: i64,
    pub set_back: Option<SetBack>,
    pub manifest: Arc<Manifest>,
    pub cells: BatchCells,
    pub memory: Arc<Reservation>,
    /// Set in the batches that follow the end of finite input.
    pub final_page: Option<FinalPage>,
    /// The most keys that it may take up by itself, for final rows or timers.
    pub page_len: usize,
    /// How many records the spout that gave it the most gave.
    pub records: usize,
    pub states: Arc<[Arc<StateDef>]>,
    /// Those of the spouts as it was cut, and those of the steps that it has run so far.
    pub clocks: Mutex<Vec<EventClock>>,
    pub timed: Arc<[TimerSpec]>,
    pub fronts: Arc<NextTimers>,
    /// The users' states that it has written so far.
    pub written_states: Mutex<Vec<String>>,
    /// Counts its tasks and its calls into users' stores. Recovery waits for them, since dropping a batch does not end them at once.
    pub calls: TaskTracker,
    pub deadline: Option<Instant>,
    pub limits: Limits,
    /// The streams that someone taps, and how many rows each task should keep of them.
    pub tapped: BTreeMap<Arc<str>, usize>,
}

impl Batch {
    /// False for a batch that only fires timers or emits final rows.
    pub fn has_input(&self) -> bool {
        self.records > 0
    }

    pub fn state(&self, name: &str) -> Result<Arc<StateDef>> {
        let def = self.states.iter().find(|def| def.name == name).cloned();
        def.ok_or_else(|| Error::failed(format!("the topology has no state `{name}`")))
    }

    /// The time that each of these cells holds. One from a clock that ran ahead counts as the moment of the reset.
    pub(crate) fn stored_times(&self, cells: &Loaded, kind: Time) -> Result<Vec<Option<i64>>> {
        let mut times = Vec::with_capacity(cells.len());
        for index in 0..cells.len() {
            let mut time = cells.value(index).map(|time| Reader(time).time()).transpose()?;
            if let Some(SetBack { txid, time_ms }) = self.set_back
                && kind == Time::Processing
                && cells.written_by(index) <= Some(txid)
            {
                time = time.map(|time| time.min(time_ms * 1000));
            }
            times.push(time);
        }
        Ok(times)
    }

    /// The last batch whose writes to a user's state this one should see.
    pub(crate) fn visible_txid(&self, state: &str) -> u64 {
        self.txid.0 - u64::from(self.written_states.lock().iter().all(|written| written != state))
    }

    pub async fn call_user<T: Send + 'static>(&self, call: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
        let token = self.calls.token();
        blocking(move || {
            let _until_it_returns = token;
            users_code(call)
        })
        .await
    }

    pub(crate) fn check_deadline(&self) -> Result<()> {
        if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            Err(Error::failed("its time is up"))
        } else {
            Ok(())
        }
    }
}

/// What an operator holds of its batch's memory, until the operator is dropped.
#[derive(Default)]
pub(crate) struct HeldMemory(Option<Arc<Reservation>>, usize);

impl HeldMemory {
    pub(crate) fn add(&mut self, bytes: usize, out: &Output<'_>) -> Result<()> {
        self.1 += bytes;
        self.0.get_or_insert_with(|| out.task.batch.memory.clone()).grow(bytes)
    }

    pub(crate) fn set(&mut self, bytes: usize, out: &Output<'_>) -> Result<()> {
        self.0.iter().for_each(|memory| memory.shrink(std::mem::take(&mut self.1)));
        self.add(bytes, out)
    }
}

impl Drop for HeldMemory {
    fn drop(&mut self) {
        self.0.iter().for_each(|memory| memory.shrink(self.1));
    }
}

/// The part of a state that a batch emits for `emit: final`.
#[derive(Clone, Debug)]
pub(crate) struct FinalPage {
    pub state: StateId,
    pub after: Option<Vec<u8>>,
}

/// One partition of one stage, for one batch.
pub(crate) struct Task {
    pub batch: Arc<Batch>,
    pub partition: usize,
    pub partitions: usize,
    /// Whether users' data made the batch, as far as this stage can tell.
    pub has_input: bool,
    pub probes: Vec<Probe>,
    pub outlets: Vec<Outlet>,
    /// For the stage's first step, if its state has timers.
    pub due: DueTimers,
    pub effects: Effects,
}

/// None of this shows unless the batch commits, so a replay counts and logs nothing twice.
#[derive(Default)]
pub(crate) struct Effects {
    pub outputs: Outputs,
    /// By what is counted, then the spout, step or sink.
    pub tallies: BTreeMap<(Counter, Arc<str>), u64>,
    /// The first bad record and the first late row of each step, for the log and the page.
    pub complaints: BTreeMap<(Counter, Arc<str>), Complaint>,
    /// Of the streams that someone taps.
    pub samples: BTreeMap<Arc<str>, Vec<Chunk>>,
    /// Those that were set. They are stored as soon as their stage has ended.
    pub timers: Vec<Timer>,
    /// By shard, the rows that go there through the exchange.
    pub parcels: BTreeMap<u32, Vec<u8>>,
    /// The last key of a [`FinalPage`] that was full.
    pub final_cursor: Option<Key>,
}

pub(crate) struct Complaint {
    /// The place and the cause.
    pub text: String,
    /// The start of a bad record.
    pub payload: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Counter {
    RecordsIn,
    RecordsOut,
    BadRecords,
    LateRows,
    Tombstones,
    StreamRows,
}

impl Effects {
    pub fn count(&mut self, tally: Counter, label: &Arc<str>, count: u64) {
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
        for (stream, chunks) in later.samples {
            self.samples.entry(stream).or_default().extend(chunks);
        }
        if self.timers.is_empty() {
            self.timers = later.timers
        } else {
            self.timers.extend(later.timers)
        }
        self.final_cursor = later.final_cursor.or(self.final_cursor.take());
    }
}
