//! Nexmark's people, auctions and bids, in three topics and in a Postgres that gives the answers.

use super::{
    output::Output,
    query::{Dialect, Query},
};
use crate::{
    kafka,
    postgres::Postgres,
    source::Answer,
    workload::{PARTITIONS, sender},
};
use ::nexmark::{EventGenerator, config::NexmarkConfig, event::Event};
use std::{
    fs::{self, File},
    io::{BufWriter, Write},
    path::Path,
};

pub const TABLES: [&str; 3] = ["person", "auction", "bid"];
/// 18:55 on 1 March 2025, so that q14 meets each of its times of day.
const START_MILLIS: u64 = 1_740_855_300_000;
/// The events span at least so long, which is 60 tumbling windows.
const LEAST_SECONDS: usize = 600;
/// No two events then have the same millisecond, so each query has one right answer.
const MOST_A_SECOND: usize = 1000;
/// One event in 50 is a person, so this many reach every partition of every topic.
const CLOSING_EVENTS: usize = 50 * PARTITIONS as usize;
const HOUR_MILLIS: u64 = 3_600_000;
const SIDE_ROWS: u64 = 10_000;

/// Dropping it deletes the topics.
pub struct Events {
    /// What the names of the topics start with.
    pub input: String,
    pub count: usize,
    postgres: Postgres,
}

impl Events {
    pub fn new(count: usize) -> Self {
        let events = Self { input: kafka::unique("input"), count, postgres: Postgres::start(24_951) };
        let folder = tempfile::tempdir().unwrap();
        events.send(folder.path());
        write_side_input(folder.path());
        events.load(folder.path());
        events
    }

    fn topics(&self) -> [String; 3] {
        TABLES.map(|table| format!("{}-{table}", self.input))
    }

    /// Deals each topic's events out to its partitions, and also writes them to a file in `folder`.
    fn send(&self, folder: &Path) {
        let topics = self.topics();
        for topic in &topics {
            kafka::create_topic(topic, PARTITIONS);
        }
        let mut files = TABLES.map(|table| BufWriter::new(File::create(folder.join(table)).unwrap()));
        let mut sent = [0; 3];
        let sender = sender();
        for event in generate(self.count) {
            let (table, json) = match event {
                Event::Person(person) => (0, serde_json::to_string(&person).unwrap()),
                Event::Auction(auction) => (1, serde_json::to_string(&auction).unwrap()),
                Event::Bid(bid) => (2, serde_json::to_string(&bid).unwrap()),
            };
            sender.send(&topics[table], sent[table] % PARTITIONS, &json);
            sent[table] += 1;
            writeln!(files[table], "{json}").unwrap();
        }
        sender.flush();
        for file in &mut files {
            file.flush().unwrap();
        }
    }

    fn load(&self, folder: &Path) {
        let folder = folder.display();
        for table in TABLES {
            self.postgres.sql(&format!("CREATE UNLOGGED TABLE {table}_json (event json)"));
            self.postgres.sql(&format!("\\copy {table}_json FROM '{folder}/{table}'"));
        }
        self.postgres.sql("CREATE TABLE side (side_key bigint, side_value text)");
        self.postgres.sql(&format!("\\copy side FROM '{folder}/side.csv' CSV HEADER"));
        self.postgres.sql(Dialect::POSTGRES.tables());
    }

    /// What Postgres answers.
    pub fn answer(&self, query: &Query) -> Answer {
        let sql = query.sql(Dialect::POSTGRES);
        let rows =
            self.postgres.sql(&format!("SET work_mem = '1GB'; SELECT row_to_json(answer) FROM ({sql}) AS answer"));
        assert!(!rows.is_empty(), "{} gives no rows, so it would check nothing", query.name);
        let mut output = Output::of(query);
        for row in rows.lines() {
            output.append(row.as_bytes());
        }
        output.answer
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        for topic in self.topics() {
            kafka::delete_topic(&topic);
        }
    }
}

/// The last events come an hour later, and so close the windows of all the others.
fn generate(count: usize) -> impl Iterator<Item = Event> {
    let rate = (count / LEAST_SECONDS).clamp(1, MOST_A_SECOND);
    let from = |base_time| {
        EventGenerator::new(NexmarkConfig { base_time, first_rate: rate, next_rate: rate, ..NexmarkConfig::default() })
    };
    let closing = from(START_MILLIS + HOUR_MILLIS).with_offset(count as u64).take(CLOSING_EVENTS);
    from(START_MILLIS).take(count).chain(closing)
}

/// Writes the file that q13 looks values up in.
pub fn write_side_input(folder: &Path) {
    let mut csv = String::from("side_key,side_value\n");
    for key in 0..SIDE_ROWS {
        csv += &format!("{key},value {key}\n");
    }
    fs::write(folder.join("side.csv"), csv).unwrap();
}
