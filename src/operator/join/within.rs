//! `join` with `within`: pairs the rows of two streams whose times are at most so far apart, across batches.
//!
//! A key's head lists its rows that may still match. Each of them is a cell, and has a timer for when it no longer can.

use super::per_batch::JoinPlan;
use crate::{
    aggregate::Groups,
    base::Result,
    data::{Arena, Chunk, Fields, Stamp, Value},
    runtime::{Batch, Heads, HeldMemory, LateRows, Operator, Output, StateDef, Time, Timer},
    state::{Key, Loaded, Reader, StateId, Update, key, put_signed, put_unsigned},
};
use arrow::array::Array;
use async_trait::async_trait;
use std::{ops::Range, sync::Arc};

const HEAD: u8 = 0;
const ROW: u8 = 1;

pub(crate) struct WithinPlan {
    pub def: Arc<StateDef>,
    pub join: Arc<JoinPlan>,
    pub output: Fields,
    pub within: i64,
    pub time: Time,
    pub late: [LateRows; 2],
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Entry {
    time: i64,
    /// It names the row's cell.
    serial: u64,
    is_matched: bool,
    /// Where this batch has the row's fields, if it needs them.
    source: Option<Source>,
}

/// Each side's rows in order of time, and then of arrival.
#[derive(Debug, Default, PartialEq)]
struct JoinIndex {
    serials: u64,
    sides: [Vec<Entry>; 2],
}

impl JoinIndex {
    /// The rows of a side whose times are at most `within` from a time.
    fn near(&self, side: usize, time: i64, within: i64) -> Range<usize> {
        let entries = &self.sides[side];
        entries.partition_point(|entry| entry.time < time - within)
            ..entries.partition_point(|entry| entry.time <= time + within)
    }

    fn encode(&self) -> Vec<u8> {
        let (mut out, mut earlier) = (Vec::new(), 0);
        put_unsigned(&mut out, self.serials);
        for (side, entry) in (0..).zip(&self.sides).flat_map(|(side, all)| all.iter().map(move |entry| (side, entry))) {
            put_unsigned(&mut out, (self.serials - entry.serial) << 2 | u64::from(entry.is_matched) << 1 | side);
            put_signed(&mut out, (entry.time - std::mem::replace(&mut earlier, entry.time)).into());
        }
        out
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        let (mut reader, mut time) = (Reader(bytes), 0_i64);
        let mut head = Self { serials: reader.unsigned()?, ..Self::default() };
        while !reader.is_empty() {
            let flags: u64 = reader.unsigned()?;
            let serial = head.serials.checked_sub(flags >> 2).ok_or_else(Reader::damaged)?;
            time = time.wrapping_add(reader.time()?);
            head.sides[flags as usize & 1].push(Entry { time, serial, is_matched: flags & 2 != 0, source: None });
        }
        Ok(head)
    }
}

/// Where a row's fields other than its key's are: among the batch's own rows, or the cells that it loads.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Source {
    Fresh(usize),
    Stored(usize),
}

/// The cells of rows that a batch reads, writes or deletes.
struct RowCells {
    id: StateId,
    keys: Vec<Key>,
}

impl RowCells {
    /// Adds a row's cell, and gives its index.
    fn add(&mut self, key: &[u8], serial: u64) -> usize {
        let mut number = Vec::new();
        put_unsigned(&mut number, serial);
        self.keys.push(self.id.key_of(&[&[ROW], key, &number]));
        self.keys.len() - 1
    }

    /// Has the fields of an entry's row at hand, and gives where.
    fn source(&mut self, key: &[u8], entry: &mut Entry) -> Source {
        let serial = entry.serial;
        *entry.source.get_or_insert_with(|| Source::Stored(self.add(key, serial)))
    }
}

/// A row of the output: its key's group, its time, and each side's row.
type Pair = (usize, i64, Source, Option<Source>);

pub(crate) struct JoinWithin {
    plan: Arc<WithinPlan>,
    id: StateId,
    groups: Groups,
    fresh: Arena,
    /// Each row's group, side and time, and where `fresh` has it.
    arrivals: Vec<(usize, usize, i64, usize)>,
    /// The rows of a left join whose key has a null.
    unmatchable: Vec<Pair>,
    held: HeldMemory,
}

