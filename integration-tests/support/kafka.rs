//! A real Kafka, through rdkafka's plain API and none of Tine's code.

use rdkafka::{
    ClientConfig, Message, Offset, TopicPartitionList,
    admin::{AdminClient, AdminOptions, AlterConfig, NewPartitions, NewTopic, ResourceSpecifier, TopicReplication},
    client::DefaultClientContext,
    consumer::{BaseConsumer, Consumer},
    error::{KafkaError, RDKafkaErrorCode},
    producer::{BaseProducer, BaseRecord, Producer},
};
use std::{
    cell::RefCell,
    time::{Duration, Instant},
};

pub const TIMEOUT: Duration = Duration::from_secs(60);

thread_local! {
    /// For a test that starts a Kafka of its own.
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
    for (name, value) in [("bootstrap.servers", &*brokers())].iter().chain(properties) {
        config.set(*name, *value);
    }
    config
}

pub fn unique(prefix: &str) -> String {
    format!("{prefix}-{:08x}", fastrand::u32(..))
}

fn admin() -> AdminClient<DefaultClientContext> {
    config(&[]).create().unwrap()
}

pub fn create_topic(name: &str, partitions: i32) {
    create_topic_with(name, partitions, &[]);
}

/// Returns once every partition has a leader that answers.
pub fn create_topic_with(name: &str, partitions: i32, settings: &[(&str, &str)]) {
    try_create_topic(name, partitions, settings).unwrap();
}

pub fn try_create_topic(name: &str, partitions: i32, settings: &[(&str, &str)]) -> Result<(), RDKafkaErrorCode> {
    let replicas = TopicReplication::Fixed(brokers().split(',').count() as i32);
    let topic = NewTopic { config: settings.to_vec(), ..NewTopic::new(name, partitions, replicas) };
    let admin = admin();
    let mut results = futures::executor::block_on(admin.create_topics([&topic], &AdminOptions::new())).unwrap();
    results.remove(0).map_err(|(_, code)| code)?;
    wait_for_leaders(&admin, name, partitions);
    Ok(())
}

pub fn live_brokers() -> usize {
    admin().inner().fetch_metadata(None, TIMEOUT).unwrap().brokers().len()
}

fn wait_for_leaders(admin: &AdminClient<DefaultClientContext>, name: &str, partitions: i32) {
    for partition in 0..partitions {
        let answers = || admin.inner().fetch_watermarks(name, partition, TIMEOUT).is_ok();
        assert!((0..600).any(|_| answers() || {
            std::thread::sleep(Duration::from_millis(50));
            false
        }));
    }
}

pub fn grow_topic(name: &str, partitions: usize) {
    let admin = admin();
    let change = NewPartitions::new(name, partitions);
    futures::executor::block_on(admin.create_partitions([&change], &AdminOptions::new())).unwrap().remove(0).unwrap();
    wait_for_leaders(&admin, name, partitions as i32);
}

/// Returns once the broker has heard of it from the controller.
pub fn delete_topic(name: &str) {
    let admin = admin();
    futures::executor::block_on(admin.delete_topics(&[name], &AdminOptions::new())).unwrap().remove(0).unwrap();
    eventually("the topic's deletion", || {
        let metadata = admin.inner().fetch_metadata(None, TIMEOUT).ok()?;
        metadata.topics().iter().all(|topic| topic.name() != name).then_some(())
    });
}

/// Does to partition 0 what retention would. -1 stands for its end.
pub fn delete_records(topic: &str, before: i64) {
    let mut offsets = TopicPartitionList::new();
    offsets.add_partition_offset(topic, 0, Offset::from_raw(before)).unwrap();
    futures::executor::block_on(admin().delete_records(&offsets, &AdminOptions::new())).unwrap().elements()[0]
        .error()
        .unwrap();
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
    futures::executor::block_on(admin.alter_configs([&change], &AdminOptions::new())).unwrap().remove(0).unwrap();
    eventually("the new settings", || {
        let described = admin.describe_configs([&change.specifier], &AdminOptions::new());
        let found = futures::executor::block_on(described).ok()?.remove(0).ok()?;
        let is_set =
            |(name, value): &(&str, &str)| found.get(name).and_then(|entry| entry.value.as_deref()) == Some(value);
        settings.iter().all(is_set).then_some(())
    });
}

pub struct Sender(pub BaseProducer);

impl Sender {
    pub fn new(properties: &[(&str, &str)]) -> Self {
        let mut config = config(properties);
        Self(config.set("enable.idempotence", "true").set("delivery.report.only.error", "true").create().unwrap())
    }

    pub fn send(&self, topic: &str, partition: i32, payload: impl AsRef<[u8]>) {
        self.send_record(BaseRecord::to(topic).partition(partition).payload(payload.as_ref()));
    }

    pub fn send_record(&self, mut record: BaseRecord<'_, [u8], [u8]>) {
        while let Err((error, refused)) = self.0.send(record) {
            assert_eq!(error.rdkafka_error_code(), Some(RDKafkaErrorCode::QueueFull));
            std::thread::sleep(Duration::from_millis(5));
            record = refused;
        }
    }

    pub fn flush(&self) {
        self.0.flush(TIMEOUT).unwrap();
    }
}

#[derive(Debug)]
pub struct Record {
    pub partition: i32,
    pub key: Option<Vec<u8>>,
    pub payload: Option<Vec<u8>>,
}

/// What a `read_committed` reader finds in a topic, each partition in order, once the transactions that are open now have ended.
/// Kafka acknowledges a commit before it writes the markers, so even a job that has exited may have one open.
pub fn read_committed(topic: &str) -> Vec<Record> {
    let client = |isolation| config(&[("isolation.level", isolation)]).create::<BaseConsumer>().unwrap();
    let uncommitted = client("read_uncommitted");
    let committed = client("read_committed");
    for partition in uncommitted.fetch_metadata(Some(topic), TIMEOUT).unwrap().topics()[0].partitions() {
        let end = |client: &BaseConsumer| Some(client.fetch_watermarks(topic, partition.id(), TIMEOUT).ok()?.1);
        let written = eventually("the partition's end", || end(&uncommitted));
        eventually("the end of the open transactions", || end(&committed).filter(|&stable| stable >= written));
    }
    read_committed_so_far(topic)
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
    let mut ended = std::collections::HashSet::new();
    while ended.len() < partitions {
        match consumer.poll(TIMEOUT).expect("Kafka went quiet") {
            Err(KafkaError::PartitionEOF(partition)) => drop(ended.insert(partition)),
            message => {
                let message = message.unwrap();
                let key = message.key().map(Vec::from);
                let payload = message.payload().map(Vec::from);
                records.push(Record { partition: message.partition(), key, payload });
            }
        }
    }
    records
}
