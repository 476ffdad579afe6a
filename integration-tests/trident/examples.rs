//! The programs in `examples/`.

#![allow(dead_code, reason = "each example's `main` is not called")]

#[path = "../../examples/card_watch.rs"]
mod card_watch;
#[path = "../../examples/own_words.rs"]
mod own_words;
#[path = "../../examples/reach.rs"]
mod reach;
#[path = "../../examples/sqlite_sink.rs"]
mod sqlite_sink;
#[path = "../../examples/sqlite_state.rs"]
mod sqlite_state;
#[path = "../../examples/word_count.rs"]
mod word_count;

use super::{away_at, run_until_idle, sorted, try_rows, until, with_daemon};
use crate::support::{Project, kafka, values_only};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use tine::{BatchSink, Error, Result, SinkBatch};

#[tokio::test]
async fn word_count_runs_on_kafka_and_is_short() {
    let topic = kafka::unique("sentences");
    let folder = tempfile::tempdir().unwrap();
    let sender = kafka::Sender::new(&[]);
    kafka::create_topic(&topic, 2);
    sender.send(&topic, 0, "the cow jumped over the moon");
    sender.send(&topic, 1, "the man");
    sender.flush();
    with_daemon(&word_count::word_count(&topic), folder.path(), async |client| {
        until(async || client.query_json("words", "the cow nobody").await.unwrap() == "[[4]]").await;
    })
    .await;
    let source = include_str!("../../examples/word_count.rs");
    assert!(
        source.lines().skip_while(|line| !line.starts_with("pub fn")).take_while(|line| *line != "}").count() <= 20
    );
}

#[tokio::test]
async fn reach_counts_distinct_followers() {
    for (url, expected) in [("example.com/a", "[[4]]"), ("example.com/b", "[[1]]"), ("example.com/c", "[[0]]")] {
        assert_eq!(reach::reach(url).await.unwrap(), expected);
    }
}

#[tokio::test]
async fn sqlite_holds_exact_counts_through_failed_batches() {
    let project = Project::new("");
    project.write("in", "a b\na\nb c a\n");
    let (topology, counts) =
        sqlite_state::count_words(project.path("in").to_str().unwrap(), &project.path("db")).unwrap();
    let counts = try_rows(topology.max_records(1), &counts.filter(away_at(&[1, 4]))).await.unwrap();
    assert_eq!(sorted(&counts), "a,1 a,2 a,3 b,1 b,2 c,1");
    let select = "SELECT group_concat(key || (value ->> '$.value.count'), ' ' ORDER BY key) FROM state";
    let stored: String =
        rusqlite::Connection::open(project.path("db")).unwrap().query_row(select, [], |row| row.get(0)).unwrap();
    assert_eq!(stored, r#"["a"]3 ["b"]2 ["c"]1"#);
}

#[tokio::test]
async fn registered_words_work_in_yaml() {
    let project = Project::new(
        "
name: cards
spouts:
  tries: {file: {path: in}, fields: {card: string, declined: bool}}
streams:
  worst:
    from: tries
    steps:
      - each: {ending: last_four(card)}
      - group_by: [ending]
      - persistent_aggregate: {state: declines, fields: {declines: streak(declined)}}
      - top: {n: 1, by: declines}
    to: {file: {path: out}}
",
    );
    let tries = [("11112222", true), ("33334444", true), ("11112222", false), ("33334444", true), ("11112222", true)];
    project.write(
        "in",
        tries.map(|(card, declined)| format!("{{\"card\":\"{card}\",\"declined\":{declined}}}\n")).concat(),
    );
    let topology = tine::Topology::load(project.path("job.yaml"), &own_words::words()).unwrap();
    tine::Daemon::new(&topology, super::settings(&project.path("data")))
        .unwrap()
        .run(std::future::pending())
        .await
        .unwrap();
    assert_eq!(project.read("out"), "{\"ending\":\"4444\",\"declines\":2}\n");
    project.tine("validate job.yaml").fails(2, &["unknown function `last_four`"]);

    // `cargo test` builds the examples, unless it is told to build one test alone.
    let mut own = std::process::Command::new(
        std::path::Path::new(env!("CARGO_BIN_EXE_tine")).with_file_name("examples/own_words"),
    );
    let state = crate::support::output_of(
        own.args(["state", "get", "job.yaml", "declines", "4444", "--data-dir", "data"]).current_dir(project.path("")),
        b"",
    );
    assert_eq!(state, b"{\"ending\":\"4444\",\"declines\":2}\n");
}

/// Loses the answer to every other write, as a connection that is cut after the commit would.
struct LosesAnswers(sqlite_sink::SqliteSink, AtomicUsize);

impl BatchSink for LosesAnswers {
    fn last_txid(&self, lineage: u64) -> Result<Option<u64>> {
        self.0.last_txid(lineage)
    }

    fn write(&self, batch: &SinkBatch) -> Result<()> {
        self.0.write(batch)?;
        if self.1.fetch_add(1, Relaxed).is_multiple_of(2) { Err(Error::unavailable("no answer")) } else { Ok(()) }
    }
}

#[tokio::test]
async fn a_sink_of_ones_own_gets_each_row_once_and_is_not_behind_its_job() {
    let project = Project::new("");
    project
        .write("in", "{\"merchant\":\"a\\nb\",\"amount\":0.10}\n{\"merchant\":\"c\",\"amount\":9007199254740993.01}\n");
    let sink = LosesAnswers(sqlite_sink::SqliteSink(project.path("db")), AtomicUsize::new(0));
    let topology = sqlite_sink::copy_payments(&project.path("in"), sink);
    run_until_idle(topology.max_records(1), &project.path("data")).await.unwrap();
    let database = rusqlite::Connection::open(project.path("db")).unwrap();
    let select = "SELECT group_concat(merchant || '=' || amount, ' ') FROM payments";
    let stored: String = database.query_row(select, [], |row| row.get(0)).unwrap();
    assert_eq!(stored, "a\nb=0.10 c=9007199254740993.01");

    database.execute("UPDATE txids SET txid = 99", []).unwrap();
    let error = run_until_idle(&topology, &project.path("data")).await.unwrap_err().to_string();
    assert!(error.contains("the sink own:sqlite has batch 99"), "{error}");
}

#[tokio::test]
async fn a_process_function_is_a_step_in_yaml() {
    let project = Project::new(
        "
name: cards
spouts:
  payments: {file: {path: in}, event_time: ts, fields: {card: string, amount: 'decimal(18,2)', ts: timestamp}}
streams:
  alerts:
    from: payments
    steps: [{watch_cards: {state: cards, limit: 100}}]
    to: {file: {path: out}}
",
    );
    let payments = [("a", 60, "01T10:00"), ("a", 50, "01T10:30"), ("a", 40, "01T11:10"), ("b", 1, "03T00:00")];
    let line =
        |(card, amount, time)| format!("{{\"card\":\"{card}\",\"amount\":{amount},\"ts\":\"2025-03-{time}:00Z\"}}\n");
    project.write("in", payments.map(line).concat());
    let topology = tine::Topology::load(project.path("job.yaml"), &card_watch::words()).unwrap();
    run_until_idle(&topology, &project.path("data")).await.unwrap();
    assert_eq!(values_only(&project.read("out")), "a,over the limit,2025-03-01T10:30:00Z a,quiet,2025-03-02T11:10:00Z");
}
