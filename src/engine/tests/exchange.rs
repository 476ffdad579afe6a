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

/// Whether a transaction committed, once it has ended.
type Outcome = Arc<OnceLock<bool>>;

/// By receiving shard.
pub type Exchange = Arc<Vec<Mutex<Vec<(Vec<u8>, Outcome)>>>>;

/// A transaction that is dropped has aborted.
#[derive(Default)]
pub struct Fate(pub Outcome);

impl Drop for Fate {
    fn drop(&mut self) {
        self.0.get_or_init(|| false);
    }
}

pub struct TestInbox {
    pub exchange: Exchange,
    pub shard: usize,
    pub next: usize,
    pub faults: Arc<dyn Faults>,
}

#[async_trait]
impl Inbox for TestInbox {
    /// Gives a few records at a time, up to the first of an open transaction.
    async fn read(&mut self, wait: Duration) -> Result<Delivery> {
        let settled = |at: usize| {
            self.exchange[self.shard].lock().get(at).and_then(|(bytes, outcome)| Some((bytes.clone(), *outcome.get()?)))
        };
        if settled(self.next).is_some() {
            self.faults.pass(Point::Replay).await?;
        } else {
            tokio::time::sleep(wait).await;
        }
        let (from, mut records) = (self.next, Vec::new());
        let mut next = from;
        while next < from + 1 + from % (2 * self.exchange.len())
            && let Some((bytes, has_committed)) = settled(next)
        {
            records.extend(has_committed.then_some((next as i64, bytes)));
            next += 1;
        }
        let is_at_end = settled(next).is_none();
        self.next = next;
        Ok(Delivery { records, next: next as i64, is_at_end })
    }
}
