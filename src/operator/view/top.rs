//! A top-N: each partition keeps a bag of its rows in order, and emits how its first rows change.
//!
//! Where rows are deleted, any of them may come to be among the first, so all are kept. Otherwise only the first are.

use super::{
    closer::{Closer, ClosingPlan},
    deltas::{Cuts, Deltas},
    emitter::ChangeEmitter,
    final_rows::FinalRows,
    rows::RowCoding,
};
use crate::{
    base::{HeldMemory, Result, planted},
    data::{Arena, Chunk, Fields, Value},
    runtime::{BagChange, BagEdits, BagEntry, Bags, Batch, Operator, Output, ValueState},
    sql::Ranking,
};
use async_trait::async_trait;
use std::{
    collections::BTreeMap,
    ops::{ControlFlow, Range},
    sync::Arc,
};

pub(super) struct TopPlan {
    /// Its key is the partition.
    pub coding: RowCoding,
    /// How many columns the `ORDER BY` has. Rows that agree in those are peers, and share a rank.
    pub order_len: usize,
    pub ranking: Ranking,
    pub limit: u64,
    /// It ends in the rank, if that is wanted.
    pub output: Fields,
    pub bags: ValueState,
    pub appends: bool,
    /// A partition closes as a whole.
    pub closing: Option<ClosingPlan>,
}

impl TopPlan {
    fn waits(&self) -> bool {
        self.closing.as_ref().is_some_and(|closing| closing.waits)
    }

    /// Replaces `row` by one of a partition's first rows, as it is emitted.
    fn decode(&self, key: &[u8], (rest, rank): &(Vec<u8>, u64), row: &mut Vec<Value<'static>>) -> Result<()> {
        self.coding.decode(key, rest, row)?;
        if row.len() < self.output.len() {
            row.push(Value::Int(*rank as i64));
        }
        Ok(())
    }
}

/// The first rows of one partition, each by its bytes and its rank. That is 0 where it is not wanted.
type FirstRows = BTreeMap<(Vec<u8>, u64), i64>;

/// Ranks the entries of a bag, which it is given in order.
struct Ranker<'a> {
    plan: &'a TopPlan,
    rows_before: u64,
    /// The bytes that the last entry shares with its peers, and their rank.
    peers: Option<(Vec<u8>, u64)>,
    first_rows: FirstRows,
}

impl Ranker<'_> {
    fn take(&mut self, entry: BagEntry<'_>) -> Result<ControlFlow<()>> {
        let TopPlan { ranking, limit, output, coding, .. } = self.plan;
        let Ok(copies) = u64::try_from(entry.weight) else { return Ok(ControlFlow::Continue(())) };
        let rank =
            if *ranking == Ranking::RowNumber { self.rows_before + 1 } else { self.rank_among_peers(entry.row)? };
        if rank > *limit {
            return Ok(ControlFlow::Break(()));
        }
        self.rows_before = self.rows_before.saturating_add(copies);
        let last_number = self.rows_before.min(*limit);
        match (ranking, output.len() > coding.fields.len()) {
            (Ranking::RowNumber, true) => {
                self.first_rows.extend((rank..=last_number).map(|number| ((entry.row.to_vec(), number), 1)));
            }
            (Ranking::RowNumber, false) => self.add(entry.row, 0, (last_number - rank + 1) as i64),
            (_, true) => self.add(entry.row, rank, entry.weight),
            (_, false) => self.add(entry.row, 0, entry.weight),
        }
        Ok(ControlFlow::Continue(()))
    }

    fn add(&mut self, row: &[u8], rank: u64, copies: i64) {
        self.first_rows.insert((row.to_vec(), rank), copies);
    }

    fn rank_among_peers(&mut self, row: &[u8]) -> Result<u64> {
        let rank = match &self.peers {
            Some((order, rank)) if row.starts_with(order) => return Ok(*rank),
            Some((_, rank)) if self.plan.ranking == Ranking::DenseRank || planted!(RankIsDense) => rank + 1,
            _ => self.rows_before + 1,
        };
        self.peers = Some((self.plan.coding.start_of(row, self.plan.order_len)?.to_vec(), rank));
        Ok(rank)
    }
}

pub(super) struct Top {
    plan: Arc<TopPlan>,
    deltas: Deltas,
}

impl Top {
    pub fn new(plan: &Arc<TopPlan>, batch: &Batch) -> Self {
        Self { plan: plan.clone(), deltas: Deltas::new(batch) }
    }

