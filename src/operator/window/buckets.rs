//! Buckets: the rows of one key that are in the same windows. A window adds up its buckets when it fires.
//!
//! A bucket's cell holds totals where they can be merged. Otherwise it holds its last rows, and full pieces of earlier
//! ones are cells beside it.

use super::{
    BUCKET, PIECE,
    config::WindowShape,
    slots::{Slots, Span},
};
use crate::{
    aggregate::Groups,
    base::Result,
    data::{Chunk, ChunkBuilder, Fields, Stamp, Value},
    operator::aggregate::{Feed, Totals, elements},
    runtime::{Batch, HeldMemory, Output, StateDef, Task, Timer},
    state::{Key, Loaded, Reader, StateId, Update, key, put_signed, put_unsigned},
};
use foldhash::HashMap;
use std::{ops::Range, sync::Arc};

/// A batch that adds a row writes the bucket's last rows again, up to so many bytes.
const PIECE_BYTES: usize = 1024;

/// A window that is to fire.
pub(super) struct Firing {
    pub group: u32,
    /// Its buckets are those of this part of [`Buckets::members`] whose last window is not before `end`.
    pub members: Range<usize>,
    pub end: i64,
    pub bounds: Option<[i64; 2]>,
    pub stamp: Option<Stamp>,
}

pub(super) struct Buckets {
    pub def: Arc<StateDef>,
    pub id: StateId,
    pub groups: Groups,
    pub slots: Slots,
    pub members: Vec<u32>,
    pub firings: Vec<Firing>,
    /// The slots that no later window holds.
    pub retired: Vec<u32>,
    /// With each row's group, until the window has made that its slot.
    pub input: Vec<(Chunk, Vec<u32>)>,
    shape: WindowShape,
    feed: Feed,
    totals: Totals,
    /// By slot.
    cells: Loaded,
    held: HeldMemory,
}

impl Buckets {
    pub fn new(def: &Arc<StateDef>, shape: WindowShape, feed: Feed, batch: &Batch) -> Result<Self> {
        let (id, totals) = Totals::stored(def, &batch.manifest)?;
        let (groups, slots, members, firings, retired, input, cells, held) = Default::default();
        Ok(Self {
            def: def.clone(),
            id,
            groups,
            slots,
            members,
            firings,
            retired,
            input,
            shape,
            feed,
            totals,
            cells,
            held,
        })
    }

    pub fn push(&mut self, chunk: Chunk, out: &Output<'_>) -> Result<()> {
        let assigned = self.totals.assign(self.feed, &chunk, &mut self.groups);
        self.held.add(chunk.memory() + 2 * size_of_val(&*assigned), out).map(|()| self.input.push((chunk, assigned)))
    }

    /// Where each key's head is.
    pub fn head_keys(&self) -> Vec<Key> {
        self.groups.keys().map(|key| self.id.key_of(&[super::WINDOW_HEAD, key])).collect()
    }

    /// Sets a cell of a key, or deletes it.
    pub fn set(&self, cells: &mut Loaded, index: usize, group: u32, value: Option<&[u8]>) -> Result<()> {
        let update = value.map_or(Ok(Update::Delete), |value| Update::put(cells.key(index), value));
        let update = update.map_err(|error| self.def.blame_key(self.groups.key(group as usize), error));
        update.map(|update| cells.set(index, update))
    }

    /// The span comes first, so that the cells of windows which have fired lie together.
    fn cell_key(&self, tag: &[u8], slot: usize, piece: &[u8], scratch: &mut Vec<u8>) -> Key {
        let (group, (first, last)) = self.slots.all[slot];
        scratch.clear();
        put_signed(scratch, first.into());
        put_unsigned(scratch, last.abs_diff(first));
        self.id.key_of(&[tag, scratch, self.groups.key(group as usize), piece])
    }

    async fn load(&mut self, batch: &Batch) -> Result<()> {
        let mut scratch = Vec::new();
        let keys = (self.cells.len()..self.slots.all.len()).map(|slot| self.cell_key(BUCKET, slot, &[], &mut scratch));
        let more = batch.cells.load(keys.collect()).await?;
        self.cells.append(more);
        Ok(())
    }

