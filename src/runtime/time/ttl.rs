//! `ttl`: a key lives until the watermark is that long past its last row. A row after that starts it afresh.
//!
//! A hidden state has each key's last time. A key has one timer, which is set again if it finds the key still alive.

use super::{Time, timers::Timer};
use crate::{
    aggregate::Groups,
    base::Result,
    data::Chunk,
    runtime::context::Task,
    state::{Loaded, Update, put_signed},
};
use foldhash::HashMap;

#[derive(Clone)]
pub(crate) struct Ttl {
    /// The hidden one.
    pub state: String,
    pub length: i64,
    pub time: Time,
}

/// The keys that one partition of one batch writes or is woken for.
pub(crate) struct TtlTracker {
    cells: Loaded,
    /// Each key's last time, this batch's rows included.
    last: Vec<Option<i64>>,
    needs_timer: Vec<bool>,
    /// For the few keys that start afresh in this batch, the first time of each new life.
    pub births: HashMap<u32, Vec<i64>>,
    reach: i64,
}

impl TtlTracker {
    /// Adds the keys that are due to `groups`.
    pub async fn load(ttl: &Ttl, groups: &mut Groups, input: &[(Chunk, Vec<u32>)], task: &mut Task) -> Result<Self> {
        let (batch, due) = (&task.batch, std::mem::take(&mut task.due));
        let woken: Vec<u32> = due.timers.iter().map(|timer| groups.intern(&timer.key)).collect();
        let adopted: Vec<u32> = due.adopted.iter().map(|key| groups.intern(key)).collect();
        let id = batch.manifest.state(&ttl.state)?.id;
        let cells = batch.cells.load(groups.keys().map(|key| id.key(key)).collect()).await?;
        let stored = batch.stored_times(&cells, ttl.time)?;
        let mut needs_timer: Vec<bool> = stored.iter().map(Option::is_none).collect();
        woken.into_iter().for_each(|group| needs_timer[group as usize] = true);

        let mut spans: Vec<_> = stored.iter().map(|time| time.map(|time| (time, time))).collect();
        let each_row = |visit: &mut dyn FnMut(u32, i64)| {
            input.iter().try_for_each(|(chunk, assigned)| {
                let stamps = ttl.time.stamps(chunk, batch);
                stamps.map(|stamps| (0..).zip(assigned).for_each(|(row, &group)| visit(group, stamps.get(row).time)))
            })
        };
        each_row(&mut |group, time| {
            let span = &mut spans[group as usize];
            *span = Some(span.map_or((time, time), |(first, last)| (first.min(time), last.max(time))));
        })?;
        // Only a gap that the watermark has passed ends a life: until then, another partition may fill it.
        let is_gap = |(from, to): (i64, i64)| to - from >= ttl.length && from <= due.now.saturating_sub(ttl.length);
        let mut births = HashMap::<u32, Vec<i64>>::default();
        each_row(&mut |group, time| {
            let earlier = stored[group as usize];
            if spans[group as usize].is_some_and(is_gap) && earlier.is_none_or(|earlier| time > earlier) {
                births.entry(group).or_insert_with(|| earlier.into_iter().collect()).push(time);
            }
        })?;
        births.retain(|_, times| {
            times.sort_unstable();
            *times = times.windows(2).filter(|pair| is_gap((pair[0], pair[1]))).map(|pair| pair[1]).collect();
            !times.is_empty()
        });
        let mut last: Vec<_> = spans.into_iter().map(|span| span.map(|(_, last)| last)).collect();
        adopted.into_iter().for_each(|group| _ = last[group as usize].get_or_insert(due.now));
        Ok(Self { cells, last, needs_timer, births, reach: due.reach })
    }

    /// How many times the key has started afresh in this batch, by a time.
    pub fn life_at(&self, group: u32, time: i64) -> usize {
        self.births.get(&group).map_or(0, |births| births.partition_point(|&birth| birth <= time))
    }

    /// Whether the key is to be gone after this batch.
    pub fn has_expired(&self, group: usize) -> bool {
        self.last[group].is_some_and(|last| last <= self.reach)
    }

    /// `is_kept` says which keys the state still has.
    pub fn store(mut self, groups: &Groups, is_kept: impl Fn(usize) -> bool, task: &mut Task) -> Result<()> {
        let mut saved = Vec::new();
        for (group, last) in self.last.into_iter().enumerate() {
            let Some(last) = last.filter(|_| is_kept(group)) else {
                self.cells.set(group, Update::Delete);
                continue;
            };
            saved.clear();
            put_signed(&mut saved, last.into());
            if self.cells.value(group) != Some(&saved) {
                self.cells.set(group, Update::put(self.cells.key(group), &saved)?);
            }
            task.effects.timers.extend(self.needs_timer[group].then(|| Timer::new(last, groups.key(group))));
        }
        task.batch.cells.store(self.cells)
    }
}
