//! The buckets that one partition of one batch touches: it fills them, adds them up into windows, and deletes them.
//!
//! A kind of window uses it in this order. It pushes the chunks, replaces each row's group by a slot, and calls
//! [`Buckets::fill`]. Before or after that it lists the windows that fire and the slots that retire. Then it calls
//! [`Buckets::finish`].

use super::{
    bucket_values::BucketValues,
    slots::Slots,
    state::WindowPlan,
    stored_rows::{RowBucket, fold_stored_rows},
};
use crate::{
    aggregate::Groups,
    base::{Error, HeldMemory, Result},
    data::{Arena, Chunk, ChunkBuilder, Stamp, Value},
    operator::aggregate::{Accumulators, ElementsOwner},
    runtime::{Batch, GroupedChunk, Output, RowEmitter, Span, Task, Timer},
    state::{Loaded, Reader, key},
};
use foldhash::HashMap;
use std::{ops::Range, sync::Arc};

/// A window that is to fire.
pub(super) struct Firing {
    pub group: u32,
    /// Its buckets are those of this part of [`Buckets::members`] whose last window is not before `end`.
    pub members: Range<usize>,
    pub end: i64,
    /// The instants at which a window of time starts and ends.
    pub bounds: Option<Range<i64>>,
    pub stamp: Option<Stamp>,
}

pub(super) struct Buckets {
    pub plan: Arc<WindowPlan>,
    pub keys: Groups,
    pub slots: Slots,
    /// Each row has the group of its key, until the window has made that its slot.
    pub input: Vec<GroupedChunk>,
    pub firings: Vec<Firing>,
    /// The slots of the windows that fire. Windows that overlap share a run of them.
    pub members: Vec<u32>,
    /// The slots that no later window holds.
    pub retired: Vec<u32>,
    pub values: BucketValues,
    accumulators: Accumulators,
    held: HeldMemory,
}

/// The full pieces of the buckets that fire or retire.
struct Pieces {
    cells: Loaded,
    by_slot: HashMap<u32, Range<usize>>,
}

impl Pieces {
    fn of(&self, slot: u32) -> Range<usize> {
        self.by_slot.get(&slot).cloned().unwrap_or_default()
    }
}

impl Buckets {
    pub fn new(plan: &Arc<WindowPlan>, batch: &Batch) -> Result<Self> {
        Ok(Self {
            plan: plan.clone(),
            keys: Groups::default(),
            slots: Slots::default(),
            input: Vec::new(),
            firings: Vec::new(),
            members: Vec::new(),
            retired: Vec::new(),
            accumulators: Accumulators::stored(&plan.aggregation, &batch.manifest.state(&plan.state.name)?.shape)?,
            values: BucketValues::new(&batch.memory),
            held: HeldMemory::new(&batch.memory),
        })
    }

    pub fn push(&mut self, chunk: Chunk) -> Result<()> {
        let groups = self.plan.input.assign(&self.plan.aggregation, &chunk, &mut self.keys);
        self.held.add(chunk.memory() + 2 * size_of_val(&*groups))?;
        self.input.push(GroupedChunk { chunk, groups });
        Ok(())
    }

    /// Reads the cells of the slots that are new since the last call.
    async fn load(&mut self, batch: &Batch) -> Result<()> {
        let buckets = self.plan.collections.buckets.open(&batch.manifest)?;
        let cell_of = |slot| buckets.cell(self.slots.key(slot, &self.keys));
        self.values.load(self.slots.all.len(), cell_of, &batch.cells).await
    }

    /// Adds each row of the input to its slot. Gives the slots whose buckets are new.
    ///
    /// `end_of` gives the time at which a bucket's one window ends. It is asked only where distinct values are cells.
    pub async fn fill(&mut self, end_of: impl FnMut(Span) -> i64 + Send, task: &mut Task) -> Result<Vec<usize>> {
        self.load(&task.batch).await?;
        let input = std::mem::take(&mut self.input);
        let mut is_touched = vec![false; self.slots.all.len()];
        for &slot in input.iter().flat_map(|chunk| &chunk.groups) {
            is_touched[slot as usize] = true;
        }
        let touched: Vec<usize> = (0..is_touched.len()).filter(|&slot| is_touched[slot]).collect();
        let new = touched.iter().copied().filter(|&slot| self.values.get(slot).is_none()).collect();
        if self.plan.aggregation.stores_rows {
            self.add_rows(&input, &touched, &task.batch).await?;
        } else {
            self.fold_totals(&input, &touched)?;
            self.held.add(self.accumulators.memory())?;
            self.add_elements(&touched, end_of, task).await?;
            self.save_totals(&touched)?;
        }
        Ok(new)
    }

