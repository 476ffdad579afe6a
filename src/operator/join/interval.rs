//! The operator of an interval join.
//!
//! Each key has an index of its rows that may still match, and a sorted map of the fields that the index lacks. Each row has
//! a timer for when it no longer can. A pair comes out when the later of its two rows arrives, and so exactly once.

use super::{
    index::{IndexEntry, JoinIndex, LEFT, RIGHT, RowSource},
    sides::{JoinInput, JoinPlan},
};
use crate::{
    aggregate::Groups,
    base::{HeldMemory, Result, put_unsigned},
    data::{Arena, Chunk, Fields, Stamp, Value},
    runtime::{
        Batch, LateRows, MapCells, Operator, Output, RowEmitter, SortedMapState, StateDef, Time, Timelines, Timer,
        ValueState,
    },
    state::{Bytes, Key, Loaded, Reader, key},
};
use async_trait::async_trait;
use std::sync::Arc;

pub(super) struct IntervalJoinPlan {
    pub state: Arc<StateDef>,
    pub indexes: ValueState,
    /// By serial.
    pub rows: SortedMapState,
    pub join: JoinPlan,
    /// In microseconds.
    pub within: i64,
    pub time: Time,
    /// By side.
    pub late: [LateRows; 2],
}

impl IntervalJoinPlan {
    /// By side, the types of what is stored of a row.
    pub fn stored_fields(&self) -> [Fields; 2] {
        let of = |side: &JoinInput| Fields::unnamed(side.kept.iter().map(|&at| side.keyed.fields[at].ty.clone()));
        [of(&self.join.sides[LEFT]), of(&self.join.sides[RIGHT])]
    }

    /// Whether a row of this side comes out even if it has no match.
    fn keeps_unmatched(&self, side: usize) -> bool {
        self.join.sides[other(side)].is_outer
    }

    /// The side whose time a pair has. It is the one that every joined row has, if just one is.
    fn timed_side(&self) -> usize {
        if self.keeps_unmatched(RIGHT) && !self.keeps_unmatched(LEFT) { RIGHT } else { LEFT }
    }

    /// When a row can no longer match.
    fn expiry(&self, entry: &IndexEntry) -> i64 {
        entry.time + self.within + 1
    }
}

/// The cell of a row whose fields its key's index lacks.
pub(super) fn row_cell(rows: MapCells, key: &[u8], serial: u64) -> Key {
    let mut entry = Key::new();
    put_unsigned(&mut entry, serial);
    rows.cell(key, &entry)
}

pub(super) struct IntervalJoin {
    plan: Arc<IntervalJoinPlan>,
    keys: Groups,
    /// The encoded fields of the batch's own rows.
    fresh: Arena,
    arrivals: Vec<Arrival>,
    /// The rows of an outer join whose key has a null.
    unmatchable: Vec<Pair>,
    held: HeldMemory,
}

/// One of the batch's own rows.
#[derive(Clone, Copy)]
struct Arrival {
    group: usize,
    side: usize,
    time: i64,
    /// An index into [`IntervalJoin::fresh`].
    fresh: usize,
    /// Set once the row is in its key's index.
    serial: u64,
}

/// A row of the output.
#[derive(Clone, Copy)]
struct Pair {
    group: usize,
    time: i64,
    /// By side.
    rows: [Option<RowSource>; 2],
}

impl Pair {
    /// A row with no match.
    fn lone(group: usize, side: usize, time: i64, row: RowSource) -> Self {
        let mut rows = [None; 2];
        rows[side] = Some(row);
        Self { group, time, rows }
    }
}

/// The cells of the rows that a batch reads, writes or deletes.
struct RowCells {
    map: MapCells,
    keys: Arena,
    /// The fields that the batch needs of rows which have no cell.
    inline: Arena,
    /// Format 1 has a cell for every row.
    may_inline: bool,
}

impl RowCells {
    /// Adds a row's cell, and gives its index.
    fn add(&mut self, key: &[u8], serial: u64) -> usize {
        self.keys.push(Some(&row_cell(self.map, key, serial)));
        self.keys.len() - 1
    }

    /// Has the fields of an entry's row at hand, and gives where.
    fn source(&mut self, key: &[u8], entry: &mut IndexEntry) -> RowSource {
        let source = match (entry.source, &entry.inline) {
            (Some(source), _) => source,
            (None, Some(fields)) => {
                self.inline.push(Some(fields));
                RowSource::Inline(self.inline.len() - 1)
            }
            (None, None) => RowSource::Stored(self.add(key, entry.serial)),
        };
        entry.source = Some(source);
        source
    }
}

/// A row's cell that is written or deleted.
struct RowChange {
    group: usize,
    /// An index into the [`RowCells`].
    cell: usize,
    /// The batch's row that it takes, or `None` to delete it.
    fresh: Option<usize>,
}

/// What becomes of the rows once the batch's matches are known.
#[derive(Default)]
struct Settled {
    changes: Vec<RowChange>,
    /// The rows of an outer join that have expired with no match.
    unmatched: Vec<Pair>,
}

