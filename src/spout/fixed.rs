//! Spouts for tests and examples, whose batches are given in full. Both are transactional.

use super::users::{BatchRequest, Spout};
use crate::{
    base::Result,
    data::{Collector, Row, Value},
    external::Transactionality,
};
use std::sync::Arc;
use tokio::sync::watch;

type Rows = Vec<Vec<Value<'static>>>;

fn owned<'a>(rows: impl IntoIterator<Item = impl Row<'a>>) -> Rows {
    rows.into_iter().map(|row| row.values().map(Value::into_owned).collect()).collect()
}

/// Emits a fixed list of rows, so many a batch, and then ends.
#[derive(Clone)]
pub struct FixedBatchSpout {
    rows: Rows,
    batch_rows: usize,
    cycles: bool,
}

impl FixedBatchSpout {
    /// Each batch has up to `batch_rows` of the rows.
    pub fn new<'a>(batch_rows: usize, rows: impl IntoIterator<Item = impl Row<'a>>) -> Self {
        Self { rows: owned(rows), batch_rows: batch_rows.max(1), cycles: false }
    }

    /// Starts again after the last row, without end.
    pub fn cycle(mut self) -> Self {
        self.cycles = !self.rows.is_empty();
        self
    }
}

impl Spout for FixedBatchSpout {
    type Position = usize;

    fn transactionality(&self) -> Transactionality {
        Transactionality::Transactional
    }

    fn emit_batch(&mut self, batch: BatchRequest, position: &mut usize, out: &mut Collector) -> Result<()> {
        let from = *position;
        *position = (from + self.batch_rows.min(batch.max_rows)).min(if self.cycles {
            usize::MAX
        } else {
            self.rows.len().max(from)
        });
        self.replay_batch(&from, position, out)
    }

    fn replay_batch(&mut self, from: &usize, until: &usize, out: &mut Collector) -> Result<()> {
        (*from..*until)
            .filter_map(|index| self.rows.get(index.checked_rem(self.rows.len())?))
            .for_each(|row| out.emit(row.clone()));
        Ok(())
    }

    fn is_finite(&self) -> bool {
        !self.cycles
    }

    fn has_ended(&self, position: &usize) -> bool {
        !self.cycles && *position >= self.rows.len()
    }
}

/// Emits each batch that a test feeds it. Its clones are one spout.
#[derive(Clone, Default)]
pub struct FeederSpout(Arc<watch::Sender<Fed>>);

#[derive(Default)]
struct Fed {
    batches: Vec<Rows>,
    committed: usize,
}

impl FeederSpout {
    /// Adds one batch. The future is ready once it has committed. No rows make no batch.
    pub fn feed<'a, R: Row<'a>, I: IntoIterator<Item = R>>(&self, rows: I) -> impl Future<Output = ()> + use<R, I> {
        let (rows, mut fed) = (owned(rows), self.0.subscribe());
        self.0.send_modify(|fed| fed.batches.extend(Some(rows).filter(|rows| !rows.is_empty())));
        let batches = fed.borrow().batches.len();
        async move { drop(fed.wait_for(|fed| fed.committed >= batches).await) }
    }
}

impl Spout for FeederSpout {
    type Position = usize;

    fn transactionality(&self) -> Transactionality {
        Transactionality::Transactional
    }

    fn emit_batch(&mut self, _batch: BatchRequest, position: &mut usize, out: &mut Collector) -> Result<()> {
        let from = *position;
        *position += usize::from(from < self.0.borrow().batches.len());
        self.replay_batch(&from, position, out)
    }

    fn replay_batch(&mut self, from: &usize, until: &usize, out: &mut Collector) -> Result<()> {
        self.0.borrow().batches.iter().take(*until).skip(*from).flatten().for_each(|row| out.emit(row.clone()));
        Ok(())
    }

    fn success(&mut self, _txid: u64, position: &usize) -> Result<()> {
        self.0.send_modify(|fed| fed.committed = *position);
        Ok(())
    }
}
