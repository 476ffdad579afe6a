//! The exchange topic: the records of many senders' transactions, interleaved.

use super::faults::{Faults, Point};
use crate::{
    base::Result,
    ledger::{Delivery, Inbox},
};
use async_trait::async_trait;
use parking_lot::Mutex;
use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

/// Whether a transaction committed. It is unset while the transaction is open.
pub type Outcome = Arc<OnceLock<bool>>;

/// An open transaction's hold on its outcome. If it is dropped before [`Self::commit`], the transaction has aborted.
#[derive(Default)]
pub struct PendingOutcome {
    pub outcome: Outcome,
}

impl PendingOutcome {
    pub fn commit(self) {
        self.outcome.set(true).unwrap();
    }
}

impl Drop for PendingOutcome {
    fn drop(&mut self) {
        self.outcome.get_or_init(|| false);
    }
}

struct Record {
    bytes: Vec<u8>,
    outcome: Outcome,
}

/// A partition for each receiving shard. A record's offset is its index.
#[derive(Default)]
pub struct Exchange {
    partitions: Mutex<Vec<Vec<Record>>>,
}

impl Exchange {
    pub fn add_partition(&self) {
        self.partitions.lock().push(Vec::new());
    }

    pub fn send(&self, receiver: u32, bytes: &[u8], outcome: &Outcome) {
        self.partitions.lock()[receiver as usize].push(Record { bytes: bytes.to_vec(), outcome: outcome.clone() });
    }

    /// The offset after a partition's last record, committed or not.
    pub fn end(&self, shard: usize) -> i64 {
        self.partitions.lock()[shard].len() as i64
    }

    /// Whether the record at an offset has committed. `None` if there is none, or its transaction is still open.
    fn has_committed(&self, shard: usize, offset: usize) -> Option<bool> {
        self.partitions.lock()[shard].get(offset)?.outcome.get().copied()
    }
}

pub struct TestInbox {
    pub exchange: Arc<Exchange>,
    pub shard: usize,
    pub next: usize,
    pub faults: Arc<dyn Faults>,
}

impl TestInbox {
    fn is_at_end(&self) -> bool {
        self.exchange.has_committed(self.shard, self.next).is_none()
    }
}

#[async_trait]
impl Inbox for TestInbox {
    /// Gives a few records at a time, up to the first of an open transaction.
    async fn read(&mut self, wait: Duration) -> Result<Delivery> {
        if self.is_at_end() {
            tokio::time::sleep(wait).await;
        } else {
            self.faults.pass(Point::Replay).await?;
        }
        // How many varies with the offset, so that reads end anywhere in a message.
        let shards = self.exchange.partitions.lock().len();
        let until = self.next + 1 + self.next % (2 * shards);
        let mut records = Vec::new();
        while self.next < until
            && let Some(has_committed) = self.exchange.has_committed(self.shard, self.next)
        {
            if has_committed {
                let bytes = self.exchange.partitions.lock()[self.shard][self.next].bytes.clone();
                records.push((self.next as i64, bytes));
            }
            self.next += 1;
        }
        Ok(Delivery { records, next: self.next as i64, is_at_end: self.is_at_end() })
    }
}
