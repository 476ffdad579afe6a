//! Trident's four simpler kinds of spout, each lowered onto the general one.

use super::users::{BatchRequest, Spout};
use crate::{base::Result, data::Collector, external::Transactionality};
use serde::{Serialize, de::DeserializeOwned};
use std::collections::{BTreeMap, VecDeque};

/// A spout that emits a few rows a call, as Storm's do. It is non-transactional.
pub trait RichSpout: Send + 'static {
    /// Emits the next rows. It is called until the batch is full, or until it emits none.
    fn next_tuple(&mut self, out: &mut Collector) -> Result<()>;

    /// So many of the oldest rows that were not yet acknowledged have committed.
    fn ack(&mut self, _rows: usize) {}

    /// All rows that were not yet acknowledged were dropped, or may have been. Emit them again.
    fn fail(&mut self) {}
}

impl<F: FnMut(&mut Collector) -> Result<()> + Send + 'static> RichSpout for F {
    fn next_tuple(&mut self, out: &mut Collector) -> Result<()> {
        self(out)
    }
}

/// A spout that emits a whole batch a call. It is non-transactional.
pub trait BatchSpout: Send + 'static {
    /// A txid that comes again is a replay, or follows a call that emitted nothing.
    fn emit_batch(&mut self, txid: u64, out: &mut Collector) -> Result<()>;

    /// The batches up to this one have committed.
    fn ack(&mut self, _txid: u64) {}
}

impl<F: FnMut(u64, &mut Collector) -> Result<()> + Send + 'static> BatchSpout for F {
    fn emit_batch(&mut self, txid: u64, out: &mut Collector) -> Result<()> {
        self(txid, out)
    }
}

/// A source of partitions, each read on from its own position. It is opaque: a replay reads whichever answer.
pub trait OpaquePartitionedSpout: Send + 'static {
    /// Where one partition stands. A new partition starts at the default.
    type Position: Serialize + DeserializeOwned + Default + Send;

    /// The partitions that can be read now.
    fn partitions(&mut self) -> Result<Vec<String>>;

    /// Emits up to `max_rows` rows after `position`, and moves it past them.
    fn emit_partition_batch(
        &mut self,
        partition: &str,
        position: &mut Self::Position,
        max_rows: usize,
        out: &mut Collector,
    ) -> Result<()>;
}

/// A partitioned spout that can also emit a batch again exactly, and so is transactional.
pub trait PartitionedSpout: OpaquePartitionedSpout {
    /// Emits exactly the rows between two positions.
    fn replay_partition_batch(
        &mut self,
        partition: &str,
        from: &Self::Position,
        until: &Self::Position,
        out: &mut Collector,
    ) -> Result<()>;
}

/// With the txid and rows of each batch that is not yet acknowledged.
pub(crate) struct Rich<S>(pub S, pub VecDeque<(u64, usize)>);

impl<S: RichSpout> Spout for Rich<S> {
    type Position = ();

    fn transactionality(&self) -> Transactionality {
        Transactionality::NonTransactional
    }

    fn emit_batch(&mut self, batch: BatchRequest, (): &mut (), out: &mut Collector) -> Result<()> {
        let mut emitted = None;
        while emitted.replace(out.len()) < Some(out.len()) && out.len() < batch.max_rows {
            self.0.next_tuple(out)?;
        }
        self.1.extend((out.len() > 0).then_some((batch.txid, out.len())));
        Ok(())
    }

    fn success(&mut self, txid: u64, (): &()) -> Result<()> {
        while let Some((_, rows)) = self.1.pop_front_if(|(batch, _)| *batch <= txid) {
            self.0.ack(rows);
        }
        Ok(())
    }

    fn recover(&mut self) -> Result<()> {
        self.1.clear();
        self.0.fail();
        Ok(())
    }
}

pub(crate) struct Batched<S>(pub S);

impl<S: BatchSpout> Spout for Batched<S> {
    type Position = ();

    fn transactionality(&self) -> Transactionality {
        Transactionality::NonTransactional
    }

    fn emit_batch(&mut self, batch: BatchRequest, (): &mut (), out: &mut Collector) -> Result<()> {
        self.0.emit_batch(batch.txid, out)
    }

    fn success(&mut self, txid: u64, (): &()) -> Result<()> {
        self.0.ack(txid);
        Ok(())
    }
}

type Replay<S, P> = fn(&mut S, &str, &P, &P, &mut Collector) -> Result<()>;

/// It is transactional if it has a way to replay.
pub(crate) struct Partitioned<S: OpaquePartitionedSpout>(pub S, pub Option<Replay<S, S::Position>>);

impl<S: OpaquePartitionedSpout> Spout for Partitioned<S> {
    type Position = BTreeMap<String, S::Position>;

    fn transactionality(&self) -> Transactionality {
        if self.1.is_some() { Transactionality::Transactional } else { Transactionality::Opaque }
    }

    fn emit_batch(&mut self, batch: BatchRequest, positions: &mut Self::Position, out: &mut Collector) -> Result<()> {
        // In the order of their names, which a replay has too.
        let partitions: std::collections::BTreeSet<String> = self.0.partitions()?.into_iter().collect();
        let share = batch.max_rows.div_ceil(partitions.len().max(1));
        partitions.iter().try_for_each(|name| {
            self.0.emit_partition_batch(name, positions.entry(name.clone()).or_default(), share, out)
        })
    }

    fn replay_batch(&mut self, from: &Self::Position, until: &Self::Position, out: &mut Collector) -> Result<()> {
        let (Some(replay), start) = (self.1, S::Position::default()) else { return Ok(()) };
        until
            .iter()
            .try_for_each(|(name, until)| replay(&mut self.0, name, from.get(name).unwrap_or(&start), until, out))
    }
}
