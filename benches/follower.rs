//! Reads a job's output as it commits. That tells when a system is done, and whether it is right.

use crate::{
    job::Job,
    kafka,
    source::{Answer, whole_hash},
    workload::{PARTITIONS, Workload},
};
use rdkafka::{
    Message, Offset, TopicPartitionList,
    consumer::{BaseConsumer, Consumer},
};
use std::time::{Duration, Instant};
use xxhash_rust::xxh3::xxh3_64;

/// A system that commits nothing for this long has failed.
pub const SILENCE: Duration = Duration::from_secs(90);

pub struct Follower {
    consumer: BaseConsumer,
    job: Job,
    /// Each key's last record, for a job whose output replaces its earlier one.
    last: Vec<LastRecord>,
    seen: Answer,
    /// When the first record came.
    pub first_at: Option<Instant>,
}

#[derive(Clone, Copy, Default)]
struct LastRecord {
    count: u64,
    hash: u64,
}

/// What one record of output says about its key's count.
pub struct Update {
    pub key: usize,
    pub before: u64,
    pub after: u64,
}

/// The number that `text` starts with.
fn number(text: &[u8]) -> u64 {
    text.iter().take_while(|byte| byte.is_ascii_digit()).fold(0, |number, digit| 10 * number + u64::from(digit - b'0'))
}

/// A consumer of all that has been committed to an output topic.
pub fn committed_reader(topic: &str) -> BaseConsumer {
    let properties = [
        ("group.id", "follower"),
        ("isolation.level", "read_committed"),
        ("enable.auto.commit", "false"),
        ("fetch.wait.max.ms", "100"),
        ("fetch.queue.backoff.ms", "5"),
    ];
    let consumer = kafka::config(&properties).create::<BaseConsumer>().unwrap();
    let mut list = TopicPartitionList::new();
    for partition in 0..PARTITIONS {
        list.add_partition_offset(topic, partition, Offset::Offset(0)).unwrap();
    }
    consumer.assign(&list).unwrap();
    consumer
}

impl Follower {
    pub fn new(topic: &str, workload: Workload) -> Self {
        let consumer = committed_reader(topic);
        let last = vec![LastRecord::default(); workload.keys as usize];
        Self { consumer, job: workload.job, last, seen: Answer::default(), first_at: None }
    }

    /// Takes one record, if one comes in time.
    pub fn next(&mut self, timeout: Duration) -> Option<Update> {
        let message = self.consumer.poll(timeout)?.unwrap();
        self.first_at.get_or_insert_with(Instant::now);
        let key = number(&message.key().unwrap()[1..]) as usize;
        let payload = message.payload().unwrap();
        let hash = if self.job == Job::Forward {
            let headers = message.headers().expect("a record has lost its headers");
            whole_hash(message.key().unwrap(), payload, headers, message.timestamp().to_millis().unwrap())
        } else {
            xxh3_64(payload)
        };
        let last = self.last[key];
        if !self.job.updates() {
            self.seen.add(1, hash);
            return Some(Update { key, before: 0, after: 1 });
        }
        // The count is the record's second field.
        let colon = memchr::memchr_iter(b':', payload).nth(1).unwrap();
        let count = number(&payload[colon + 1..]);
        self.seen.add(count.wrapping_sub(last.count), hash.wrapping_sub(last.hash));
        self.last[key] = LastRecord { count, hash };
        Some(Update { key, before: last.count, after: count })
    }

    /// Reads until the output is as long as `answer`, and checks that it is that answer.
    pub fn follow_to(&mut self, answer: Answer, system: &str) {
        while self.seen.count < answer.count {
            let update = self.next(SILENCE);
            assert!(update.is_some(), "{system} stopped at {} of {}", self.seen.count, answer.count);
        }
        assert_eq!(self.seen, answer, "{system} gave a wrong answer");
    }
}
