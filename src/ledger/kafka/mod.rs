//! The Kafka ledger: a compacted topic of changed cells, where each transaction's last record is its checkpoint.

mod durability;
mod head;
mod inbox;
mod scan;
mod topics;

use super::{Changes, Description, End, Head, Inbox, Ledger, Tail, Transaction};
use crate::{
    base::{Error, ErrorKind, Result, Shard, blocking, reset_command},
    data::Arena,
    kafka::{Admin, Cluster, EXCHANGE_SUFFIX, GroupOffset, LEDGER_SUFFIX, Reader, Writer},
    state::{Cell, Checkpoint, Key, Versioned, journal::LEDGER_KEY},
};
use async_trait::async_trait;
use futures::{StreamExt, stream::BoxStream};
use inbox::KafkaInbox;
use parking_lot::Mutex;
use rdkafka::Offset;
use scan::{Follower, Scan, TAIL_WAIT};
use std::{
    ffi::CString,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::Duration,
};

/// One shard's part of a transaction that commits for several.
pub(crate) struct ShardBatch {
    pub shard: u32,
    pub cells: Vec<(Key, Cell)>,
    pub checkpoint: Checkpoint,
}

/// One shard's partition.
pub(crate) struct KafkaLedger(Arc<Inner>);

struct Inner {
    admin: Arc<Admin>,
    shard: Shard,
    /// The topology's name, which is also the group that shows lag.
    name: String,
    topic: Arc<str>,
    exchange: Arc<str>,

    sink_topics: Vec<Arc<str>>,
    writer: Mutex<Option<Writer>>,
    /// The partition is known to reach this offset. If it ends earlier, it was made again or cut back.
    known_end: AtomicI64,
}

impl KafkaLedger {
    pub fn topic_of(topology: &str) -> String {
        format!("{topology}{LEDGER_SUFFIX}")
    }

    /// `sink_topics` are those that its transactions will write to as well.
    pub fn new(cluster: &Cluster, topology: &str, shard: Shard, sink_topics: Vec<Arc<str>>) -> Result<Self> {
        let cluster = Cluster { memory: cluster.memory.split(shard.count as usize), ..cluster.clone() };
        let (admin, topic, exchange) = (
            Arc::new(Admin::new(&cluster)?),
            Self::topic_of(topology).into(),
            format!("{topology}{EXCHANGE_SUFFIX}").into(),
        );
        Ok(Self(Arc::new(Inner {
            admin,
            shard,
            name: topology.to_owned(),
            topic,
            exchange,
            sink_topics,
            writer: Mutex::default(),
            known_end: AtomicI64::new(0),
        })))
    }

    /// Another partition of the same ledger.
    pub fn for_shard(&self, index: u32) -> Self {
        let Inner { admin, shard, name, topic, exchange, sink_topics, .. } = &*self.0;
        let (admin, name, topic, exchange, sink_topics) =
            (admin.clone(), name.clone(), topic.clone(), exchange.clone(), sink_topics.clone());
        Self(Arc::new(Inner {
            admin,
            shard: Shard { index, ..*shard },
            name,
            topic,
            exchange,
            sink_topics,
            writer: Mutex::default(),
            known_end: AtomicI64::new(0),
        }))
    }

    /// Gives the job's topics a partition for each shard.
    pub async fn grow(&self) -> Result<()> {
        self.call(Inner::grow).await
    }

    /// Commits a batch of each of several shards, all or none. Nothing else may be able to commit for them.
    pub async fn commit_together(&self, batches: Vec<ShardBatch>) -> Result<()> {
        let commit = move |ledger: &Inner, writer: &Writer| {
            writer.begin()?;
            for (index, ShardBatch { shard, cells, checkpoint }) in batches.iter().enumerate() {
                let (mut keys, mut payloads, partition) = (Arena::default(), Arena::default(), shard.cast_signed());
                ledger.send_cells(writer, partition, cells)?;
                keys.push(Some(LEDGER_KEY));
                payloads.push_with(|out| checkpoint.encode(out));
                if index + 1 < batches.len() {
                    writer.send(&ledger.topic, Some(partition), &keys, &payloads)?;
                } else {
                    writer.send_last(&ledger.topic, partition, LEDGER_KEY, payloads.bytes(0))?;
                }
            }
            writer.commit()
        };
        self.call(move |ledger| ledger.write(|writer| commit(ledger, writer))).await
    }

    async fn call<T: Send + 'static>(&self, call: impl FnOnce(&Inner) -> Result<T> + Send + 'static) -> Result<T> {
        let inner = self.0.clone();
        blocking(move || call(&inner)).await
    }
}

