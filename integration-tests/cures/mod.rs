//! Errors that name a cure. Each test meets one, does what it says, and checks the job's result.

mod brokers;
mod folders;
mod identity;
mod kafka_jobs;
mod queries;
mod scripts;
mod shards;
mod tables;

use crate::support::{Outcome, Project, kafka, values_only};

const RUN: &str = "run job.yaml --until-idle";

/// A job that sums the numbers of a topic of its own, which has the job's name.
struct Sums {
    project: Project,
    name: String,
}

impl Sums {
    /// `heading` has further top-level keys of the topology.
    fn new(heading: &str) -> Self {
        let name = kafka::unique_topic("cure", 2);
        let topology = format!(
            "{heading}
spouts:
  input:
    kafka: {{topics: [{name}]}}
    fields: {{k: string, n: int}}
streams:
  sums:
    from: input
    steps:
      - group_by: [k]
      - persistent_aggregate: {{state: sums, fields: {{n: sum(n)}}}}"
        );
        Self { project: Project::on_kafka(&name, &topology).with("TINE_FAILOVER_TIMEOUT", "3s"), name }
    }

    /// A job that has committed `a=1 b=2`, and has `a=10` still to read.
    fn begun(heading: &str) -> Self {
        let job = Self::new(heading);
        job.send("a=1 b=2");
        job.run("").succeeds();
        job.send("a=10");
        job
    }

    /// The name of the job's `ledger` or `exchange` topic.
    fn topic(&self, kind: &str) -> String {
        format!("{}-tine-{kind}", self.name)
    }

    /// Sends rows such as `a=1 b=2`.
    fn send(&self, rows: &str) {
        let sender = kafka::Sender::new(&[]);
        for row in rows.split(' ') {
            let (key, number) = row.split_once('=').unwrap();
            sender.send(&self.name, 0, format!(r#"{{"k":"{key}","n":{number}}}"#));
        }
        sender.flush();
    }

    fn run(&self, flags: &str) -> Outcome {
        self.project.tine(&format!("{RUN} {flags}"))
    }

    /// Asserts that a run stops with this status and these words, and then runs the reset that its message names.
    #[track_caller]
    fn stops_until_reset(&self, status: i32, words: &str) {
        let stopped = self.run("");
        stopped.fails(status, &[words]);
        self.project.tine(&stopped.named_reset()).succeeds();
    }

    /// Asserts that the job runs, and then has these sums.
    #[track_caller]
    fn goes_on(&self, flags: &str, expected: &str) {
        self.run(flags).succeeds();
        let rows = self.project.tine(&format!("state dump job.yaml sums {flags}")).succeeds();
        assert_eq!(values_only(&rows).replace(',', "="), expected);
    }
}

/// What a failed command's message says after `words`, up to a backtick or the end of the line.
#[track_caller]
fn advice<'a>(outcome: &'a Outcome, words: &str) -> &'a str {
    assert_ne!(outcome.status, 0, "{}", outcome.stderr);
    let (_, rest) = outcome.stderr.rsplit_once(words).unwrap_or_else(|| panic!("no {words:?} in: {}", outcome.stderr));
    rest.split(['`', '\n']).next().unwrap()
}

/// Sends a record that Tine did not write.
fn send_foreign(topic: &str) {
    let sender = kafka::Sender::new(&[]);
    sender.send_record(rdkafka::producer::BaseRecord::to(topic).partition(0).key(&b"key"[..]).payload(&b"foreign"[..]));
    sender.flush();
}
