//! Makes a workload's records, and the answer that every system must give for them.

use crate::{
    job::{Job, WINDOW_SECONDS},
    kafka,
    workload::{PARTITIONS, Workload},
};
use fastrand::Rng;
use rdkafka::{
    message::{Header, Headers, OwnedHeaders},
    producer::BaseRecord,
    util::millis_to_epoch,
};
use std::{collections::HashMap, io::Write, time::SystemTime};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

const WORDS: usize = 8;
/// Half of the payments have at least so many cents.
const FORWARDED_CENTS: u64 = 25_000;
/// Where a job has event time, that moves a second with so many records.
pub const RECORDS_A_SECOND: u64 = 10_000;
/// An order's payment comes after so many other orders.
const ORDERS_UNTIL_PAID: u64 = 20_000;
/// A multiplier that scatters consecutive numbers.
const SCATTER: u64 = 2_654_435_761;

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

/// The rows of one key that have no long gap between them.
#[derive(Clone, Copy)]
struct Session {
    start: u64,
    last: u64,
    total: Total,
}

/// A sentence, a flat payment of about 115 bytes, or a nested one of about 200.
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
    /// Each key's last session.
    sessions: HashMap<usize, Session>,
    /// The output of a job that passes records on, and the sessions that have ended.
    forwarded: Answer,
    /// The last record, and its key.
    payload: Vec<u8>,
    key: usize,
    /// Whether the last payment passes the filter.
    is_large: bool,
    /// Some earlier records, each with its key.
    old_records: Vec<(usize, Vec<u8>)>,
}

fn money(cents: u64) -> String {
    format!("{}.{:02}", cents / 100, cents % 100)
}

/// So many seconds after a full hour.
pub fn time(seconds: u64) -> String {
    format!("2025-03-01T{:02}:{:02}:{:02}Z", 10 + seconds / 3600, seconds / 60 % 60, seconds % 60)
}

pub fn city(merchant: usize) -> String {
    format!("city {}", merchant % 500)
}

