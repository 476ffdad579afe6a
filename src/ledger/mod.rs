//! Where a batch becomes committed.

mod kafka;
mod local;

pub(crate) use kafka::{KafkaLedger, ShardBatch};
pub(crate) use local::LocalLedger;

use crate::{
    base::{Error, Result, TopicId, Warning},
    data::Arena,
    kafka::{Limits, Outgoing},
    state::{Cell, Checkpoint, Key, LedgerId, WriteBatch},
};
use async_trait::async_trait;
use futures::stream::BoxStream;
use std::{ops::Range, sync::Arc, time::Duration};

#[async_trait]
pub(crate) trait Ledger: Send + Sync {
    /// `None` if there is no ledger yet and `create` is false. It fences no one.
    async fn open(&self, create: bool) -> Result<Option<Description>>;

    /// Makes every earlier owner unable to commit, and settles the last one's transaction.
    async fn fence(&self, description: &Description) -> Result<()>;

    /// The last committed checkpoint.
    async fn head(&self, end: End) -> Result<Option<Head>>;

    /// Fails if a shard that has no checkpoint yet would meet what an earlier job of the same name has left.
    async fn check_first_start(&self) -> Result<()> {
        Ok(())
    }

    /// Fails if the ledger has lost what this owner committed. A commit checks that too, so this is for an idle job.
    async fn check_end(&self) -> Result<()> {
        Ok(())
    }

    /// The cure for a ledger that can't be mended, as a sentence.
    fn start_afresh(&self) -> String {
        "To start afresh, with empty state, delete the data folder".to_owned()
    }

    /// The committed changelog between two offsets, a page at a time, each with the offset that it reaches.
    async fn changes(&self, offsets: Range<i64>) -> Result<Changes>;

    /// The committed changelog from an offset on, as it grows.
    async fn tail(&self, _from: i64) -> Result<BoxStream<'static, Result<Tail>>> {
        Err(Error::failed("this ledger has no standbys"))
    }

    /// The committed records that shards have sent to this one, from an offset on.
    async fn inbox(&self, _from: i64) -> Result<Box<dyn Inbox>> {
        Err(Error::failed("this ledger has no exchange"))
    }

    /// The offset after the last record that was sent to this shard, committed or not.
    async fn exchange_end(&self) -> Result<i64> {
        Ok(0)
    }

    /// Sends a batch without committing it.
    async fn prepare(&self, transaction: Arc<Transaction>) -> Result<()>;

    /// Commits what was prepared with its checkpoint, and gives the offset after it. An error does not prove that it
    /// failed.
    async fn commit(&self, checkpoint: Checkpoint) -> Result<i64>;

    /// Tries to abort what was prepared, so that readers of the output need not wait for its timeout.
    async fn abandon(&self) {}

    /// Commits a checkpoint alone: the first one, or the last batch's with more in it.
    async fn record(&self, checkpoint: Checkpoint) -> Result<i64> {
        self.prepare(Arc::default()).await?;
        self.commit(checkpoint).await
    }
}

pub(crate) type Changes = BoxStream<'static, Result<(WriteBatch, i64)>>;

/// The next records of a changelog that is being followed.
pub(crate) struct Tail {
    pub page: WriteBatch,
    /// No committed record came after them.
    pub is_at_end: bool,
    /// How many offsets did.
    pub lag: u64,
}

#[async_trait]
pub(crate) trait Inbox: Send + Sync {
    /// Gives what has come, or comes within `wait`.
    async fn read(&mut self, wait: Duration) -> Result<Delivery>;
}

pub(crate) struct Delivery {
    /// Each with its offset.
    pub records: Vec<(i64, Vec<u8>)>,
    /// Every record before this offset has been delivered.
    pub next: i64,
    pub is_at_end: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Description {
    pub id: LedgerId,
    /// For how long compaction is sure to keep a delete.
    pub keeps_deletes: Duration,
    /// Compaction never moves it. Retention and deleting records do.
    pub first_offset: i64,
    /// The id of the exchange topic, and for how long it keeps records.
    pub exchange: Option<(TopicId, Duration)>,
    pub limits: Limits,
    /// Of settings under which Kafka may lose what it has acknowledged.
    pub warnings: Vec<Warning>,
}

impl Description {
    pub fn new(id: LedgerId, keeps_deletes: Duration) -> Self {
        Self { id, keeps_deletes, first_offset: 0, exchange: None, limits: Limits::default(), warnings: Vec::new() }
    }
}

/// How far to read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum End {
    /// Past every transaction that has begun, waiting until each is settled. Only this is the truth.
    True,
    /// Up to the first open transaction, without waiting.
    Stable,
}

#[derive(Clone, Debug)]
pub(crate) struct Head {
    pub checkpoint: Checkpoint,
    /// The offset after the checkpoint's record.
    pub offset: i64,
}

/// What one batch commits besides its checkpoint.
#[derive(Default)]
pub(crate) struct Transaction {
    pub cells: Vec<(Key, Cell)>,
    pub records: Vec<Outgoing>,
    /// For the exchange: a shard, and the records of its parcel.
    pub parcels: Vec<(u32, Arena)>,
}
