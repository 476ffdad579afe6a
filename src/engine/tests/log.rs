//! Kafka as the ledger sees it: a compacted log with transactions, epochs, and markers that take their time.

use super::{
    exchange::{Exchange, Fate, TestInbox},
    faults::{Faults, Point},
};
use crate::{
    base::{Error, Result, TopicId, planted},
    ledger::{Changes, Description, End, Head, Inbox, Ledger, Tail, Transaction},
    state::{Checkpoint, Key, LedgerId, Versioned, WriteBatch, journal},
};
use async_trait::async_trait;
use futures::{StreamExt, stream::BoxStream};
use parking_lot::Mutex;
use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
    sync::Arc,
    time::Duration,
};
use tokio::time::Instant;

pub const KEEPS_DELETES: Duration = Duration::from_secs(60);

struct Record {
    key: Key,
    value: Option<Vec<u8>>,
    /// When compaction first met it.
    cleaned_at: Option<Instant>,
}

/// A transaction that has begun.
struct Open {
    transaction: Arc<Transaction>,
    first_offset: i64,
    /// It is there once the commit has been asked for.
    checkpoint: Option<Checkpoint>,
    fate: Fate,
}

pub struct Commit {
    pub checkpoint: Checkpoint,
    /// Each sink record's topic and payload.
    pub records: Vec<(Arc<str>, String)>,
    offset: i64,
    /// When its marker lands, and lets `read_committed` readers past it.
    marked_at: Instant,
}

impl Commit {
    pub fn new(checkpoint: Checkpoint) -> Self {
        Self { checkpoint, records: Vec::new(), offset: 0, marked_at: Instant::now() }
    }
}

#[derive(Default)]
pub struct Log {
    /// The committed ones. Aborted records and markers leave gaps.
    records: BTreeMap<i64, Record>,
    end: i64,
    pub epoch: u64,
    /// By epoch. Only a log that does not fence has more than one.
    open: BTreeMap<u64, Open>,
    /// Everything that was committed, which compaction leaves alone.
    pub history: Vec<Commit>,
    /// In place of [`KEEPS_DELETES`].
    pub keeps_deletes: Option<Duration>,
    pub marker_delay: Duration,
    /// The records of a replay's page, beyond the first.
    pub page_extra: usize,
}

impl Log {
    pub fn keeping_deletes(keeps_deletes: Duration, page_extra: usize) -> Self {
        Self { keeps_deletes: Some(keeps_deletes), page_extra, ..Self::default() }
    }

    /// The next few records in a range, and the offset that they reach.
    fn page(&self, offsets: &Range<i64>) -> Option<(WriteBatch, i64)> {
        let (mut page, mut reached) = (WriteBatch::default(), None);
        let records = self.records.range(offsets.start..).take_while(|(offset, _)| offsets.contains(offset));
        for (offset, record) in records.take(1 + self.page_extra) {
            let commit = self.history.binary_search_by_key(&(offset + 1), |commit| commit.offset).ok();
            match (&record.value, commit.filter(|_| offsets.end == i64::MAX)) {
                // Only a standby reads checkpoints this way.
                (_, Some(commit)) => page.put(&record.key, |out| self.history[commit].checkpoint.encode(out)),
                (Some(value), _) => page.put(&record.key, |out| out.extend(value)),
                (None, _) => page.delete(&record.key),
            }
            reached = Some(offset + 1);
        }
        reached.map(|reached| (page, reached))
    }

    /// Keeps only each key's last record. A delete goes once compaction has known of it for `keeps_deletes`.
    pub fn compact(&mut self, keeps_deletes: Duration) {
        let last: HashMap<Key, i64> =
            self.records.iter().map(|(offset, record)| (record.key.clone(), *offset)).collect();
        self.records.retain(|offset, record| {
            let age = record.cleaned_at.get_or_insert_with(Instant::now).elapsed();
            last[&record.key] == *offset && (record.value.is_some() || age < keeps_deletes)
        });
    }

    /// What a new producer does, and the broker when a transaction has timed out.
    pub fn abort(&mut self) {
        self.epoch += 1;
        self.open.retain(|_, _| planted!(NoFencing));
    }

    pub fn has_open_transaction(&self) -> bool {
        !self.open.is_empty()
    }

    /// A commit that is on its way arrives, whatever its sender has heard or suffered since.
    pub fn deliver(&mut self) {
        self.end_transaction(self.epoch);
    }

    fn admit(&self, epoch: u64) -> Result<()> {
        if epoch == self.epoch || planted!(NoFencing) { Ok(()) } else { Err(Error::unavailable("fenced")) }
    }

    fn end_transaction(&mut self, epoch: u64) {
        let Some(checkpoint) = self.open.get_mut(&epoch).and_then(|open| open.checkpoint.take()) else { return };
        let Open { transaction, first_offset, fate, .. } = self.open.remove(&epoch).unwrap();
        fate.0.set(true).unwrap();
        let cells = transaction.cells.iter().map(|(key, cell)| {
            let mut stamped = Vec::new();
            let value = cell.value.as_ref().map(|value| Versioned::encode(&mut stamped, cell.txid, value));
            (key.clone(), value.map(|()| stamped))
        });
        let mut offset = first_offset;
        for (key, value) in cells.chain([(journal::LEDGER_KEY.into(), Some(Vec::new()))]) {
            self.records.insert(offset, Record { key, value, cleaned_at: None });
            offset += 1;
        }
        let records = transaction.records.iter().flat_map(|outgoing| {
            let text = |index| String::from_utf8_lossy(outgoing.payloads.bytes(index)).into_owned();
            (0..outgoing.payloads.len()).map(move |index| (outgoing.topic.clone(), text(index)))
        });
        let marked_at = Instant::now() + self.marker_delay;
        self.history.push(Commit { checkpoint, records: records.collect(), offset, marked_at });
    }
}