    /// Adds each row of the input to its slot. Gives the slots whose buckets are new.
    ///
    /// `ends` gives the time at which a bucket's one window ends. It is asked only where distinct values are cells.
    pub async fn fill(&mut self, mut ends: impl FnMut(Span) -> i64 + Send, task: &mut Task) -> Result<Vec<usize>> {
        self.load(&task.batch).await?;
        let (input, mut is_touched) = (std::mem::take(&mut self.input), vec![false; self.cells.len()]);
        input.iter().flat_map(|(_, slots)| slots).for_each(|&slot| is_touched[slot as usize] = true);
        let touched: Vec<usize> = (0..is_touched.len()).filter(|&slot| is_touched[slot]).collect();
        let new = touched.iter().copied().filter(|&slot| self.cells.value(slot).is_none()).collect();
        if !self.def.keeps_totals() {
            return self.add_rows(&input, &touched, &task.batch).await.map(|()| new);
        }
        self.totals.resize(self.cells.len());
        let key_of = |slot: usize| self.groups.key(self.slots.all[slot].0 as usize);
        for &slot in &touched {
            let merged = self.totals.merge(slot, self.cells.value(slot).unwrap_or_default());
            merged.map_err(|error| self.def.blame_key(key_of(slot), error))?;
        }
        for (chunk, slots) in &input {
            self.totals.fold(self.feed, chunk, slots).map_err(|error| self.totals.locate(error, key_of))?;
        }
        if self.def.aggregation.members.iter().any(|member| member.aggregate.is_distinct()) {
            let prefixes: Vec<_> = touched.iter().map(|&slot| (slot, &self.cells.key(slot)[StateId::LEN..])).collect();
            let stored = elements::count_new(&self.def, &mut self.totals, &prefixes, true, &task.batch).await?;
            // After the timers of the windows themselves.
            let deleting =
                stored.into_iter().map(|(slot, cell)| Timer::deleting(ends(self.slots.all[slot].1) + 1, cell));
            task.effects.timers.extend(deleting);
        }
        let (mut cells, mut saved) = (std::mem::take(&mut self.cells), Vec::new());
        for slot in touched {
            saved.clear();
            self.totals.save(slot, &mut saved);
            self.set(&mut cells, slot, self.slots.all[slot].0, Some(&saved))?;
        }
        self.cells = cells;
        Ok(new)
    }

    /// A bucket's number of full pieces, and its last rows.
    fn rows_of(&self, slot: usize) -> Result<(u32, &[u8])> {
        let mut reader = Reader(self.cells.value(slot).unwrap_or(&[0]));
        Ok((reader.unsigned()?, reader.0))
    }

    async fn add_rows(&mut self, input: &[(Chunk, Vec<u32>)], touched: &[usize], batch: &Batch) -> Result<()> {
        let (mut open, mut full, mut scratch) = (vec![(0, Vec::new()); self.cells.len()], Vec::new(), Vec::new());
        for &slot in touched {
            open[slot] = self.rows_of(slot).map(|(pieces, last)| (pieces, last.to_vec()))?;
        }
        for (chunk, slots) in input {
            let columns = chunk.views(&self.def.aggregation.prepared);
            for (row, &slot) in slots.iter().enumerate() {
                let (pieces, last) = &mut open[slot as usize];
                // A row may have no column at all.
                last.push(0);
                key::encode_row(last, &columns, row);
                if last.len() >= PIECE_BYTES {
                    full.push((slot as usize, *pieces, std::mem::take(last)));
                    *pieces += 1;
                }
            }
        }
        let keys = full.iter().map(|(slot, piece, _)| self.cell_key(PIECE, *slot, &piece.to_be_bytes(), &mut scratch));
        let (mut pieces, mut cells) = (batch.cells.load(keys.collect()).await?, std::mem::take(&mut self.cells));
        for (index, (slot, _, rows)) in full.iter().enumerate() {
            self.set(&mut pieces, index, self.slots.all[*slot].0, Some(rows))?;
        }
        for &slot in touched {
            scratch.clear();
            put_unsigned(&mut scratch, open[slot].0);
            scratch.extend_from_slice(&open[slot].1);
            self.set(&mut cells, slot, self.slots.all[slot].0, Some(&scratch))?;
        }
        self.cells = cells;
        batch.cells.store(pieces)
    }

