//! Trident's four simpler kinds of spout, each lowered onto the general one.

use super::users::{BatchRequest, Spout};
use crate::{base::Result, data::Collector, external::Transactionality};
use serde::{Serialize, de::DeserializeOwned};
use std::collections::{BTreeMap, BTreeSet, VecDeque};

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

/// A [`RichSpout`] as a general spout, with the batches that it has not been told the fate of, oldest first.
pub(crate) struct Rich<S>(pub S, pub VecDeque<UnackedBatch>);

/// A batch that a rich spout has emitted. Such a spout counts rows, and knows no txids.
pub(crate) struct UnackedBatch {
    txid: u64,
    rows: usize,
}

impl<S: RichSpout> Spout for Rich<S> {
    type Position = ();

    fn transactionality(&self) -> Transactionality {
        Transactionality::NonTransactional
    }

    fn emit_batch(&mut self, batch: BatchRequest, _position: &mut (), out: &mut Collector) -> Result<()> {
        let Self(spout, unacked) = self;
        while out.len() < batch.max_rows {
            let before = out.len();
            spout.next_tuple(out)?;
            if out.len() <= before {
                break;
            }
        }
        if out.len() > 0 {
            unacked.push_back(UnackedBatch { txid: batch.txid, rows: out.len() });
        }
        Ok(())
    }

    fn success(&mut self, txid: u64, _position: &()) -> Result<()> {
        let Self(spout, unacked) = self;
        while let Some(batch) = unacked.pop_front_if(|batch| batch.txid <= txid) {
            spout.ack(batch.rows);
        }
        Ok(())
    }

    fn recover(&mut self) -> Result<()> {
        let Self(spout, unacked) = self;
        unacked.clear();
        spout.fail();
        Ok(())
    }
}

/// A [`BatchSpout`] as a general spout.
pub(crate) struct Batched<S>(pub S);

impl<S: BatchSpout> Spout for Batched<S> {
    type Position = ();

    fn transactionality(&self) -> Transactionality {
        Transactionality::NonTransactional
    }

    fn emit_batch(&mut self, batch: BatchRequest, _position: &mut (), out: &mut Collector) -> Result<()> {
        let Self(spout) = self;
        spout.emit_batch(batch.txid, out)
    }

    fn success(&mut self, txid: u64, _position: &()) -> Result<()> {
        let Self(spout) = self;
        spout.ack(txid);
        Ok(())
    }
}

/// The type of [`PartitionedSpout::replay_partition_batch`].
type ReplayPartition<S, P> = fn(&mut S, &str, &P, &P, &mut Collector) -> Result<()>;

/// A spout of partitions as a general spout, with its way to replay. It is transactional if it has one.
pub(crate) struct Partitioned<S: OpaquePartitionedSpout>(pub S, pub Option<ReplayPartition<S, S::Position>>);

impl<S: OpaquePartitionedSpout> Spout for Partitioned<S> {
    /// Each partition's position, by its name.
    type Position = BTreeMap<String, S::Position>;

    fn transactionality(&self) -> Transactionality {
        let Self(_, replay) = self;
        if replay.is_some() { Transactionality::Transactional } else { Transactionality::Opaque }
    }

    fn emit_batch(&mut self, batch: BatchRequest, positions: &mut Self::Position, out: &mut Collector) -> Result<()> {
        let Self(spout, _) = self;
        // Partitions are read in the order of their names, as a replay reads them.
        let partitions: BTreeSet<String> = spout.partitions()?.into_iter().collect();
        let rows_each = batch.max_rows.div_ceil(partitions.len().max(1));
        for name in &partitions {
            let position = positions.entry(name.clone()).or_default();
            spout.emit_partition_batch(name, position, rows_each, out)?;
        }
        Ok(())
    }

    fn replay_batch(&mut self, from: &Self::Position, until: &Self::Position, out: &mut Collector) -> Result<()> {
        let Self(spout, Some(replay)) = self else { return Ok(()) };
        let beginning = S::Position::default();
        for (name, end) in until {
            let start = from.get(name).unwrap_or(&beginning);
            replay(spout, name, start, end, out)?;
        }
        Ok(())
    }
}
