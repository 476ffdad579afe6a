//! Calls a process function for one partition's rows and timers, on a thread where it may wait for its state.

use super::{
    entries::{Changes, Entries},
    state::{KeyState, is_timer_set, take_timer},
};
use crate::{
    aggregate::Groups,
    base::{Error, ErrorKind, HeldMemory, Result},
    data::{CHUNK_ROWS, Chunk, Collector, Fields, Stamp, Tuple, Value},
    runtime::{BagEdits, Bags, Batch, GroupedChunk, Time, Timer},
    state::key,
};
use std::sync::Arc;

/// Sees each row of a key in order, with a state of that key's own. Hand it to [`GroupedStream::process`](crate::GroupedStream::process).
///
/// Its values, maps and timers commit with the batch, so each row counts exactly once. A replay calls it again from the state
/// as it was, so it should have no other effect. If a call fails, what it has set and emitted is dropped, and its row follows the
/// stream's `on_error`. For a timer, that row is the key.
pub trait ProcessFunction: Send + Sync + 'static {
    /// Called for each row, in the order in which a key's rows have come.
    fn process(&self, row: &Tuple<'_>, state: &mut KeyState<'_>, out: &mut Collector) -> Result<()>;

    /// Called for each timer, in order of time. [`KeyState::time`] says which it is.
    ///
    /// A timer fires before any row that has met a watermark of at least its time. The end of a file fires none.
    fn on_timer(&self, _state: &mut KeyState<'_>, _out: &mut Collector) -> Result<()> {
        Ok(())
    }
}

pub(super) struct CallPlan {
    pub function: Arc<dyn ProcessFunction>,
    pub input: Fields,
    pub key: Fields,
    pub output: Fields,
    pub time: Option<Time>,
}

/// What a call was for.
pub(super) enum Cause {
    /// The row with this index, in the chunk that is in hand.
    Row(usize),
    /// A timer of the key with these values.
    Timer(Vec<Value<'static>>),
}

/// What the calls so far have given, and that is yet to be passed on.
pub(super) struct Results {
    pub rows: Collector,
    /// Each row's parent is an index into these, where rows have event time.
    pub stamps: Vec<Stamp>,
    pub failures: Vec<(Cause, Error)>,
}

impl Results {
    fn is_full(&self) -> bool {
        self.rows.len() + self.failures.len() >= CHUNK_ROWS
    }
}

/// The keys of one partition in one batch. Each is known by its group.
pub(super) struct Calls {
    plan: Arc<CallPlan>,
    batch: Arc<Batch>,
    keys: Groups,
    bags: Bags,
    changes: Vec<Changes>,
    /// No timer past this time may fire yet.
    now: i64,
    /// The group and the time of each timer that has been set.
    timers: Vec<(usize, i64)>,
    pub results: Results,
    held: HeldMemory,
}

impl Calls {
    pub fn new(plan: &Arc<CallPlan>, batch: &Arc<Batch>, keys: Groups, bags: Bags, now: i64) -> Self {
        Self {
            plan: plan.clone(),
            batch: batch.clone(),
            changes: Vec::from_iter(std::iter::repeat_with(Changes::default).take(keys.len())),
            keys,
            bags,
            now,
            timers: Vec::new(),
            results: Results { rows: Collector::new(&plan.output), stamps: Vec::new(), failures: Vec::new() },
            held: HeldMemory::new(&batch.memory),
        }
    }

    fn entries(&mut self, group: usize) -> Entries<'_> {
        Entries { bags: &self.bags, bag: group, batch: &self.batch, changes: &mut self.changes[group] }
    }

    /// Takes a chunk's rows from one on, until the results are full. Gives the first that is left.
    pub fn take_rows(&mut self, GroupedChunk { chunk, groups }: &GroupedChunk, first: usize) -> Result<usize> {
        let plan = self.plan.clone();
        let columns = chunk.views(&plan.input);
        let stamps = plan.time.map(|time| time.stamps(chunk, self.batch.time_ms)).transpose()?;
        for (row, &group) in groups.iter().enumerate().skip(first) {
            let stamp = stamps.map(|stamps| stamps.get(row));
            if let Some(stamp) = stamp {
                let met = if plan.time == Some(Time::Event) { stamp.watermark.min(self.now) } else { self.now };
                self.fire(group as usize, met)?;
            }
            if self.results.is_full() {
                return Ok(row);
            }
            let tuple = Tuple::new(&columns, &plan.input, row);
            if let Some(error) = self.call(group as usize, stamp, None, Some(&tuple))? {
                self.results.failures.push((Cause::Row(row), error));
            }
        }
        Ok(groups.len())
    }

