//! Goes through a partition's first rows, once those are closed.
//!
//! A row is **closed** once no row can come before it, and **settled** once its values can't change. An operator that waits
//! works those out only then, and never stores a row that comes and goes in one batch. A settled row goes as soon as no other
//! row's frame holds it.

use super::{plan::OverPlan, region::Region, results::add_answers, row::Row};
use crate::{
    base::{Result, planted},
    data::Arena,
    operator::view::{
        closer::{Closer, ClosingPlan, Deadline},
        deltas::Deltas,
        failures::Failures,
        final_rows::FinalRows,
    },
    runtime::{BagEdits, Bags, KeyedBag, Output, Task, Timer},
    sql::SessionBound,
};
use std::ops::Range;

/// Where the operator waits, a closed row's note ends in one of these. A row that is still open has no note.
const WAITING: u8 = 0;
const EMITTED: u8 = 1;

/// The time up to which the end of finite input fires timers.
const END_OF_INPUT: i64 = i64::MAX;

pub(super) struct Settler<'a> {
    plan: &'a OverPlan,
    closing: &'a ClosingPlan,
    /// Where the operator waits, those of the woken keys are not stored yet.
    deltas: &'a Deltas,
    closer: Closer,
    deadline: Deadline,
    rows: FinalRows,
    failures: &'a mut Failures,
}

/// The index from which on some rows have at least so many copies, or 0 if all have fewer.
fn last_copies(rows: &[Row], copies: u64) -> usize {
    let mut found = 0;
    let mut index = rows.len();
    while index > 0 && found < copies {
        index -= 1;
        found += rows[index].new.copies() as u64;
    }
    index
}

impl<'a> Settler<'a> {
    pub fn new(
        plan: &'a OverPlan,
        closing: &'a ClosingPlan,
        deltas: &'a Deltas,
        closer: Closer,
        failures: &'a mut Failures,
        task: &Task,
    ) -> Self {
        let rows = FinalRows::new(&plan.output, &task.batch);
        Self { plan, closing, deltas, closer, deadline: closing.deadline(), rows, failures }
    }

    pub async fn settle_all(mut self, woken: &[Arena], out: &mut Output<'_>) -> Result<()> {
        for keys in woken {
            if self.closing.is_by_key(&self.plan.coding) && !self.closing.waits {
                self.closer.clear(&self.plan.bags, keys, out.task).await?;
            } else {
                self.settle_keys(keys, out.task).await?;
            }
        }
        self.rows.emit(out)
    }

    async fn settle_keys(&mut self, keys: &Arena, task: &mut Task) -> Result<()> {
        let batch = task.batch.clone();
        let state = self.plan.bags.open(&batch.manifest)?;
        let cells: Arena = keys.iter().map(|key| state.cell(key)).collect();
        let bags = Bags::open(cells.clone(), &batch.cells).await?;
        let mut edits = BagEdits::new(&batch);
        let reach = self.closer.reach;
        let deltas = self.deltas;
        for (bag, key) in keys.iter().enumerate() {
            let mut region = Region::new(self.plan, &batch);
            let [closed, open] = self.new_rows(key)?;
            let is_closed = |row: &Row| self.due(row, 0) <= reach;
            let has_more =
                region.read_first(KeyedBag { key, bags: &bags, bag }, deltas, closed, is_closed, &batch).await?;
            self.settle(key, &mut region, has_more || !open.is_empty(), task)?;
            region.add_edits(bag, &mut edits)?;
            for delta in deltas.range(open) {
                edits.add(bag, &[delta.rest], delta.weight)?;
            }
        }
        edits.store(&cells, &batch).await
    }

    /// A key's rows that are not stored yet: those that are closed, and the rest.
    fn new_rows(&mut self, key: &[u8]) -> Result<[Range<usize>; 2]> {
        let run = if self.closing.waits { self.deltas.run_of(key) } else { 0..0 };
        let mut first_open = run.end;
        while first_open > run.start {
            let rest = self.deltas.get(first_open - 1).rest;
            if self.deadline.of_row(&self.plan.coding, key, rest)? <= self.closer.reach {
                break;
            }
            first_open -= 1;
        }
        Ok([run.start..first_open, first_open..run.end])
    }

