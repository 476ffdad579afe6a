//! Each job with the amount of input that it is measured on, and the topics that hold that input.

use crate::{
    job::Job,
    kafka,
    options::percent,
    source::{Answer, RECORDS_A_SECOND, Source, city, time},
};
use rdkafka::producer::BaseRecord;

pub const PARTITIONS: i32 = 6;

#[derive(Clone, Copy)]
pub struct Workload {
    pub job: Job,
    pub records: u64,
    pub keys: u64,
    /// One key has half of the records.
    pub has_hot_key: bool,
}

impl Workload {
    // Starting a job costs Flink about two CPU-seconds. Each backlog is meant to make that under a tenth.
    pub const KEYED_TOTALS: Self = Self { job: Job::Totals, records: 14_000_000, keys: 10_000, has_hot_key: false };
    pub const HOT_KEY: Self = Self { has_hot_key: true, ..Self::KEYED_TOTALS };
    pub const WORD_COUNT: Self = Self::of(Job::Words, 15_000_000);
    pub const MANY_KEYS: Self = Self { records: 5_500_000, keys: 5_000_000, ..Self::KEYED_TOTALS };
    pub const FILTER: Self = Self::of(Job::Filter, 15_000_000);
    pub const FORWARD: Self = Self::of(Job::Forward, 15_000_000);

    pub const TUMBLING: Self = Self::of(Job::Tumbling, 6_000_000);
    pub const SLIDING: Self = Self::of(Job::Sliding, 2_500_000);
    pub const DEDUP: Self = Self::of(Job::Dedup, 3_500_000);
    pub const LOOKUP: Self = Self::of(Job::Lookup, 8_000_000);

    pub const PAYMENTS: Self = Self::of(Job::Payments, 3_000_000);
    pub const NESTED: Self = Self::of(Job::Nested, 6_000_000);
    pub const JOIN: Self = Self { keys: 1_500_000, ..Self::of(Job::Join, 3_000_000) };
    pub const SESSIONS: Self = Self { job: Job::Sessions, ..Self::JOIN };

    const fn of(job: Job, records: u64) -> Self {
        Self { job, records, ..Self::KEYED_TOTALS }
    }

    pub fn with_records(self, records: u64) -> Self {
        Self { records, ..self }
    }

    pub fn has_large_state(self) -> bool {
        self.keys > 1_000_000
    }

    /// Fills a topic with PERCENT of its records.
    pub fn backlog(self) -> Backlog {
        let mut records = self.records * percent() / 100;
        let topic = kafka::unique_topic("input", PARTITIONS);
        let sender = sender();
        let mut source = Source::new(self);
        for _ in 0..records {
            source.send(&sender, &topic);
        }
        if self.job.has_windows() {
            close_windows(&sender, &topic, records / RECORDS_A_SECOND + 600);
            records += PARTITIONS as u64;
        }
        if self.job == Job::Lookup {
            fill_table(&sender, &format!("{topic}-table"), self.keys);
        }
        sender.flush();
        Backlog { workload: self, topic, records, answer: source.answer() }
    }
}

/// Sends each partition a last payment at `second`, which closes every window but its own.
fn close_windows(sender: &kafka::Sender, topic: &str, second: u64) {
    for partition in 0..PARTITIONS {
        let last = format!(r#"{{"merchant":"m{partition}","amount":1,"ts":"{}"}}"#, time(second));
        sender.send_record(BaseRecord::to(topic).partition(partition).key(&b"m"[..]).payload(last.as_bytes()));
    }
}

/// Creates the topic in which a lookup finds each merchant's city.
fn fill_table(sender: &kafka::Sender, topic: &str, merchants: u64) {
    kafka::create_topic(topic, PARTITIONS);
    for merchant in 0..merchants as usize {
        let key = format!("m{merchant:05}");
        let row = format!(r#"{{"merchant":"{key}","city":"{}"}}"#, city(merchant));
        sender.send_record(BaseRecord::to(topic).key(key.as_bytes()).payload(row.as_bytes()));
    }
}

pub fn sender() -> kafka::Sender {
    let compression = std::env::var("COMPRESSION").unwrap_or_else(|_| "lz4".to_owned());
    kafka::Sender::new(&[("linger.ms", "5"), ("compression.type", &compression), ("partitioner", "murmur2_random")])
}

/// A topic that is full of a workload's input. Dropping it deletes the topic.
pub struct Backlog {
    pub workload: Workload,
    pub topic: String,
    pub records: u64,
    pub answer: Answer,
}

impl Drop for Backlog {
    fn drop(&mut self) {
        kafka::delete_topic(&self.topic);
        if self.workload.job == Job::Lookup {
            kafka::delete_topic(&format!("{}-table", self.topic));
        }
    }
}