#[async_trait]
impl Ledger for KafkaLedger {
    async fn open(&self, create: bool) -> Result<Option<Description>> {
        self.call(move |ledger| ledger.open(create)).await
    }

    async fn fence(&self, description: &Description) -> Result<()> {
        let limits = description.limits.clone();
        self.call(move |ledger| {
            let mut writer = ledger.writer.lock();
            *writer = None;
            let id = format!("{}-tine-{}", ledger.name, ledger.shard.index);
            *writer = Some(Writer::fence(&ledger.admin.cluster, &id, &limits)?);
            Ok(())
        })
        .await
    }

    async fn head(&self, end: End) -> Result<Option<Head>> {
        let head = self.call(move |ledger| ledger.head(end)).await?;
        if end == End::True {
            self.0.known_end.store(head.as_ref().map_or(0, |head| head.offset), Relaxed);
        }
        Ok(head)
    }

    async fn check_first_start(&self) -> Result<()> {
        if self.0.shard.has_peers() && self.exchange_end().await? > 0 {
            // A shard records its first checkpoint before it sends any rows.
            for shard in 0..self.0.shard.count {
                if self.for_shard(shard).head(End::Stable).await?.is_some() {
                    return Ok(());
                }
            }
            return Err(Error::invalid(format!(
                "the topic `{}` holds the rows of a job whose ledger is gone. To start afresh, delete it",
                self.0.exchange
            )));
        }
        Ok(())
    }

    async fn check_end(&self) -> Result<()> {
        self.call(|ledger| ledger.check_reaches(ledger.admin.true_end(&ledger.topic, ledger.shard.partition())?)).await
    }

    fn start_afresh(&self) -> String {
        self.0.start_afresh()
    }

    async fn changes(&self, offsets: Range<i64>) -> Result<Changes> {
        let wanted = offsets.start;
        let scan = self.call(move |ledger| ledger.scan(offsets)).await?;
        if scan.offsets.start > wanted {
            return Err(Error::failed(format!(
                "the ledger topic `{}` has lost its records before offset {}, so state can't be restored from it. \
                 Start {}",
                self.0.topic,
                scan.offsets.start,
                without_restoring()
            )));
        }
        let pages = futures::stream::try_unfold(scan, |mut scan| {
            blocking(move || match scan.page() {
                Ok(page) => Ok(page.map(|page| ((page, scan.offsets.start), scan))),
                Err(error) if scan.reader.damage().is_some() => {
                    Err(error.advise(&format!("Or start {}", without_restoring())))
                }
                Err(error) => Err(error),
            })
        });
        Ok(pages.boxed())
    }

    async fn tail(&self, next: i64) -> Result<BoxStream<'static, Result<Tail>>> {
        let follower = self.call(move |ledger| {
            let (reader, topic) =
                (ledger.reader_from(&ledger.topic, next, TAIL_WAIT)?, CString::new(&*ledger.topic).unwrap_or_default());
            Ok(Follower { reader, topic, partition: ledger.shard.partition(), next, is_at_end: false })
        });
        let next = |mut follower: Follower| blocking(move || Ok(Some((follower.page()?, follower))));
        Ok(futures::stream::try_unfold(follower.await?, next).boxed())
    }

    async fn inbox(&self, next: i64) -> Result<Box<dyn Inbox>> {
        let reader =
            self.call(move |ledger| ledger.reader_from(&ledger.exchange, next, Duration::from_millis(100))).await?;
        Ok(Box::new(KafkaInbox { reader: Arc::new(reader), next, is_at_end: false }))
    }

    async fn exchange_end(&self) -> Result<i64> {
        self.call(|ledger| ledger.admin.true_end(&ledger.exchange, ledger.shard.partition())).await
    }

    async fn prepare(&self, transaction: Arc<Transaction>) -> Result<()> {
        self.call(move |ledger| ledger.write(|writer| ledger.send(writer, &transaction))).await
    }

    async fn abandon(&self) {
        self.call(|ledger| Ok(ledger.writer.lock().take().as_ref().map(Writer::abort))).await.ok();
    }

    async fn commit(&self, checkpoint: Checkpoint) -> Result<i64> {
        let mut payload = Vec::new();
        checkpoint.encode(&mut payload);
        self.call(move |ledger| ledger.write(|writer| ledger.commit(writer, &payload))).await
    }
}

/// The ways on where the ledger can't restore a store.
fn without_restoring() -> String {
    format!("the daemon whose data folder is up to date, or start afresh with {}", reset_command("--all"))
}

