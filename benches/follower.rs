//! Reads a job's output as it commits. That tells when a system is done, and whether it is right.

use crate::{
    kafka,
    workload::{Answer, Job, PARTITIONS, Workload},
};
use rdkafka::{
    Message, Offset, TopicPartitionList,
    consumer::{BaseConsumer, Consumer},
};
use std::time::{Duration, Instant};
use xxhash_rust::xxh3::xxh3_64;

/// A system that commits nothing for this long has failed.
const SILENCE: Duration = Duration::from_secs(90);

pub struct Follower {
    consumer: BaseConsumer,
    job: Job,
    /// Each key's last count, and the hash of that record.
    last: Vec<(u64, u64)>,
    pub seen: Answer,
    pub first_at: Option<Instant>,
}

fn number(text: &[u8]) -> u64 {
    text.iter().take_while(|byte| byte.is_ascii_digit()).fold(0, |number, digit| 10 * number + u64::from(digit - b'0'))
}

impl Follower {
    pub fn new(topic: &str, workload: Workload) -> Self {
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
        let last = vec![(0, 0); workload.keys as usize];
        Self { consumer, job: workload.job, last, seen: Answer::default(), first_at: None }
    }

    /// Takes one record, if one comes in time. Gives its key, and that key's count before and after it.
    pub fn next(&mut self, timeout: Duration) -> Option<(usize, u64, u64)> {
        let message = self.consumer.poll(timeout)?.unwrap();
        self.first_at.get_or_insert_with(Instant::now);
        let key = number(&message.key().unwrap()[1..]) as usize;
        let payload = message.payload().unwrap();
        let hash = xxh3_64(payload);
        let (before, old_hash) = self.last[key];
        if !self.job.updates() {
            self.seen.add(1, hash);
            return Some((key, 0, 1));
        }
        let colon = memchr::memchr_iter(b':', payload).nth(1).unwrap();
        let count = number(&payload[colon + 1..]);
        self.seen.add(count.wrapping_sub(before), hash.wrapping_sub(old_hash));
        self.last[key] = (count, hash);
        Some((key, before, count))
    }

    pub fn follow_to(&mut self, answer: Answer, system: &str) {
        while self.seen.count < answer.count {
            self.next(SILENCE).unwrap_or_else(|| panic!("{system} stopped at {} of {}", self.seen.count, answer.count));
        }
        assert_eq!(self.seen, answer, "{system} gave a wrong answer");
    }
}