    /// Fires the timers of the keys from one on that are due by a time, until the results are full. Gives the first that is left.
    pub fn fire_all(&mut self, first: usize, until: i64) -> Result<usize> {
        for group in first..self.keys.len() {
            self.fire(group, until)?;
            if self.results.is_full() {
                return Ok(group);
            }
        }
        Ok(self.keys.len())
    }

    fn fire(&mut self, group: usize, until: i64) -> Result<()> {
        while !self.results.is_full()
            && let Some((time, stamp)) = take_timer(&mut self.entries(group), until)?
        {
            self.changes[group].keep();
            if let Some(error) = self.call(group, Some(stamp), Some(time), None)? {
                self.results.failures.push((Cause::Timer(self.key_values(group)?), error));
            }
        }
        Ok(())
    }

    fn key_values(&self, group: usize) -> Result<Vec<Value<'static>>> {
        let mut values = Vec::with_capacity(self.plan.key.len());
        key::decode_row(self.keys.key(group), &self.plan.key, &mut values)?;
        Ok(values)
    }

    /// Makes one call, for a timer or else for a row. Gives the function's error, if it fails.
    fn call(
        &mut self,
        group: usize,
        stamp: Option<Stamp>,
        timer: Option<i64>,
        row: Option<&Tuple<'_>>,
    ) -> Result<Option<Error>> {
        let key = self.key_values(group)?;
        let Results { rows, stamps, .. } = &mut self.results;
        let changes = &mut self.changes[group];
        let memory_before = changes.memory;
        let rows_before = rows.len();
        rows.parent = stamps.len() as u32;

        let entries = Entries { bags: &self.bags, bag: group, batch: &self.batch, changes };
        let mut state = KeyState { entries, key: &key, stamp, timer, new_timers: Vec::new() };
        let outcome = match row {
            Some(row) => self.plan.function.process(row, &mut state, rows),
            None => self.plan.function.on_timer(&mut state, rows),
        };
        let KeyState { entries: Entries { changes, .. }, new_timers, .. } = state;
        self.held.add(changes.memory - memory_before + size_of_val(&*new_timers))?;
        if let Err(error) = outcome {
            changes.undo();
            rows.truncate(rows_before);
            // A page that could not be read is no fault of the row's.
            return if matches!(error.kind(), ErrorKind::Failed | ErrorKind::Step) {
                Ok(Some(error))
            } else {
                Err(error)
            };
        }
        changes.keep();
        self.timers.extend(new_timers.into_iter().map(|time| (group, time)));
        if rows.len() > rows_before {
            stamps.extend(stamp);
        }
        Ok(None)
    }

    /// Takes out the rows that have been emitted so far.
    pub fn take_rows_emitted(&mut self) -> Result<Chunk> {
        let (rows, parents) = self.results.rows.take()?;
        let stamps = std::mem::take(&mut self.results.stamps);
        if self.plan.time != Some(Time::Event) {
            return Ok(rows);
        }
        let of_row = |&parent: &u32| (stamps[parent as usize].time, stamps[parent as usize].watermark);
        let (times, watermarks): (Vec<i64>, Vec<i64>) = parents.iter().map(of_row).unzip();
        Ok(rows.stamped(times, watermarks))
    }

    pub fn key_count(&self) -> usize {
        self.keys.len()
    }

    /// Gives the changes of the bags, and the wakings that the timers need which have not fired by a time.
    pub fn finish(mut self, fired: i64) -> Result<(BagEdits, Vec<Timer>)> {
        let mut edits = BagEdits::new(&self.batch);
        for group in 0..self.keys.len() {
            self.entries(group).add_edits(&mut edits)?;
        }
        let mut timers = std::mem::take(&mut self.timers);
        timers.sort_unstable();
        timers.dedup();
        let mut wakings = Vec::new();
        for (group, time) in timers {
            if time > fired && is_timer_set(&self.entries(group), time)? {
                wakings.push(Timer::new(time, self.keys.key(group)));
            }
        }
        Ok((edits, wakings))
    }
}
