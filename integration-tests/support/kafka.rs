//! A real Kafka, through rdkafka's plain API and none of Tine's code.

use futures::executor::block_on;
use rdkafka::{
    ClientConfig, Message, Offset, TopicPartitionList,
    admin::{AdminClient, AdminOptions, AlterConfig, NewPartitions, NewTopic, ResourceSpecifier, TopicReplication},
    client::DefaultClientContext,
    consumer::{BaseConsumer, Consumer},
    error::{KafkaError, RDKafkaErrorCode},
    message::{Header, Headers, OwnedHeaders},
    producer::{BaseProducer, BaseRecord, Producer},
};
use std::{
    cell::RefCell,
    collections::HashSet,
    time::{Duration, Instant},
};

pub const TIMEOUT: Duration = Duration::from_secs(60);

thread_local! {
    /// The brokers of a Kafka that this thread's test has started for itself. They take the place of TEST_BROKERS.
    pub static OWN_BROKERS: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Waits for something that must come. The limit is there only so that a failure ends.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(began.elapsed() < 2 * TIMEOUT, "never saw {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub fn brokers() -> String {
    let named = OWN_BROKERS.with_borrow(Clone::clone).or_else(|| std::env::var("TEST_BROKERS").ok());
    named.expect("TEST_BROKERS must name a Kafka. `make test` and `scripts/with-kafka` start one")
}

pub fn config(properties: &[(&str, &str)]) -> ClientConfig {
    let mut config = ClientConfig::new();
    config.set("bootstrap.servers", brokers());
    for (name, value) in properties {
        config.set(*name, *value);
    }
    config
}

/// A name that no other test has.
pub fn unique(prefix: &str) -> String {
    format!("{prefix}-{:08x}", fastrand::u32(..))
}

fn admin() -> AdminClient<DefaultClientContext> {
    config(&[]).create().unwrap()
}

pub fn create_topic(name: &str, partitions: i32) {
    create_topic_with(name, partitions, &[]);
}

/// Creates a topic with a name that no other test has, and gives that name.
pub fn unique_topic(prefix: &str, partitions: i32) -> String {
    let name = unique(prefix);
    create_topic(&name, partitions);
    name
}

/// Returns once every partition has a leader that answers.
pub fn create_topic_with(name: &str, partitions: i32, settings: &[(&str, &str)]) {
    try_create_topic(name, partitions, settings).unwrap();
}

pub fn try_create_topic(name: &str, partitions: i32, settings: &[(&str, &str)]) -> Result<(), RDKafkaErrorCode> {
    let replicas = TopicReplication::Fixed(brokers().split(',').count() as i32);
    let mut config = settings.to_vec();
    // Retention goes by the records' own timestamps, so it would take a test's old ones at the broker's next check.
    if !settings.iter().any(|(name, _)| *name == "retention.ms") {
        config.push(("retention.ms", "-1"));
    }
    let topic = NewTopic { config, ..NewTopic::new(name, partitions, replicas) };
    let admin = admin();
    let mut results = block_on(admin.create_topics([&topic], &AdminOptions::new())).unwrap();
    results.remove(0).map_err(|(_, code)| code)?;
    wait_for_leaders(&admin, name, partitions);
    Ok(())
}

pub fn live_brokers() -> usize {
    admin().inner().fetch_metadata(None, TIMEOUT).unwrap().brokers().len()
}

fn wait_for_leaders(admin: &AdminClient<DefaultClientContext>, name: &str, partitions: i32) {
    for partition in 0..partitions {
        let mut failures = 0;
        while admin.inner().fetch_watermarks(name, partition, TIMEOUT).is_err() {
            std::thread::sleep(Duration::from_millis(50));
            // The client may have cached the topic from before it grew, and would not ask again by itself.
            admin.inner().fetch_metadata(Some(name), TIMEOUT).ok();
            failures += 1;
            assert!(failures < 600, "partition {partition} of {name} never got a leader");
        }
    }
}

pub fn grow_topic(name: &str, partitions: usize) {
    let admin = admin();
    let change = NewPartitions::new(name, partitions);
    block_on(admin.create_partitions([&change], &AdminOptions::new())).unwrap().remove(0).unwrap();
    wait_for_leaders(&admin, name, partitions as i32);
}

/// Returns once the broker has heard of it from the controller.
pub fn delete_topic(name: &str) {
    let admin = admin();
    block_on(admin.delete_topics(&[name], &AdminOptions::new())).unwrap().remove(0).unwrap();
    eventually("the topic's deletion", || {
        let metadata = admin.inner().fetch_metadata(None, TIMEOUT).ok()?;
        metadata.topics().iter().all(|topic| topic.name() != name).then_some(())
    });
}

/// Does to partition 0 what retention would. -1 stands for its end.
pub fn delete_records(topic: &str, before: i64) {
    let mut offsets = TopicPartitionList::new();
    offsets.add_partition_offset(topic, 0, Offset::from_raw(before)).unwrap();
    let results = block_on(admin().delete_records(&offsets, &AdminOptions::new())).unwrap();
    results.elements()[0].error().unwrap();
}

pub fn set_cleanup_policy(topic: &str, policy: &str) {
    configure_topic(topic, &[("cleanup.policy", policy)]);
}

/// Replaces all of a topic's own settings. Returns once the broker has heard of it from the controller.
pub fn configure_topic(topic: &str, settings: &[(&str, &str)]) {
    let mut change = AlterConfig::new(ResourceSpecifier::Topic(topic));
    for (name, value) in settings {
        change = change.set(name, value);
    }
    let admin = admin();
    block_on(admin.alter_configs([&change], &AdminOptions::new())).unwrap().remove(0).unwrap();
    eventually("the new settings", || {
        let described = admin.describe_configs([&change.specifier], &AdminOptions::new());
        let found = block_on(described).ok()?.remove(0).ok()?;
        let is_set =
            |(name, value): &(&str, &str)| found.get(name).and_then(|entry| entry.value.as_deref()) == Some(value);
        settings.iter().all(is_set).then_some(())
    });
}

/// An idempotent producer, which waits while its queue is full.
pub struct Sender {
    pub producer: BaseProducer,
}

impl Sender {
    pub fn new(properties: &[(&str, &str)]) -> Self {
        let mut config = config(properties);
        config.set("enable.idempotence", "true").set("delivery.report.only.error", "true");
        Self { producer: config.create().unwrap() }
    }

    /// One that has begun a transaction.
    pub fn in_transaction(id: &str, properties: &[(&str, &str)]) -> Self {
        let sender = Self::new(&[properties, &[("transactional.id", id)]].concat());
        sender.producer.init_transactions(TIMEOUT).unwrap();
        sender.producer.begin_transaction().unwrap();
        sender
    }

    pub fn send(&self, topic: &str, partition: i32, payload: impl AsRef<[u8]>) {
        self.send_record(BaseRecord::to(topic).partition(partition).payload(payload.as_ref()));
    }

    pub fn send_record(&self, mut record: BaseRecord<'_, [u8], [u8]>) {
        while let Err((error, refused)) = self.producer.send(record) {
            assert_eq!(error.rdkafka_error_code(), Some(RDKafkaErrorCode::QueueFull));
            std::thread::sleep(Duration::from_millis(5));
            record = refused;
        }
    }

    pub fn flush(&self) {
        self.producer.flush(TIMEOUT).unwrap();
    }
}

/// Sends records to one partition through a new producer, and returns once the broker has them.
pub fn send_all(topic: &str, partition: i32, payloads: impl IntoIterator<Item = impl AsRef<[u8]>>) {
    let sender = Sender::new(&[]);
    for payload in payloads {
        sender.send(topic, partition, payload);
    }
    sender.flush();
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    pub partition: i32,
    pub key: Option<Vec<u8>>,
    pub payload: Option<Vec<u8>>,
    pub headers: Vec<(String, Option<Vec<u8>>)>,
    pub timestamp_ms: Option<i64>,
}

/// As [`send_all`], for records with all their parts.
pub fn send_whole(topic: &str, records: &[Record]) {
    let sender = Sender::new(&[]);
    for Record { partition, key, payload, headers, timestamp_ms } in records {
        let add = |all: OwnedHeaders, (key, value): &(String, Option<Vec<u8>>)| {
            all.insert(Header { key, value: value.as_ref() })
        };
        let record = BaseRecord::to(topic).partition(*partition).headers(headers.iter().fold(OwnedHeaders::new(), add));
        sender.send_record(BaseRecord {
            key: key.as_deref(),
            payload: payload.as_deref(),
            timestamp: *timestamp_ms,
            ..record
        });
    }
    sender.flush();
}

/// What a `read_committed` reader finds in a topic, each partition in order, once the open transactions have ended.
///
/// Kafka acknowledges a commit before it writes the markers, so even a job that has exited may have one open.
pub fn read_committed(topic: &str) -> Vec<Record> {
    let client = |isolation| config(&[("isolation.level", isolation)]).create::<BaseConsumer>().unwrap();
    let uncommitted = client("read_uncommitted");
    let committed = client("read_committed");
    for partition in uncommitted.fetch_metadata(Some(topic), TIMEOUT).unwrap().topics()[0].partitions() {
        let end = |client: &BaseConsumer| {
            let (_start, end) = client.fetch_watermarks(topic, partition.id(), TIMEOUT).ok()?;
            Some(end)
        };
        let written = eventually("the partition's end", || end(&uncommitted));
        eventually("the end of the open transactions", || end(&committed).filter(|&stable| stable >= written));
    }
    read_committed_so_far(topic)
}

/// The payloads that [`read_committed`] finds, as text.
pub fn read_texts(topic: &str) -> Vec<String> {
    let records = read_committed(topic).into_iter();
    records.map(|record| String::from_utf8(record.payload.unwrap()).unwrap()).collect()
}

/// What a `read_committed` reader finds at once, which is nothing after a transaction that a killed daemon left open.
pub fn read_committed_so_far(topic: &str) -> Vec<Record> {
    let properties = [
        ("group.id", "checker"),
        ("isolation.level", "read_committed"),
        ("enable.auto.commit", "false"),
        ("enable.partition.eof", "true"),
        ("fetch.wait.max.ms", "10"),
        ("fetch.queue.backoff.ms", "10"),
    ];
    let consumer: BaseConsumer = config(&properties).create().unwrap();
    let partitions = consumer.fetch_metadata(Some(topic), TIMEOUT).unwrap().topics()[0].partitions().len();
    let mut list = TopicPartitionList::new();
    for partition in 0..partitions as i32 {
        list.add_partition_offset(topic, partition, Offset::Beginning).unwrap();
    }
    consumer.assign(&list).unwrap();
    let mut records = Vec::new();
    let mut ended = HashSet::new();
    while ended.len() < partitions {
        match consumer.poll(TIMEOUT).expect("Kafka went quiet") {
            Err(KafkaError::PartitionEOF(partition)) => {
                ended.insert(partition);
            }
            message => {
                let message = message.unwrap();
                let key = message.key().map(Vec::from);
                let payload = message.payload().map(Vec::from);
                let headers = message.headers().into_iter().flat_map(Headers::iter);
                let headers = headers.map(|header| (header.key.to_owned(), header.value.map(Vec::from))).collect();
                let timestamp_ms = message.timestamp().to_millis();
                records.push(Record { partition: message.partition(), key, payload, headers, timestamp_ms });
            }
        }
    }
    records
}
