//! The records that a case sends.

use super::script::millis;
use crate::{
    data::Origin,
    format::{Extras, Records},
    spec::{Node, Spec},
    topology::SpoutNode,
};
use std::collections::BTreeMap;

const METADATA: [&str; 6] = ["$key", "$value", "$topic", "$partition", "$timestamp", "$headers"];

#[derive(Clone)]
pub(super) struct Record {
    origin: Origin,
    /// `None` for a tombstone.
    payload: Option<String>,
    key: Option<String>,
    pub timestamp_ms: Option<i64>,
    headers: BTreeMap<String, String>,
}

/// Text is its own bytes, and anything else is JSON.
fn bytes(node: &Node) -> Option<String> {
    (!node.is_null()).then(|| node.text().map_or_else(|_| node.json_text(), str::to_owned))
}

/// A record may have keys that no field reads, so only a close likeness counts.
fn is_misspelling(key: &str, field: &str) -> bool {
    let [key, field] = [key, field].map(|name| name.to_lowercase().replace(['_', '-'], ""));
    let has_digits = || [&key, &field].iter().any(|name| name.contains(|c: char| c.is_ascii_digit()));
    key == field || (field.len() > 5 && !has_digits() && strsim::damerau_levenshtein(&key, &field) == 1)
}

impl Record {
    pub fn read(node: &Node, spout: &SpoutNode) -> Spec<Self> {
        if node.is_text() && spout.decoder.as_ref().is_some_and(|decoder| !decoder.format().is_json_or_text()) {
            return Err(
                node.fault("only JSON and text can be sent as they are. Write this record as a map of its fields")
            );
        }
        let origin = Origin {
            source: spout.factory.first_topic().map_or_else(|| spout.name.clone(), Into::into),
            partition: (!spout.factory.kind().is_finite).then_some(0),
        };
        let mut record = Self { origin, payload: bytes(node), key: None, timestamp_ms: None, headers: BTreeMap::new() };
        let (Ok(pairs), Some(decoder), false) = (node.pairs(), &spout.decoder, node.is_null()) else {
            return Ok(record);
        };
        let lacking =
            || decoder.fields.names().filter(|field| decoder.format().reads(field) && node.member(field).is_none());
        let (mut members, mut whole) = (Vec::new(), None);
        for pair @ (key, value) in pairs {
            match key.text()? {
                "$key" => record.key = bytes(value),
                "$value" => whole = Some(value),
                "line" if decoder.format().is_text() => whole = Some(value),
                "$topic" => record.origin.source = value.text()?.into(),
                "$partition" => record.origin.partition = Some(value.count()?.try_into().unwrap_or(i32::MAX)),
                "$timestamp" => record.timestamp_ms = Some(millis(value)?),
                "$headers" => {
                    let header = |(name, value): &(Node, Node)| Some((name.text().ok()?.to_owned(), bytes(value)?));
                    record.headers = value.pairs()?.iter().filter_map(header).collect();
                }
                name if name.starts_with('$') => return Err(key.unknown("key", METADATA)),
                name if let Some(from) = decoder.format().read_elsewhere(name) => {
                    return Err(
                        key.fault(format!("`{name}` is read from `{from}`. Send the record as its producer writes it"))
                    );
                }
                name if let Some(field) =
                    lacking().find(|field| !decoder.format().reads(name) && is_misspelling(name, field)) =>
                {
                    return Err(key.fault(format!("the spout reads no `{name}`. Did you mean `{field}`?")));
                }
                _ if decoder.format().is_text() => return Err(key.unknown("key", METADATA.into_iter().chain(["line"]))),
                _ => members.push(Node::member_text(pair)),
            }
        }
        record.payload = match whole {
            Some(whole) if !members.is_empty() => {
                return Err(whole.fault("this is the whole payload. Remove the other fields"));
            }
            Some(whole) => bytes(whole),
            None => Some(format!("{{{}}}", members.join(","))),
        };
        Ok(record)
    }

    /// Adds it to the last run, or to a new one.
    pub fn add_to(&self, runs: &mut Vec<Records>, index: usize, extras: &Extras) {
        if runs.last().is_none_or(|run| run.is_full() || run.origin != self.origin) {
            runs.push(Records::new(self.origin.clone()));
        }
        let Some(run) = runs.last_mut() else { return };
        // The lines of a file count from 1.
        run.push(index as i64 + i64::from(self.origin.partition.is_none()), self.payload.as_deref().map(str::as_bytes));
        run.keys.push(self.key.as_deref().map(str::as_bytes));
        run.timestamps_ms.push(self.timestamp_ms);
        extras.headers.iter().for_each(|name| run.headers.push(self.headers.get(name).map(String::as_bytes)));
    }
}
