//! Debezium's own engine, capturing the changes of a real PostgreSQL.

use super::{
    helpers::{KillOnDrop, output_of},
    kafka,
    postgres::Postgres,
};
use rdkafka::producer::BaseRecord;
use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// How a capture reaches Kafka.
#[derive(Clone, Copy)]
pub struct Capture {
    /// Each key and each value stands beside its schema.
    pub is_wrapped: bool,
    /// Now and then the last few events are sent again, as after a restart of the connector.
    pub repeats: bool,
}

impl Capture {
    /// Captures the tables of the publication `changes` whose names start with `source`. The rest of a table's name
    /// follows `topic` in the name of its own topic.
    pub fn start(self, postgres: &Postgres, topic: &str) -> KillOnDrop {
        let jars = String::from_utf8(output_of(&mut Command::new(format!("{ROOT}/scripts/test-tools")), b"")).unwrap();
        let mut java = Command::new("java");
        java.args(["-XX:TieredStopAtLevel=1", "-cp", &format!("{}/*", jars.trim())]);
        java.arg(format!("{ROOT}/integration-tests/support/Capture.java"));
        java.args([postgres.sql("SHOW port"), self.is_wrapped.to_string()]);
        let mut child = java.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let sender = kafka::Sender::new(&[]);
        let topic = topic.to_owned();
        std::thread::spawn(move || {
            let mut recent = Vec::new();
            for line in lines.map_while(Result::ok) {
                send(&sender, &topic, &line);
                if self.repeats {
                    recent.push(line);
                }
                if recent.len() == 100 {
                    for line in recent.drain(..).skip(80) {
                        send(&sender, &topic, &line);
                    }
                }
            }
        });
        KillOnDrop(child)
    }
}

fn send(sender: &kafka::Sender, topic: &str, line: &str) {
    let [destination, key, value] = Vec::from_iter(line.split('\t'))[..] else { panic!("it is no change: {line}") };
    let (_, suffix) = destination.split_once(".source").unwrap();
    let topic = format!("{topic}{suffix}");
    let record = BaseRecord::to(&topic).key(key.as_bytes());
    sender.send_record(if value == "null" { record } else { record.payload(value.as_bytes()) });
}
