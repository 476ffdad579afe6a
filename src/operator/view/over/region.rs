//! Some rows of a partition that follow each other: how they are read, worked out and written back.

use super::{
    functions::{Answers, Evaluation},
    plan::{Margin, OverPlan},
    row::{Row, Stored},
};
use crate::{
    base::{HeldMemory, Result, planted},
    operator::view::{aggregate::Answer, deltas::Deltas},
    runtime::{BagEdits, BagEntry, Batch, KeyedBag, Seek},
    sql::Extent,
    state::{Bytes, Reader, put_bytes},
};
use std::ops::{ControlFlow, Range};

pub(super) struct Region<'a> {
    plan: &'a OverPlan,
    pub rows: Vec<Row>,
    /// The note of the first row, unless the partition begins there.
    pub first_note: Option<Bytes>,
    held: HeldMemory,
}

/// Tells whether the next row, on the way out from a change, is still within a margin.
struct Gauge {
    margin: Margin,
    /// Measures from the changed row, until a row has come that the change can't alter.
    altered: Option<Ruler>,
    /// Measures from the last row that it can.
    framed: Ruler,
    /// The position of the last row so far that has the change's session, until the gap after it has come.
    session_edge: Option<i128>,
}

/// Measures how far the rows that come are from one row.
struct Ruler {
    order: Bytes,
    position: i128,
    copies: u64,
}

impl Ruler {
    fn at(row: &Row) -> Self {
        Self { order: Bytes::from_slice(row.order()), position: row.position, copies: 0 }
    }

    /// Gives whether the next row is within an extent.
    fn takes(&mut self, row: &Row, extent: Extent) -> bool {
        let takes = self.copies < extent.rows
            || (extent.distance > 0 && self.position.abs_diff(row.position) <= extent.distance.unsigned_abs())
            || (extent.has_peers && self.order[..] == *row.order());
        self.copies = self.copies.saturating_add(row.old.weight.unsigned_abs());
        takes
    }
}

impl Gauge {
    fn new(margin: Margin, changed: &Row) -> Self {
        let session_edge = if changed.has_null_position() { None } else { Some(changed.position) };
        Self { margin, altered: Some(Ruler::at(changed)), framed: Ruler::at(changed), session_edge }
    }

    fn takes(&mut self, row: &Row) -> bool {
        if row.old.weight < 0 {
            return true;
        }
        let Margin { altered, framed, gap } = self.margin;
        let is_near = |edge: i128| gap.is_some_and(|gap| edge.abs_diff(row.position) < gap.unsigned_abs().into());
        self.session_edge = if self.session_edge.is_some_and(is_near) { Some(row.position) } else { None };
        if self.altered.as_mut().is_some_and(|ruler| ruler.takes(row, altered)) {
            self.framed = Ruler::at(row);
            return true;
        }
        self.altered = None;
        self.framed.takes(row, framed) || self.session_edge.is_some()
    }
}

impl<'a> Region<'a> {
    pub fn new(plan: &'a OverPlan, batch: &Batch) -> Self {
        Self { plan, rows: Vec::new(), first_note: None, held: HeldMemory::new(&batch.memory) }
    }

    fn push(&mut self, row: Row) -> Result<()> {
        let copies = row.old.copies().saturating_add(row.new.copies());
        self.held
            .add(row.memory().saturating_add(copies.saturating_mul(self.plan.calls.len() * 2 * size_of::<Answer>())))?;
        self.rows.push(row);
        Ok(())
    }

    /// Reads the rows around the first of a partition's changes, and takes all changes that come among those out of `run`.
    pub async fn read_around(
        &mut self,
        KeyedBag { key, bags, bag }: KeyedBag<'_>,
        deltas: &Deltas,
        run: &mut Range<usize>,
        batch: &Batch,
    ) -> Result<()> {
        let plan = self.plan;
        let first = Row::of_delta(plan, deltas.get(run.start))?;
        let mut gauge = Gauge::new(plan.before, &first);
        let take_earlier = |entry: BagEntry<'_>| {
            let row = Row::of_entry(plan, key, entry)?;
            if !gauge.takes(&row) {
                return Ok(ControlFlow::Break(()));
            }
            self.push(row).map(ControlFlow::Continue)
        };
        bags.seek(bag, Seek::Before(&first.bytes), &batch.cells, take_earlier).await?;
        self.rows.reverse();
        self.first_note = self.rows.iter().find(|row| row.old.weight > 0).map(|row| row.old.note.clone());

