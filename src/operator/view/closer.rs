//! What all operators that close have in common: their timers, and letting go of rows.
//!
//! A row is **due** at the first time of its operator's clock at which it is final. Its key is woken by then. An operator that
//! **waits** must emit all that is due by the batch's reach, since the clock of its output moves up to there.

use super::{
    deltas::{Deltas, MAX_SLICE_ROWS},
    rows::RowCoding,
};
use crate::{
    base::Result,
    data::{Arena, Field},
    runtime::{BagEdits, BagEntry, Bags, BatchKind, KeyedBag, Task, TimeOf, Timer, Times, ValueState},
    sql::Closing,
    state::sorted_indices,
};
use std::ops::{ControlFlow, Range};

/// Where no row waits for it, one timer stands for so many rows. A batch's limit on timers then still bounds its work.
const ROWS_A_TIMER: usize = if cfg!(test) { 2 } else { 64 };
/// A partition may delete so many entries of bags for each timer that its batch may fire.
const DELETES_A_TIMER: usize = 8;
const MAX_DELETES: usize = if cfg!(test) { 3 } else { usize::MAX >> 1 };

/// A [`Closing`], for rows that have these columns.
#[derive(Clone)]
pub(super) struct ClosingPlan {
    pub column: usize,
    pub time: TimeOf,
    pub delay: i64,
    /// A row is not done with before those that are so much later.
    pub lookahead: i64,
    pub waits: bool,
}

impl ClosingPlan {
    pub fn new(Closing { column, time, delay, waits }: &Closing, columns: &[Field]) -> Self {
        let column = columns.iter().position(|known| known == column).expect("the rows have the column");
        Self { column, time: time.clone(), delay: *delay, lookahead: 0, waits: *waits }
    }

    pub fn deadline(&self) -> Deadline {
        Deadline { column: self.column, times: self.time.times(), delay: self.delay }
    }

    /// Whether all the rows of a key are due at once.
    pub fn is_by_key(&self, coding: &RowCoding) -> bool {
        self.column < coding.key_len
    }
}

/// Tells when rows are due.
pub(super) struct Deadline {
    column: usize,
    times: Times,
    delay: i64,
}

impl Deadline {
    /// For a row whose column has this value.
    pub fn at(&mut self, value: i64) -> i64 {
        self.times.at(value).saturating_add(self.delay).saturating_add(1)
    }

    pub fn of_row(&mut self, coding: &RowCoding, key: &[u8], rest: &[u8]) -> Result<i64> {
        Ok(self.at(coding.time_at(self.column, key, rest)?))
    }
}

/// The timers of one partition in one batch.
pub(super) struct Closer {
    /// All that is due by this time is final.
    pub reach: i64,
    /// The same, but for what the end of finite input closes early.
    pub watermark: i64,
    woken: Arena,
    /// How many more entries the batch may delete.
    room: usize,
}

impl Closer {
    /// With `deletes_all`, it leaves no entry for a later batch, as an operator needs that emits rows by deleting them.
    pub fn new(deletes_all: bool, task: &mut Task) -> Self {
        let due = std::mem::take(&mut task.due);
        let woken = due.timers.iter().map(|timer| &timer.key).chain(&due.adopted).collect();
        let room = match &task.batch.kind {
            BatchKind::Stream(stream) if !deletes_all => (DELETES_A_TIMER * stream.most_expiries()).min(MAX_DELETES),
            _ => usize::MAX,
        };
        Self { reach: due.reach, watermark: due.reach.min(due.watermark), woken, room }
    }

    /// Has a key be woken once a time has come, which may be in this very batch.
    pub fn wake_at(&mut self, due: i64, key: &[u8], task: &mut Task) {
        if due <= self.reach {
            self.woken.push(Some(key));
        } else {
            task.effects.timers.push(Timer::new(due, key));
        }
    }

    /// Sets the timers that some changes need, before those are applied to the bags of `state`.
    pub async fn watch(
        &mut self,
        plan: &ClosingPlan,
        coding: &RowCoding,
        state: &ValueState,
        deltas: &Deltas,
        runs: &[Range<usize>],
        task: &mut Task,
    ) -> Result<()> {
        let mut deadline = plan.deadline();
        let key_of = |run: &Range<usize>| deltas.get(run.start).key;
        if plan.is_by_key(coding) {
            let cells = state.open(&task.batch.manifest)?;
            let bags = Bags::open(runs.iter().map(|run| cells.cell(key_of(run))).collect(), &task.batch.cells).await?;
            for (_, run) in runs.iter().enumerate().filter(|&(bag, _)| bags.is_empty(bag)) {
                self.wake_at(deadline.of_row(coding, key_of(run), &[])?, key_of(run), task);
            }
            return Ok(());
        }
        for run in runs {
            let mut next_due = None;
            for delta in run.clone().rev().step_by(if plan.waits { 1 } else { ROWS_A_TIMER }) {
                let time = coding.time_at(plan.column, &[], deltas.get(delta).rest)?;
                let due = deadline.at(time.saturating_add(plan.lookahead));
                if next_due.replace(due) != Some(due) {
                    self.wake_at(due, key_of(run), task);
                }
                if due <= self.reach {
                    break;
                }
            }
        }
        Ok(())
    }

    /// The keys that have been woken so far, in order and each once, a slice at a time.
    pub fn take_woken(&mut self) -> Vec<Arena> {
        let woken = std::mem::take(&mut self.woken);
        let mut keys: Vec<&[u8]> = sorted_indices(&woken).into_iter().map(|key| woken.bytes(key as usize)).collect();
        keys.dedup();
        keys.chunks(MAX_SLICE_ROWS).map(|keys| keys.iter().collect()).collect()
    }

    /// Deletes a bag's first entries, while `is_done` says so. If the batch runs out of room, the next goes on.
    pub async fn delete_while(
        &mut self,
        KeyedBag { key, bags, bag }: KeyedBag<'_>,
        edits: &mut BagEdits,
        task: &mut Task,
        mut is_done: impl FnMut(BagEntry<'_>) -> Result<bool> + Send,
    ) -> Result<()> {
        let batch = task.batch.clone();
        let delete = |entry: BagEntry<'_>| {
            if !is_done(entry)? {
                return Ok(ControlFlow::Break(()));
            }
            if self.room == 0 {
                task.effects.timers.push(Timer::new(self.reach, key));
                return Ok(ControlFlow::Break(()));
            }
            self.room -= 1;
            edits.add(bag, &[entry.row], -entry.weight).map(ControlFlow::Continue)
        };
        bags.read(bag, &batch.cells, delete).await
    }

    /// Empties the bags of some keys.
    pub async fn clear(&mut self, state: &ValueState, keys: &Arena, task: &mut Task) -> Result<()> {
        let state = state.open(&task.batch.manifest)?;
        let cells: Arena = keys.iter().map(|key| state.cell(key)).collect();
        self.clear_cells(&cells, keys.iter(), task).await
    }

    /// Empties the bags in some cells. `keys` has the key of each.
    pub async fn clear_cells(
        &mut self,
        cells: &Arena,
        keys: impl Iterator<Item = &[u8]> + Send,
        task: &mut Task,
    ) -> Result<()> {
        let batch = task.batch.clone();
        let bags = Bags::open(cells.clone(), &batch.cells).await?;
        let mut edits = BagEdits::new(&batch);
        for (bag, key) in keys.enumerate() {
            self.delete_while(KeyedBag { key, bags: &bags, bag }, &mut edits, task, |_| Ok(true)).await?;
        }
        edits.store(cells, &batch).await
    }
}