    /// Emits those of a partition's closed rows that have waited until now, and deletes those that are not needed.
    fn settle(&mut self, key: &[u8], region: &mut Region<'_>, has_open_rows: bool, task: &mut Task) -> Result<()> {
        let Some(last) = region.rows.last() else { return Ok(()) };
        let settled = self.count_settled(&region.rows, last);
        let unneeded = self.count_unneeded(&region.rows, settled, last);
        if unneeded < region.rows.len() && !has_open_rows {
            self.wake_again(key, last, settled < region.rows.len(), task);
        }
        if self.closing.waits {
            self.emit(region, settled, unneeded)?;
        }
        for row in &mut region.rows[..unneeded] {
            row.new.weight = 0;
        }
        Ok(())
    }

    /// When a row that is so much later than this one would be due.
    fn due(&mut self, row: &Row, distance: i128) -> i64 {
        let time = i128::from(row.time_at(self.closing.column)).saturating_add(distance);
        self.deadline.at(i64::try_from(time).unwrap_or(i64::MAX))
    }

    /// Whether all the rows that this one looks ahead to, by their times, are closed.
    fn has_its_future(&mut self, row: &Row) -> bool {
        self.due(row, self.closing.lookahead.into()) <= self.closer.reach
    }

    /// Whether no more rows will come to the partition, as far as its rows so far are concerned.
    fn has_ended(&self) -> bool {
        self.closing.is_by_key(&self.plan.coding) || self.closer.reach == END_OF_INPUT
    }

    fn count_settled(&mut self, rows: &[Row], last: &Row) -> usize {
        if self.has_ended() {
            return rows.len();
        }
        let Some(gap) = self.plan.after.gap else {
            let with_future = rows.partition_point(|row| self.has_its_future(row));
            return with_future.min(last_copies(rows, self.plan.after.framed.rows));
        };
        if self.has_its_future(last) {
            return rows.len();
        }
        match self.plan.session_end {
            None => rows.len(),
            Some(SessionBound::End) => {
                let is_gap = |pair: &[Row]| pair[1].position - pair[0].position >= gap.into();
                rows.windows(2).rposition(is_gap).map_or(0, |before_gap| before_gap + 1)
            }
            Some(_) => rows.len() - 1,
        }
    }

    fn count_unneeded(&mut self, rows: &[Row], settled: usize, last: &Row) -> usize {
        if self.closing.is_by_key(&self.plan.coding) {
            return rows.len();
        }
        if self.plan.after.gap.is_some() {
            return if self.has_its_future(last) { rows.len() } else { settled.min(rows.len() - 1) };
        }
        if planted!(FramedRowsGo) {
            return settled;
        }
        // The next frame is that of the first row which is not settled, or else of one that is not closed.
        let framed = self.plan.before.framed;
        let next = rows.get(settled).unwrap_or(last);
        let is_far = |row: &Row| {
            row.position.saturating_add(framed.distance) < next.position
                || (settled == rows.len() && self.due(row, framed.distance) <= self.closer.watermark)
        };
        rows.partition_point(is_far).min(last_copies(&rows[..settled], framed.rows))
    }

    /// Sets a timer for the rows that stay, if time alone will do anything to them. No later row has one.
    fn wake_again(&mut self, key: &[u8], last: &Row, has_unsettled: bool, task: &mut Task) {
        let distance = self.plan.before.framed.distance;
        let out_of_frames = self.due(last, distance.saturating_add(self.closing.lookahead.into()));
        if distance > 0 && out_of_frames > self.closer.reach {
            task.effects.timers.push(Timer::new(out_of_frames, key));
        }
        if has_unsettled && self.plan.is_finite && self.plan.after.framed.rows > 0 {
            task.effects.timers.push(Timer::new(END_OF_INPUT, key));
        }
    }

    /// Emits the settled rows that have waited, and gives those that stay their notes.
    fn emit(&mut self, region: &mut Region<'_>, settled: usize, unneeded: usize) -> Result<()> {
        let answers = region.answers(|row| &row.new)?;
        let mut copies = 0..0;
        for (index, row) in region.rows.iter_mut().enumerate() {
            copies = copies.end..copies.end + row.new.copies();
            let was_emitted = row.old.note.last() == Some(&EMITTED);
            if index < settled && !was_emitted {
                let due = self.due(row, 0);
                for copy in copies.clone() {
                    if add_answers(self.plan, row, &answers, copy, 1, self.failures)? {
                        self.rows.push(&row.values, 1, due)?;
                    }
                }
            }
            if index >= unneeded {
                row.new.note = Region::note(&answers, copies.start);
                row.new.note.push(if index < settled || was_emitted { EMITTED } else { WAITING });
            }
        }
        Ok(())
    }
}
