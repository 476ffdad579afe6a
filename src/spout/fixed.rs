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
    /// How many rows have been emitted.
    type Position = usize;

    fn transactionality(&self) -> Transactionality {
        Transactionality::Transactional
    }

    fn emit_batch(&mut self, batch: BatchRequest, position: &mut usize, out: &mut Collector) -> Result<()> {
        let from = *position;
        let end = if self.cycles { usize::MAX } else { self.rows.len().max(from) };
        let count = self.batch_rows.min(batch.max_rows);
        *position = end.min(from + count);
        self.replay_batch(&from, position, out)
    }

    fn replay_batch(&mut self, from: &usize, until: &usize, out: &mut Collector) -> Result<()> {
        if self.rows.is_empty() {
            return Ok(());
        }
        for index in *from..*until {
            out.emit(self.rows[index % self.rows.len()].clone());
        }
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
pub struct FeederSpout {
    fed: Arc<watch::Sender<Fed>>,
}

/// All that a test has fed its spout.
#[derive(Default)]
struct Fed {
    batches: Vec<Rows>,
    /// How many of the batches have committed.
    committed: usize,
}

impl FeederSpout {
    /// Adds one batch. The future is ready once it has committed. No rows make no batch.
    pub fn feed<'a, R: Row<'a>, I: IntoIterator<Item = R>>(&self, rows: I) -> impl Future<Output = ()> + use<R, I> {
        let rows = owned(rows);
        let mut changes = self.fed.subscribe();
        self.fed.send_modify(|fed| {
            if !rows.is_empty() {
                fed.batches.push(rows);
            }
        });
        let batches = changes.borrow().batches.len();
        async move {
            changes.wait_for(|fed| fed.committed >= batches).await.ok();
        }
    }
}

impl Spout for FeederSpout {
    /// How many batches have been emitted.
    type Position = usize;

    fn transactionality(&self) -> Transactionality {
        Transactionality::Transactional
    }

    fn emit_batch(&mut self, _batch: BatchRequest, position: &mut usize, out: &mut Collector) -> Result<()> {
        let from = *position;
        if from < self.fed.borrow().batches.len() {
            *position += 1;
        }
        self.replay_batch(&from, position, out)
    }

    fn replay_batch(&mut self, from: &usize, until: &usize, out: &mut Collector) -> Result<()> {
        let fed = self.fed.borrow();
        for row in fed.batches.iter().take(*until).skip(*from).flatten() {
            out.emit(row.clone());
        }
        Ok(())
    }

    fn success(&mut self, _txid: u64, position: &usize) -> Result<()> {
        self.fed.send_modify(|fed| fed.committed = *position);
        Ok(())
    }
}
