//! The Kafka ledger: a compacted topic of changed cells, where each transaction's last record is its checkpoint.

use super::{Changes, Description, End, Head, Ledger, Transaction};
use crate::{
    data::{Arena, Error, ErrorKind, Result, blocking, reset_command},
    kafka::{Admin, Cluster, Event, GroupOffset, Limits, Message, Reader, USUAL_BYTES, Writer, missing_topic},
    state::{Checkpoint, LedgerId, Stamped, WriteBatch, journal::LEDGER_KEY},
};
use async_trait::async_trait;
use futures::StreamExt;
use parking_lot::Mutex;
use rdkafka::Offset;
use std::{
    collections::HashMap,
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

const PARTITION: i32 = 0;
const PAGE_BYTES: usize = 2 << 20;
const SETTINGS: [(&str, &str); 5] = [
    ("cleanup.policy", "compact"),
    ("delete.retention.ms", "86400000"),
    // The broker's default may be lower than a cell needs.
    ("max.message.bytes", "1048588"),
    // The newest segment is never compacted, and a rebuild reads all of it.
    ("segment.bytes", "67108864"),
    ("segment.ms", "21600000"),
];

pub(crate) struct KafkaLedger(Arc<Inner>);

struct Inner {
    admin: Admin,
    /// The topology's name, which is also the group that shows lag.
    name: String,
    topic: Arc<str>,
    sink_topics: Vec<Arc<str>>,
    writer: Mutex<Option<Writer>>,
}

impl KafkaLedger {
    pub fn topic_of(topology: &str) -> String {
        format!("{topology}-tine-ledger")
    }

    /// `sink_topics` are those that its transactions will write to as well.
    pub fn new(cluster: &Cluster, topology: &str, sink_topics: Vec<Arc<str>>) -> Result<Self> {
        let (admin, topic) = (Admin::new(cluster)?, Self::topic_of(topology).into());
        Ok(Self(Arc::new(Inner { admin, name: topology.to_owned(), topic, sink_topics, writer: Mutex::default() })))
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
            let id = format!("{}-tine-{PARTITION}", ledger.name);
            *writer = Some(Writer::fence(&ledger.admin.cluster, &id, &limits)?);
            Ok(())
        })
        .await
    }

    async fn head(&self, end: End) -> Result<Option<Head>> {
        self.call(move |ledger| ledger.head(end)).await
    }

    async fn changes(&self, offsets: Range<i64>) -> Result<Changes> {
        let wanted = offsets.start;
        let scan = self.call(move |ledger| ledger.scan(offsets)).await?;
        if scan.offsets.start > wanted {
            return Err(Error::failed(format!(
                "the ledger topic `{}` has lost its records before offset {}, so state can't be restored from it. \
                 Start the daemon whose data folder is up to date, or start afresh with {}",
                self.0.topic,
                scan.offsets.start,
                reset_command("--all")
            )));
        }
        let pages = futures::stream::try_unfold(scan, |mut scan| {
            blocking(move || Ok(scan.page()?.map(|page| ((page, scan.offsets.start), scan))))
        });
        Ok(pages.boxed())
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
        self.call(move |ledger| {
            ledger.write(|writer| Ok(writer.commit(&ledger.topic, PARTITION, LEDGER_KEY, &payload)? + 1))
        })
        .await
    }
}

impl Inner {
    fn open(&self, create: bool) -> Result<Option<Description>> {
        for (name, topic) in self.sink_topics.iter().zip(self.admin.topics(&self.sink_topics)?) {
            topic.ok_or_else(|| missing_topic(&self.admin, name))?;
        }
        let mut found = self.admin.topic(&self.topic)?;
        if found.is_none() && create {
            tracing::info!("Creating the ledger topic {}", self.topic);
            self.admin.create_topic(&self.topic, &SETTINGS).map_err(|error| match error.kind() {
                ErrorKind::Unavailable => error,
                _ => error.advise("Or have someone create it, with one partition and cleanup.policy=compact"),
            })?;
            // Brokers learn of a new topic a moment after the controller.
            for _ in 0..50 {
                found = self.admin.topic(&self.topic)?;
                if found.is_some() {
                    break;
                }
                std::thread::sleep(Duration::from_millis(100));
            }
        }
        let Some(topic) = found else { return Ok(None) };
        let id = LedgerId::Kafka { cluster: self.admin.cluster_id()?, topic: topic.id };
        if self.admin.cluster.in_process {
            return Ok(Some(Description::new(id, Duration::MAX)));
        }
        let written: Vec<&str> = [&self.topic].into_iter().chain(&self.sink_topics).map(|name| &**name).collect();
        let settings = self.admin.topic_settings(&written)?;
        Ok(Some(Description {
            id,
            keeps_deletes: self.check_settings(settings.first().unwrap_or(&HashMap::new()))?,
            first_offset: self.admin.offsets(&self.topic, &[PARTITION], Offset::Beginning)?[0].unwrap_or(0),
            limits: Limits::new(&self.admin.cluster, written.into_iter().zip(&settings)),
        }))
    }

