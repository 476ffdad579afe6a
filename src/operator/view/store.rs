//! The last step of a view: nets its changes by key, and keeps its rows.
//!
//! With several shards, a key's new row may come before the delete of its old one, or the other way round. So a key has a
//! row that is **shown**, to readers and to all that follows. That changes only when the key is **settled**, which is when
//! it holds one row or none. A view with no key is stored by its whole row, of which it may hold any number of copies.
//!
//! Several rows under a stated key are **rivals**. They fail, and so the key shows none of them.

use super::{
    closer::{Closer, ClosingPlan, Deadline},
    deltas::{Cuts, Delta, Deltas},
    emitter::ChangeEmitter,
    failures::{Failures, Reporting},
    rows::RowCoding,
};
use crate::{
    base::{Result, excerpt, planted, put_signed_64, put_unsigned},
    data::{Arena, Chunk, Fields, Value},
    runtime::{Batch, Operator, Output, Spill, SpillingValues, Task, ValueDecoder, ValueState, values_as_json},
    state::{Reader, put_bytes},
};
use async_trait::async_trait;
use smallvec::SmallVec;
use std::{collections::BTreeMap, ops::Range, sync::Arc};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum KeyKind {
    /// The key is the whole row.
    None,
    /// The query shows that no two rows share it.
    Inferred,
    /// The user says so, which may be wrong.
    Stated,
}

pub(super) struct StorePlan {
    /// The key's fields, then the others.
    pub fields: Fields,
    pub coding: RowCoding,
    pub key_kind: KeyKind,
    pub rows: ValueState,
    /// With `retain`, when a row closes. The timers lag behind by that long.
    pub retention: Option<ClosingPlan>,
}

/// What one key holds. Rows are known by the bytes that follow the key.
#[derive(Default, PartialEq)]
struct Held<'a> {
    shown: &'a [u8],
    /// How often that row is shown.
    copies: i64,
    /// All rows with their weights, unless the key is settled.
    unsettled: BTreeMap<&'a [u8], i64>,
}

impl<'a> Held<'a> {
    fn decode(value: Option<&'a [u8]>) -> Result<Self> {
        let Some(value) = value else { return Ok(Self::default()) };
        let mut reader = Reader(value);
        let mut held = Self { copies: reader.unsigned()?, shown: reader.bytes()?, unsettled: BTreeMap::new() };
        while !reader.is_empty() {
            held.unsettled.insert(reader.bytes()?, reader.time()?);
        }
        Ok(held)
    }

    fn encode(&self, out: &mut Vec<u8>) {
        put_unsigned(out, self.copies.unsigned_abs());
        put_bytes(out, self.shown);
        for (row, &weight) in &self.unsettled {
            put_bytes(out, row);
            put_signed_64(out, weight);
        }
    }

    fn after(&self, deltas: impl Iterator<Item = Delta<'a>>, key_kind: KeyKind) -> Self {
        let mut rows: SmallVec<[(&[u8], i64); 3]> =
            self.unsettled.iter().map(|(&row, &weight)| (row, weight)).collect();
        if rows.is_empty() && self.copies > 0 {
            rows.push((self.shown, self.copies));
        }
        rows.extend(deltas.map(|delta| (delta.rest, delta.weight)));
        rows.sort_unstable();
        rows.dedup_by(|next, kept| {
            let is_same = next.0 == kept.0;
            if is_same {
                kept.1 += next.1;
            }
            is_same
        });
        rows.retain(|(_, weight)| *weight != 0);
        match rows[..] {
            [] => Self::default(),
            [(shown, 1..)] if planted!(StoreDropsCopies) => Self { shown, copies: 1, ..Self::default() },
            [(shown, copies @ 1..)] if copies == 1 || key_kind == KeyKind::None => {
                Self { shown, copies, ..Self::default() }
            }
            _ if key_kind == KeyKind::Stated && rows.iter().all(|&(_, weight)| weight > 0) => {
                Self { unsettled: rows.into_iter().collect(), ..Self::default() }
            }
            _ => Self { shown: self.shown, copies: self.copies, unsettled: rows.into_iter().collect() },
        }
    }

