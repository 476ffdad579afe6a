//! Holds the job's streams by event time to the simulation's naive model.

#[allow(dead_code, reason = "the simulation uses the rest")]
#[path = "../src/engine/tests/sim/timed_model.rs"]
mod timed_model;

use crate::{bank::Books, kafka};
use timed_model::{Op, Values, events, model};

/// The spout's `delay`, which no row is further out of order than.
pub const DELAY: i64 = 6;

/// Each stream's topic, and its step.
pub const STREAMS: [(&str, Op); 5] = [
    ("tumbling", Op::Fixed { length: 10, slide: 10, is_distinct: true }),
    ("sliding", Op::Fixed { length: 25, slide: 10, is_distinct: false }),
    ("sessions", Op::Session { gap: 4 }),
    ("joined", Op::Join { within: 3, is_left: true }),
    ("looked_up", Op::AsOf { ttl: Some(20) }),
];

/// Gives how many rows it checked.
pub fn check(job: &str, books: &Books) -> usize {
    let all = events(books.timed.iter().copied(), DELAY);
    let watermark = books.greatest.iter().min().unwrap() - DELAY;
    let check_stream = |(topic, op): (&str, Op)| {
        let values = |record: kafka::Record| {
            let row: serde_json::Value = serde_json::from_slice(&record.payload.unwrap()).unwrap();
            ["k", "a", "b", "c"].map(|name| row[name].as_i64())
        };
        let mut found: Vec<Values> = kafka::read_committed(&format!("{job}-{topic}")).into_iter().map(values).collect();
        let mut expected: Vec<_> =
            model(op, &all).0.into_iter().filter(|row| row.due <= watermark).map(|row| row.values).collect();
        found.sort_unstable();
        expected.sort_unstable();
        let difference = found.iter().zip(&expected).find(|(found, expected)| found != expected);
        assert!(
            found == expected,
            "{topic} has {} rows for {}, and differs at {difference:?}",
            found.len(),
            expected.len()
        );
        found.len()
    };
    STREAMS.into_iter().map(check_stream).sum()
}