    fn fold_totals(&mut self, input: &[GroupedChunk], touched: &[usize]) -> Result<()> {
        let key_of = |slot: usize| self.slots.key(slot, &self.keys).fields;
        self.accumulators.resize(self.slots.all.len());
        for &slot in touched {
            let merged = self.accumulators.merge(slot, self.values.get(slot).unwrap_or_default());
            merged.map_err(|error| self.plan.state.blame_key(key_of(slot), error))?;
        }
        for GroupedChunk { chunk, groups: slots } in input {
            let folded = self.accumulators.fold(self.plan.input, chunk, slots);
            folded.map_err(|error| self.accumulators.locate(error, key_of))?;
        }
        Ok(())
    }

    /// Stores the new elements of distinct counts. Each gets a timer that deletes it, just after its window has fired.
    async fn add_elements(
        &mut self,
        touched: &[usize],
        mut end_of: impl FnMut(Span) -> i64 + Send,
        task: &mut Task,
    ) -> Result<()> {
        let elements = &self.plan.collections.elements;
        if elements.is_empty() {
            return Ok(());
        }
        let owner = |&slot: &usize| ElementsOwner { group: slot, key: self.slots.key(slot, &self.keys) };
        let owners: Vec<ElementsOwner<'_>> = touched.iter().map(owner).collect();
        for (slot, cell) in elements.add(&mut self.accumulators, &owners, &task.batch).await? {
            task.effects.timers.push(Timer::deleting(end_of(self.slots.all[slot].span) + 1, cell));
        }
        Ok(())
    }

    fn save_totals(&mut self, touched: &[usize]) -> Result<()> {
        let mut saved = Vec::new();
        for &slot in touched {
            saved.clear();
            self.accumulators.save(slot, &mut saved);
            self.values.set(slot, &self.plan.state, self.slots.key(slot, &self.keys).fields, &saved)?;
        }
        Ok(())
    }

    async fn add_rows(&mut self, input: &[GroupedChunk], touched: &[usize], batch: &Batch) -> Result<()> {
        let map = self.plan.collections.pieces.open(&batch.manifest)?;
        let mut buckets = vec![RowBucket::default(); self.slots.all.len()];
        for &slot in touched {
            if let Some(value) = self.values.get(slot) {
                buckets[slot] = RowBucket::decode(value)?;
            }
        }
        let mut piece_cells = Arena::default();
        let mut full_pieces = Vec::new();
        for GroupedChunk { chunk, groups: slots } in input {
            let columns = chunk.views(&self.plan.aggregation.prepared);
            for (row, &slot) in slots.iter().enumerate() {
                if let Some((number, bytes)) = buckets[slot as usize].push(&columns, row) {
                    let key = self.slots.key(slot as usize, &self.keys);
                    piece_cells.push(Some(&map.cell(key, &number.to_be_bytes())));
                    full_pieces.push((key.fields, bytes));
                }
            }
        }

        let state = &self.plan.state;
        let mut pieces = batch.cells.load(piece_cells).await?;
        for (index, (key, bytes)) in full_pieces.iter().enumerate() {
            state.set(&mut pieces, index, key, Some(bytes))?;
        }
        let mut saved = Vec::new();
        for &slot in touched {
            saved.clear();
            buckets[slot].encode(&mut saved);
            self.values.set(slot, state, self.slots.key(slot, &self.keys).fields, &saved)?;
        }
        batch.cells.store(pieces)
    }

    async fn load_pieces(&mut self, batch: &Batch) -> Result<Pieces> {
        if !self.plan.aggregation.stores_rows {
            return Ok(Pieces { cells: Loaded::empty(&batch.memory), by_slot: HashMap::default() });
        }
        let map = self.plan.collections.pieces.open(&batch.manifest)?;
        let mut cells = Vec::new();
        let mut by_slot = HashMap::default();
        for &slot in self.members.iter().chain(&self.retired) {
            let Some(value) = self.values.get(slot as usize) else { continue };
            let (count, _) = RowBucket::split(value)?;
            if count > 0 && !by_slot.contains_key(&slot) {
                by_slot.insert(slot, cells.len()..cells.len() + count as usize);
                let key = self.slots.key(slot as usize, &self.keys);
                cells.extend((0..count).map(|number| map.cell(key, &number.to_be_bytes())));
            }
        }
        Ok(Pieces { cells: batch.cells.load(cells.iter().collect()).await?, by_slot })
    }

