//! What the engine and the administrative commands ask of a ledger, and the values that pass between them.

use crate::{
    base::{Error, Result, TopicId, Warning},
    data::Arena,
    kafka::{Limits, Outgoing},
    state::{Checkpoint, LedgerId, USUAL_STALE_BYTES, WriteBatch},
};
use async_trait::async_trait;
use futures::stream::BoxStream;
use std::{ops::Range, sync::Arc, time::Duration};

/// One shard's partition of a job's ledger.
///
/// A caller fences before it writes, has one transaction open at a time, and fences again after any write has failed.
/// Reading needs no fence, and disturbs no owner.
///
/// An implementer commits each transaction whole or not at all, shows readers only what has committed, and refuses the
/// writes of an owner once another has fenced. It may report an error for a commit that went through.
#[async_trait]
pub(crate) trait Ledger: Send + Sync {
    /// Finds and checks the ledger, and fences no one. Gives `None` if there is no ledger yet and `create` is false.
    async fn open(&self, create: bool) -> Result<Option<Description>>;

    /// Makes every earlier owner unable to commit, and settles the last one's transaction.
    async fn fence(&self, description: &Description) -> Result<()>;

    /// The last committed checkpoint, or `None` if the shard has committed nothing. It may be one that commits meanwhile.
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

    /// The committed changelog between two offsets.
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

    /// Begins a transaction, and sends a batch in it without committing.
    async fn prepare(&self, transaction: Arc<Transaction>) -> Result<()>;

    /// Commits what was prepared with its checkpoint, and gives the offset after that checkpoint. An error does not
    /// prove that the commit failed.
    async fn commit(&self, checkpoint: Checkpoint) -> Result<i64>;

    /// Tries to abort what was prepared, so that readers of the output need not wait for its timeout.
    async fn abandon(&self) {}

    /// Commits a checkpoint alone: the first one, or the last batch's with more in it.
    async fn record(&self, checkpoint: Checkpoint) -> Result<i64> {
        self.prepare(Arc::default()).await?;
        self.commit(checkpoint).await
    }

    /// Another shard's partition of the same ledger, which has not fenced.
    fn partition(&self, _shard: u32) -> Result<Box<dyn Ledger>> {
        Err(no_shards())
    }

    /// Gives the ledger and the exchange a partition for each of the shards that this ledger was made for. It never
    /// takes a partition away.
    async fn grow(&self) -> Result<()> {
        Err(no_shards())
    }

    /// Commits a batch for each of several shards, all or none. An error does not prove that the commit failed.
    ///
    /// A fence covers only its own shard, so the caller must see to it that no one can commit for the others.
    async fn commit_together(&self, _batches: Vec<ShardBatch>) -> Result<()> {
        Err(no_shards())
    }
}

fn no_shards() -> Error {
    Error::failed("this ledger has no shards")
}

/// A stretch of the changelog, a page at a time. Each page comes with the offset that it reaches.
pub(crate) type Changes = BoxStream<'static, Result<(WriteBatch, i64)>>;

/// The next records of a changelog that is being followed.
pub(crate) struct Tail {
    pub page: WriteBatch,
    /// Whether no committed record came after the page.
    pub is_at_end: bool,
    /// How many offsets came after the page.
    pub lag: u64,
}

/// A reader of one shard's partition of the exchange. It delivers only committed records, in the order of their offsets.
#[async_trait]
pub(crate) trait Inbox: Send + Sync {
    /// Gives the records that have come, or that come within `wait`.
    async fn read(&mut self, wait: Duration) -> Result<Delivery>;
}

/// What one read of an [`Inbox`] gives.
pub(crate) struct Delivery {
    /// Each record's offset and bytes.
    pub records: Vec<(i64, Vec<u8>)>,
    /// Every record before this offset has been delivered.
    pub next: i64,
    /// Whether no committed record was left to read.
    pub is_at_end: bool,
}

/// What opening a ledger finds out about it.
#[derive(Clone, Debug)]
pub(crate) struct Description {
    pub id: LedgerId,
    /// For how long compaction is sure to keep a delete.
    pub keeps_deletes: Duration,
    /// The changelog may have so many stale bytes, however small the state is.
    pub min_stale_bytes: usize,
    /// The offset at which the partition begins. Compaction never moves it, but retention and deleting records do.
    pub first_offset: i64,
    /// The id of the exchange topic, and for how long it keeps records.
    pub exchange: Option<(TopicId, Duration)>,
    /// How large a record each topic that the job writes takes.
    pub limits: Limits,
    /// Warnings of settings under which Kafka may lose what it has acknowledged.
    pub warnings: Vec<Warning>,
}

impl Description {
    pub fn new(id: LedgerId, keeps_deletes: Duration) -> Self {
        Self {
            id,
            keeps_deletes,
            min_stale_bytes: USUAL_STALE_BYTES,
            first_offset: 0,
            exchange: None,
            limits: Limits::default(),
            warnings: Vec::new(),
        }
    }
}

/// How far to read a ledger.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum End {
    /// Past every transaction that has begun, waiting until each is settled. Only this is the truth.
    True,
    /// Up to the first open transaction, without waiting: Kafka's last stable offset.
    Stable,
}

/// The last committed checkpoint of a ledger, and where it lies.
#[derive(Clone, Debug)]
pub(crate) struct Head {
    pub checkpoint: Checkpoint,
    /// The offset after the checkpoint's record.
    pub offset: i64,
}

/// What one batch commits besides its checkpoint.
#[derive(Default)]
pub(crate) struct Transaction {
    /// The batch's records for the changelog. A delete is a tombstone.
    pub changelog: WriteBatch,
    /// The batch's output to Kafka sinks.
    pub records: Vec<Outgoing>,
    /// Each shard that the batch sends an exchange message to, and the records of that message.
    pub exchange_messages: Vec<(u32, Arena)>,
}

/// One shard's part of a transaction that commits for several.
pub(crate) struct ShardBatch {
    pub shard: u32,
    pub changelog: WriteBatch,
    pub checkpoint: Checkpoint,
}
