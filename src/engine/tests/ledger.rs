//! A [`Ledger`] over simulated logs, with a point for a fault around each call.

use super::{
    exchange::{Exchange, TestInbox},
    faults::{Faults, Point},
    log::Log,
};
use crate::{
    base::{Result, Shard, TopicId},
    ledger::{Changes, Description, End, Head, Inbox, Ledger, ShardBatch, Tail, Transaction},
    state::{Checkpoint, LedgerId, WriteBatch},
};
use async_trait::async_trait;
use futures::{StreamExt, stream::BoxStream};
use parking_lot::Mutex;
use std::{ops::Range, sync::Arc, time::Duration};

/// For how long the exchange keeps records.
const EXCHANGE_RETENTION: Duration = Duration::from_secs(200);

/// A job's ledger topic and exchange topic. They have the same number of partitions, which can only grow.
#[derive(Default)]
pub struct Topics {
    logs: Mutex<Vec<Arc<Mutex<Log>>>>,
    exchange: Arc<Exchange>,
}

impl Topics {
    pub fn add_partition(&self, log: Arc<Mutex<Log>>) {
        self.logs.lock().push(log);
        self.exchange.add_partition();
    }

    pub fn log(&self, shard: usize) -> Arc<Mutex<Log>> {
        self.logs.lock()[shard].clone()
    }

    /// Every partition of the ledger, those of shards that a reshard has retired too.
    pub fn logs(&self) -> Vec<Arc<Mutex<Log>>> {
        self.logs.lock().clone()
    }
}

pub struct TestLedger {
    topics: Arc<Topics>,
    shard: Shard,
    /// The shard's own partition of `topics`.
    log: Arc<Mutex<Log>>,
    faults: Arc<dyn Faults>,
    /// The epoch that this ledger fenced with, once it has.
    epoch: Mutex<Option<u64>>,
}

impl TestLedger {
    pub fn new(topics: &Arc<Topics>, shard: Shard, faults: Arc<dyn Faults>) -> Self {
        Self { topics: topics.clone(), shard, log: topics.log(shard.index as usize), faults, epoch: Mutex::default() }
    }

    /// The ledger of a job that has one shard.
    pub fn only(log: &Arc<Mutex<Log>>, faults: Arc<dyn Faults>) -> Self {
        let topics = Arc::new(Topics::default());
        topics.add_partition(log.clone());
        Self::new(&topics, Shard::ONLY, faults)
    }

    fn epoch(&self) -> u64 {
        self.epoch.lock().expect("a ledger is written before it has fenced")
    }

    fn reader(&self, offsets: Range<i64>) -> LogReader {
        LogReader { log: self.log.clone(), faults: self.faults.clone(), offsets }
    }
}

#[async_trait]
impl Ledger for TestLedger {
    async fn open(&self, _create: bool) -> Result<Option<Description>> {
        let topic = TopicId("test".to_owned());
        let id = LedgerId::Kafka { cluster: "test".to_owned(), topic: topic.clone() };
        let mut description = Description::new(id, self.log.lock().keeps_deletes);
        description.min_stale_bytes = self.log.lock().min_stale_bytes;
        if self.shard.has_peers() {
            description.exchange = Some((topic, EXCHANGE_RETENTION));
        }
        Ok(Some(description))
    }

    async fn fence(&self, _description: &Description) -> Result<()> {
        self.faults.pass(Point::Fence).await?;
        let mut log = self.log.lock();
        log.abort();
        *self.epoch.lock() = Some(log.epoch);
        Ok(())
    }

    async fn head(&self, end: End) -> Result<Option<Head>> {
        self.faults.pass(Point::Head).await?;
        let mut head = None;
        let mut marked_at = None;
        {
            let mut log = self.log.lock();
            if end == End::True && self.epoch.lock().is_none() && log.has_open_transaction() {
                // A reader that has not fenced waits until the transaction's commit arrives, or else it times out.
                log.deliver();
                log.abort();
            }
            if let Some(commit) = log.last_commit(end) {
                head = Some(Head { checkpoint: commit.checkpoint.clone(), offset: commit.offset });
                marked_at = Some(commit.marked_at);
            }
        }
        if let Some(marked_at) = marked_at {
            tokio::time::sleep_until(marked_at).await;
        }
        self.faults.pass(Point::HeadRead).await?;
        Ok(head)
    }

