//! A table's `history`: each row that a key has had, under its event time.
//!
//! A key's head lists the times. Each row is a cell, under the key and its time.

use crate::{
    aggregate::Groups,
    base::Result,
    data::{Chunk, NO_WATERMARK},
    operator::aggregate::{Feed, Totals},
    runtime::{Heads, HeldMemory, Operator, Output, StateDef, Time, Timer},
    state::{Key, Reader, StateId, Update, put_signed, put_unsigned},
};
use arrow::array::AsArray;
use async_trait::async_trait;
use std::{collections::BTreeMap, sync::Arc};

/// The first byte of the keys of heads. No key's first field starts with it, so a row's cell can be read as a table's.
pub(crate) const HEAD: u8 = 4;

pub(super) struct Versions {
    /// What the key held before this time is forgotten.
    pub floor: i64,
    /// Whether it was deleted at each time.
    times: BTreeMap<i64, bool>,
}

impl Versions {
    pub fn head_key(id: StateId, key: &[u8]) -> Key {
        id.key_of(&[&[HEAD], key])
    }

    /// A table of no key fields needs the first byte too.
    pub fn row_key(id: StateId, key: &[u8], time: i64) -> Key {
        id.key_of(&[key, &[0], &time.to_be_bytes()])
    }

    pub fn read_all(heads: &Heads) -> Result<Vec<Self>> {
        (0..heads.len()).map(|index| Self::decode(heads.value(index).unwrap_or_default())).collect()
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        let (mut reader, mut times, mut time) = (Reader(bytes), BTreeMap::new(), 0_i64);
        let floor = if bytes.is_empty() { NO_WATERMARK } else { reader.time()? };
        while !reader.is_empty() {
            let step: u128 = reader.unsigned()?;
            time = time.wrapping_add((step >> 1) as i64);
            times.insert(time, step & 1 != 0);
        }
        Ok(Self { floor, times })
    }

    fn encode(&self) -> Vec<u8> {
        let (mut out, mut earlier) = (Vec::new(), 0_i64);
        put_signed(&mut out, self.floor.into());
        for (&time, &is_delete) in &self.times {
            put_unsigned(&mut out, u128::from(time.wrapping_sub(earlier).cast_unsigned()) << 1 | u128::from(is_delete));
            earlier = time;
        }
        out
    }

    /// The time of the row that held at a time.
    pub fn at(&self, time: i64, ttl: Option<i64>) -> Option<i64> {
        let (&since, &is_delete) = self.times.range(..=time).next_back()?;
        (!is_delete && ttl.is_none_or(|ttl| time.saturating_sub(since) < ttl)).then_some(since)
    }

    /// Forgets the rows that no longer held at a time. Gives their times.
    fn forget(&mut self, reach: i64, ttl: Option<i64>) -> Vec<i64> {
        let Some((&last, &is_delete)) = self.times.range(..=reach).next_back() else { return Vec::new() };
        let holds = self.at(reach, ttl).is_some();
        let kept = self.times.split_off(&if holds { last } else { last + 1 });
        let gone: Vec<i64> = std::mem::replace(&mut self.times, kept).into_keys().collect();
        if !gone.is_empty() {
            self.floor = self.floor.max(last + ttl.filter(|_| !holds && !is_delete).unwrap_or(0));
        }
        gone
    }
}

/// Records its rows, and passes them on to the table's own step.
pub(crate) struct History {
    def: Arc<StateDef>,
    deletes: Option<usize>,
    input: Vec<Chunk>,
    held: HeldMemory,
}

impl History {
    pub fn new(def: &Arc<StateDef>, deletes: Option<usize>) -> Self {
        Self { def: def.clone(), deletes, input: Vec::new(), held: HeldMemory::default() }
    }
}

#[async_trait]
impl Operator for History {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        self.held.add(2 * chunk.memory(), out)?;
        self.input.push(chunk.clone());
        out.emit(chunk)
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let (batch, due, def) = (out.task.batch.clone(), std::mem::take(&mut out.task.due), &self.def);
        let (id, ttl) =
            (batch.manifest.state(&def.history().unwrap_or_default())?.id, def.ttl.as_ref().map(|ttl| ttl.length));
        let (mut totals, mut groups, mut saved) =
            (Totals::stored(def, &batch.manifest)?.1, Groups::default(), Vec::new());
        // Of two rows of one key and time, the later counts. `None` is a delete.
        let mut changes = BTreeMap::new();
        for chunk in &self.input {
            let (assigned, stamps) =
                (totals.assign(Feed::Rows, chunk, &mut groups), Time::Event.stamps(chunk, &batch)?);
            totals.resize(0);
            totals.resize(chunk.len());
            totals.fold(Feed::Rows, chunk, &(0..chunk.len() as u32).collect::<Vec<_>>())?;
            let mut deletes = self.deletes.map(|column| chunk.columns[column].as_boolean().iter());
            for (row, group) in assigned.into_iter().enumerate() {
                saved.clear();
                totals.save(row, &mut saved);
                let is_delete = deletes.as_mut().and_then(Iterator::next) == Some(Some(true));
                changes.insert((group as usize, stamps.get(row).time), (!is_delete).then(|| saved.clone()));
            }
        }
        due.timers.iter().for_each(|timer| _ = groups.intern(&timer.key));
        let mut heads = Heads::load(groups.keys().map(|key| Versions::head_key(id, key)).collect(), &batch).await?;
        let mut all = Versions::read_all(&heads)?;
        for (&(group, time), row) in &changes {
            let times = &mut all[group].times;
            times.insert(time, row.is_none());
            // When it replaces a row, when it is replaced, and when it expires.
            let replaces = row.is_none() || times.range(..time).next().is_some();
            let moments = [
                replaces.then_some(time),
                times.range(time + 1..).next().map(|(next, _)| *next),
                ttl.map(|ttl| time + ttl),
            ];
            let moments = moments.into_iter().flatten().filter(|&moment| moment > due.reach);
            out.task.effects.timers.extend(moments.map(|moment| Timer::new(moment, groups.key(group))));
        }
        for (group, versions) in all.iter_mut().enumerate() {
            changes.extend(versions.forget(due.reach, ttl).into_iter().map(|time| ((group, time), None)));
            let head = (!versions.times.is_empty()).then(|| versions.encode());
            heads.set(group, head.as_deref()).map_err(|error| def.blame_key(groups.key(group), error))?;
        }
        heads.store(&batch).await?;
        let keys = changes.keys().map(|&(group, time)| Versions::row_key(id, groups.key(group), time)).collect();
        let mut rows = changes.into_iter();
        let decide = |_, key: &Key, _: Option<&[u8]>| match rows.next() {
            Some(((group, _), Some(row))) => {
                Update::put(key, &row).map_err(|error| def.blame_key(groups.key(group), error))
            }
            _ => Ok(Update::Delete),
        };
        batch.cells.update(keys, decide).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Golden: users' stores hold these.
    #[test]
    fn stored_bytes() {
        let versions = Versions { floor: 1, times: [(3, false), (5, true)].into() };
        assert_eq!(versions.encode(), [2, 6, 5]);
        assert_eq!(Versions::decode(&[2, 6, 5]).unwrap().times, versions.times);
        assert_eq!(&Versions::head_key(StateId::FIRST_USER, b"k")[4..], b"\x04k");
        assert_eq!(&Versions::row_key(StateId::FIRST_USER, b"k", 1)[4..], b"k\0\0\0\0\0\0\0\0\x01");
    }

    #[test]
    fn fuzz_history() {
        crate::base::fuzz(&[&[2, 6, 5]], |head| Versions::decode(head).is_ok());
    }
}