    /// The first rows of each bag.
    async fn read(&self, cells: &Arena, held: &mut HeldMemory, batch: &Batch) -> Result<Vec<FirstRows>> {
        let bags = Bags::open(cells.clone(), &batch.cells).await?;
        let mut all = Vec::new();
        for bag in 0..cells.len() {
            let mut ranker = Ranker { plan: &self.plan, rows_before: 0, peers: None, first_rows: FirstRows::new() };
            bags.read(bag, &batch.cells, |entry| ranker.take(entry)).await?;
            held.add(ranker.first_rows.keys().map(|(row, _)| row.len() + 2 * size_of::<Vec<u8>>()).sum())?;
            all.push(ranker.first_rows);
        }
        Ok(all)
    }

    async fn apply(&self, runs: &[Range<usize>], rows: &mut ChangeEmitter, out: &mut Output<'_>) -> Result<()> {
        let batch = out.task.batch.clone();
        let bags = self.plan.bags.open(&batch.manifest)?;
        let key_of = |bag: usize| self.deltas.get(runs[bag].start).key;
        let cells: Arena = (0..runs.len()).map(|bag| bags.cell(key_of(bag))).collect();
        let mut changes = Vec::new();
        for (bag, run) in runs.iter().enumerate() {
            for delta in self.deltas.range(run.clone()) {
                changes.push(BagChange { bag, entry: BagEntry { row: delta.rest, weight: delta.weight, matches: 0 } });
            }
        }
        let mut held = HeldMemory::new(&batch.memory);
        let before = if self.plan.waits() { Vec::new() } else { self.read(&cells, &mut held, &batch).await? };
        Bags::change(&cells, &changes, &batch).await?;
        let after = self.read(&cells, &mut held, &batch).await?;
        if self.plan.appends || planted!(TopKeepsFirstRows) {
            drop_later_rows(&cells, &after, &batch).await?;
        }

        let mut row = Vec::new();
        for (bag, (before, mut changed)) in before.into_iter().zip(after).enumerate() {
            for (ranked, copies) in before {
                *changed.entry(ranked).or_default() -= copies;
            }
            for (ranked, weight) in changed.into_iter().filter(|(_, weight)| *weight != 0) {
                self.plan.decode(key_of(bag), &ranked, &mut row)?;
                rows.push(&row, weight)?;
                rows.flush_if_full(out)?;
            }
        }
        Ok(())
    }

    /// Lets go of the partitions that have closed. If it has waited for that, it emits their first rows.
    async fn close(&self, closing: &ClosingPlan, mut closer: Closer, out: &mut Output<'_>) -> Result<()> {
        let batch = out.task.batch.clone();
        let bags = self.plan.bags.open(&batch.manifest)?;
        let mut deadline = closing.deadline();
        let mut rows = FinalRows::new(&self.plan.output, &batch);
        let mut row = Vec::new();
        for keys in closer.take_woken() {
            if closing.waits {
                let cells: Arena = keys.iter().map(|key| bags.cell(key)).collect();
                let all = self.read(&cells, &mut HeldMemory::new(&batch.memory), &batch).await?;
                for (key, first_rows) in keys.iter().zip(all) {
                    let due = deadline.of_row(&self.plan.coding, key, &[])?;
                    for (ranked, copies) in first_rows {
                        self.plan.decode(key, &ranked, &mut row)?;
                        rows.push(&row, copies, due)?;
                    }
                }
            }
            closer.clear(&self.plan.bags, &keys, out.task).await?;
        }
        rows.emit(out)
    }
}

/// Deletes all that follows each bag's first rows.
async fn drop_later_rows(cells: &Arena, first_rows: &[FirstRows], batch: &Batch) -> Result<()> {
    let bags = Bags::open(cells.clone(), &batch.cells).await?;
    let mut edits = BagEdits::new(batch);
    for (bag, first_rows) in first_rows.iter().enumerate() {
        let last_kept = first_rows.last_key_value().map(|((row, _), _)| &row[..]);
        let note = |entry: BagEntry<'_>| {
            if Some(entry.row) > last_kept {
                edits.add(bag, &[entry.row], -entry.weight)?;
            }
            Ok(ControlFlow::Continue(()))
        };
        bags.read(bag, &batch.cells, note).await?;
    }
    edits.store(cells, batch).await
}

#[async_trait]
impl Operator for Top {
    fn push(&mut self, chunk: Chunk, _out: &mut Output<'_>) -> Result<()> {
        self.deltas.push(&chunk, &self.plan.coding)
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        self.deltas.net()?;
        let mut rows = ChangeEmitter::new(&self.plan.output);
        let plan = &*self.plan;
        let mut closer = Closer::new(plan.waits(), out.task);
        for runs in self.deltas.slices(Cuts::BetweenKeys) {
            if let Some(closing) = &plan.closing {
                closer.watch(closing, &plan.coding, &plan.bags, &self.deltas, &runs, out.task).await?;
            }
            self.apply(&runs, &mut rows, out).await?;
        }
        rows.flush(out)?;
        match &plan.closing {
            Some(closing) => self.close(closing, closer, out).await,
            None => Ok(()),
        }
    }
}