    async fn changes(&self, offsets: Range<i64>) -> Result<Changes> {
        let pages = futures::stream::try_unfold(self.reader(offsets), async |mut reader| {
            let Some(page) = reader.next_page().await? else { return Ok(None) };
            let reached = reader.offsets.start;
            Ok(Some(((page, reached), reader)))
        });
        Ok(pages.boxed())
    }

    async fn tail(&self, from: i64) -> Result<BoxStream<'static, Result<Tail>>> {
        let pages = futures::stream::try_unfold(self.reader(from..i64::MAX), async |mut reader| {
            if reader.is_at_end() {
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
            let page = reader.next_page().await?.unwrap_or_default();
            Ok(Some((Tail { page, is_at_end: reader.is_at_end(), lag: 0 }, reader)))
        });
        Ok(pages.boxed())
    }

    async fn inbox(&self, from: i64) -> Result<Box<dyn Inbox>> {
        Ok(Box::new(TestInbox {
            exchange: self.topics.exchange.clone(),
            shard: self.shard.index as usize,
            next: from as usize,
            faults: self.faults.clone(),
        }))
    }

    async fn exchange_end(&self) -> Result<i64> {
        self.faults.pass(Point::Head).await?;
        Ok(self.topics.exchange.end(self.shard.index as usize))
    }

    async fn prepare(&self, transaction: Arc<Transaction>) -> Result<()> {
        self.faults.pass(Point::Prepare).await?;
        let outcome = self.log.lock().begin(self.epoch(), transaction.clone())?;
        // Exchange messages go out a record at a time, so that those of several senders interleave.
        let longest = transaction.exchange_messages.iter().map(|(_, records)| records.len()).max().unwrap_or(0);
        for index in 0..longest {
            for (receiver, records) in &transaction.exchange_messages {
                if index < records.len() {
                    self.topics.exchange.send(*receiver, records.bytes(index), &outcome);
                }
            }
            self.faults.pass(Point::Read).await?;
        }
        Ok(())
    }

    async fn commit(&self, checkpoint: Checkpoint) -> Result<i64> {
        let epoch = self.epoch();
        let offset = self.log.lock().ask_to_commit(epoch, checkpoint)?;
        self.faults.pass(Point::Commit).await?;
        {
            let mut log = self.log.lock();
            log.admit(epoch)?;
            log.end_transaction(epoch);
        }
        self.faults.pass(Point::Committed).await?;
        Ok(offset)
    }

    fn partition(&self, index: u32) -> Result<Box<dyn Ledger>> {
        Ok(Box::new(Self::new(&self.topics, Shard { index, count: self.shard.count }, self.faults.clone())))
    }

    async fn grow(&self) -> Result<()> {
        while self.topics.logs().len() < self.shard.count as usize {
            self.faults.pass(Point::Prepare).await?;
            let first = self.log.lock();
            self.topics.add_partition(Arc::new(Mutex::new(Log::new(
                first.keeps_deletes,
                first.page_len,
                first.min_stale_bytes,
            ))));
        }
        Ok(())
    }

    /// A fault may come before the commit or after it. Unlike a batch's commit, this one never arrives late.
    async fn commit_together(&self, batches: Vec<ShardBatch>) -> Result<()> {
        self.faults.pass(Point::Commit).await?;
        self.log.lock().admit(self.epoch())?;
        for ShardBatch { shard, changelog, checkpoint } in batches {
            let content = Transaction { changelog, ..Transaction::default() };
            self.topics.log(shard as usize).lock().commit_for_peer(&content, checkpoint);
        }
        self.faults.pass(Point::Committed).await
    }
}

/// Reads a range of a log. Each page is looked up only when it is asked for, so compaction can overtake the reader.
struct LogReader {
    log: Arc<Mutex<Log>>,
    faults: Arc<dyn Faults>,
    /// The offsets that are left to read.
    offsets: Range<i64>,
}

impl LogReader {
    async fn next_page(&mut self) -> Result<Option<WriteBatch>> {
        self.faults.pass(Point::Replay).await?;
        let Some((page, reached)) = self.log.lock().page(&self.offsets) else { return Ok(None) };
        self.offsets.start = reached;
        Ok(Some(page))
    }

    fn is_at_end(&self) -> bool {
        self.log.lock().ends_before(self.offsets.start)
    }
}