    /// When the last of its rows closes. `None` if it has none.
    fn due(&self, key: &[u8], coding: &RowCoding, deadline: &mut Deadline) -> Result<Option<i64>> {
        let shown = (self.copies > 0).then_some(&self.shown);
        let mut last = None;
        for rest in self.unsettled.keys().chain(shown) {
            last = last.max(Some(deadline.of_row(coding, key, rest)?));
        }
        Ok(last)
    }

    /// Whether it has several rows, and no delete that waits for its insert.
    fn has_rivals(&self) -> bool {
        !self.unsettled.is_empty() && self.unsettled.values().all(|&weight| weight > 0)
    }
}

/// Reads a view's cells as rows.
#[derive(Clone)]
pub(super) struct ShownRows(pub RowCoding);

impl ValueDecoder for ShownRows {
    fn decode(&mut self, stored: &[u8], row: &mut Vec<Value<'static>>) -> Result<()> {
        let mut reader = Reader(Held::decode(Some(stored))?.shown);
        for value in self.0.read(&mut reader, self.0.key_len) {
            row.push(value?.into_owned());
        }
        Ok(())
    }

    fn copies(&mut self, stored: &[u8]) -> Result<u64> {
        Reader(stored).unsigned()
    }
}

pub(super) struct Store {
    plan: Arc<StorePlan>,
    deltas: Deltas,
    changes: Changes,
}

/// What comes of the keys that a batch changes.
struct Changes {
    rows: ChangeEmitter,
    failures: Failures,
}

impl Store {
    pub fn new(plan: &Arc<StorePlan>, reporting: Reporting, batch: &Batch) -> Self {
        let rows = ChangeEmitter::new(&plan.coding.fields);
        let changes = Changes { rows, failures: Failures::new(reporting, batch) };
        Self { plan: plan.clone(), deltas: Deltas::new(batch), changes }
    }
}

impl StorePlan {
    async fn apply(
        &self,
        deltas: &Deltas,
        runs: &[Range<usize>],
        changes: &mut Changes,
        closer: &mut Closer,
        out: &mut Output<'_>,
    ) -> Result<()> {
        let batch = out.task.batch.clone();
        let key_of = |index: usize| deltas.get(runs[index].start).key;
        let cells = self.rows.open(&batch.manifest)?;
        let loaded = batch.cells.load((0..runs.len()).map(|index| cells.cell(key_of(index))).collect()).await?;
        let mut stored = SpillingValues::new(loaded, &batch.cells).await?;
        let mut deadline = self.retention.as_ref().map(ClosingPlan::deadline);
        let mut value = Vec::new();
        for (index, run) in runs.iter().enumerate() {
            let key = key_of(index);
            let before = Held::decode(stored.cells.value(index))?;
            let after = before.after(deltas.range(run.clone()), self.key_kind);
            for (held, sign) in [(&before, -1), (&after, 1)] {
                if self.key_kind == KeyKind::Stated && held.has_rivals() {
                    self.add_rivals(key, held, sign, &mut changes.failures)?;
                }
            }
            self.emit_change(key, &before, &after, &mut changes.rows, out)?;
            if let Some(deadline) = &mut deadline
                && before == Held::default()
                && let Some(due) = after.due(key, &self.coding, deadline)?
            {
                closer.wake_at(due, key, out.task);
            }
            value.clear();
            after.encode(&mut value);
            let is_empty = after == Held::default();
            stored.set(index, if is_empty { None } else { Some(&value) }, Spill::Late)?;
        }
        stored.store(&batch.cells).await
    }

    /// Deletes those of some keys whose rows have been retained for long enough, and emits nothing. The others get a timer.
    async fn expire(&self, keys: &Arena, retention: &ClosingPlan, closer: &mut Closer, task: &mut Task) -> Result<()> {
        let batch = task.batch.clone();
        let cells = self.rows.open(&batch.manifest)?;
        let loaded = batch.cells.load(keys.iter().map(|key| cells.cell(key)).collect()).await?;
        let mut stored = SpillingValues::new(loaded, &batch.cells).await?;
        let mut deadline = retention.deadline();
        for (index, key) in keys.iter().enumerate() {
            match Held::decode(stored.cells.value(index))?.due(key, &self.coding, &mut deadline)? {
                Some(due) if due <= closer.reach => stored.set(index, None, Spill::Late)?,
                Some(due) => closer.wake_at(due, key, task),
                None => {}
            }
        }
        stored.store(&batch.cells).await
    }

