//! Holds the job's streams by event time to the simulation's naive model.

#[allow(dead_code, reason = "the simulation uses the rest")]
#[path = "../src/engine/tests/sim/timed_model.rs"]
mod timed_model;

use crate::{
    bank::{Books, DELAY},
    kafka,
};
use timed_model::{Event, Op, Values, events, model};

/// Each stream's topic, and its step.
pub const STREAMS: [(&str, Op); 5] = [
    ("tumbling", Op::Fixed { length: 10, slide: 10, is_distinct: true }),
    ("sliding", Op::Fixed { length: 25, slide: 10, is_distinct: false }),
    ("sessions", Op::Session { gap: 4 }),
    ("joined", Op::Join { within: 3, keeps: [true, false] }),
    ("looked_up", Op::AsOf { ttl: Some(20) }),
];

/// Checks every stream. Gives how many rows it checked.
pub fn check(job: &str, books: &Books) -> usize {
    let events = events(books.timed.iter().copied(), DELAY);
    let watermark = books.greatest_times.iter().min().unwrap() - DELAY;
    let mut checked = 0;
    for (topic, op) in STREAMS {
        let found = written_rows(&format!("{job}-{topic}"));
        let expected = due_rows(op, &events, watermark);
        let difference = found.iter().zip(&expected).find(|(found, expected)| found != expected);
        assert!(
            found == expected,
            "{topic} has {} rows for {}, and differs at {difference:?}",
            found.len(),
            expected.len()
        );
        checked += found.len();
    }
    checked
}

/// The rows of a topic, sorted.
fn written_rows(topic: &str) -> Vec<Values> {
    let mut rows = Vec::new();
    for text in kafka::read_texts(topic) {
        let row: serde_json::Value = serde_json::from_str(&text).unwrap();
        rows.push(["k", "a", "b", "c"].map(|name| row[name].as_i64()));
    }
    rows.sort_unstable();
    rows
}

/// The rows that the model has given by `watermark`, sorted.
fn due_rows(op: Op, events: &[Event], watermark: i64) -> Vec<Values> {
    let (rows, _late) = model(op, events);
    let mut due: Vec<_> = rows.into_iter().filter(|row| row.due <= watermark).map(|row| row.values).collect();
    due.sort_unstable();
    due
}
