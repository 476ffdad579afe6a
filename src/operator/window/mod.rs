//! `window`: by count or by processing time. Its panes are cells, so it is exactly-once as any state is.
//!
//! Where every aggregate is a combiner, a pane is one cell of totals however many rows it has. Otherwise it is a cell a
//! row, and a window aggregates them when it fires.

mod config;
mod store;

pub use config::{WindowConfig, WindowSize};
pub(crate) use store::next_due;

use super::{Batch, Feed, Held, Operator, Output, StateDef, Totals};
use crate::{
    aggregate::{Groups, Kind},
    data::{Chunk, ChunkBuilder, Field, Fields, Result, Type, Value},
    state::{Key, Loaded, Update, key},
};
use async_trait::async_trait;
use std::{ops::Range, sync::Arc};
use store::{Head, WindowStore};

/// The most keys whose time windows fire in one batch, besides two for each record so that firing keeps up with new
/// keys. The rest are still due, and so start the next.
const MAX_DUE_KEYS: usize = 20_000;

pub(crate) struct Window {
    def: Arc<StateDef>,
    config: WindowConfig,
    store: WindowStore,
    feed: Feed,
    totals: Totals,
    groups: Groups,
    input: Vec<(Chunk, Vec<u32>)>,
    held: Held,
}

impl Window {
    pub fn new(def: &Arc<StateDef>, config: WindowConfig, feed: Feed, batch: &Batch) -> Result<Self> {
        let ((id, totals), (groups, input, held)) = (Totals::stored(def, &batch.manifest)?, Default::default());
        Ok(Self { def: def.clone(), config, store: WindowStore(id), feed, totals, groups, input, held })
    }

    /// The key, a time window's bounds, then the aggregates.
    pub fn fields(def: &StateDef, config: WindowConfig) -> Result<Fields> {
        let bounds = ["window_start", "window_end"].into_iter().filter(|_| config.is_timed);
        def.key.with(
            bounds.map(|name| Field::new(name, Type::Timestamp)).chain(def.fields[def.key.len()..].iter().cloned()),
        )
    }

    fn keeps_totals(&self) -> bool {
        self.def.aggregation.kind == Kind::Combiner
    }

    /// Brings in this partition's keys that are due, and gives the time up to which windows fire.
    async fn wake_due_keys(&mut self, out: &mut Output<'_>) -> Result<i64> {
        let batch = out.task.batch.clone();
        let closing = batch.final_page.as_ref().filter(|page| page.state == self.store.0);
        let (horizon, limit) =
            (closing.map_or(batch.time_ms, |_| i64::MAX), MAX_DUE_KEYS.min(batch.page_len) + 2 * batch.records);
        let due = self.store.due_by(&*batch.cells.before().await?, horizon, limit).await?;
        if closing.is_some() && due.len() == limit {
            out.task.effects.final_cursor = Some(Key::new());
        }
        for (_, key) in due.iter().filter(|(_, key)| key::route(key, out.task.partitions) == out.task.partition) {
            self.groups.intern(key);
        }
        Ok(horizon)
    }

    /// Adds the batch's input to its panes.
    async fn append(&mut self, heads: &mut [Head], batch: &Batch) -> Result<()> {
        let (mut keys, mut owners, mut placed) = (Vec::new(), Vec::new(), Vec::new());
        // Each key's last entry in this batch: its pane, and its index in `keys`.
        let mut last: Vec<Option<(i64, u32)>> = vec![None; heads.len()];
        let keeps_totals = self.keeps_totals();
        for (chunk, assigned) in std::mem::take(&mut self.input) {
            let place = |group: u32| {
                let (head, last) = (&mut heads[group as usize], &mut last[group as usize]);
                let moment = if self.config.is_timed { batch.time_ms } else { head.rows };
                let pane = self.config.pane_of(moment);
                if head.panes.is_empty() {
                    head.next_end = self.config.end_after(moment);
                }
                if head.panes.last().is_none_or(|(start, _)| *start != pane) {
                    head.panes.push((pane, 0));
                }
                head.rows += i64::from(!self.config.is_timed);
                if let Some((_, slot)) = last.filter(|(known, _)| keeps_totals && *known == pane) {
                    return slot;
                }
                let entries = head.panes.last_mut().map_or(1, |(_, entries)| {
                    *entries = if keeps_totals { 1 } else { *entries + 1 };
                    *entries
                });
                keys.push(self.store.entry(self.groups.key(group as usize), pane, entries - 1));
                owners.push(group as usize);
                last.insert((pane, keys.len() as u32 - 1)).1
            };
            placed.push((assigned.into_iter().map(place).collect::<Vec<_>>(), chunk));
        }
        let (mut cells, mut saved) = (batch.cells.load(keys).await?, Vec::new());
        let put = |cells: &mut Loaded, slot: usize, saved: &mut Vec<u8>| {
            let update = Update::put(cells.key(slot), saved)
                .map_err(|error| self.def.blame_key(self.groups.key(owners[slot]), error));
            saved.clear();
            update.map(|update| cells.set(slot, update))
        };
        if keeps_totals {
            self.totals.resize(owners.len());
            (0..owners.len()).try_for_each(|slot| self.totals.merge(slot, cells.value(slot).unwrap_or_default()))?;
            placed.iter().try_for_each(|(slots, chunk)| self.totals.fold(self.feed, chunk, slots))?;
            for slot in 0..owners.len() {
                self.totals.save(slot, &mut saved);
                put(&mut cells, slot, &mut saved)?;
            }
        } else {
            for (slots, chunk) in &placed {
                let columns = chunk.views(&self.def.aggregation.prepared);
                for (row, &slot) in slots.iter().enumerate() {
                    columns.iter().for_each(|column| key::encode(&mut saved, &column.get(row)));
                    put(&mut cells, slot as usize, &mut saved)?;
                }
            }
        }
        batch.cells.store(cells)
    }

