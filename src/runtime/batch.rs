//! What operators know of the batch or the query that they run in.

use super::{
    clock::{EventClock, TimerSpec},
    state::StateDef,
    timer::NextTimers,
};
use crate::{
    base::{Error, Reservation, Result, Txid, blocking, users_code},
    kafka::Limits,
    state::{BatchCells, Fills, Manifest, SetBack, StateId},
};
use parking_lot::Mutex;
use std::{collections::BTreeMap, sync::Arc};
use tokio::{task::JoinHandle, time::Instant};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// One attempt of a batch, or one query. All its tasks share it.
pub(crate) struct Batch {
    /// A query has the txid after the committed batch that it reads.
    pub txid: Txid,
    /// Processing time, which is the same for all its rows.
    pub time_ms: i64,
    pub manifest: Arc<Manifest>,
    pub states: Arc<[Arc<StateDef>]>,
    pub cells: BatchCells,
    pub memory: Arc<Reservation>,
    pub kind: BatchKind,
}

pub(crate) enum BatchKind {
    /// The spouts' rows, on their way to a commit.
    Stream(StreamBatch),
    /// One request, which only reads.
    Query(Patience),
}

/// How long a query's answer is of use.
#[derive(Clone)]
pub(crate) struct Patience {
    pub deadline: Option<Instant>,
    /// It is cancelled once whoever asked has gone away.
    pub asker: CancellationToken,
}

impl Patience {
    pub fn until(deadline: Option<Instant>) -> Self {
        Self { deadline, asker: CancellationToken::new() }
    }

    pub fn check(&self) -> Result<()> {
        if self.asker.is_cancelled() || self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            return Err(Error::failed("its time is up"));
        }
        Ok(())
    }
}

/// What only a batch that may commit has.
pub(crate) struct StreamBatch {
    /// The most records that one spout, or the exchange, gave it. It is 0 if the batch only fires timers or emits final
    /// rows.
    pub records: usize,
    /// The most keys that the batch may take up by itself, for final rows or timers.
    pub page_len: usize,
    /// How many timers it can afford to fire if it has no input, by what the batches before it took.
    pub affordable_expiries: usize,
    /// Set in the batches that follow the end of finite input.
    pub final_page: Option<FinalPage>,
    /// The last `tine reset --clock`, if there was one.
    pub set_back: Option<SetBack>,
    /// The spouts' event clocks as the batch was cut, and those of the steps that it has run so far.
    pub clocks: Mutex<Vec<EventClock>>,
    pub timers: Arc<[TimerSpec]>,
    pub next_timers: Arc<NextTimers>,
    /// The fills that are under way, as of the last batch that was written.
    pub fills: Arc<Mutex<Fills>>,
    /// The users' states that the batch has written so far.
    pub written_states: Mutex<Vec<String>>,
    /// Counts the batch's tasks and its calls into users' stores. Dropping a batch does not end those at once, so
    /// recovery waits for them.
    pub calls: TaskTracker,
    /// What the job's output topics ask of a record.
    pub limits: Limits,
    /// The streams that someone taps, and how much each task should keep of them.
    pub tapped: BTreeMap<Arc<str>, SampleSize>,
}

/// The most that one task keeps of a stream that is tapped.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SampleSize {
    pub rows: usize,
    pub bytes: usize,
}

/// The part of a state that one batch emits after the end of finite input.
#[derive(Clone, Debug)]
pub(crate) struct FinalPage {
    pub state: StateId,
    /// The last cell of the page before.
    pub after: Option<Vec<u8>>,
}

/// The most timers that a batch fires, besides two for each record so that firing keeps up, unless it can afford more.
const MAX_EXPIRIES: usize = 20_000;

impl StreamBatch {
    /// About how many timers the batch may fire for one state, or how many expired cells it may delete.
    pub fn most_expiries(&self) -> usize {
        // A batch that had to shrink may still have more records than it asked for, since exchange messages come whole.
        let has_shrunk = self.page_len < MAX_EXPIRIES;
        let records = if has_shrunk { self.records.min(self.page_len) } else { self.records };
        let usual = MAX_EXPIRIES.min(self.page_len) + 2 * records;
        if self.records == 0 { usual.max(self.affordable_expiries) } else { usual }
    }

    /// Whether finite input has ended, and it is this state's turn to emit all that it holds.
    pub fn is_closing(&self, state: StateId) -> bool {
        self.final_page.as_ref().is_some_and(|page| page.state == state)
    }
}

impl Batch {
    /// What a step needs to write, set timers or reach a sink. The planner keeps all such steps out of queries.
    pub fn stream(&self) -> &StreamBatch {
        match &self.kind {
            BatchKind::Stream(stream) => stream,
            BatchKind::Query(_) => unreachable!("a query only reads"),
        }
    }

    /// False for a batch that only fires timers or emits final rows.
    pub fn has_input(&self) -> bool {
        match &self.kind {
            BatchKind::Stream(stream) => stream.records > 0,
            BatchKind::Query(_) => true,
        }
    }

    pub fn state(&self, name: &str) -> Result<Arc<StateDef>> {
        let state = self.states.iter().find(|state| state.name == name);
        state.cloned().ok_or_else(|| Error::failed(format!("the topology has no state `{name}`")))
    }

    /// The last batch whose writes to a user's state this one should see.
    pub fn visible_txid(&self, state: &str) -> u64 {
        let has_written = match &self.kind {
            BatchKind::Stream(stream) => stream.written_states.lock().iter().any(|written| written == state),
            BatchKind::Query(_) => false,
        };
        if has_written { self.txid.0 } else { self.txid.0 - 1 }
    }

    /// Starts one of the batch's tasks.
    pub fn spawn<T: Send + 'static>(&self, task: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
        match &self.kind {
            BatchKind::Stream(stream) => tokio::spawn(stream.calls.track_future(task)),
            BatchKind::Query(_) => tokio::spawn(task),
        }
    }

    /// Calls a user's store, which may block or panic.
    pub async fn call_user<T: Send + 'static>(&self, call: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
        let token = match &self.kind {
            BatchKind::Stream(stream) => Some(stream.calls.token()),
            BatchKind::Query(_) => None,
        };
        blocking(move || {
            let _until_it_returns = token;
            users_code(call)
        })
        .await
    }

    pub(super) fn check_deadline(&self) -> Result<()> {
        match &self.kind {
            BatchKind::Query(patience) => patience.check(),
            BatchKind::Stream(_) => Ok(()),
        }
    }
}