    /// Gives for how long the topic keeps a delete.
    fn check_settings(&self, settings: &HashMap<String, String>) -> Result<Duration> {
        let number = |name| settings.get(name).and_then(|text| text.parse().ok()).unwrap_or(0);
        let fault = match settings.get("cleanup.policy").map(String::as_str) {
            // A broker that has not heard of a new topic answers the same as one that refuses.
            None => {
                return Err(Error::unavailable(format!(
                    "can't read the settings of the ledger topic `{}`. If this lasts, grant DescribeConfigs on it",
                    self.topic
                )));
            }
            Some("compact") if number("max.message.bytes") < USUAL_BYTES as u64 => {
                format!("max.message.bytes={}, too little for a cell. Set it to 1048588", number("max.message.bytes"))
            }
            Some("compact") => return Ok(Duration::from_millis(number("delete.retention.ms"))),
            Some(policy) => format!("cleanup.policy={policy}, so Kafka would delete state. Set it to compact"),
        };
        Err(Error::failed(format!("the ledger topic `{}` has {fault}", self.topic)))
    }

    fn reader(&self) -> Result<Reader> {
        let cluster = &self.admin.cluster;
        Reader::new(cluster, &self.name, cluster.memory.fetch, Duration::from_millis(10))
    }

    fn scan(&self, offsets: Range<i64>) -> Result<Scan> {
        let reader = self.reader()?;
        let first = reader.offsets(&self.topic, &[PARTITION], Offset::Beginning)?[0].unwrap_or(0);
        let offset = offsets.start.max(first);
        reader.assign(&[GroupOffset { topic: self.topic.clone(), partition: PARTITION, offset }])?;
        // A transaction that a dead owner left open holds the reader up until it times out.
        let patience = self.admin.cluster.transaction_timeout + Duration::from_secs(15);
        Ok(Scan { reader, offsets: offset..offsets.end, patience })
    }

    /// Looks back from the end in growing steps. Only an aborted batch can lie after the last checkpoint.
    fn head(&self, end: End) -> Result<Option<Head>> {
        let mut end = match end {
            End::True => self.admin.true_end(&self.topic, PARTITION)?,
            End::Stable => self.reader()?.offsets(&self.topic, &[PARTITION], Offset::End)?[0].unwrap_or(0),
        };
        let mut step = 16;
        while end > 0 {
            let start = (end - step).max(0);
            let (mut scan, mut last) = (self.scan(start..end)?, None);
            while scan.read(|message| {
                last =
                    Some((message.key().map(<[u8]>::to_vec), message.payload().map(<[u8]>::to_vec), message.offset()))
            })? {}
            match last {
                None => (end, step) = (start, step * 64),
                Some((Some(key), Some(payload), offset)) if key == LEDGER_KEY => {
                    let checkpoint = Checkpoint::decode(&payload).map_err(|error| match error.kind() {
                        ErrorKind::Damaged => self.foreign(offset),
                        _ => error,
                    })?;
                    return Ok(Some(Head { checkpoint, offset: offset + 1 }));
                }
                // Compaction took the checkpoint, so a later one has been committed since the end was looked up.
                Some(_) if self.has_grown_past(end)? => {
                    return Err(Error::unavailable("the ledger moved while it was read"));
                }
                Some((.., offset)) => return Err(self.foreign(offset)),
            }
        }
        Ok(None)
    }

    fn has_grown_past(&self, end: i64) -> Result<bool> {
        Ok(self.admin.true_end(&self.topic, PARTITION)? > end)
    }

    fn foreign(&self, offset: i64) -> Error {
        Error::failed(format!(
            "the ledger topic `{}` ends with a record that Tine did not write, at offset {offset}. \
             Nothing else may write to it. Give the topology another `name`",
            self.topic
        ))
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
        for cells in transaction.cells.chunks(1024) {
            let (mut keys, mut payloads) = (Arena::default(), Arena::default());
            for (key, cell) in cells {
                keys.push(Some(key));
                match &cell.value {
                    Some(value) => payloads.push_with(|out| Stamped::encode(out, cell.txid, value)),
                    None => payloads.push(None),
                }
            }
            writer.send(&self.topic, Some(PARTITION), &keys, &payloads)?;
        }
        Ok(())
    }
}

/// The committed records in a range of offsets.
struct Scan {
    reader: Reader,
    /// What is left to read.
    offsets: Range<i64>,
    patience: Duration,
}

impl Scan {
    /// Hands over the next few records. False once there are no more.
    fn read(&mut self, mut each: impl FnMut(&Message<'_>)) -> Result<bool> {
        let (began, start, offsets) = (Instant::now(), self.offsets.start, &mut self.offsets);
        while offsets.start == start && !offsets.is_empty() {
            if began.elapsed() > self.patience {
                return Err(Error::unavailable(
                    "can't read the ledger to its end: Kafka does not answer, or has left a transaction hanging on it. \
                     If this lasts, look for one with `kafka-transactions.sh find-hanging`",
                ));
            }
            self.reader.read(usize::MAX, Duration::from_millis(5), |message| {
                let is_record = matches!(message.event(), Event::Record);
                if is_record && offsets.contains(&message.offset()) {
                    each(message);
                }
                offsets.start = offsets.start.max(message.offset() + i64::from(is_record));
            })?;
        }
        Ok(!offsets.is_empty())
    }

    fn page(&mut self) -> Result<Option<WriteBatch>> {
        if self.offsets.is_empty() {
            return Ok(None);
        }
        let mut page = WriteBatch::default();
        while page.memory() < PAGE_BYTES
            && self.read(|message| match (message.key(), message.payload()) {
                (Some(key), Some(payload)) => page.put(key, |out| out.extend_from_slice(payload)),
                (Some(key), None) => page.delete(key),
                (None, _) => {}
            })?
        {}
        Ok(Some(page))
    }
}
