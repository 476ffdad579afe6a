//! Debezium's own engine, capturing the changes of a real PostgreSQL or MariaDB.

use super::{
    helpers::{KillOnDrop, java},
    kafka,
    mariadb::MariaDb,
    postgres::Postgres,
};
use rdkafka::producer::BaseRecord;
use std::{
    io::{BufRead, BufReader},
    process::Stdio,
};

/// How a capture reaches Kafka.
#[derive(Clone, Copy, Default)]
pub struct Capture {
    /// Each key and each value stands beside its schema.
    pub is_wrapped: bool,
    /// Each value is only the row, and `__deleted` says whether it is gone.
    pub is_flattened: bool,
    /// Now and then the last few events are sent again, as after a restart of the connector.
    pub repeats: bool,
}

impl Capture {
    /// Captures the tables of the publication `changes` whose names start with `source`. The rest of a table's name
    /// follows `topic` in the name of its own topic.
    pub fn start(self, postgres: &Postgres, topic: &str) -> KillOnDrop {
        let settings = format!(
            "connector.class=io.debezium.connector.postgresql.PostgresConnector database.port={} database.user=tine \
             database.password=tine-password database.dbname=postgres plugin.name=pgoutput publication.name=changes \
             slot.name={} table.include.list=public.source.*",
            postgres.sql("SHOW port"),
            topic.replace('-', "_")
        );
        self.start_with(&settings, topic)
    }

    /// As [`Self::start`], for the tables of the database `shop`.
    pub fn start_on_mariadb(self, server: &MariaDb, topic: &str) -> KillOnDrop {
        let settings = format!(
            "connector.class=io.debezium.connector.mariadb.MariaDbConnector database.port={} database.user=root \
             database.password= database.server.id={} table.include.list=shop.source.* include.schema.changes=false \
             schema.history.internal=io.debezium.relational.history.MemorySchemaHistory",
            server.port,
            fastrand::u32(2..1 << 30)
        );
        self.start_with(&settings, topic)
    }

    fn start_with(self, settings: &str, topic: &str) -> KillOnDrop {
        let mut java = java("Capture.java");
        java.args(settings.split(' '));
        java.args(["topic.prefix=shop", &format!("converter.schemas.enable={}", self.is_wrapped)]);
        if self.is_flattened {
            java.args(["transforms=flat", "transforms.flat.type=io.debezium.transforms.ExtractNewRecordState"]);
            java.arg("transforms.flat.delete.tombstone.handling.mode=rewrite");
        }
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