/// The hash of a window's record in the output.
fn window_hash(key: usize, start: u64, end: u64, Total { count, cents }: Total) -> u64 {
    let bounds = format!(r#""window_start":"{}","window_end":"{}""#, time(start), time(end));
    xxh3_64(format!(r#"{{"merchant":"m{key:05}",{bounds},"count":{count},"total":{}}}"#, money(cents)).as_bytes())
}

/// The hash of a record that is forwarded whole.
pub fn whole_hash(key: &[u8], payload: &[u8], headers: &impl Headers, timestamp: i64) -> u64 {
    let mut hash = xxh3_64_with_seed(key, timestamp as u64);
    for header in headers.iter() {
        hash = xxh3_64_with_seed(header.key.as_bytes(), hash);
        hash = xxh3_64_with_seed(header.value.unwrap_or_default(), hash);
    }
    xxh3_64_with_seed(payload, hash)
}

fn session_hash(key: usize, session: Session) -> u64 {
    window_hash(key, session.start, session.last + WINDOW_SECONDS, session.total)
}

impl Source {
    pub fn new(workload: Workload) -> Self {
        Self {
            workload,
            random: Rng::with_seed(1),
            made: 0,
            totals: vec![Total::default(); workload.keys as usize],
            windows: HashMap::new(),
            sessions: HashMap::new(),
            forwarded: Answer::default(),
            payload: Vec::new(),
            key: 0,
            is_large: false,
            old_records: Vec::new(),
        }
    }

    /// Every merchant comes once, in a scattered order, before any is drawn at random.
    fn next_key(&mut self) -> usize {
        let Workload { job, keys, has_hot_key, .. } = self.workload;
        if has_hot_key && self.random.bool() {
            return 0;
        }
        if self.made <= keys && job != Job::Words {
            return (self.made * SCATTER % keys) as usize;
        }
        self.random.u64(..keys) as usize
    }

    pub fn next(&mut self) -> Record<'_> {
        self.made += 1;
        match self.workload.job {
            // One payment in ten is sent again. As a rule that is the one before.
            Job::Dedup | Job::Payments if self.made.is_multiple_of(100) => self.repeat_an_old_one(),
            Job::Dedup | Job::Payments if self.made.is_multiple_of(10) => {}
            Job::Words => self.make_sentence(),
            Job::Nested | Job::Payments => self.make_nested_payment(),
            Job::Join | Job::Sessions => self.make_order_or_payment(),
            Job::Totals | Job::Filter | Job::Forward | Job::Tumbling | Job::Sliding | Job::Dedup | Job::Lookup => {
                self.make_payment()
            }
        }
        Record { key: self.key, payload: &self.payload }
    }

    /// Repeats a record from anywhere in the past, which only a system's stored state can tell from a new one.
    fn repeat_an_old_one(&mut self) {
        self.old_records.push((self.key, self.payload.clone()));
        (self.key, self.payload) = self.old_records[self.random.usize(..self.old_records.len())].clone();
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
        let id = if job == Job::Dedup { self.made * SCATTER % 1_000_000_007 } else { self.made };
        let second = if job.slide().is_some() { WINDOW_SECONDS + id / RECORDS_A_SECOND } else { id % 60 };
        self.is_large = cents >= FORWARDED_CENTS;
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
            Job::Filter if !self.is_large => None,
            Job::Filter | Job::Dedup => Some("}".to_owned()),
            Job::Lookup => Some(format!(r#","city":"{}"}}"#, city(key))),
            _ => None,
        };
        if let Some(ending) = ending {
            self.forwarded.add(1, xxh3_64(&[&self.payload, ending.as_bytes()].concat()));
        }
        write!(self.payload, r#","ts":"{}","user":{user},"country":"DE"}}"#, time(second)).unwrap();
        self.key = key;
    }

    fn make_nested_payment(&mut self) {
        self.key = self.next_key();
        let cents = self.random.u64(1..50_000);
        self.totals[self.key].add(cents);
        let out = &mut self.payload;
        out.clear();
        write!(out, r#"{{"id":"{:032x}","ts":"{}","#, self.random.u128(..), time(self.made % 3600)).unwrap();
        write!(out, r#""merchant":{{"id":"m{:05}","mcc":{}}},"#, self.key, 5000 + self.key % 900).unwrap();
        write!(out, r#""amount":{{"value":{},"currency":"EUR"}},"#, money(cents)).unwrap();
        let flags = ["", r#""web""#, r#""app","3ds""#][self.random.usize(..3)];
        write!(out, r#""card":{{"last4":"{:04}","flags":[{flags}]}}}}"#, self.random.u32(..10_000)).unwrap();
    }

    /// Orders and payments come by turns. Each order has a key of its own, which its payment has a few seconds later.
    fn make_order_or_payment(&mut self) {
        let is_order = !self.made.is_multiple_of(2);
        let number = self.made / 2 + if is_order { ORDERS_UNTIL_PAID } else { 0 };
        self.key = (number * SCATTER % self.workload.keys) as usize;
        let cents = 1 + number % 50_000;
        let second = self.made / RECORDS_A_SECOND;
        let merchant = format!(r#""merchant":"m{:05}""#, self.key);
        let kind = if is_order { "order" } else { "payment" };
        let amount = money(cents);
        self.payload.clear();
        write!(self.payload, r#"{{{merchant},"kind":"{kind}","amount":{amount},"ts":"{}"}}"#, time(second)).unwrap();
        if self.workload.job == Job::Sessions {
            self.add_to_session(second, cents);
        } else if !is_order && number >= ORDERS_UNTIL_PAID {
            self.forwarded.add(1, xxh3_64(format!(r#"{{{merchant},"amount":{amount},"paid":{amount}}}"#).as_bytes()));
        }
    }

    fn add_to_session(&mut self, second: u64, cents: u64) {
        let new = Session { start: second, last: second, total: Total::default() };
        let session = self.sessions.entry(self.key).or_insert(new);
        if second >= session.last + WINDOW_SECONDS {
            self.forwarded.add(1, session_hash(self.key, std::mem::replace(session, new)));
        }
        session.last = second;
        session.total.add(cents);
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
        } else if job == Job::Forward {
            self.send_whole(sender, topic);
        } else {
            sender.send_record(BaseRecord::to(topic).key(format!("m{key:05}").as_bytes()).payload(payload));
        }
        key
    }

    /// Sends the last record with a header and a timestamp, which its copy must keep.
    fn send_whole(&mut self, sender: &kafka::Sender, topic: &str) {
        let key = format!("m{:05}", self.key);
        let trace = format!("{:016x}", self.random.u64(..));
        let headers = OwnedHeaders::new().insert(Header { key: "trace", value: Some(&trace) });
        let timestamp = millis_to_epoch(SystemTime::now());
        if self.is_large {
            self.forwarded.add(1, whole_hash(key.as_bytes(), &self.payload, &headers, timestamp));
        }
        let record = BaseRecord::to(topic).key(key.as_bytes()).payload(&self.payload[..]);
        sender.send_record(record.headers(headers).timestamp(timestamp));
    }

    /// What the job must give for the records that were made so far.
    pub fn answer(&self) -> Answer {
        let mut answer = self.forwarded;
        for (&(key, end), &total) in &self.windows {
            answer.add(1, window_hash(key, end - WINDOW_SECONDS, end, total));
        }
        for (&key, &session) in &self.sessions {
            answer.add(1, session_hash(key, session));
        }
        for (key, &Total { count, cents }) in self.totals.iter().enumerate().filter(|(_, total)| total.count > 0) {
            let row = match self.workload.job {
                Job::Totals | Job::Nested | Job::Payments => {
                    format!(r#"{{"merchant":"m{key:05}","count":{count},"total":{}}}"#, money(cents))
                }
                Job::Words => format!(r#"{{"word":"w{key}","count":{count}}}"#),
                _ => break,
            };
            answer.add(count, xxh3_64(row.as_bytes()));
        }
        answer
    }
}
