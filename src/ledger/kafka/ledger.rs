//! The [`Ledger`] over Kafka. It hands each blocking call of a [`Partition`] to a thread of its own.

use super::{follower::Follower, inbox::KafkaInbox, partition::Partition, scan::Scan};
use crate::{
    base::{Error, Result, Shard, blocking, reset_command},
    kafka::{Admin, Cluster, EXCHANGE_SUFFIX, LEDGER_SUFFIX},
    ledger::{Changes, Description, End, Head, Inbox, Ledger, ShardBatch, Tail, Transaction},
    state::{Checkpoint, WriteBatch},
};
use async_trait::async_trait;
use futures::{StreamExt, stream::BoxStream};
use parking_lot::Mutex;
use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::Duration,
};

/// For how long a broker holds an empty fetch of the exchange.
const INBOX_WAIT: Duration = Duration::from_millis(100);

/// One shard's partition of a job's ledger topic.
pub(crate) struct KafkaLedger {
    partition: Arc<Partition>,
}

impl KafkaLedger {
    /// The name of a topology's ledger topic.
    pub fn topic_of(topology: &str) -> String {
        format!("{topology}{LEDGER_SUFFIX}")
    }

    /// `sink_topics` are the topics that the ledger's transactions will write to as well.
    pub fn new(cluster: &Cluster, topology: &str, shard: Shard, sink_topics: Vec<Arc<str>>) -> Result<Self> {
        let cluster = Cluster { memory: cluster.memory.split(shard.count as usize), ..cluster.clone() };
        let partition = Partition {
            admin: Arc::new(Admin::new(&cluster)?),
            shard,
            name: topology.to_owned(),
            topic: Self::topic_of(topology).into(),
            exchange: format!("{topology}{EXCHANGE_SUFFIX}").into(),
            sink_topics,
            writer: Mutex::default(),
            known_end: AtomicI64::new(0),
            base: Mutex::default(),
        };
        Ok(Self { partition: Arc::new(partition) })
    }

    /// Another shard's partition of the same ledger.
    pub fn for_shard(&self, index: u32) -> Self {
        Self { partition: Arc::new(self.partition.for_shard(index)) }
    }

    async fn call<T: Send + 'static>(&self, call: impl FnOnce(&Partition) -> Result<T> + Send + 'static) -> Result<T> {
        let partition = self.partition.clone();
        blocking(move || call(&partition)).await
    }
}

#[async_trait]
impl Ledger for KafkaLedger {
    async fn open(&self, create: bool) -> Result<Option<Description>> {
        self.call(move |partition| partition.open(create)).await
    }

    async fn fence(&self, description: &Description) -> Result<()> {
        let limits = description.limits.clone();
        self.call(move |partition| partition.fence(&limits)).await
    }

    async fn head(&self, end: End) -> Result<Option<Head>> {
        let head = self.call(move |partition| partition.head(end)).await?;
        if end == End::True {
            self.partition.known_end.store(head.as_ref().map_or(0, |head| head.offset), Relaxed);
        }
        Ok(head)
    }

    async fn check_first_start(&self) -> Result<()> {
        if !self.partition.shard.has_peers() || self.exchange_end().await? <= 0 {
            return Ok(());
        }
        // A shard records its first checkpoint before it sends any rows.
        for shard in 0..self.partition.shard.count {
            if self.for_shard(shard).head(End::Stable).await?.is_some() {
                return Ok(());
            }
        }
        Err(Error::invalid(format!(
            "the topic `{}` holds the rows of a job whose ledger is gone. To start afresh, delete it",
            self.partition.exchange
        )))
    }

    async fn check_end(&self) -> Result<()> {
        self.call(|partition| partition.check_reaches(partition.true_end()?)).await
    }

    fn start_afresh(&self) -> String {
        self.partition.start_afresh()
    }

    async fn changes(&self, offsets: Range<i64>) -> Result<Changes> {
        let wanted = offsets.start;
        let scan = self.call(move |partition| partition.scan(offsets)).await?;
        if scan.offsets.start > wanted {
            return Err(Error::failed(format!(
                "the ledger topic `{}` has lost its records before offset {}, so state can't be restored from it. \
                 Start {}",
                self.partition.topic,
                scan.offsets.start,
                without_restoring()
            )));
        }
        let pages = futures::stream::try_unfold(scan, |mut scan| {
            blocking(move || match next_changes(&mut scan)? {
                Some(page) => Ok(Some((page, scan))),
                None => Ok(None),
            })
        });
        Ok(pages.boxed())
    }

    async fn tail(&self, from: i64) -> Result<BoxStream<'static, Result<Tail>>> {
        let partition = self.partition.clone();
        let follower = blocking(move || Follower::new(partition, from)).await?;
        let pages = futures::stream::try_unfold(follower, |mut follower| {
            blocking(move || {
                let tail = follower.page()?;
                Ok(Some((tail, follower)))
            })
        });
        Ok(pages.boxed())
    }

    async fn inbox(&self, from: i64) -> Result<Box<dyn Inbox>> {
        let reader = self.call(move |partition| partition.reader_from(&partition.exchange, from, INBOX_WAIT)).await?;
        Ok(Box::new(KafkaInbox { reader: Arc::new(reader), next: from, is_at_end: false }))
    }

    async fn exchange_end(&self) -> Result<i64> {
        self.call(|partition| partition.admin.true_end(&partition.exchange, partition.shard.partition())).await
    }

    async fn prepare(&self, transaction: Arc<Transaction>) -> Result<()> {
        self.call(move |partition| partition.prepare(&transaction)).await
    }

    async fn abandon(&self) {
        let abandon = |partition: &Partition| {
            partition.abandon();
            Ok(())
        };
        self.call(abandon).await.ok();
    }

    async fn commit(&self, checkpoint: Checkpoint) -> Result<i64> {
        self.call(move |partition| partition.commit(&checkpoint)).await
    }

    fn partition(&self, shard: u32) -> Result<Box<dyn Ledger>> {
        Ok(Box::new(self.for_shard(shard)))
    }

    async fn grow(&self) -> Result<()> {
        self.call(Partition::grow).await
    }

    async fn commit_together(&self, batches: Vec<ShardBatch>) -> Result<()> {
        self.call(move |partition| partition.commit_together(&batches)).await
    }
}

/// A scan's next page, and the offset that it reaches.
fn next_changes(scan: &mut Scan) -> Result<Option<(WriteBatch, i64)>> {
    match scan.page() {
        Ok(Some(page)) => Ok(Some((page, scan.offsets.start))),
        Ok(None) => Ok(None),
        Err(error) if scan.reader.damage().is_some() => Err(error.advise(&format!("Or start {}", without_restoring()))),
        Err(error) => Err(error),
    }
}

/// The ways on where the ledger can't restore a store.
fn without_restoring() -> String {
    format!("the daemon whose data folder is up to date, or start afresh with {}", reset_command("--all"))
}