impl IntervalJoin {
    pub fn new(plan: &Arc<IntervalJoinPlan>, batch: &Batch) -> Self {
        Self {
            plan: plan.clone(),
            keys: Groups::default(),
            fresh: Arena::default(),
            arrivals: Vec::new(),
            unmatchable: Vec::new(),
            held: HeldMemory::new(&batch.memory),
        }
    }

    /// Asks for the stored rows that the batch's rows may match or come beside, and for those that expire.
    fn want_rows(&self, indexes: &mut Timelines, reach: i64) {
        let within = self.plan.within;
        for &Arrival { group, side, time, .. } in &self.arrivals {
            indexes.want(group, &[side as u8], time..=time);
            indexes.want(group, &[other(side) as u8], time - within..=time + within);
        }
        for side in [LEFT, RIGHT] {
            indexes.want_of_all(&[side as u8], i64::MIN..=reach.saturating_sub(within));
        }
    }

    /// Enters the batch's rows in their indexes.
    ///
    /// Each side is sorted once. Inserting row by row would take quadratic time where partitions are far apart.
    fn enter(&mut self, indexes: &mut [JoinIndex]) {
        for arrival in &mut self.arrivals {
            let index = &mut indexes[arrival.group];
            arrival.serial = index.serials;
            index.serials += 1;
            index.sides[arrival.side].push(IndexEntry {
                time: arrival.time,
                serial: arrival.serial,
                is_matched: false,
                inline: None,
                source: Some(RowSource::Fresh(arrival.fresh)),
            });
        }
        for entries in indexes.iter_mut().flat_map(|index| &mut index.sides) {
            entries.sort_by_key(|entry| entry.time);
        }
    }

    /// Marks the rows that match, and adds the cells of those that are stored.
    ///
    /// Each of the batch's rows matches those of the other side that came before it.
    fn mark_matches(&self, indexes: &mut [JoinIndex], cells: &mut RowCells) {
        for &Arrival { group, side, time, serial, .. } in &self.arrivals {
            let index = &mut indexes[group];
            let near = index.near(other(side), time, self.plan.within);
            let mut is_matched = false;
            for earlier in index.sides[other(side)][near].iter_mut().filter(|entry| entry.serial < serial) {
                earlier.is_matched = true;
                is_matched = true;
                cells.source(self.keys.key(group), earlier);
            }
            if is_matched {
                let own = &mut index.sides[side];
                let position = own.partition_point(|entry| (entry.time, entry.serial) < (time, serial));
                own[position].is_matched = true;
            }
        }
    }

    /// Lets go of the rows that have expired by `reach`, and stores the batch's other rows, each with a timer.
    fn settle(&self, indexes: &mut [JoinIndex], cells: &mut RowCells, reach: i64, timers: &mut Vec<Timer>) -> Settled {
        let mut settled = Settled::default();
        for (group, index) in indexes.iter_mut().enumerate() {
            for (side, entries) in index.sides.iter_mut().enumerate() {
                for entry in entries {
                    let expiry = self.plan.expiry(entry);
                    if expiry <= reach {
                        self.expire(group, side, entry, cells, &mut settled);
                    } else if let Some(RowSource::Fresh(fresh)) = entry.source {
                        self.keep(group, fresh, entry, cells, &mut settled);
                        timers.push(Timer::new(expiry, self.keys.key(group)));
                    }
                }
            }
        }
        settled
    }

    fn expire(&self, group: usize, side: usize, entry: &mut IndexEntry, cells: &mut RowCells, settled: &mut Settled) {
        let is_unmatched = !entry.is_matched && self.plan.keeps_unmatched(side);
        if entry.inline.is_some() && !is_unmatched {
            return;
        }
        let source = cells.source(self.keys.key(group), entry);
        if is_unmatched {
            settled.unmatched.push(Pair::lone(group, side, entry.time, source));
        }
        if let RowSource::Stored(cell) = source {
            settled.changes.push(RowChange { group, cell, fresh: None });
        }
    }

    /// Stores one of the batch's rows, in its index or else in a cell.
    fn keep(&self, group: usize, fresh: usize, entry: &mut IndexEntry, cells: &mut RowCells, settled: &mut Settled) {
        let fields = self.fresh.bytes(fresh);
        if cells.may_inline && entry.can_hold(fields) {
            entry.inline = Some(Bytes::from_slice(fields));
        } else {
            let cell = cells.add(self.keys.key(group), entry.serial);
            settled.changes.push(RowChange { group, cell, fresh: Some(fresh) });
        }
    }

    /// The pairs of the rows that were marked. A few rows can make very many, so they are never all held.
    fn pairs<'a>(&'a self, indexes: &'a [JoinIndex]) -> impl Iterator<Item = Pair> + 'a {
        self.arrivals.iter().flat_map(move |&Arrival { group, side, time, fresh, serial }| {
            let index = &indexes[group];
            let near = &index.sides[other(side)][index.near(other(side), time, self.plan.within)];
            near.iter().filter(move |entry| entry.serial < serial).map(move |earlier| {
                let theirs = earlier.source.expect("a row that matches has its fields at hand");
                let mut rows = [Some(theirs); 2];
                rows[side] = Some(RowSource::Fresh(fresh));
                Pair { group, time: if side == self.plan.timed_side() { time } else { earlier.time }, rows }
            })
        })
    }

