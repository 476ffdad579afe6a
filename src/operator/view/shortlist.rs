//! Drops the rows of a query that can't be among a top-N's first, so that any number of them takes little memory.

use super::{
    deltas::{Cuts, Deltas},
    emitter::ChangeEmitter,
    first_rows::FirstRows,
    top::TopPlan,
};
use crate::{
    base::Result,
    data::{CHUNK_ROWS, Chunk},
    runtime::{Batch, Operator, Output},
};
use arrow::array::{Array, BooleanArray};
use async_trait::async_trait;
use std::sync::Arc;

/// How many rows may come, beyond twice those that were kept, before the list is cut down again.
const SLACK_ROWS: usize = if cfg!(test) { 2 } else { CHUNK_ROWS };
/// The same in bytes, for large rows.
const SLACK_BYTES: usize = 1 << 20;

/// Its input must only append.
pub(super) struct Shortlist {
    plan: Arc<TopPlan>,
    rows: Deltas,
    /// How many rows the last cut has kept, and their memory.
    kept: (usize, usize),
    /// For a top-N of one partition: the encoded order of its last row, once some row has missed it.
    cutoff: Option<Vec<u8>>,
    /// Set if rows come in the wanted order, but for those with a null among so many of their first columns.
    sorted_columns: Option<usize>,
    /// How many rows have come in order.
    sorted_rows: u64,
}

impl Shortlist {
    pub fn new(plan: &Arc<TopPlan>, sorted_columns: Option<usize>, batch: &Batch) -> Self {
        Self {
            plan: plan.clone(),
            rows: Deltas::new(batch),
            kept: (0, 0),
            cutoff: None,
            sorted_columns,
            sorted_rows: 0,
        }
    }

    /// For each row, whether its order is no later than the cutoff.
    fn up_to(&self, cutoff: &[u8], chunk: &Chunk) -> BooleanArray {
        let ranks = &self.plan.ranks;
        let columns = chunk.views(&ranks.coding.fields);
        let mut order = Vec::new();
        let passes = |row| {
            order.clear();
            ranks.coding.encode(&mut order, &columns[..ranks.order_len], row);
            order[..] <= *cutoff
        };
        Vec::from_iter((0..chunk.len()).map(passes)).into()
    }

    /// Empties the list, and hands `each` the first rows of each partition.
    fn take_first(&mut self, batch: &Batch, mut each: impl FnMut(&mut Deltas, Chunk) -> Result<()>) -> Result<()> {
        let ranks = &self.plan.ranks;
        let mut all = std::mem::replace(&mut self.rows, Deltas::new(batch));
        all.net()?;
        let mut kept = ChangeEmitter::new(&ranks.coding.fields);
        let mut values = Vec::new();
        for run in all.slices(Cuts::BetweenKeys).flatten() {
            let mut first = FirstRows::new(ranks);
            let mut last = None;
            for delta in all.range(run) {
                if first.take(delta.rest, delta.weight)?.is_break() {
                    if ranks.coding.key_len == 0
                        && let Some(last) = last
                    {
                        self.cutoff = Some(ranks.coding.start_of(last, ranks.order_len)?.to_vec());
                    }
                    break;
                }
                last = Some(delta.rest);
                ranks.coding.decode(delta.key, delta.rest, &mut values)?;
                kept.push(&values, delta.weight)?;
                if kept.is_full() {
                    each(&mut self.rows, kept.take()?)?;
                }
            }
        }
        each(&mut self.rows, kept.take()?)
    }
}

#[async_trait]
impl Operator for Shortlist {
    fn push(&mut self, mut chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        let plan = self.plan.clone();
        if let Some(count) = self.sorted_columns {
            let has_no_null = |&row: &usize| chunk.columns[..count].iter().all(|column| column.is_valid(row));
            self.sorted_rows += (0..chunk.len()).filter(has_no_null).count() as u64;
            out.task.has_enough = self.sorted_rows >= plan.ranks.limit;
        }
        if let Some(cutoff) = &self.cutoff {
            let passes = self.up_to(cutoff, &chunk);
            chunk = chunk.filter(&passes)?;
        }
        self.rows.push(&chunk, &plan.ranks.coding)?;
        let (rows, bytes) = self.kept;
        if self.rows.len() >= 2 * rows + SLACK_ROWS || self.rows.memory() >= 2 * bytes + SLACK_BYTES {
            self.take_first(&out.task.batch, |list, first| list.push(&first, &plan.ranks.coding))?;
            self.kept = (self.rows.len(), self.rows.memory());
        }
        Ok(())
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        self.take_first(&out.task.batch.clone(), |_, first| out.emit(first))
    }
}
