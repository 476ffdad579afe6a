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
    pub const KEYED_TOTALS: Self = Self { job: Job::Totals, records: 6_000_000, keys: 10_000, has_hot_key: false };
    pub const HOT_KEY: Self = Self { has_hot_key: true, records: 3_000_000, ..Self::KEYED_TOTALS };
    pub const WORD_COUNT: Self = Self { job: Job::Words, records: 1_000_000, ..Self::KEYED_TOTALS };
    pub const MANY_KEYS: Self = Self { records: 5_500_000, keys: 5_000_000, ..Self::KEYED_TOTALS };
    pub const FILTER: Self = Self { job: Job::Filter, records: 3_000_000, ..Self::KEYED_TOTALS };

    pub const TUMBLING: Self = Self { job: Job::Tumbling, ..Self::FILTER };
    pub const SLIDING: Self = Self { job: Job::Sliding, ..Self::FILTER };
    pub const DEDUP: Self = Self { job: Job::Dedup, records: 2_000_000, ..Self::FILTER };
    pub const LOOKUP: Self = Self { job: Job::Lookup, ..Self::FILTER };

    pub const PAYMENTS: Self = Self { job: Job::Payments, ..Self::FILTER };
    pub const NESTED: Self = Self { job: Job::Nested, ..Self::KEYED_TOTALS };
    pub const JOIN: Self = Self { job: Job::Join, keys: 1_500_000, ..Self::FILTER };
    pub const SESSIONS: Self = Self { job: Job::Sessions, ..Self::JOIN };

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