    fn emit(
        &self,
        pairs: impl Iterator<Item = Pair>,
        stored: &Loaded,
        inline: &Arena,
        out: &mut Output<'_>,
    ) -> Result<()> {
        let join = &self.plan.join;
        let fields = self.plan.stored_fields();
        let bytes_of = |source: RowSource| match source {
            RowSource::Fresh(index) => Ok(self.fresh.bytes(index)),
            RowSource::Stored(index) => stored.value(index).ok_or_else(Reader::damaged),
            RowSource::Inline(index) => Ok(inline.bytes(index)),
        };
        let mut rows = RowEmitter::new(&join.output);
        let mut row = Vec::new();
        for pair in pairs {
            row.clear();
            key::decode_row(self.keys.key(pair.group), &self.plan.state.key, &mut row)?;
            for (source, fields) in pair.rows.into_iter().zip(&fields) {
                match source {
                    Some(source) => key::decode_row(bytes_of(source)?, fields, &mut row)?,
                    None => row.resize(row.len() + fields.len(), Value::Null),
                }
            }
            rows.push(&row, self.plan.time.stamp_at(pair.time), out)?;
        }
        rows.flush(out)
    }

    /// Sets each key's index, less the rows that have expired by `reach`.
    fn save_indexes(&self, indexes: &mut [JoinIndex], reach: i64, stored: &mut Timelines) -> Result<()> {
        for (group, index) in indexes.iter_mut().enumerate() {
            for entries in &mut index.sides {
                let expired = entries.partition_point(|entry| self.plan.expiry(entry) <= reach);
                entries.drain(..expired);
            }
            stored.set(group, index).map_err(|error| self.plan.state.blame_key(self.keys.key(group), error))?;
        }
        Ok(())
    }
}

fn other(side: usize) -> usize {
    if side == LEFT { RIGHT } else { LEFT }
}

#[async_trait]
impl Operator for IntervalJoin {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        let side = &self.plan.join.sides[chunk.side];
        let stamps = self.plan.time.stamps(&chunk, out.task.batch.time_ms)?;
        let mut groups = Vec::new();
        side.keyed.assign(&chunk, &mut self.keys, &mut groups);
        let columns = chunk.views(&side.keyed.fields);
        let memory_before = self.fresh.memory();
        let mut late = Vec::new();
        for (row, group) in groups.into_iter().enumerate() {
            let group = group as usize;
            let Stamp { time, watermark } = stamps.get(row);
            if time < watermark {
                late.push(row as u32);
                continue;
            }
            let fresh = self.fresh.len();
            self.fresh.push_with(|bytes| {
                for &column in &side.kept {
                    key::encode(bytes, &columns[column].get(row));
                }
            });
            if !side.keyed.has_null_key(&chunk, row) {
                self.arrivals.push(Arrival { group, side: chunk.side, time, fresh, serial: 0 });
            } else if self.plan.keeps_unmatched(chunk.side) {
                // A null matches nothing, so there is nothing to wait for.
                self.unmatchable.push(Pair::lone(group, chunk.side, time, RowSource::Fresh(fresh)));
            }
        }
        self.held.add(self.fresh.memory() - memory_before + chunk.len() * 2 * size_of::<IndexEntry>())?;
        self.plan.late[chunk.side].handle(&chunk, late, out)
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let batch = out.task.batch.clone();
        let due = std::mem::take(&mut out.task.due);
        for timer in &due.timers {
            self.keys.intern(&timer.key);
        }
        let heads = self.plan.indexes.open(&batch.manifest)?.load(&self.keys, &batch.cells).await?;
        self.held.add(self.keys.memory() + self.keys.len() * size_of::<JoinIndex>())?;
        let mut stored_indexes = Timelines::new(heads, &batch).await?;
        self.want_rows(&mut stored_indexes, due.reach);
        let mut indexes = stored_indexes.read_all(&batch).await?;

        let mut cells = RowCells {
            map: self.plan.rows.open(&batch.manifest)?,
            keys: Arena::default(),
            inline: Arena::default(),
            may_inline: batch.manifest.has_format_2(),
        };
        self.enter(&mut indexes);
        self.mark_matches(&mut indexes, &mut cells);
        let settled = self.settle(&mut indexes, &mut cells, due.reach, &mut out.task.effects.timers);
        self.held.add(cells.inline.memory())?;
        let mut rows = batch.cells.load(cells.keys).await?;
        let pairs = self.unmatchable.iter().copied().chain(self.pairs(&indexes)).chain(settled.unmatched);
        self.emit(pairs, &rows, &cells.inline, out)?;

        self.save_indexes(&mut indexes, due.reach, &mut stored_indexes)?;
        stored_indexes.store(&batch).await?;
        for RowChange { group, cell, fresh } in settled.changes {
            let value = fresh.map(|fresh| self.fresh.bytes(fresh));
            self.plan.state.set(&mut rows, cell, self.keys.key(group), value)?;
        }
        batch.cells.store(rows)
    }
}
