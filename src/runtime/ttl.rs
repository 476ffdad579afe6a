//! `ttl`: a key is forgotten once the watermark, or processing time, is that long past the key's time.
//!
//! Each key has one stored time and one timer. The timer is not moved when the time is: if it finds its key still
//! alive, it is set again. The keys of a `dedup` are [swept](super::sweep) instead.

use super::{
    keyed::GroupedChunk,
    state::{StateDef, ValueState},
    sweep::Cohort,
    task::Task,
    time::Time,
    timer::Timer,
};
use crate::{
    aggregate::Groups,
    base::{Result, put_signed_64},
    data::Stamp,
    state::{Loaded, Reader, SetBack},
};
use foldhash::HashMap;
use std::ops::Range;

/// The times of the keys that one partition of one batch writes or is woken for. Each key is known by its group.
pub(crate) struct TtlTracker {
    cells: Loaded,
    /// The time that each key's `ttl` counts from, this batch's rows included. `None` if the key is not there.
    times: Vec<Option<i64>>,
    needs_timer: Vec<bool>,
    /// The keys that are older than the `ttl`, and were handed over to get a timer.
    adopted: Vec<u32>,
    /// `None` if times are only kept for a `ttl` that may be added later.
    length: Option<i64>,
    time: Time,
    now: i64,
    reach: i64,
    has_floor: bool,
}

impl TtlTracker {
    /// Adds the keys that are due to `groups`, and reads the times of all.
    pub async fn load(
        times: &ValueState,
        time: Time,
        length: Option<i64>,
        groups: &mut Groups,
        task: &mut Task,
    ) -> Result<Self> {
        let due = std::mem::take(&mut task.due);
        let woken: Vec<u32> = due.timers.iter().map(|timer| groups.intern(&timer.key)).collect();
        let adopted: Vec<u32> = due.adopted.iter().map(|key| groups.intern(key)).collect();
        let cells = times.open(&task.batch.manifest)?.load(groups, &task.batch.cells).await?;
        let times = read_times(&cells, time, task.batch.stream().set_back)?;
        let mut needs_timer: Vec<bool> = times.iter().map(Option::is_none).collect();
        for group in woken {
            needs_timer[group as usize] = true;
        }
        Ok(Self {
            cells,
            times,
            needs_timer,
            adopted,
            length,
            time,
            now: due.now,
            reach: due.reach,
            has_floor: due.has_floor,
        })
    }

    /// For a `ttl` that counts from a key's first row: gives whether this row is one, and then starts the count.
    #[inline]
    pub fn is_first(&mut self, group: u32, stamp: Stamp) -> bool {
        // A key is gone only once the watermark says so, and no row's own watermark is behind that. So it makes no
        // difference whether the key's cell has been deleted yet.
        let now = stamp.time.max(stamp.watermark);
        let first = &mut self.times[group as usize];
        let is_first = match (*first, self.length) {
            (None, _) => true,
            (Some(first), Some(length)) => now - first >= length,
            (Some(_), None) => false,
        };
        if is_first {
            *first = Some(now);
        }
        is_first
    }

    /// Moves each key's time on to its last row, and finds the keys that expire between two rows.
    fn prolong(&mut self, length: i64, input: &[GroupedChunk], batch_time_ms: i64) -> Result<TtlSegments> {
        let stored = self.times.clone();
        let mut earliest = stored.clone();
        for GroupedChunk { chunk, groups } in input {
            let stamps = self.time.stamps(chunk, batch_time_ms)?;
            for (row, &group) in groups.iter().enumerate() {
                let time = stamps.get(row).time;
                let group = group as usize;
                earliest[group] = Some(earliest[group].map_or(time, |known| known.min(time)));
                self.times[group] = self.times[group].max(Some(time));
            }
        }

        // Only a gap that the watermark has passed ends a segment: until then, another partition may fill it.
        let passed = self.now.saturating_sub(length);
        let is_gap = |from: i64, to: i64| to - from >= length && from <= passed;
        let mut times_of = HashMap::<u32, Vec<i64>>::default();
        for GroupedChunk { chunk, groups } in input {
            let stamps = self.time.stamps(chunk, batch_time_ms)?;
            for (row, &group) in groups.iter().enumerate() {
                let time = stamps.get(row).time;
                let index = group as usize;
                let may_have_gap = earliest[index].zip(self.times[index]).is_some_and(|(from, to)| is_gap(from, to));
                if may_have_gap && Some(time) > stored[index] {
                    times_of.entry(group).or_insert_with(|| Vec::from_iter(stored[index])).push(time);
                }
            }
        }

        let mut segments = TtlSegments::one_each(self.times.len(), self.time, batch_time_ms);
        for (group, mut times) in times_of {
            times.sort_unstable();
            let after_gaps = times.windows(2).filter(|pair| is_gap(pair[0], pair[1]));
            segments.add(group, after_gaps.map(|pair| pair[1]).collect());
        }
        // An adopted key's `ttl` counts from now, since the time of its last row was never stored.
        for group in std::mem::take(&mut self.adopted) {
            self.times[group as usize].get_or_insert(self.now);
        }
        Ok(segments)
    }

    /// Whether the key is to be gone after this batch.
    pub fn has_expired(&self, group: usize) -> bool {
        self.length.is_some() && self.times[group].is_some_and(|time| time <= self.reach)
    }