impl JoinWithin {
    pub fn new(plan: &Arc<WithinPlan>, batch: &Batch) -> Result<Self> {
        let (id, (groups, fresh, arrivals, unmatchable, held)) =
            (batch.manifest.state(&plan.def.name)?.id, Default::default());
        Ok(Self { plan: plan.clone(), id, groups, fresh, arrivals, unmatchable, held })
    }

    fn is_left_join(&self) -> bool {
        self.plan.join.sides[1].is_outer
    }

    /// Enters the batch's rows in their heads, and gives each one's serial.
    ///
    /// Each side is sorted once. Inserting row by row would take quadratic time where partitions are far apart.
    fn enter(&self, heads: &mut [JoinIndex]) -> Vec<u64> {
        let mut serials = Vec::with_capacity(self.arrivals.len());
        for &(group, side, time, fresh) in &self.arrivals {
            let head = &mut heads[group];
            head.sides[side].push(Entry {
                time,
                serial: head.serials,
                is_matched: false,
                source: Some(Source::Fresh(fresh)),
            });
            serials.push(head.serials);
            head.serials += 1;
        }
        for entries in heads.iter_mut().flat_map(|head| &mut head.sides) {
            entries.sort_by_key(|entry| entry.time);
        }
        serials
    }

    /// Marks the rows that match, and adds the cells of those that are stored.
    ///
    /// Each of the batch's rows matches those of the other side that came before it.
    fn mark_matches(&self, heads: &mut [JoinIndex], serials: &[u64], cells: &mut RowCells) {
        for (&(group, side, time, _), &serial) in self.arrivals.iter().zip(serials) {
            let head = &mut heads[group];
            let near = head.near(1 - side, time, self.plan.within);
            let mut is_matched = false;
            for other in head.sides[1 - side][near].iter_mut().filter(|other| other.serial < serial) {
                other.is_matched = true;
                is_matched = true;
                cells.source(self.groups.key(group), other);
            }
            if is_matched {
                let own = &mut head.sides[side];
                let index = own.partition_point(|entry| (entry.time, entry.serial) < (time, serial));
                own[index].is_matched = true;
            }
        }
    }

    /// The pairs of the rows that were marked. A few rows can make very many, so they are never all held.
    fn pairs<'a>(&'a self, heads: &'a [JoinIndex], serials: &'a [u64]) -> impl Iterator<Item = Pair> + 'a {
        self.arrivals.iter().zip(serials).flat_map(move |(&(group, side, time, fresh), &serial)| {
            let head = &heads[group];
            let near = &head.sides[1 - side][head.near(1 - side, time, self.plan.within)];
            near.iter().filter(move |other| other.serial < serial).filter_map(move |other| {
                Some(match side {
                    0 => (group, time, Source::Fresh(fresh), other.source),
                    _ => (group, other.time, other.source?, Some(Source::Fresh(fresh))),
                })
            })
        })
    }

    fn emit(&self, pairs: impl Iterator<Item = Pair>, cells: &Loaded, out: &mut Output<'_>) -> Result<()> {
        let (plan, mut row) = (&self.plan, Vec::new());
        let mut rows = out.rows(plan.output.clone());
        let kept = [0, 1].map(|side| {
            let side = &plan.join.sides[side];
            Fields::unnamed(side.kept.iter().map(|&column| side.fields[column].ty.clone()))
        });
        for (group, time, left, right) in pairs {
            row.clear();
            key::decode_row(self.groups.key(group), &plan.def.key, &mut row)?;
            for (source, fields) in [Some(left), right].into_iter().flatten().zip(&kept) {
                let encoded = match source {
                    Source::Fresh(index) => self.fresh.bytes(index),
                    Source::Stored(index) => cells.value(index).ok_or_else(Reader::damaged)?,
                };
                key::decode_row(encoded, fields, &mut row)?;
            }
            row.resize(plan.output.len(), Value::Null);
            rows.push(&row, (plan.time == Time::Event).then_some(Stamp::at(time)), out)?;
        }
        rows.flush(out)
    }
}