impl Inner {
    fn reader(&self) -> Result<Reader> {
        let cluster = &self.admin.cluster;
        Reader::new(cluster, &self.name, cluster.memory.fetch, Duration::from_millis(10))
    }

    /// A broker holds an empty fetch for `idle_wait`.
    fn reader_from(&self, topic: &Arc<str>, offset: i64, idle_wait: Duration) -> Result<Reader> {
        let reader = Reader::new(&self.admin.cluster, &self.name, self.admin.cluster.memory.fetch, idle_wait)?;
        reader
            .assign(&[GroupOffset { topic: topic.clone(), partition: self.shard.partition(), offset }])
            .map(|()| reader)
    }

    fn scan(&self, offsets: Range<i64>) -> Result<Scan> {
        let reader = self.reader()?;
        let first = reader.offsets(&self.topic, &[self.shard.partition()], Offset::Beginning)?[0].unwrap_or(0);
        let offset = offsets.start.max(first);
        reader.assign(&[GroupOffset { topic: self.topic.clone(), partition: self.shard.partition(), offset }])?;
        // A transaction that a dead owner left open holds the reader up until it times out.
        let patience = self.admin.cluster.transaction_timeout + Duration::from_secs(15);
        Ok(Scan {
            reader,
            topic: self.topic.clone(),
            partition: self.shard.partition(),
            offsets: offset..offsets.end,
            patience,
        })
    }

    /// The cure for a ledger that can't be mended.
    fn start_afresh(&self) -> String {
        let topics = if self.shard.has_peers() {
            format!("topics `{}` and `{}`", self.topic, self.exchange)
        } else {
            format!("topic `{}`", self.topic)
        };
        format!(
            "To start afresh, with empty state, delete the {topics} and each daemon's data folder. The job then reads its input, and writes its output, from the start"
        )
    }

    /// A producer that has failed is not used again: recovery makes a new one.
    fn write<T>(&self, write: impl FnOnce(&Writer) -> Result<T>) -> Result<T> {
        let mut slot = self.writer.lock();
        let outcome = write(slot.as_ref().ok_or_else(|| Error::unavailable("the ledger has not been claimed"))?);
        if let Err(error) = &outcome
            && let Some(writer) = slot.take()
            && error.kind() != ErrorKind::Unavailable
        {
            writer.abort();
        }
        outcome
    }

    fn send(&self, writer: &Writer, transaction: &Transaction) -> Result<()> {
        writer.begin()?;
        for outgoing in &transaction.records {
            writer.send(&outgoing.topic, None, &outgoing.keys, &outgoing.payloads)?;
        }
        for (shard, payloads) in &transaction.parcels {
            let mut keys = Arena::default();
            (0..payloads.len()).for_each(|_| keys.push(None));
            writer.send(&self.exchange, Some(shard.cast_signed()), &keys, payloads)?;
        }
        self.known_end.fetch_add(transaction.cells.len() as i64, Relaxed);
        self.send_cells(writer, self.shard.partition(), &transaction.cells)
    }

    /// A producer writes on to a topic that was made again, so the checkpoint's offset is looked at before it commits.
    fn commit(&self, writer: &Writer, checkpoint: &[u8]) -> Result<i64> {
        let offset = writer.send_last(&self.topic, self.shard.partition(), LEDGER_KEY, checkpoint)?;
        // A record that Kafka took for a repeat of one it has may be reported with no offset.
        if offset >= 0 {
            self.check_reaches(offset).inspect_err(|_| writer.abort())?;
            self.known_end.store(offset + 1, Relaxed);
        }
        writer.commit()?;
        Ok(offset + 1)
    }

    /// Recovery finds out what has happened, and what to do about it.
    fn check_reaches(&self, offset: i64) -> Result<()> {
        if offset < self.known_end.load(Relaxed) {
            return Err(Error::unavailable(format!("the ledger topic `{}` has lost records that it had", self.topic)));
        }
        Ok(())
    }

    fn send_cells(&self, writer: &Writer, partition: i32, cells: &[(Key, Cell)]) -> Result<()> {
        for cells in cells.chunks(1024) {
            let (mut keys, mut payloads) = (Arena::default(), Arena::default());
            for (key, cell) in cells {
                keys.push(Some(key));
                match &cell.value {
                    Some(value) => payloads.push_with(|out| Versioned::encode(out, cell.txid, value)),
                    None => payloads.push(None),
                }
            }
            writer.send(&self.topic, Some(partition), &keys, &payloads)?;
        }
        Ok(())
    }
}
