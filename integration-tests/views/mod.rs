//! Tables and views, through the real binary.

mod bank;
mod cdc;
mod edits;
mod meanings;
mod sinks;
mod tables;
mod time;
mod tpch;

use crate::support::{Project, kafka, values_only};
use rdkafka::producer::BaseRecord;
use std::collections::BTreeMap;

/// Sends records with keys, each to its key's partition. An empty payload stands for a tombstone.
fn send_keyed(topic: &str, records: &[(impl AsRef<[u8]>, impl AsRef<[u8]>)]) {
    let sender = kafka::Sender::new(&[]);
    for (key, payload) in records {
        let record = BaseRecord::to(topic).key(key.as_ref());
        sender.send_record(if payload.as_ref().is_empty() { record } else { record.payload(payload.as_ref()) });
    }
    sender.flush();
}

/// What a compacted topic would keep of these records: by key, the last payload.
fn compacted(records: Vec<kafka::Record>) -> BTreeMap<String, String> {
    let text = |bytes| String::from_utf8(bytes).unwrap();
    let mut rows = BTreeMap::new();
    for kafka::Record { key, payload, .. } in records {
        match payload {
            Some(payload) => rows.insert(text(key.unwrap()), text(payload)),
            None => rows.remove(&text(key.unwrap())),
        };
    }
    rows
}

/// The values of a state's rows.
fn dump(project: &Project, state: &str) -> String {
    values_only(&project.tine(&format!("state dump job.yaml {state}")).succeeds())
}
