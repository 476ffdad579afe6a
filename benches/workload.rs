//! The jobs, their input, and the answers that every system must give.

use crate::{kafka, options::percent};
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
    /// The name by which the peers know the job.
    pub fn name(self) -> &'static str {
        match self {
            Self::Totals => "totals",
            Self::Words => "words",
            Self::Filter => "filter",
            Self::Tumbling => "tumbling",
            Self::Sliding => "sliding",
            Self::Dedup => "dedup",
            Self::Lookup => "lookup",
        }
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

    /// The seconds from one window's end to the next, if the job has windows.
    fn slide(self) -> Option<u64> {
        match self {
            Self::Tumbling => Some(WINDOW_SECONDS),
            Self::Sliding => Some(10),
            Self::Totals | Self::Words | Self::Filter | Self::Dedup | Self::Lookup => None,
        }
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
        let mut records = self.records * percent() / 100;
        let topic = kafka::unique_topic("input", PARTITIONS);
        let sender = sender();
        let mut source = Source::new(self);
        for _ in 0..records {
            source.send(&sender, &topic);
        }
        if self.job.slide().is_some() {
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
    let compression = std::env::var("COMPRESSION").unwrap_or_else(|_| "none".to_owned());
    kafka::Sender::new(&[("linger.ms", "5"), ("compression.type", &compression), ("partitioner", "murmur2_random")])
}

/// A job's whole output, in a form that its order does not change.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Answer {
    /// The sum of each key's last count, or the records that were forwarded.
    pub count: u64,
    /// The sum of the hashes of each key's last record, or of all that were forwarded.
    pub sum_of_hashes: u64,
}

impl Answer {
    pub fn add(&mut self, count: u64, hash: u64) {
        self.count = self.count.wrapping_add(count);
        self.sum_of_hashes = self.sum_of_hashes.wrapping_add(hash);
    }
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

#[derive(Clone, Copy, Default)]
struct Total {
    count: u64,
    cents: u64,
}

impl Total {
    fn add(&mut self, cents: u64) {
        self.count += 1;
        self.cents += cents;
    }
}

/// A sentence, or a payment of about 115 bytes and six fields.
pub struct Record<'a> {
    /// The number of the sentence's last word, or of the payment's merchant.
    pub key: usize,
    pub payload: &'a [u8],
}

/// Makes records, the same in every run, and keeps their totals.
pub struct Source {
    workload: Workload,
    random: Rng,
    made: u64,
    /// The total of each key.
    totals: Vec<Total>,
    /// The total of each key and window's end.
    windows: HashMap<(usize, u64), Total>,
    /// The output of a job that passes records on.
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
        Self {
            workload,
            random: Rng::with_seed(1),
            made: 0,
            totals: vec![Total::default(); workload.keys as usize],
            windows: HashMap::new(),
            forwarded: Answer::default(),
            payload: Vec::new(),
            key: 0,
        }
    }

    /// Every merchant comes once, in a scattered order, before any is drawn at random.
    fn next_key(&mut self) -> usize {
        let Workload { job, keys, has_hot_key, .. } = self.workload;
        if has_hot_key && self.random.bool() {
            return 0;
        }
        if self.made <= keys && job != Job::Words {
            return (self.made * 2_654_435_761 % keys) as usize;
        }
        self.random.u64(..keys) as usize
    }

    pub fn next(&mut self) -> Record<'_> {
        self.made += 1;
        // For deduplication, one payment in ten is the one before, sent again.
        let is_repeat = self.workload.job == Job::Dedup && self.made.is_multiple_of(10);
        if self.workload.job == Job::Words {
            self.make_sentence();
        } else if !is_repeat {
            self.make_payment();
        }
        Record { key: self.key, payload: &self.payload }
    }

    fn make_sentence(&mut self) {
        self.payload.clear();
        for index in 0..WORDS {
            self.key = self.next_key();
            self.totals[self.key].count += 1;
            let space = if index == 0 { "" } else { " " };
            write!(self.payload, "{space}w{}", self.key).unwrap();
        }
    }

    fn make_payment(&mut self) {
        let job = self.workload.job;
        let key = self.next_key();
        let cents = self.random.u64(1..50_000);
        let user = self.random.u32(..1_000_000);
        let id = if job == Job::Dedup { self.made * 2_654_435_761 % 1_000_000_007 } else { self.made };
        let second = if job.slide().is_some() { WINDOW_SECONDS + id / RECORDS_A_SECOND } else { id % 60 };
        self.totals[key].add(cents);
        if let Some(slide) = job.slide() {
            for step in 1..=WINDOW_SECONDS / slide {
                let end = (second / slide + step) * slide;
                self.windows.entry((key, end)).or_default().add(cents);
            }
        }
        self.payload.clear();
        write!(self.payload, r#"{{"id":"p{id:09}","merchant":"m{key:05}","amount":{}"#, money(cents)).unwrap();
        // A job that passes the payment on keeps the fields so far, and ends the record in its own way.
        let ending = match job {
            Job::Filter if cents < FORWARDED_CENTS => None,
            Job::Filter | Job::Dedup => Some("}".to_owned()),
            Job::Lookup => Some(format!(r#","city":"{}"}}"#, city(key))),
            Job::Totals | Job::Words | Job::Tumbling | Job::Sliding => None,
        };
        if let Some(ending) = ending {
            self.forwarded.add(1, xxh3_64(&[&self.payload, ending.as_bytes()].concat()));
        }
        write!(self.payload, r#","ts":"{}","user":{user},"country":"DE"}}"#, time(second)).unwrap();
        self.key = key;
    }

    /// Sends the next record, and gives its key.
    ///
    /// Payments are keyed by merchant, so that Kafka Streams needs no repartition for them.
    pub fn send(&mut self, sender: &kafka::Sender, topic: &str) -> usize {
        let job = self.workload.job;
        let made = self.made;
        let Record { key, payload } = self.next();
        if job == Job::Words {
            sender.send(topic, (made % PARTITIONS as u64) as i32, payload);
        } else {
            sender.send_record(BaseRecord::to(topic).key(format!("m{key:05}").as_bytes()).payload(payload));
        }
        key
    }

    /// What the job must give for the records that were made so far.
    pub fn answer(&self) -> Answer {
        let mut answer = self.forwarded;
        for (&(key, end), &Total { count, cents }) in &self.windows {
            let bounds = format!(r#""window_start":"{}","window_end":"{}""#, time(end - WINDOW_SECONDS), time(end));
            let row = format!(r#"{{"merchant":"m{key:05}",{bounds},"count":{count},"total":{}}}"#, money(cents));
            answer.add(1, xxh3_64(row.as_bytes()));
        }
        for (key, &Total { count, cents }) in self.totals.iter().enumerate().filter(|(_, total)| total.count > 0) {
            let row = match self.workload.job {
                Job::Totals => format!(r#"{{"merchant":"m{key:05}","count":{count},"total":{}}}"#, money(cents)),
                Job::Words => format!(r#"{{"word":"w{key}","count":{count}}}"#),
                Job::Filter | Job::Tumbling | Job::Sliding | Job::Dedup | Job::Lookup => break,
            };
            answer.add(count, xxh3_64(row.as_bytes()));
        }
        answer
    }
}