    /// Adds a failure for each of a key's rivals but the first, which the cause names.
    fn add_rivals(&self, key: &[u8], held: &Held<'_>, sign: i64, failures: &mut Failures) -> Result<()> {
        let mut row = Vec::new();
        let mut cause = String::new();
        for (place, (rest, &weight)) in held.unsettled.iter().enumerate() {
            self.coding.decode(key, rest, &mut row)?;
            if place == 0 {
                let first = excerpt(values_as_json(&self.fields, &row));
                cause = format!("it has the same `key` as the row {first}, so neither is in the view");
            }
            failures.add_values(&self.fields, &row, cause.clone(), sign * (weight - i64::from(place == 0)))?;
        }
        Ok(())
    }

    fn emit_change(
        &self,
        key: &[u8],
        before: &Held<'_>,
        after: &Held<'_>,
        rows: &mut ChangeEmitter,
        out: &mut Output<'_>,
    ) -> Result<()> {
        let changes = if before.shown == after.shown {
            [(after.shown, after.copies - before.copies), (after.shown, 0)]
        } else {
            [(before.shown, -before.copies), (after.shown, after.copies)]
        };
        let mut row = Vec::new();
        for (rest, weight) in changes.into_iter().filter(|(_, weight)| *weight != 0) {
            self.coding.decode(key, rest, &mut row)?;
            rows.push(&row, weight)?;
        }
        rows.flush_if_full(out)
    }
}

#[async_trait]
impl Operator for Store {
    fn push(&mut self, chunk: Chunk, _out: &mut Output<'_>) -> Result<()> {
        self.deltas.push(&chunk, &self.plan.coding)
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        self.deltas.net()?;
        let mut closer = Closer::new(false, out.task);
        for runs in self.deltas.slices(Cuts::BetweenKeys) {
            self.plan.apply(&self.deltas, &runs, &mut self.changes, &mut closer, out).await?;
        }
        if let Some(retention) = &self.plan.retention {
            for keys in closer.take_woken() {
                self.plan.expire(&keys, retention, &mut closer, out.task).await?;
            }
        }
        self.changes.rows.flush(out)?;
        self.changes.failures.report(out)
    }
}

/// The last step of a view that changes and is not stored. It only nets the batch's changes, and puts deletes first.
pub(super) struct Net {
    coding: RowCoding,
    deltas: Deltas,
}

impl Net {
    pub fn new(coding: &RowCoding, batch: &Batch) -> Self {
        Self { coding: coding.clone(), deltas: Deltas::new(batch) }
    }
}

#[async_trait]
impl Operator for Net {
    fn push(&mut self, chunk: Chunk, _out: &mut Output<'_>) -> Result<()> {
        self.deltas.push(&chunk, &self.coding)
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        self.deltas.net()?;
        let mut rows = ChangeEmitter::new(&self.coding.fields);
        let mut row = Vec::new();
        for run in self.deltas.slices(Cuts::BetweenKeys).flatten() {
            let mut deltas: Vec<Delta<'_>> = self.deltas.range(run).collect();
            deltas.sort_by_key(|delta| delta.weight > 0);
            for delta in deltas {
                self.coding.decode(delta.key, delta.rest, &mut row)?;
                rows.push(&row, delta.weight)?;
            }
            rows.flush_if_full(out)?;
        }
        rows.flush(out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GOLDEN: &[u8] = b"\x01\x01a\x01a\x02\x01b\x02";

    fn after<'a>(held: &Held<'a>, rest: &'a [u8], weight: i64) -> Held<'a> {
        held.after([Delta { key: &[], rest, weight }].into_iter(), KeyKind::Inferred)
    }

    /// Golden: users' stores hold these.
    #[test]
    fn a_row_is_shown_until_the_delete_that_its_successor_overtook_has_come() {
        let both = after(&after(&Held::default(), b"a", 1), b"b", 1);
        let mut stored = Vec::new();
        both.encode(&mut stored);
        assert_eq!(stored, GOLDEN);
        let settled = after(&Held::decode(Some(GOLDEN)).unwrap(), b"a", -1);
        assert!(settled == Held { shown: b"b", copies: 1, unsettled: BTreeMap::new() });
    }

    #[test]
    fn fuzz_stored_rows() {
        crate::base::fuzz(&[GOLDEN], |bytes| Held::decode(Some(bytes)).is_ok());
    }
}
