//! `dedup`: passes each key's first row. A key's cell holds when that came.

use crate::{
    aggregate::Groups,
    base::Result,
    data::Chunk,
    runtime::{Batch, HeldMemory, Operator, Output, StateDef, Time, Timer},
    state::{StateId, Update, put_signed},
};
use arrow::array::BooleanArray;
use async_trait::async_trait;
use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

pub(crate) struct Dedup {
    def: Arc<StateDef>,
    id: StateId,
    time: Time,
    key_columns: Vec<usize>,
    groups: Groups,
    input: Vec<(Chunk, Vec<u32>)>,
    held: HeldMemory,
}

impl Dedup {
    pub fn new(def: &Arc<StateDef>, time: Time, key_columns: Vec<usize>, batch: &Batch) -> Result<Self> {
        let (id, (groups, input, held)) = (batch.manifest.state(&def.name)?.id, Default::default());
        Ok(Self { def: def.clone(), id, time, key_columns, groups, input, held })
    }
}

#[async_trait]
impl Operator for Dedup {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        static HAS_WARNED: AtomicBool = AtomicBool::new(false);
        let lacks_key = self.key_columns.iter().all(|&column| chunk.columns[column].null_count() > 0);
        if lacks_key && !self.key_columns.is_empty() && !HAS_WARNED.swap(true, Relaxed) {
            tracing::warn!(
                "{} has rows with a null key, and takes them for repeats of each other. If they are not, make the field `required`, or filter them",
                out.step()
            );
        }
        let (before, mut assigned) = (self.groups.memory(), Vec::new());
        self.groups.assign(&chunk.select(&self.key_columns).views(&self.def.key), chunk.len(), &mut assigned);
        self.held.add(self.groups.memory() - before + chunk.memory() + size_of_val(&*assigned), out)?;
        self.input.push((chunk, assigned));
        Ok(())
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let (batch, due) = (out.task.batch.clone(), std::mem::take(&mut out.task.due));
        let woken = due.timers.iter().map(|timer| &timer.key).chain(&due.adopted);
        let woken: Vec<u32> = woken.map(|key| self.groups.intern(key)).collect();
        let mut cells = batch.cells.load(self.groups.keys().map(|key| self.id.key(key)).collect()).await?;
        let stored = batch.stored_times(&cells, self.time)?;
        let (mut seen, ttl) = (stored.clone(), self.def.ttl.as_ref().map(|ttl| ttl.length));
        for (chunk, assigned) in std::mem::take(&mut self.input) {
            let stamps = self.time.stamps(&chunk, &batch)?;
            let is_first = |(row, group): (usize, u32)| {
                // A key is gone only once the watermark says so, and no row's mark is behind that. So it makes no
                // difference whether its cell has been deleted yet.
                let (stamp, seen) = (stamps.get(row), &mut seen[group as usize]);
                let now = stamp.time.max(stamp.mark);
                let is_first = seen.is_none_or(|first| ttl.is_some_and(|ttl| now - first >= ttl));
                *seen = if is_first { Some(now) } else { *seen };
                is_first
            };
            let keep = BooleanArray::from(assigned.into_iter().enumerate().map(is_first).collect::<Vec<_>>());
            out.emit(chunk.filter(&keep)?)?;
        }

        let (mut needs_timer, mut saved): (Vec<bool>, _) = (stored.iter().map(Option::is_none).collect(), Vec::new());
        woken.into_iter().for_each(|group| needs_timer[group as usize] = true);
        for (group, key) in self.groups.keys().enumerate() {
            let Some(first) = seen[group].filter(|&first| ttl.is_none() || first > due.reach) else {
                cells.set(group, Update::Delete);
                continue;
            };
            if stored[group] != Some(first) {
                saved.clear();
                put_signed(&mut saved, first.into());
                let update = Update::put(cells.key(group), &saved).map_err(|error| self.def.blame_key(key, error))?;
                cells.set(group, update);
            }
            out.task.effects.timers.extend((ttl.is_some() && needs_timer[group]).then(|| Timer::new(first, key)));
        }
        batch.cells.store(cells)
    }
}