    /// The full pieces of the buckets that fire or retire, and where each slot's are.
    async fn load_pieces(&mut self, out: &mut Output<'_>) -> Result<(Loaded, HashMap<u32, Range<usize>>)> {
        let (mut keys, mut places, mut scratch) = (Vec::new(), HashMap::default(), Vec::new());
        for &slot in self.members.iter().chain(&self.retired).filter(|_| !self.def.keeps_totals()) {
            let count = self.rows_of(slot as usize)?.0;
            if count > 0 && !places.contains_key(&slot) {
                places.insert(slot, keys.len()..keys.len() + count as usize);
                keys.extend(
                    (0..count).map(|piece| self.cell_key(PIECE, slot as usize, &piece.to_be_bytes(), &mut scratch)),
                );
            }
        }
        self.held.add(keys.len() * 2 * PIECE_BYTES, out)?;
        Ok((out.task.batch.cells.load(keys).await?, places))
    }

    /// Adds a window's buckets up, as the only group of the totals. Gives whether it has any.
    fn add_up(&mut self, firing: &Firing, pieces: &Loaded, pieces_of: impl Fn(&u32) -> Range<usize>) -> Result<bool> {
        let keeps_totals = self.def.keeps_totals();
        let mut has_rows = false;
        self.totals.reset();
        let members = self.members[firing.members.clone()].iter();
        for slot in members.filter(|&&slot| self.slots.all[slot as usize].1.1 >= firing.end) {
            let Some(value) = self.cells.value(*slot as usize) else { continue };
            has_rows = true;
            if keeps_totals {
                self.totals.merge(0, value)?;
                continue;
            }
            let mut last = Reader(value);
            last.unsigned::<u32>()?;
            for piece in pieces_of(slot).map(|piece| pieces.value(piece)).chain([Some(last.0)]) {
                fold_rows(&mut self.totals, piece.ok_or_else(Reader::damaged)?)?;
            }
        }
        Ok(has_rows)
    }

    /// Emits the windows that fire, and deletes the buckets that retire.
    pub async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        self.held.add(self.slots.memory() + size_of_val(&*self.firings), out)?;
        self.load(&out.task.batch).await?;
        let (mut pieces, places) = self.load_pieces(out).await?;
        let pieces_of = |slot: &u32| places.get(slot).cloned().unwrap_or_default();
        let fields = self.shape.fields(&self.def)?;
        let mut rows = out.rows(fields.clone());
        let mut row = Vec::new();
        self.totals.is_firing = true;
        for firing in std::mem::take(&mut self.firings) {
            row.clear();
            key::decode_row(self.groups.key(firing.group as usize), &self.def.key, &mut row)?;
            row.extend(firing.bounds.into_iter().flatten().map(Value::Timestamp));
            let named = row.len();
            let fired = match self.add_up(&firing, &pieces, pieces_of) {
                Ok(true) => self.totals.rows(0, &mut row, |row| rows.push(row, firing.stamp, out)),
                Ok(false) => Ok(()),
                Err(error) if self.totals.overflowed.is_some() => Err(error),
                Err(error) => Err(self.def.blame_key(self.groups.key(firing.group as usize), error)),
            };
            if let Err(error) = fired {
                if self.totals.overflowed.take().is_none() {
                    return Err(error);
                }
                // The window's rows have committed, so no filter can reach them. Its own row follows `on_error`.
                let cause = self.def.blame_key(self.groups.key(firing.group as usize), error).to_string();
                out.reject_values(&Fields::new(fields[..named].iter().cloned())?, &row[..named], cause)?;
            }
        }
        for slot in &self.retired {
            self.cells.set(*slot as usize, Update::Delete);
            pieces_of(slot).for_each(|piece| pieces.set(piece, Update::Delete));
        }
        out.task.batch.cells.store(pieces)?;
        out.task.batch.cells.store(std::mem::take(&mut self.cells))?;
        rows.flush(out)
    }
}

fn fold_rows(totals: &mut Totals, piece: &[u8]) -> Result<()> {
    let fields = totals.aggregation.prepared.clone();
    let (mut reader, mut rows, mut row) = (Reader(piece), ChunkBuilder::new(&fields, 0), Vec::new());
    while !reader.is_empty() {
        reader.byte()?;
        row.clear();
        fields.iter().try_for_each(|field| key::decode(&mut reader, &field.ty).map(|value| row.push(value)))?;
        rows.push(&row)?;
    }
    let rows = rows.finish()?;
    totals.fold(Feed::Rows, &rows, &vec![0; rows.len()])
}
