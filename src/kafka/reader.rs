//! Reads committed records from assigned partitions, many to a call.
//!
//! A reader joins no group, and starts each partition at the offset that it is given. Where that offset is gone, it
//! fails and does not jump to another.

use super::{
    admin,
    classify::{classify, classify_with_reason},
    config::{Cluster, Listener},
    detached::Detached,
    fetch_size::{FetchLimits, FetchSize, QueueWatch},
    ffi::{self, Consumed, Event, Message, TopicHandle},
};
use crate::base::{Error, ErrorKind, Result};
use parking_lot::Mutex;
use rdkafka::{
    ClientConfig, Offset, TopicPartitionList,
    config::RDKafkaLogLevel,
    consumer::{BaseConsumer, CommitMode, Consumer},
    error::{KafkaError, RDKafkaErrorCode as Code},
};
use std::{
    collections::BTreeSet,
    ffi::{CStr, CString},
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

/// The least time between two warnings of errors that librdkafka retries.
const WARNING_INTERVAL: Duration = Duration::from_secs(30);

/// The next offset to read in a partition.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct GroupOffset {
    pub topic: Arc<str>,
    pub partition: i32,
    pub offset: i64,
}

/// A `read_committed` consumer whose partitions are assigned by hand.
pub(crate) struct Reader {
    client: Detached<BaseConsumer<Listener>>,
    /// The start of the record batch that failed its checksum, once one has.
    damage: OnceLock<GroupOffset>,
    limits: FetchLimits,
    watch: Mutex<QueueWatch>,
}

impl Reader {
    /// A broker holds an empty fetch for `idle_wait`.
    pub fn new(cluster: &Cluster, group: &str, limits: FetchLimits, idle_wait: Duration) -> Result<Self> {
        let config = reader_config(cluster, group, limits, idle_wait);
        let client = cluster.create(&config, Listener::default())?;
        Ok(Self { client, damage: OnceLock::new(), limits, watch: Mutex::default() })
    }

    /// The size of fetches that a new reader should have in this one's place. `None` if this one's suits its records.
    pub fn better_fetch_size(&self) -> Option<FetchSize> {
        self.watch.lock().better_size(self.limits)
    }

    /// About how many records have so many bytes, by those that were read.
    pub fn records_in(&self, bytes: usize) -> usize {
        self.watch.lock().records_in(bytes)
    }

    /// Adds partitions, each to be read from its offset.
    pub fn assign(&self, partitions: &[GroupOffset]) -> Result<()> {
        let list = partition_list(partitions)?;
        // An assignment alone asks for no leaders, and would wait for librdkafka's scan of topics, once a second.
        let names: BTreeSet<&str> = partitions.iter().map(|partition| &*partition.topic).collect();
        let open = |name| TopicHandle::open(self.client.client(), &CString::new(name).ok()?);
        let _topics: Vec<_> = names.into_iter().map(open).collect();
        self.client.incremental_assign(&list).map_err(|cause| classify("start reading", &cause))
    }

    /// Stops fetching a partition. Records that were fetched already may still arrive.
    pub fn unassign(&self, topic: &str, partition: i32) -> Result<()> {
        let mut list = TopicPartitionList::new();
        list.add_partition(topic, partition);
        self.client.incremental_unassign(&list).map_err(|cause| classify("stop reading", &cause))
    }