pub struct TestLedger {
    log: Arc<Mutex<Log>>,
    faults: Arc<dyn Faults>,
    /// The epoch that it fenced with.
    epoch: Mutex<u64>,
    /// With its shard.
    exchange: Option<(Exchange, usize)>,
}

impl TestLedger {
    pub fn new(log: &Arc<Mutex<Log>>, faults: Arc<dyn Faults>) -> Self {
        Self { log: log.clone(), faults, epoch: Mutex::default(), exchange: None }
    }

    pub fn with_exchange(self, exchange: Exchange, shard: usize) -> Self {
        Self { exchange: Some((exchange, shard)), ..self }
    }
}

#[async_trait]
impl Ledger for TestLedger {
    async fn open(&self, _create: bool) -> Result<Option<Description>> {
        let id = LedgerId::Kafka { cluster: "test".to_owned(), topic: TopicId("test".to_owned()) };
        let exchange = self.exchange.as_ref().map(|_| (TopicId("test".to_owned()), Duration::from_secs(200)));
        Ok(Some(Description {
            exchange,
            ..Description::new(id, self.log.lock().keeps_deletes.unwrap_or(KEEPS_DELETES))
        }))
    }

    async fn fence(&self, _description: &Description) -> Result<()> {
        self.faults.pass(Point::Fence).await?;
        let mut log = self.log.lock();
        log.abort();
        *self.epoch.lock() = log.epoch;
        Ok(())
    }

    async fn head(&self, end: End) -> Result<Option<Head>> {
        self.faults.pass(Point::Head).await?;
        let last = {
            let log = self.log.lock();
            let seen = log.history.iter().rfind(|commit| end == End::True || commit.marked_at <= Instant::now());
            seen.map(|commit| (Head { checkpoint: commit.checkpoint.clone(), offset: commit.offset }, commit.marked_at))
        };
        if let Some((_, marked_at)) = &last {
            tokio::time::sleep_until(*marked_at).await;
        }
        self.faults.pass(Point::HeadRead).await.map(|()| last.map(|(head, _)| head))
    }

    /// Each page is looked up only when it is asked for, so that compaction can overtake the reader.
    async fn changes(&self, offsets: Range<i64>) -> Result<Changes> {
        let reader = (self.log.clone(), self.faults.clone(), offsets);
        let pages = futures::stream::try_unfold(reader, async |(log, faults, offsets)| {
            faults.pass(Point::Replay).await?;
            let page = log.lock().page(&offsets);
            Ok(page.map(|(page, reached)| ((page, reached), (log, faults, reached..offsets.end))))
        });
        Ok(pages.boxed())
    }

    async fn tail(&self, from: i64) -> Result<BoxStream<'static, Result<Tail>>> {
        let pages =
            futures::stream::try_unfold((self.log.clone(), self.faults.clone(), from), async |(log, faults, from)| {
                let is_at_end = |from| log.lock().records.range(from..).next().is_none();
                if is_at_end(from) {
                    tokio::time::sleep(Duration::from_millis(500)).await;
                }
                faults.pass(Point::Replay).await?;
                let (page, reached) = log.lock().page(&(from..i64::MAX)).unwrap_or((WriteBatch::default(), from));
                Ok(Some((Tail { page, is_at_end: is_at_end(reached), lag: 0 }, (log, faults, reached))))
            });
        Ok(pages.boxed())
    }

    async fn inbox(&self, from: i64) -> Result<Box<dyn Inbox>> {
        let (exchange, shard) = self.exchange.clone().unwrap();
        Ok(Box::new(TestInbox { exchange, shard, next: from as usize, faults: self.faults.clone() }))
    }

    async fn prepare(&self, transaction: Arc<Transaction>) -> Result<()> {
        self.faults.pass(Point::Prepare).await?;
        let fate = Fate::default();
        let outcome = fate.0.clone();
        {
            let (mut log, epoch) = (self.log.lock(), *self.epoch.lock());
            log.admit(epoch)?;
            let first_offset = log.end;
            // The checkpoint and the marker take an offset each.
            log.end += transaction.cells.len() as i64 + 2;
            log.open.insert(epoch, Open { transaction: transaction.clone(), first_offset, checkpoint: None, fate });
        }
        for piece in 0..transaction.parcels.iter().map(|(_, records)| records.len()).max().unwrap_or(0) {
            for ((shard, records), (exchange, _)) in transaction.parcels.iter().zip(self.exchange.iter().cycle()) {
                exchange[*shard as usize]
                    .lock()
                    .extend((piece < records.len()).then(|| (records.bytes(piece).to_vec(), outcome.clone())));
            }
            self.faults.pass(Point::Read).await?;
        }
        Ok(())
    }

    async fn commit(&self, checkpoint: Checkpoint) -> Result<i64> {
        let epoch = *self.epoch.lock();
        let offset = {
            let mut log = self.log.lock();
            let open = log.open.get_mut(&epoch).ok_or_else(|| Error::unavailable("fenced"))?;
            open.checkpoint = Some(checkpoint);
            open.first_offset + open.transaction.cells.len() as i64 + 1
        };
        self.faults.pass(Point::Commit).await?;
        {
            let mut log = self.log.lock();
            log.admit(epoch)?;
            log.end_transaction(epoch);
        }
        self.faults.pass(Point::Committed).await.map(|()| offset)
    }
}