        let after =
            if planted!(LaterRowsStay) { Margin { altered: plan.before.framed, ..plan.after } } else { plan.after };
        let mut gauge = Gauge::new(after, &first);
        let mut has_ended_early = false;
        let take_later = |entry: BagEntry<'_>| {
            let mut row = Row::of_entry(plan, key, entry)?;
            if self.take_changes(Some(&mut row), deltas, run)? > 0 {
                gauge = Gauge::new(after, self.rows.last().expect("a row was added"));
            }
            if row.new.weight != row.old.weight {
                gauge = Gauge::new(after, &row);
            } else if !gauge.takes(&row) {
                has_ended_early = true;
                return Ok(ControlFlow::Break(()));
            }
            self.push(row).map(ControlFlow::Continue)
        };
        bags.seek(bag, Seek::From(&first.bytes), &batch.cells, take_later).await?;
        if !has_ended_early {
            self.take_changes(None, deltas, run)?;
        }
        Ok(())
    }

    /// Reads a partition's first rows, for as long as they are wanted. Gives whether any are left.
    ///
    /// The new rows in `run` must be wanted too, and are put among them.
    pub async fn read_first(
        &mut self,
        KeyedBag { key, bags, bag }: KeyedBag<'_>,
        deltas: &Deltas,
        mut run: Range<usize>,
        mut is_wanted: impl FnMut(&Row) -> bool + Send,
        batch: &Batch,
    ) -> Result<bool> {
        let mut has_more = false;
        let take = |entry: BagEntry<'_>| {
            let mut row = Row::of_entry(self.plan, key, entry)?;
            has_more = !is_wanted(&row);
            if has_more {
                return Ok(ControlFlow::Break(()));
            }
            self.take_changes(Some(&mut row), deltas, &mut run)?;
            self.push(row).map(ControlFlow::Continue)
        };
        bags.read(bag, &batch.cells, take).await?;
        self.take_changes(None, deltas, &mut run)?;
        self.first_note = self.rows.first().map(|row| row.old.note.clone()).filter(|note| !note.is_empty());
        Ok(has_more)
    }

    /// Adds what has become of its rows' entries.
    pub fn add_edits(&self, bag: usize, edits: &mut BagEdits) -> Result<()> {
        for Row { bytes, old, new, .. } in &self.rows {
            if old.note == new.note {
                edits.add(bag, &[bytes, &new.note], new.weight - old.weight)?;
                continue;
            }
            let mut both = [(&old.note[..], -old.weight), (&new.note[..], new.weight)];
            both.sort_unstable();
            for (note, weight) in both {
                edits.add(bag, &[bytes, note], weight)?;
            }
        }
        Ok(())
    }

    /// Takes the changes up to a stored row, or else all. One of that row itself goes to its weight. Gives how many rows are new.
    fn take_changes(&mut self, stored: Option<&mut Row>, deltas: &Deltas, run: &mut Range<usize>) -> Result<usize> {
        let is_before = |index: &usize| stored.as_ref().is_none_or(|row| *deltas.get(*index).rest < row.bytes[..]);
        let new_rows = run.clone().take_while(is_before).count();
        for index in run.take(new_rows) {
            self.push(Row::of_delta(self.plan, deltas.get(index))?)?;
        }
        if let Some(row) = stored
            && let Some(delta) = deltas.range(run.clone()).next()
            && *delta.rest == row.bytes[..]
        {
            row.new.weight += delta.weight;
            run.start += 1;
        }
        Ok(new_rows)
    }

    /// The answers of each call, for every copy of the rows as they were or as they are.
    pub fn answers(&mut self, version: fn(&Row) -> &Stored) -> Result<Vec<Answers>> {
        let rows: Vec<&Row> =
            self.rows.iter().flat_map(|row| std::iter::repeat_n(row, version(row).copies())).collect();
        let mut note = self.first_note.as_deref().map(Reader);
        let mut all = Vec::with_capacity(self.plan.calls.len());
        for call in &self.plan.calls {
            let running = match &mut note {
                Some(note) if call.function.runs() => Some(note.bytes()?),
                _ => None,
            };
            all.push(Evaluation { call, rows: &rows, running }.answers(&mut self.held)?);
        }
        Ok(all)
    }

    /// The note of the row whose first copy has this index.
    pub fn note(answers: &[Answers], index: usize) -> Bytes {
        let mut note = Vec::new();
        for answers in answers.iter().filter(|answers| answers.running.len() > 0) {
            put_bytes(&mut note, answers.running.bytes(index));
        }
        note.into()
    }
}