#[async_trait]
impl Operator for JoinWithin {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        let (side, before, mut assigned) = (&self.plan.join.sides[chunk.side], self.fresh.memory(), Vec::new());
        let (keys, stamps) = (chunk.select(&side.key.1), self.plan.time.stamps(&chunk, &out.task.batch)?);
        self.groups.assign(&keys.views(&side.key.0), chunk.len(), &mut assigned);
        let (columns, mut late) = (chunk.views(&side.fields), Vec::new());
        for (row, group) in assigned.into_iter().enumerate() {
            let (Stamp { time, mark }, fresh) = (stamps.get(row), self.fresh.len());
            if time < mark {
                late.push(row as u32);
                continue;
            }
            self.fresh
                .push_with(|bytes| side.kept.iter().for_each(|&column| key::encode(bytes, &columns[column].get(row))));
            if keys.columns.iter().all(|column| column.is_valid(row)) {
                self.arrivals.push((group as usize, chunk.side, time, fresh));
            } else if chunk.side == 0 && self.is_left_join() {
                // A null matches nothing, so there is nothing to wait for.
                self.unmatchable.push((group as usize, time, Source::Fresh(fresh), None));
            }
        }
        self.held.add(self.fresh.memory() - before + chunk.len() * 4 * size_of::<Entry>(), out)?;
        self.plan.late[chunk.side].handle(&chunk, late, out)
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let (batch, due, plan) = (out.task.batch.clone(), std::mem::take(&mut out.task.due), self.plan.clone());
        due.timers.iter().for_each(|timer| _ = self.groups.intern(&timer.key));
        let keys = self.groups.keys().map(|key| self.id.key_of(&[&[HEAD], key])).collect();
        let mut stored = Heads::load(keys, &batch).await?;
        let heads = (0..stored.len())
            .map(|group| stored.value(group).map_or_else(|| Ok(JoinIndex::default()), JoinIndex::decode));
        let mut heads = heads.collect::<Result<Vec<_>>>()?;
        let mut cells = RowCells { id: self.id, keys: Vec::new() };
        let serials = self.enter(&mut heads);
        self.mark_matches(&mut heads, &serials, &mut cells);

        // When a row can no longer match.
        let over = |entry: &Entry| entry.time + plan.within + 1;
        // For each cell that changes, the row that it takes, or none.
        let mut changes = Vec::new();
        let mut unmatched = Vec::new();
        for (group, head) in heads.iter_mut().enumerate() {
            let key = self.groups.key(group);
            for (side, entries) in head.sides.iter_mut().enumerate() {
                for entry in entries {
                    if over(entry) <= due.reach {
                        let source = cells.source(key, entry);
                        if side == 0 && !entry.is_matched && self.is_left_join() {
                            unmatched.push((group, entry.time, source, None));
                        }
                        if let Source::Stored(index) = source {
                            changes.push((group, index, None));
                        }
                    } else if let Some(Source::Fresh(fresh)) = entry.source {
                        changes.push((group, cells.add(key, entry.serial), Some(fresh)));
                        out.task.effects.timers.push(Timer::new(over(entry), key));
                    }
                }
            }
        }
        let mut cells = batch.cells.load(cells.keys).await?;
        let pairs = self.unmatchable.iter().copied().chain(self.pairs(&heads, &serials)).chain(unmatched);
        self.emit(pairs, &cells, out)?;

        for (group, head) in heads.iter_mut().enumerate() {
            for entries in &mut head.sides {
                entries.drain(..entries.partition_point(|entry| over(entry) <= due.reach));
            }
            let has_rows = head.sides.iter().any(|entries| !entries.is_empty());
            let value = has_rows.then(|| head.encode());
            stored.set(group, value.as_deref()).map_err(|error| plan.def.blame_key(self.groups.key(group), error))?;
        }
        stored.store(&batch).await?;
        for (group, index, fresh) in changes {
            let update =
                fresh.map_or(Ok(Update::Delete), |fresh| Update::put(cells.key(index), self.fresh.bytes(fresh)));
            cells.set(index, update.map_err(|error| plan.def.blame_key(self.groups.key(group), error))?);
        }
        batch.cells.store(cells)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Golden: users' stores hold these.
    #[test]
    fn stored_bytes() {
        let entry = |time, serial, is_matched| vec![Entry { time, serial, is_matched, source: None }];
        let head = JoinIndex { serials: 2, sides: [entry(5, 0, true), entry(4, 1, false)] };
        assert_eq!(head.encode(), [2, 10, 10, 5, 1]);
        assert_eq!(JoinIndex::decode(&head.encode()).unwrap(), head);
    }

    #[test]
    fn fuzz_join() {
        crate::base::fuzz(&[&[2, 10, 10, 5, 1]], |head| JoinIndex::decode(head).is_ok());
    }
}