    /// Leaves the totals of some entries in the first group.
    fn add_up(&mut self, cells: &Loaded, entries: Range<usize>) -> Result<()> {
        self.totals.reset();
        let mut values = entries.clone().map(|entry| cells.value(entry).unwrap_or_default());
        if self.keeps_totals() {
            return values.try_for_each(|saved| self.totals.merge(0, saved));
        }
        let fields = &self.def.aggregation.prepared;
        let (mut rows, mut row) = (ChunkBuilder::new(fields, entries.len()), Vec::new());
        for saved in values {
            row.clear();
            key::decode_row(saved, fields, &mut row).and_then(|()| rows.push(&row))?;
        }
        self.totals.fold(Feed::Rows, &rows.finish()?, &vec![0; entries.len()])
    }

    /// Emits every window that has ended, and deletes the panes that no later one holds.
    async fn fire(&mut self, heads: &mut [Head], horizon: i64, out: &mut Output<'_>) -> Result<()> {
        let config = self.config;
        let is_due =
            |head: &Head| !head.panes.is_empty() && head.next_end <= if config.is_timed { horizon } else { head.rows };
        let mut keys = Vec::new();
        for (group, head) in heads.iter().enumerate().filter(|(_, head)| is_due(head)) {
            let entries = head.panes.iter().flat_map(|&(pane, entries)| (0..entries).map(move |index| (pane, index)));
            keys.extend(entries.map(|(pane, index)| self.store.entry(self.groups.key(group), pane, index)));
        }
        self.held.add(keys.len() * 4 * size_of::<Key>(), out)?;
        let (mut cells, mut first) = (out.task.batch.cells.load(keys).await?, 0);
        let (mut rows, mut row) = (out.rows(Self::fields(&self.def, config)?), Vec::new());
        let entries_before = |head: &Head, end: i64| {
            head.panes.iter().filter(|(start, _)| *start < end).map(|(_, entries)| *entries as usize).sum::<usize>()
        };
        for (group, head) in heads.iter_mut().enumerate().filter(|(_, head)| is_due(head)) {
            while is_due(head) {
                let window = config.ending_at(head.next_end);
                self.add_up(&cells, first..first + entries_before(head, window.end))?;
                row.clear();
                key::decode_row(self.groups.key(group), &self.def.key, &mut row)?;
                row.extend(
                    [window.start, window.end]
                        .into_iter()
                        .filter(|_| config.is_timed)
                        .map(|ms| Value::Timestamp(ms * 1000)),
                );
                self.totals.rows(0, &mut row, |row| rows.push(row, out))?;

                let next = config.ending_at(config.end_after(window.end));
                let expired = entries_before(head, next.start);
                (first..first + expired).for_each(|entry| cells.set(entry, Update::Delete));
                first += expired;
                head.panes.retain(|(start, _)| *start >= next.start);
                // Windows with no rows are passed over.
                head.next_end =
                    head.panes.first().map_or(next.end, |(start, _)| next.end.max(config.end_after(*start)));
            }
            first += entries_before(head, i64::MAX);
        }
        out.task.batch.cells.store(cells)?;
        rows.flush(out)
    }
}

#[async_trait]
impl Operator for Window {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        let assigned = self.totals.assign(self.feed, &chunk, &mut self.groups);
        self.held.add(chunk.memory() + 2 * size_of_val(&*assigned), out).map(|()| self.input.push((chunk, assigned)))
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let batch = out.task.batch.clone();
        let horizon = if self.config.is_timed { self.wake_due_keys(out).await? } else { 0 };
        let mut cells = batch
            .cells
            .load((0..self.groups.len()).map(|group| self.store.head(self.groups.key(group))).collect())
            .await?;
        let stored =
            (0..self.groups.len()).map(|group| cells.value(group).map_or_else(|| Ok(Head::default()), Head::decode));
        let mut heads = stored.collect::<Result<Vec<_>>>()?;
        let due_at = |head: &Head| Some(head.next_end).filter(|_| !head.panes.is_empty());
        let was_due: Vec<_> = heads.iter().map(due_at).collect();
        self.append(&mut heads, &batch).await?;
        self.fire(&mut heads, horizon, out).await?;

        let (mut timers, mut is_set) = (Vec::new(), Vec::new());
        for (group, (head, was_due)) in heads.iter().zip(was_due).enumerate() {
            cells.set(
                group,
                if head.panes.is_empty() { Update::Delete } else { Update::put(cells.key(group), &head.encode())? },
            );
            for (time, sets) in [(was_due, false), (due_at(head), true)] {
                if let Some(time) = time.filter(|_| self.config.is_timed && was_due != due_at(head)) {
                    timers.push(self.store.due(self.groups.key(group), time));
                    is_set.push(sets);
                }
            }
        }
        batch.cells.store(cells)?;
        batch
            .cells
            .update(timers, |index, key, _| if is_set[index] { Update::put(key, &[]) } else { Ok(Update::Delete) })
            .await
    }
}
