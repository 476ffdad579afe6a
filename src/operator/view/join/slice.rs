//! Matches some changes of one side with the rows that the other has stored, and stores them in turn.

use super::plan::{JoinPlan, side_by_side};
use crate::{
    base::{HeldMemory, Result, planted},
    data::{Arena, Chunk, Value},
    operator::view::{
        deltas::{Deltas, too_many_copies},
        emitter::ChangeEmitter,
        failures::Failures,
    },
    runtime::{BagChange, BagEntry, Bags, Batch, Output, Seek, rows_a_chunk},
};
use arrow::{
    array::{ArrayRef, AsArray, UInt32Array},
    datatypes::UInt32Type,
};
use std::{
    ops::{ControlFlow, Range},
    sync::Arc,
};

/// Some changes of one side, while they are matched with the other side's rows.
pub(super) struct Slice<'a> {
    plan: &'a JoinPlan,
    side: usize,
    deltas: &'a Deltas,
    /// The index of its first among the deltas. All other indices count from there.
    first: usize,
    rows: Chunk,
    /// The rows of each key that may match.
    runs: Vec<Range<usize>>,
    /// For each row, its time in the join's range. Those of a run are in order.
    times: Vec<Option<i64>>,
    /// For each row, the weight of the other side's rows that it matches.
    matches: Vec<i64>,
    /// The other side's rows that have been read, and have yet to be matched.
    other_rows: ChangeEmitter,
    candidates: Vec<Candidate>,
    /// Where the other side counts its matches, the bytes of each candidate.
    candidate_bytes: Arena,
    /// The other side's rows whose counts have changed, each with its run and its new count.
    recounted: Vec<(usize, i64)>,
    recounted_bytes: Arena,
    failures: &'a mut Failures,
    held: HeldMemory,
}

/// A row of the other side that has the key of a run.
struct Candidate {
    run: usize,
    /// The rows of that run which it may match.
    near: Range<usize>,
    /// The weight of the rows that it matched before the slice, and after it.
    old_matches: i64,
    new_matches: i64,
}

impl<'a> Slice<'a> {
    pub fn new(
        plan: &'a JoinPlan,
        side: usize,
        deltas: &'a Deltas,
        all_runs: Vec<Range<usize>>,
        failures: &'a mut Failures,
        out: &Output<'_>,
    ) -> Result<Self> {
        let coding = &plan.codings[side];
        let first = all_runs[0].start;
        let mut rows = ChangeEmitter::new(&coding.fields);
        let mut row = Vec::new();
        let mut runs = Vec::new();
        let mut times = Vec::new();
        for run in all_runs {
            for delta in deltas.range(run.clone()) {
                coding.decode(delta.key, delta.rest, &mut row)?;
                rows.push(&row, delta.weight)?;
                times.push(plan.time_of(&row));
            }
            // A row that can never match need not be stored.
            if !plan.has_null_key(&row) {
                runs.push(run.start - first..run.end - first);
            }
        }
        let rows = rows.take()?;
        Ok(Self {
            plan,
            side,
            deltas,
            first,
            matches: vec![0; rows.len()],
            rows,
            runs,
            times,
            other_rows: ChangeEmitter::new(&plan.codings[1 - side].fields),
            candidates: Vec::new(),
            candidate_bytes: Arena::default(),
            recounted: Vec::new(),
            recounted_bytes: Arena::default(),
            failures,
            held: HeldMemory::new(&out.task.batch.memory),
        })
    }

