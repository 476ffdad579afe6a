//! The jobs, their input, and the answers that every system must give.

use crate::{kafka, setting};
use fastrand::Rng;
use rdkafka::producer::BaseRecord;
use std::{collections::HashMap, io::Write};
use xxhash_rust::xxh3::xxh3_64;

pub const PARTITIONS: i32 = 6;
const WORDS: usize = 8;
/// Half of the payments have at least so many cents.
const FORWARDED_CENTS: u64 = 25_000;

/// Where windows are counted, event time moves a second with so many records.
const RECORDS_A_SECOND: u64 = 10_000;
const WINDOW_SECONDS: u64 = 60;

#[derive(Clone, Copy, PartialEq)]
pub enum Job {
    Totals,
    Words,
    Filter,
    Tumbling,
    Sliding,
    Dedup,
    Lookup,
}

impl Job {
    /// As the peers know it.
    pub fn name(self) -> &'static str {
        ["totals", "words", "filter", "tumbling", "sliding", "dedup", "lookup"][self as usize]
    }

    pub fn topology(self) -> String {
        match self {
            Self::Totals => include_str!("jobs/totals.yaml").into(),
            Self::Words => include_str!("jobs/words.yaml").into(),
            Self::Filter => include_str!("jobs/filter.yaml").into(),
            Self::Tumbling => Self::Sliding.topology().replace("sliding: {length: 1m, slide: 10s}", "tumbling: 1m"),
            Self::Sliding => include_str!("jobs/windows.yaml").into(),
            Self::Dedup => include_str!("jobs/dedup.yaml").into(),
            Self::Lookup => include_str!("jobs/lookup.yaml").into(),
        }
    }

    /// Whether a key's output replaces its earlier one.
    pub fn updates(self) -> bool {
        matches!(self, Self::Totals | Self::Words)
    }

    /// In seconds.
    fn slide(self) -> Option<u64> {
        [(Self::Tumbling, WINDOW_SECONDS), (Self::Sliding, 10)]
            .into_iter()
            .find(|(job, _)| *job == self)
            .map(|(_, slide)| slide)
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

    pub const TUMBLING: Self = Self { job: Job::Tumbling, ..Self::FILTER };
    pub const SLIDING: Self = Self { job: Job::Sliding, ..Self::FILTER };
    pub const DEDUP: Self = Self { job: Job::Dedup, records: 2_000_000, ..Self::FILTER };
    pub const LOOKUP: Self = Self { job: Job::Lookup, ..Self::FILTER };

    pub fn with_records(self, records: u64) -> Self {
        Self { records, ..self }
    }

    pub fn has_large_state(self) -> bool {
        self.keys > 1_000_000
    }

    /// Fills a topic with PERCENT of its records.
    pub fn backlog(self) -> Backlog {
        let records = self.records * setting("PERCENT").unwrap_or(100) / 100;
        let topic = kafka::unique("input");
        let sender = sender();
        kafka::create_topic(&topic, PARTITIONS);
        let mut source = Source::new(self);
        for _ in 0..records {
            source.send(&sender, &topic);
        }
        for partition in (0..PARTITIONS).filter(|_| self.job.slide().is_some()) {
            // It closes every window but its own.
            let last = format!(
                r#"{{"merchant":"m{partition}","amount":1,"ts":"{}"}}"#,
                time(records / RECORDS_A_SECOND + 600)
            );
            sender.send_record(BaseRecord::to(&topic).partition(partition).key(&b"m"[..]).payload(last.as_bytes()));
        }
        if self.job == Job::Lookup {
            let table = format!("{topic}-table");
            kafka::create_topic(&table, PARTITIONS);
            for (key, city) in (0..self.keys as usize).map(|key| (format!("m{key:05}"), city(key))) {
                let row = format!(r#"{{"merchant":"{key}","city":"{city}"}}"#);
                sender.send_record(BaseRecord::to(&table).key(key.as_bytes()).payload(row.as_bytes()));
            }
        }
        sender.flush();
        let records = records + self.job.slide().map_or(0, |_| PARTITIONS as u64);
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
        if self.workload.job == Job::Lookup {
            kafka::delete_topic(&format!("{}-table", self.topic));
        }
    }
}

/// Makes records, the same in every run, and keeps their totals.
pub struct Source {
    workload: Workload,
    random: Rng,
    made: u64,
    /// Each key's count and cents.
    totals: Vec<(u64, u64)>,
    /// Those of each key and window's end.
    windows: HashMap<(usize, u64), (u64, u64)>,
    forwarded: Answer,
    /// The last record, and its key.
    payload: Vec<u8>,
    key: usize,
}

fn money(cents: u64) -> String {
    format!("{}.{:02}", cents / 100, cents % 100)
}

/// So many seconds after a full hour.
fn time(seconds: u64) -> String {
    format!("2025-03-01T{:02}:{:02}:{:02}Z", 10 + seconds / 3600, seconds / 60 % 60, seconds % 60)
}

fn city(merchant: usize) -> String {
    format!("city {}", merchant % 500)
}

impl Source {
    pub fn new(workload: Workload) -> Self {
        let totals = vec![(0, 0); workload.keys as usize];
        let (made, windows, forwarded, payload, key) = Default::default();
        Self { workload, random: Rng::with_seed(1), made, totals, windows, forwarded, payload, key }
    }

    /// Every key comes once, in a scattered order, before any is drawn at random.
    fn key(&mut self) -> usize {
        let Workload { keys, has_hot_key, .. } = self.workload;
        (match self.made {
            _ if has_hot_key && self.random.bool() => 0,
            made if made <= keys && self.workload.job != Job::Words => made * 2_654_435_761 % keys,
            _ => self.random.u64(..keys),
        }) as usize
    }

    /// A sentence, or a payment of about 115 bytes and six fields. Also gives its last word or its merchant.
    pub fn next(&mut self) -> (usize, &[u8]) {
        self.made += 1;
        // One payment in ten is the one before, sent again.
        if self.workload.job == Job::Dedup && self.made.is_multiple_of(10) {
            return (self.key, &self.payload);
        }
        self.payload.clear();
        if self.workload.job != Job::Words {
            self.pay();
            return (self.key, &self.payload);
        }
        for index in 0..WORDS {
            self.key = self.key();
            self.totals[self.key].0 += 1;
            write!(self.payload, "{}w{}", if index == 0 { "" } else { " " }, self.key).unwrap();
        }
        (self.key, &self.payload)
    }

    fn pay(&mut self) {
        let job = self.workload.job;
        let key = self.key();
        let cents = self.random.u64(1..50_000);
        let user = self.random.u32(..1_000_000);
        let id = if job == Job::Dedup { self.made * 2_654_435_761 % 1_000_000_007 } else { self.made };
        let second = job.slide().map_or(id % 60, |_| WINDOW_SECONDS + id / RECORDS_A_SECOND);
        let add = |total: &mut (u64, u64)| *total = (total.0 + 1, total.1 + cents);
        add(&mut self.totals[key]);
        if let Some(slide) = job.slide() {
            let ends = (1..=WINDOW_SECONDS / slide).map(|step| (second / slide + step) * slide);
            for end in ends {
                add(self.windows.entry((key, end)).or_default());
            }
        }
        write!(self.payload, r#"{{"id":"p{id:09}","merchant":"m{key:05}","amount":{}"#, money(cents)).unwrap();
        let end = match job {
            Job::Filter if cents >= FORWARDED_CENTS => Some("}".to_owned()),
            Job::Dedup => Some("}".to_owned()),
            Job::Lookup => Some(format!(r#","city":"{}"}}"#, city(key))),
            _ => None,
        };
        for end in end {
            self.forwarded.add(1, xxh3_64(&[&self.payload, end.as_bytes()].concat()));
        }
        write!(self.payload, r#","ts":"{}","user":{user},"country":"DE"}}"#, time(second)).unwrap();
        self.key = key;
    }

    /// Payments are keyed by merchant, so that Kafka Streams needs no repartition for them. Gives the key.
    pub fn send(&mut self, sender: &kafka::Sender, topic: &str) -> usize {
        let job = self.workload.job;
        let made = self.made;
        let (key, payload) = self.next();
        match job {
            Job::Words => sender.send(topic, (made % PARTITIONS as u64) as i32, payload),
            _ => sender.send_record(BaseRecord::to(topic).key(format!("m{key:05}").as_bytes()).payload(payload)),
        }
        key
    }

    pub fn answer(&self) -> Answer {
        let mut answer = self.forwarded;
        for (&(key, end), &(count, cents)) in &self.windows {
            let [start, end] = [end - WINDOW_SECONDS, end].map(time);
            let total = money(cents);
            let bounds = format!(r#""window_start":"{start}","window_end":"{end}""#);
            answer.add(
                1,
                xxh3_64(format!(r#"{{"merchant":"m{key:05}",{bounds},"count":{count},"total":{total}}}"#).as_bytes()),
            );
        }
        for (key, &(count, cents)) in self.totals.iter().enumerate().filter(|(_, (count, _))| *count > 0) {
            let row = match self.workload.job {
                Job::Totals => format!(r#"{{"merchant":"m{key:05}","count":{count},"total":{}}}"#, money(cents)),
                Job::Words => format!(r#"{{"word":"w{key}","count":{count}}}"#),
                _ => break,
            };
            answer.add(count, xxh3_64(row.as_bytes()));
        }
        answer
    }
}
