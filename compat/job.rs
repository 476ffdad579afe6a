//! `job.yaml` on a topic and a Postgres of its own, under the released binary or the checkout's.

use crate::{
    model::{self, END, EVENTS, Event, PARTITIONS},
    support::{Postgres, Project, json, kafka},
};
use serde_json::Value;
use std::{
    ops::Range,
    path::PathBuf,
    sync::{
        LazyLock,
        atomic::{AtomicU16, Ordering},
    },
};

static NEXT_PORT: AtomicU16 = AtomicU16::new(23_501);

/// The state `estimates`, from a run of the released binary that nothing interrupts.
static ESTIMATES: LazyLock<String> = LazyLock::new(|| {
    let job = Job::new("kafka", "opaque", 1);
    job.send(0..EVENTS);
    job.run("");
    job.check_against_model("");
    job.dump("estimates", "")
});

/// The folder with a released commit's files and its binary.
pub fn released() -> PathBuf {
    std::env::var_os("RELEASED").expect("RELEASED must name a released commit's folder. `make compat` sets it").into()
}

pub struct Job {
    pub project: Project,
    pub postgres: Postgres,
    name: String,
    /// Only a job on the Kafka ledger can write to a topic.
    output: Option<String>,
}

impl Job {
    /// The job starts out under the released binary.
    pub fn new(ledger: &str, mode: &str, shards: u32) -> Self {
        let name = kafka::unique_topic("compat", PARTITIONS as i32);
        let mut topology = include_str!("job.yaml").to_owned();
        let mut output = None;
        if ledger == "kafka" {
            let topic = format!("{name}-out");
            kafka::create_topic(&topic, 2);
            topology += &format!("      - kafka: {{topic: {topic}}}\n");
            output = Some(topic);
        }
        let postgres = Postgres::start(NEXT_PORT.fetch_add(10, Ordering::Relaxed));
        let mut project = Project::new(&topology)
            .with("JOB", &name)
            .with("LEDGER", ledger)
            .with("MODE", mode)
            .with("SHARDS", &shards.to_string())
            .with("PG", &postgres.url)
            .with("TINE_BROKERS", &kafka::brokers())
            .with("TINE_FAILOVER_TIMEOUT", "3s");
        project.binary = released().join("tine");
        Self { project, postgres, name, output }
    }

    /// Later commands run the checkout's binary. Daemons that are running stay as they are.
    pub fn upgrade(&mut self) {
        self.project.binary = env!("CARGO_BIN_EXE_tine").into();
    }

    /// After the last event come the records that close every window.
    pub fn send(&self, ids: Range<i64>) {
        let sender = kafka::Sender::new(&[]);
        for event in ids.clone().map(Event::new) {
            let partition = (event.id % PARTITIONS) as i32;
            if let Some(bad) = event.bad_record() {
                sender.send(&self.name, partition, bad);
            }
            sender.send(&self.name, partition, event.record());
        }
        if ids.end == EVENTS {
            for partition in 0..PARTITIONS {
                sender.send(&self.name, partition as i32, format!(r#"{{"ts":{END}}}"#));
            }
        }
        sender.flush();
    }

    /// Runs the job until it has caught up, and gives its log.
    #[track_caller]
    pub fn run(&self, flags: &str) -> String {
        let outcome = self.project.tine(&format!("run job.yaml --until-idle {flags}"));
        let log = outcome.stderr.clone();
        outcome.succeeds();
        log
    }

    /// Asserts that every state, row of output and dead letter is what the whole input must give.
    pub fn check(&self, flags: &str) {
        self.check_against_model(flags);
        assert_eq!(self.dump("estimates", flags), *ESTIMATES);
    }

    fn dump(&self, state: &str, flags: &str) -> String {
        self.project.tine(&format!("state dump job.yaml {state} {flags}")).succeeds()
    }

    fn check_against_model(&self, flags: &str) {
        for (state, expected) in [("totals", model::totals()), ("recent", model::recent()), ("latest", model::latest())]
        {
            let found = self.dump(state, flags);
            assert_eq!(found.lines().count(), expected.len(), "{state}: {found}");
            for (found, expected) in found.lines().map(json).zip(expected) {
                assert!(is_same_row(&found, &expected), "{state} has {found}, not {expected}");
            }
        }
        let lines = |sql: &str| self.postgres.sql(sql).lines().map(str::to_owned).collect::<Vec<_>>();
        assert_eq!(lines("SELECT payload FROM dead ORDER BY payload"), model::dead_letters());
        assert_results("Postgres", lines("SELECT kind, a, b FROM results"));
        if let Some(topic) = &self.output {
            let rows = kafka::read_committed(topic).into_iter().map(|record| json(record.payload.unwrap()));
            let line = |row: Value| format!("{}|{}|{}", row["kind"].as_str().unwrap(), row["a"], row["b"]);
            assert_results("Kafka", rows.map(line).collect());
        }
    }
}

/// A float's last digits vary with the size of batches.
fn is_same_row(found: &Value, expected: &Value) -> bool {
    expected.as_object().unwrap().iter().all(|(field, value)| match found[field].as_f64() {
        Some(number) if value.is_f64() => (number - value.as_f64().unwrap()).abs() < 1e-9,
        _ => found[field] == *value,
    })
}

fn assert_results(sink: &str, mut found: Vec<String>) {
    found.sort();
    let expected = model::results();
    let difference = found.iter().zip(&expected).find(|(found, expected)| found != expected);
    assert_eq!(difference, None, "the first row in {sink} that differs, and the model's");
    assert_eq!(found.len(), expected.len(), "the rows in {sink}");
}