    fn key(&self, run: usize) -> &'a [u8] {
        self.deltas.get(self.first + self.runs[run].start).key
    }

    /// The cell of each run's bag on one side.
    fn cells(&self, side: usize, batch: &Batch) -> Result<Arena> {
        let bags = self.plan.bags[side].open(&batch.manifest)?;
        Ok((0..self.runs.len()).map(|run| bags.cell(self.key(run))).collect())
    }

    pub async fn apply(mut self, out: &mut Output<'_>) -> Result<()> {
        let batch = out.task.batch.clone();
        let own_cells = self.cells(self.side, &batch)?;
        let other_cells = self.cells(1 - self.side, &batch)?;
        let others = Bags::open(other_cells.clone(), &batch.cells).await?;
        let mut own = None;
        if self.plan.condition.is_none() && self.plan.has_lone_rows(1 - self.side) {
            own = Some(Bags::open(own_cells.clone(), &batch.cells).await?);
        }
        for run in 0..self.runs.len() {
            let old_total = own.as_ref().map_or(Ok(0), |own| own.total(run))?;
            self.read_other_side(run, old_total, &others, out).await?;
        }
        self.match_candidates(out)?;
        if self.plan.has_lone_rows(self.side) {
            self.emit_own_lone_rows(out)?;
        }
        if out.task.ended_input != Some(1 - self.side) {
            Bags::change(&own_cells, &self.own_changes(), &batch).await?;
        }
        Bags::change(&other_cells, &self.other_changes(), &batch).await?;
        Ok(())
    }

    /// A join that waits emits only the rows that it does not store, since those can never match.
    fn emit_own_lone_rows(&self, out: &mut Output<'_>) -> Result<()> {
        if !self.plan.waits() {
            let are_matched = self.matches.iter().map(|&matches| matches > 0).collect();
            return self.plan.emit_lone(self.side, self.rows.clone(), are_matched, out);
        }
        let mut are_final = vec![true; self.rows.len()];
        for run in &self.runs {
            are_final[run.clone()].fill(false);
        }
        let rows = self.rows.clone().filter(&are_final.into())?;
        let are_matched = vec![false; rows.len()];
        self.plan.emit_lone(self.side, rows, are_matched, out)
    }

    /// Matches a run with the other side's rows of its key. `old_total` is the weight of its own side's, where that counts.
    async fn read_other_side(&mut self, run: usize, old_total: i64, others: &Bags, out: &mut Output<'_>) -> Result<()> {
        let plan = self.plan;
        let other_side = 1 - self.side;
        let rows = self.runs[run].clone();
        let new_total = rows.clone().fold(old_total, |total, row| total.wrapping_add(self.rows.weight(row)));
        if plan.condition.is_none() {
            self.matches[rows].fill(others.total(run)?);
            let changes_lone_rows = plan.has_lone_rows(other_side) && (old_total > 0) != (new_total > 0);
            if !plan.kind.has_pairs() && !changes_lone_rows {
                return Ok(());
            }
        }
        let batch = out.task.batch.clone();
        let key = self.key(run);
        for (from, last_time) in self.wanted_parts(run) {
            let take = |entry: BagEntry<'_>| {
                let row = plan.codings[other_side].values(key, entry.row)?;
                let time = plan.time_of(&row);
                if time > last_time {
                    return Ok(ControlFlow::Break(()));
                }
                self.other_rows.push(&row, entry.weight)?;
                let near = self.rows_near(run, time);
                self.candidates.push(match plan.condition {
                    Some(_) => Candidate { run, near, old_matches: entry.matches, new_matches: entry.matches },
                    None => Candidate { run, near, old_matches: old_total, new_matches: new_total },
                });
                if plan.counts_matches(other_side) {
                    self.candidate_bytes.push(Some(entry.row));
                }
                if self.other_rows.is_full() {
                    self.match_candidates(out)?;
                }
                Ok(ControlFlow::Continue(()))
            };
            others.seek(run, Seek::From(&from), &batch.cells, take).await?;
        }
        Ok(())
    }

    /// The parts of the other side's bag that a run may match. Each has the bytes that it starts at, and its last time.
    fn wanted_parts(&self, run: usize) -> Vec<(Vec<u8>, Option<i64>)> {
        if self.plan.range.is_none() {
            return vec![(Vec::new(), None)];
        }
        let mut parts = Vec::<(Vec<u8>, Option<i64>)>::new();
        for &time in self.times[self.runs[run].clone()].iter().flatten() {
            let (first, last) = self.plan.times_near(self.side, time).into_inner();
            match parts.last_mut() {
                Some((_, end)) if Some(first) <= *end => *end = Some(last),
                _ => parts.push((self.plan.codings[1 - self.side].encode_first(&Value::Timestamp(first)), Some(last))),
            }
        }
        parts
    }

    /// The rows of a run that one of the other side, with this time, may match.
    fn rows_near(&self, run: usize, time: Option<i64>) -> Range<usize> {
        let rows = self.runs[run].clone();
        let Some(time) = time else { return rows };
        let near = self.plan.times_near(1 - self.side, time);
        let times = &self.times[rows.clone()];
        let first = times.partition_point(|own| *own < Some(*near.start()));
        let end = times.partition_point(|own| *own <= Some(*near.end()));
        rows.start + first..rows.start + end
    }

    /// Emits the pairs of the candidates so far, and the changes of their lone rows.
    fn match_candidates(&mut self, out: &mut Output<'_>) -> Result<()> {
        let others = self.other_rows.take()?;
        if self.plan.kind.has_pairs() || self.plan.condition.is_some() {
            let most_pairs = rows_a_chunk(self.rows.widest_row() + others.widest_row());
            let mut own_rows = Vec::new();
            let mut other_rows = Vec::new();
            for other in 0..others.len() {
                for own in self.candidates[other].near.clone() {
                    own_rows.push(own as u32);
                    other_rows.push(other as u32);
                    if own_rows.len() == most_pairs {
                        self.match_pairs(&mut own_rows, &others, &mut other_rows, out)?;
                    }
                }
            }
            self.match_pairs(&mut own_rows, &others, &mut other_rows, out)?;
        }
        let candidates = std::mem::take(&mut self.candidates);
        if self.plan.has_lone_rows(1 - self.side) {
            self.note_counts(&candidates)?;
            if !self.plan.waits() {
                self.emit_changed_lone_rows(&others, &candidates, out)?;
            }
        }
        Ok(())
    }

    /// Takes the pairs of some indices, which it leaves empty. Those that meet the condition are counted and emitted.
    fn match_pairs(
        &mut self,
        own_rows: &mut Vec<u32>,
        others: &Chunk,
        other_rows: &mut Vec<u32>,
        out: &mut Output<'_>,
    ) -> Result<()> {
        let own_rows = UInt32Array::from(std::mem::take(own_rows));
        let other_rows = UInt32Array::from(std::mem::take(other_rows));
        let own = self.rows.take(&own_rows)?;
        let other = others.take(&other_rows)?;
        let weights =
            (0..own.len()).map(|pair| own.weight(pair).checked_mul(other.weight(pair)).ok_or_else(too_many_copies));
        let weights: Vec<i64> = weights.collect::<Result<_>>()?;
        let mut pairs =
            Chunk::new(side_by_side(self.side, own.columns, other.columns), weights.len()).weighted(weights);
        if let Some(condition) = &self.plan.condition {
            // The indices ride along as columns, so that they are filtered with their pairs.
            let width = pairs.columns.len();
            pairs.columns.extend([Arc::new(own_rows) as ArrayRef, Arc::new(other_rows)]);
            let (evaluated, verdicts) = self.failures.evaluate(condition, pairs, out)?;
            pairs = evaluated.filter(verdicts.as_boolean())?;
            let indices = pairs.columns.split_off(width);
            let [own_rows, other_rows] = [0, 1].map(|column| indices[column].as_primitive::<UInt32Type>().values());
            for (&own, &other) in own_rows.iter().zip(other_rows) {
                self.matches[own as usize] += others.weight(other as usize);
                self.candidates[other as usize].new_matches += self.rows.weight(own as usize);
            }
        }
        if self.plan.kind.has_pairs() { out.emit(pairs) } else { Ok(()) }
    }

    fn note_counts(&mut self, candidates: &[Candidate]) -> Result<()> {
        for (candidate, bytes) in candidates.iter().zip(std::mem::take(&mut self.candidate_bytes).iter()) {
            if candidate.new_matches != candidate.old_matches && !planted!(MatchesNotCounted) {
                self.recounted.push((candidate.run, candidate.new_matches));
                self.recounted_bytes.push(Some(bytes));
            }
        }
        self.held.set(self.recounted_bytes.memory() + self.recounted.len() * size_of::<BagChange<'_>>())
    }

    /// A row that has got its first match, or lost its last, is deleted as it was and inserted as it is.
    fn emit_changed_lone_rows(&self, others: &Chunk, candidates: &[Candidate], out: &mut Output<'_>) -> Result<()> {
        let mut rows = Vec::new();
        let mut weights = Vec::new();
        let mut are_matched = Vec::new();
        for (row, candidate) in candidates.iter().enumerate() {
            let was_matched = candidate.old_matches > 0;
            if was_matched != (candidate.new_matches > 0) && !planted!(LoneRowsStay) {
                rows.extend([row as u32; 2]);
                weights.extend([-others.weight(row), others.weight(row)]);
                are_matched.extend([was_matched, !was_matched]);
            }
        }
        self.plan.emit_lone(1 - self.side, others.take(&rows.into())?.weighted(weights), are_matched, out)
    }

    fn own_changes(&self) -> Vec<BagChange<'a>> {
        let counts_matches = self.plan.counts_matches(self.side);
        let mut changes = Vec::with_capacity(self.rows.len());
        for (bag, run) in self.runs.iter().enumerate() {
            for row in run.clone() {
                let delta = self.deltas.get(self.first + row);
                let matches = if counts_matches { self.matches[row] } else { 0 };
                changes.push(BagChange { bag, entry: BagEntry { row: delta.rest, weight: delta.weight, matches } });
            }
        }
        changes
    }

    fn other_changes(&self) -> Vec<BagChange<'_>> {
        let change = |(&(bag, matches), row)| BagChange { bag, entry: BagEntry { row, weight: 0, matches } };
        self.recounted.iter().zip(self.recounted_bytes.iter()).map(change).collect()
    }
}
