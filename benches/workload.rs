//! The jobs, their input, and the answers that every system must give.

use crate::{kafka, setting};
use fastrand::Rng;
use rdkafka::producer::BaseRecord;
use std::io::Write;
use xxhash_rust::xxh3::xxh3_64;

pub const PARTITIONS: i32 = 6;
const WORDS: usize = 8;
/// Half of the payments have at least so many cents.
const FORWARDED_CENTS: u64 = 25_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Job {
    Totals,
    Words,
    Filter,
}

impl Job {
    /// As the peers know it.
    pub fn name(self) -> &'static str {
        ["totals", "words", "filter"][self as usize]
    }

    pub fn topology(self) -> &'static str {
        [include_str!("jobs/totals.yaml"), include_str!("jobs/words.yaml"), include_str!("jobs/filter.yaml")]
            [self as usize]
    }
}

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

    pub fn with_records(self, records: u64) -> Self {
        Self { records, ..self }
    }

    pub fn has_large_state(self) -> bool {
        self.keys > 1_000_000
    }

    /// Fills a topic with PERCENT of its records.
    pub fn backlog(self) -> Backlog {
        let (records, topic, sender) = (self.records * setting("PERCENT", 100) / 100, kafka::unique("input"), sender());
        kafka::create_topic(&topic, PARTITIONS);
        let mut source = Source::new(self);
        (0..records).for_each(|_| _ = source.send(&sender, &topic));
        sender.flush();
        Backlog { workload: self, topic, records, answer: source.answer() }
    }
}

pub fn sender() -> kafka::Sender {
    let compression = std::env::var("COMPRESSION").unwrap_or_else(|_| "none".to_owned());
    kafka::Sender::new(&[("linger.ms", "5"), ("compression.type", &compression), ("partitioner", "murmur2_random")])
}

/// A job's whole output, in a form that its order does not change.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Answer {
    /// The sum of each key's last count, or the records that were forwarded.
    pub count: u64,
    /// Of each key's last record, or of all that were forwarded.
    pub sum_of_hashes: u64,
}

impl Answer {
    pub fn add(&mut self, count: u64, hash: u64) {
        *self = Self { count: self.count.wrapping_add(count), sum_of_hashes: self.sum_of_hashes.wrapping_add(hash) };
    }
}

pub struct Backlog {
    pub workload: Workload,
    pub topic: String,
    pub records: u64,
    pub answer: Answer,
}

impl Drop for Backlog {
    fn drop(&mut self) {
        kafka::delete_topic(&self.topic);
    }
}

/// Makes records, the same in every run, and keeps their totals.
pub struct Source {
    workload: Workload,
    random: Rng,
    made: u64,
    /// Each key's count and cents.
    totals: Vec<(u64, u64)>,
    forwarded: Answer,
    payload: Vec<u8>,
}

fn money(cents: u64) -> String {
    format!("{}.{:02}", cents / 100, cents % 100)
}

impl Source {
    pub fn new(workload: Workload) -> Self {
        let (totals, (made, forwarded, payload)) = (vec![(0, 0); workload.keys as usize], Default::default());
        Self { workload, random: Rng::with_seed(1), made, totals, forwarded, payload }
    }

    /// Every key comes once, in a scattered order, before any is drawn at random.
    fn key(&mut self) -> usize {
        let Workload { keys, has_hot_key, .. } = self.workload;
        (match self.made {
            _ if has_hot_key && self.random.bool() => 0,
            made if made < keys && self.workload.job != Job::Words => made * 2_654_435_761 % keys,
            _ => self.random.u64(..keys),
        }) as usize
    }

    /// A sentence, or a payment of about 115 bytes and six fields. Also gives its last word or its merchant.
    pub fn next(&mut self) -> (usize, &[u8]) {
        self.payload.clear();
        let (id, mut key) = (self.made, 0);
        if self.workload.job == Job::Words {
            for index in 0..WORDS {
                key = self.key();
                self.totals[key].0 += 1;
                write!(self.payload, "{}w{key}", if index == 0 { "" } else { " " }).unwrap();
            }
        } else {
            key = self.key();
            let (cents, user, second) = (self.random.u64(1..50_000), self.random.u32(..1_000_000), id % 60);
            self.totals[key] = (self.totals[key].0 + 1, self.totals[key].1 + cents);
            write!(self.payload, r#"{{"id":"p{id:09}","merchant":"m{key:05}","amount":{}"#, money(cents)).unwrap();
            if cents >= FORWARDED_CENTS {
                self.forwarded.add(1, xxh3_64(&[&self.payload, &b"}"[..]].concat()));
            }
            write!(self.payload, r#","ts":"2025-03-01T10:00:{second:02}Z","user":{user},"country":"DE"}}"#).unwrap();
        }
        self.made += 1;
        (key, &self.payload)
    }

    /// Payments are keyed by merchant, so that Kafka Streams needs no repartition for them. Gives the key.
    pub fn send(&mut self, sender: &kafka::Sender, topic: &str) -> usize {
        let (job, made) = (self.workload.job, self.made);
        let (key, payload) = self.next();
        match job {
            Job::Words => sender.send(topic, (made % PARTITIONS as u64) as i32, payload),
            _ => sender.send_record(BaseRecord::to(topic).key(format!("m{key:05}").as_bytes()).payload(payload)),
        }
        key
    }

    pub fn answer(&self) -> Answer {
        let mut answer = Answer::default();
        for (key, &(count, cents)) in self.totals.iter().enumerate().filter(|(_, (count, _))| *count > 0) {
            let row = match self.workload.job {
                Job::Totals => format!(r#"{{"merchant":"m{key:05}","count":{count},"total":{}}}"#, money(cents)),
                Job::Words => format!(r#"{{"word":"w{key}","count":{count}}}"#),
                Job::Filter => return self.forwarded,
            };
            answer.add(count, xxh3_64(row.as_bytes()));
        }
        answer
    }
}