    /// Hands `each` up to `limit` records and ends of partitions, waiting until `timeout`. Gives how many came.
    ///
    /// After an error the reader is of no more use: librdkafka goes on past records that it can't read. So `each` gets
    /// nothing that came after the error.
    pub fn read(&self, limit: usize, timeout: Duration, mut each: impl FnMut(&Message<'_>)) -> Result<usize> {
        let mut failure = None;
        let mut bytes = 0;
        let Consumed { count, queued } = ffi::consume_batch(&self.client, limit, timeout, |message| {
            bytes += message.payload().map_or(0, <[u8]>::len);
            if failure.is_some() {
                return;
            }
            match message.event() {
                Event::Record | Event::End => each(message),
                Event::Error(Code::BadMessage) => failure = Some(self.note_damage(message)),
                Event::Error(code) => failure = fetch_failure(message, code),
            }
        });
        self.watch.lock().note(count, bytes, queued, self.limits);
        match failure {
            Some(error) => Err(error),
            None => Ok(count),
        }
    }

    #[cold]
    fn note_damage(&self, message: &Message<'_>) -> Error {
        let GroupOffset { topic, partition, offset } = self.damage.get_or_init(|| GroupOffset {
            topic: message.topic().unwrap_or_default().into(),
            partition: message.partition(),
            offset: message.offset(),
        });
        let error = Error::failed(format!(
            "topic {topic}, partition {partition} is damaged: the records at offset {offset} fail their checksum. \
             If another replica has them whole, make that one the leader"
        ));
        error.caused_by(Code::BadMessage)
    }

    /// Where [`Self::read`] failed, if it did so on damaged records.
    pub fn damage(&self) -> Option<&GroupOffset> {
        self.damage.get()
    }

    /// As [`Admin::offsets`](super::admin::Admin::offsets), but the end is where the first open transaction begins.
    pub fn offsets(&self, topic: &str, partitions: &[i32], at: Offset) -> Result<Vec<Option<i64>>> {
        admin::list_offsets(&self.client, topic, partitions.iter().map(|&partition| (partition, at)))
    }

    /// A partition's end as of the last fetch, or `None` before the first. It asks no broker.
    pub fn fetched_end(&self, topic: &CStr, partition: i32) -> Option<i64> {
        ffi::fetched_end(self.client.client(), topic, partition)
    }

    /// Commits the group's offsets, for lag tools. Tine never reads them back, so nothing waits for the answer.
    ///
    /// They are no part of the transaction: librdkafka's call for that can wait for ever after a connection was cut.
    pub fn show_progress(&self, offsets: &[GroupOffset]) -> Result<()> {
        let list = partition_list(offsets)?;
        self.client.commit(&list, CommitMode::Async).map_err(|cause| classify("commit offsets", &cause))
    }
}

fn reader_config(cluster: &Cluster, group: &str, limits: FetchLimits, idle_wait: Duration) -> ClientConfig {
    let queued_records = limits.queued_records().to_string();
    let queued_kbytes = (limits.queued_bytes() >> 10).to_string();
    let fetch_bytes = limits.fetch_bytes().to_string();
    // librdkafka refuses a fetch size below `message.max.bytes`, so the user's setting of that holds for both.
    let fetch_bytes = cluster.properties.get("message.max.bytes").unwrap_or(&fetch_bytes);
    let partition_bytes = limits.partition_bytes().to_string();
    // This setting has two names, and which of them wins would be left to chance.
    let partition_bytes = cluster.properties.get("fetch.message.max.bytes").unwrap_or(&partition_bytes);
    let idle_wait_ms = idle_wait.as_millis().to_string();
    let defaults = [
        ("queued.min.messages", queued_records.as_str()),
        ("queued.max.messages.kbytes", &queued_kbytes),
        ("fetch.max.bytes", fetch_bytes),
        ("message.max.bytes", fetch_bytes),
        ("max.partition.fetch.bytes", partition_bytes),
        // The demo's broker gives its commit markers no checksum.
        ("check.crcs", if cluster.in_process { "false" } else { "true" }),
        ("fetch.queue.backoff.ms", "2"),
        ("fetch.error.backoff.ms", "100"),
        ("fetch.wait.max.ms", &idle_wait_ms),
    ];
    let fixed = [
        ("group.id", group),
        ("isolation.level", "read_committed"),
        ("enable.auto.commit", "false"),
        ("enable.auto.offset.store", "false"),
        ("enable.partition.eof", "true"),
        ("auto.offset.reset", "error"),
    ];
    let mut config = cluster.config(&defaults, &fixed);
    // The batch call would print librdkafka's log past Tine's. The other clients report the same troubles.
    config.set_log_level(RDKafkaLogLevel::Emerg);
    config
}

fn partition_list(offsets: &[GroupOffset]) -> Result<TopicPartitionList> {
    let mut list = TopicPartitionList::with_capacity(offsets.len());
    for GroupOffset { topic, partition, offset } in offsets {
        let added = list.add_partition_offset(topic, *partition, Offset::Offset(*offset));
        added.map_err(|cause| classify("list partitions", &cause))?;
    }
    Ok(list)
}

/// The failure that an error in the fetch queue amounts to. `None` for an error that librdkafka retries by itself.
#[cold]
fn fetch_failure(message: &Message<'_>, code: Code) -> Option<Error> {
    let place = format!("topic {}, partition {}", message.topic().unwrap_or("?"), message.partition());
    if matches!(code, Code::AutoOffsetReset | Code::OffsetOutOfRange | Code::LogTruncation) {
        let error = Error::failed(format!(
            "{place} no longer has the next record to read: retention has passed it, or the log was cut back"
        ));
        return Some(error.caused_by(code));
    }
    // The payload of an error is what librdkafka or the broker has to say of it.
    let reason = String::from_utf8_lossy(message.payload().unwrap_or_default());
    let error = classify_with_reason(&format!("read {place}"), &KafkaError::MessageConsumption(code), &reason);
    if error.kind() != ErrorKind::Unavailable || code == Code::Fatal {
        return Some(error);
    }
    warn_of_retry(&error);
    None
}

/// All readers of the process share one limit on these warnings, since an outage hits them all.
fn warn_of_retry(error: &Error) {
    static WARNED_AT: Mutex<Option<Instant>> = Mutex::new(None);
    let mut warned_at = WARNED_AT.lock();
    if warned_at.is_none_or(|at| at.elapsed() > WARNING_INTERVAL) {
        tracing::warn!("Trying again: {error}");
        *warned_at = Some(Instant::now());
    }
}