    /// Adds a window's buckets up, as the only group of the accumulators. Gives whether it has any.
    fn add_up(&mut self, firing: &Firing, pieces: &Pieces) -> Result<bool> {
        let mut has_rows = false;
        self.accumulators.reset();
        for &slot in &self.members[firing.members.clone()] {
            if self.slots.all[slot as usize].span.last < firing.end {
                continue;
            }
            let Some(value) = self.values.get(slot as usize) else { continue };
            has_rows = true;
            if !self.plan.aggregation.stores_rows {
                self.accumulators.merge(0, value)?;
                continue;
            }
            for piece in pieces.of(slot) {
                fold_stored_rows(&mut self.accumulators, pieces.cells.value(piece).ok_or_else(Reader::damaged)?)?;
            }
            let (_, last_rows) = RowBucket::split(value)?;
            fold_stored_rows(&mut self.accumulators, last_rows)?;
        }
        Ok(has_rows)
    }

    /// Emits one window. `row` has the fields that say which it is.
    fn fire(
        &mut self,
        firing: &Firing,
        pieces: &Pieces,
        row: &mut Vec<Value<'static>>,
        rows: &mut RowEmitter,
        out: &mut Output<'_>,
    ) -> Result<()> {
        let identifying = row.len();
        let outcome = match self.add_up(firing, pieces) {
            Ok(true) => self.accumulators.rows(0, row, |row| rows.push(row, firing.stamp, out)),
            Ok(false) => Ok(()),
            Err(error) if self.accumulators.overflowed.is_some() => Err(error),
            Err(error) => return Err(self.blame(firing, error)),
        };
        let Err(error) = outcome else { return Ok(()) };
        if self.accumulators.overflowed.take().is_none() {
            return Err(error);
        }
        // The window's rows have committed, so no filter can reach them. Its own row follows `on_error`.
        let fields = self.plan.shape.identifying_fields(&self.plan.state.key)?;
        out.reject_values(&fields, &row[..identifying], self.blame(firing, error).to_string())
    }

    fn blame(&self, firing: &Firing, error: Error) -> Error {
        self.plan.state.blame_key(self.keys.key(firing.group as usize), error)
    }

    /// Replaces `row` by the fields that say which window it is.
    fn identify(&self, firing: &Firing, row: &mut Vec<Value<'static>>) -> Result<()> {
        row.clear();
        key::decode_row(self.keys.key(firing.group as usize), &self.plan.state.key, row)?;
        if let Some(bounds) = &firing.bounds {
            row.extend([Value::Timestamp(bounds.start), Value::Timestamp(bounds.end)]);
        }
        Ok(())
    }

    /// The rows that the listed windows would give. No cell is changed.
    pub async fn preview(mut self, batch: &Batch) -> Result<Chunk> {
        self.load(batch).await?;
        let pieces = self.load_pieces(batch).await?;
        let mut rows = ChunkBuilder::new(&self.plan.output, self.firings.len());
        let mut row = Vec::new();
        self.accumulators.is_firing = true;
        for firing in std::mem::take(&mut self.firings) {
            self.identify(&firing, &mut row)?;
            if self.add_up(&firing, &pieces).map_err(|error| self.blame(&firing, error))? {
                let outcome = self.accumulators.rows(0, &mut row, |row| rows.push(row));
                outcome.map_err(|error| self.blame(&firing, error))?;
            }
            self.held.set(rows.variable_bytes())?;
        }
        rows.finish()
    }

    /// Emits the windows that fire, and deletes the buckets that retire.
    pub async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let batch = out.task.batch.clone();
        self.held.add(self.keys.memory() + self.slots.memory() + self.values.memory() + size_of_val(&*self.firings))?;
        self.load(&batch).await?;
        let mut pieces = self.load_pieces(&batch).await?;

        let mut rows = RowEmitter::new(&self.plan.output);
        let mut row = Vec::new();
        self.accumulators.is_firing = true;
        for firing in std::mem::take(&mut self.firings) {
            self.identify(&firing, &mut row)?;
            self.fire(&firing, &pieces, &mut row, &mut rows, out)?;
        }

        for &slot in &self.retired {
            self.values.delete(slot as usize);
            for piece in pieces.of(slot) {
                pieces.cells.delete(piece);
            }
        }
        batch.cells.store(pieces.cells)?;
        std::mem::replace(&mut self.values, BucketValues::new(&batch.memory)).store(&batch.cells)?;
        rows.flush(out)
    }
}