    /// Stores the times, and sets the timers. `is_stored` says which keys the state has not deleted for other reasons.
    pub fn store(
        mut self,
        state: &StateDef,
        groups: &Groups,
        is_stored: impl Fn(usize) -> bool,
        task: &mut Task,
    ) -> Result<()> {
        for &group in &self.adopted {
            self.needs_timer[group as usize] = true;
        }
        let mut saved = Vec::new();
        let mut cohort = Cohort::EMPTY;
        for (group, key) in groups.keys().enumerate() {
            let time = match self.times[group] {
                Some(time) if is_stored(group) && !self.has_expired(group) => time,
                _ => {
                    self.cells.delete(group);
                    continue;
                }
            };
            saved.clear();
            put_signed_64(&mut saved, time);
            let has_moved = self.cells.value(group) != Some(&saved);
            if has_moved {
                state.set(&mut self.cells, group, key, Some(&saved))?;
            }
            if self.has_floor && (has_moved || self.needs_timer[group]) {
                cohort.add(time);
            } else if self.length.is_some() && self.needs_timer[group] {
                task.effects.timers.push(Timer::new(time, key));
            }
        }
        task.effects.timers.extend(cohort.timer());
        task.batch.cells.store(self.cells)
    }
}

/// The `ttl` of a state that each row prolongs, if the state has one.
pub(crate) struct Expiry(Option<TtlTracker>);

impl Expiry {
    /// Adds the keys that are due to `keys`, and finds each key's segments among the batch's rows.
    pub async fn load(
        state: &StateDef,
        keys: &mut Groups,
        input: &[GroupedChunk],
        task: &mut Task,
    ) -> Result<(Self, TtlSegments)> {
        let batch_time_ms = task.batch.time_ms;
        let Some(ttl) = &state.ttl else {
            return Ok((Self(None), TtlSegments::one_each(keys.len(), Time::Processing, batch_time_ms)));
        };
        let mut tracker = TtlTracker::load(&ttl.times, ttl.time, Some(ttl.length), keys, task).await?;
        let segments = tracker.prolong(ttl.length, input, batch_time_ms)?;
        Ok((Self(Some(tracker)), segments))
    }

    /// Whether the key is to be gone after this batch. The step must then delete what it keeps for the key.
    pub fn has_expired(&self, group: usize) -> bool {
        self.0.as_ref().is_some_and(|tracker| tracker.has_expired(group))
    }

    /// `values` has the expiring value of each key, as the batch leaves it.
    pub fn store(self, state: &StateDef, keys: &Groups, values: &Loaded, task: &mut Task) -> Result<()> {
        match self.0 {
            Some(tracker) => tracker.store(state, keys, |group| values.value(group).is_some(), task),
            None => Ok(()),
        }
    }
}

/// The time that each cell holds. One from a clock that ran ahead counts as the moment of `tine reset --clock`.
fn read_times(cells: &Loaded, kind: Time, set_back: Option<SetBack>) -> Result<Vec<Option<i64>>> {
    let mut times = Vec::with_capacity(cells.len());
    for index in 0..cells.len() {
        let Some(value) = cells.value(index) else {
            times.push(None);
            continue;
        };
        let mut time = Reader(value).time()?;
        if let Some(reset) = set_back
            && kind == Time::Processing
            && cells.written_by(index) <= Some(reset.txid)
        {
            time = time.min(reset.time_ms * 1000);
        }
        times.push(Some(time));
    }
    Ok(times)
}

/// Numbers the segments that keys have within one batch.
///
/// A **segment** is a run of a key's rows with no gap as long as the `ttl`. Nearly every key has one in a batch,
/// which has the number of the key's group. The further segments of keys that start afresh are numbered after those.
pub(crate) struct TtlSegments {
    count: usize,
    further: HashMap<u32, FurtherSegments>,
    time: Time,
    batch_time_ms: i64,
}

struct FurtherSegments {
    numbers: Range<usize>,
    /// The time of the first row of each.
    starts: Vec<i64>,
}

impl TtlSegments {
    fn one_each(groups: usize, time: Time, batch_time_ms: i64) -> Self {
        Self { count: groups, further: HashMap::default(), time, batch_time_ms }
    }

    fn add(&mut self, group: u32, starts: Vec<i64>) {
        if !starts.is_empty() {
            let numbers = self.count..self.count + starts.len();
            self.count = numbers.end;
            self.further.insert(group, FurtherSegments { numbers, starts });
        }
    }

    pub fn len(&self) -> usize {
        self.count
    }

    /// For each row, how many times its key has started afresh in this batch by the row's time.
    pub fn restarts(&self, input: &GroupedChunk) -> Result<Vec<usize>> {
        let mut restarts = vec![0; input.groups.len()];
        if self.further.is_empty() {
            return Ok(restarts);
        }
        let stamps = self.time.stamps(&input.chunk, self.batch_time_ms)?;
        for (row, group) in input.groups.iter().enumerate() {
            if let Some(segments) = self.further.get(group) {
                restarts[row] = segments.starts.partition_point(|&start| start <= stamps.get(row).time);
            }
        }
        Ok(restarts)
    }

    /// A key's segments, in order.
    pub fn of(&self, group: usize) -> impl Iterator<Item = usize> + use<> {
        let further = self.further.get(&(group as u32)).map(|segments| segments.numbers.clone());
        std::iter::once(group).chain(further.unwrap_or_default())
    }

    pub fn group_of(&self, segment: usize) -> usize {
        let owner = self.further.iter().find(|(_, segments)| segments.numbers.contains(&segment));
        owner.map_or(segment, |(group, _)| *group as usize)
    }

    /// Replaces the group of each row by its segment.
    pub fn assign(&self, input: &mut [GroupedChunk]) -> Result<()> {
        if self.further.is_empty() {
            return Ok(());
        }
        for chunk in input {
            let restarts = self.restarts(chunk)?;
            for (group, restarts) in chunk.groups.iter_mut().zip(restarts) {
                if restarts > 0 {
                    *group = (self.further[group].numbers.start + restarts - 1) as u32;
                }
            }
        }
        Ok(())
    }
}
