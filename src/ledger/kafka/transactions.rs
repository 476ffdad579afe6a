//! Writes to the ledger: fencing, and Kafka transactions that end with a checkpoint.

use super::{
    partition::Partition,
    patch::{BASE_KEY, last_payload},
};
use crate::{
    base::{Error, ErrorKind, Result},
    data::Arena,
    kafka::{Limits, Writer},
    ledger::{ShardBatch, Transaction},
    state::{Checkpoint, WriteBatch, journal::LEDGER_KEY},
};
use std::sync::atomic::Ordering::Relaxed;

impl Partition {
    /// Makes a new producer under the shard's transactional id, which fences all earlier ones.
    pub fn fence(&self, limits: &Limits) -> Result<()> {
        let mut writer = self.writer.lock();
        *writer = None;
        *self.base.lock() = None;
        let id = format!("{}-tine-{}", self.name, self.shard.index);
        *writer = Some(Writer::fence(&self.admin.cluster, &id, limits)?);
        Ok(())
    }

    /// Begins a transaction, and sends all of a batch but its checkpoint.
    pub fn prepare(&self, transaction: &Transaction) -> Result<()> {
        self.with_writer(|writer| {
            writer.begin()?;
            for outgoing in &transaction.records {
                writer.send_output(outgoing)?;
            }
            for (receiver, payloads) in &transaction.exchange_messages {
                let mut keys = Arena::default();
                for _ in 0..payloads.len() {
                    keys.push(None);
                }
                writer.send(&self.exchange, Some(receiver.cast_signed()), &keys, payloads)?;
            }
            self.known_end.fetch_add(transaction.changelog.len() as i64, Relaxed);
            self.send_changelog(writer, self.shard.partition(), &transaction.changelog)
        })
    }

    /// Ends the open transaction with a checkpoint, and commits it. Gives the offset after the checkpoint.
    ///
    /// A producer writes on to a topic that was made again, so the checkpoint's offset is checked before the commit.
    pub fn commit(&self, checkpoint: &Checkpoint) -> Result<i64> {
        self.with_writer(|writer| {
            let send = |key, payload: &[u8]| writer.send_last(&self.topic, self.shard.partition(), key, payload);
            let mut base = self.base.lock().take();
            let offset = send(LEDGER_KEY, &last_payload(checkpoint, &mut base, |whole| send(BASE_KEY, whole))?)?;
            // A record that Kafka took for a repeat of one it has may be reported with no offset.
            if offset >= 0 {
                if let Err(error) = self.check_reaches(offset) {
                    writer.abort();
                    return Err(error);
                }
                self.known_end.store(offset + 1, Relaxed);
            }
            writer.commit()?;
            *self.base.lock() = base;
            Ok(offset + 1)
        })
    }

    /// Commits the cells and checkpoints of several shards in one transaction.
    pub fn commit_together(&self, batches: &[ShardBatch]) -> Result<()> {
        *self.base.lock() = None;
        self.with_writer(|writer| {
            writer.begin()?;
            for (index, batch) in batches.iter().enumerate() {
                let partition = batch.shard.cast_signed();
                self.send_changelog(writer, partition, &batch.changelog)?;
                let mut keys = Arena::default();
                let mut payloads = Arena::default();
                keys.push(Some(LEDGER_KEY));
                payloads.push_with(|out| batch.checkpoint.encode(out));
                if index + 1 < batches.len() {
                    writer.send(&self.topic, Some(partition), &keys, &payloads)?;
                } else {
                    writer.send_last(&self.topic, partition, LEDGER_KEY, payloads.bytes(0))?;
                }
            }
            writer.commit()
        })
    }

    /// Aborts the open transaction, and gives up the producer.
    pub fn abandon(&self) {
        let mut slot = self.writer.lock();
        if let Some(writer) = slot.take() {
            writer.abort();
        }
    }

    /// Fails if the ledger ends at `offset` though it is known to be longer. Recovery then finds out what has happened.
    pub fn check_reaches(&self, offset: i64) -> Result<()> {
        if offset < self.known_end.load(Relaxed) {
            return Err(Error::unavailable(format!("the ledger topic `{}` has lost records that it had", self.topic)));
        }
        Ok(())
    }

    /// Lends out the producer. One that has failed is not used again: recovery makes a new one.
    fn with_writer<T>(&self, write: impl FnOnce(&Writer) -> Result<T>) -> Result<T> {
        let mut slot = self.writer.lock();
        let Some(writer) = slot.as_ref() else {
            return Err(Error::unavailable("the ledger has not been claimed"));
        };
        let outcome = write(writer);
        if let Err(error) = &outcome {
            if error.kind() != ErrorKind::Unavailable {
                writer.abort();
            }
            *slot = None;
        }
        outcome
    }

    fn send_changelog(&self, writer: &Writer, partition: i32, records: &WriteBatch) -> Result<()> {
        writer.send(&self.topic, Some(partition), &records.keys, &records.values)
    }
}
