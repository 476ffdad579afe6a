//! The records that a case sends.
//!
//! A record in a test file is text, which is sent as it is, or a map, which is sent as JSON. A map's keys that start
//! with `$` give what Kafka would carry beside the payload.

use crate::{
    data::{Origin, put_header},
    format::{Decoder, Records, parse_timestamp},
    runtime::SpoutNode,
    spec::{Node, Spec},
};

const METADATA: [&str; 6] = ["$key", "$value", "$topic", "$partition", "$timestamp", "$headers"];

/// A record as a spout would have read it, before it is decoded.
#[derive(Clone)]
pub(super) struct Record {
    origin: Origin,
    /// `None` for a tombstone.
    payload: Option<String>,
    key: Option<String>,
    /// If the file gives none, the harness fills in the time at which it sends the record.
    pub timestamp_ms: Option<i64>,
    /// They are packed.
    headers: Vec<u8>,
}

impl Record {
    pub fn read(node: &Node, spout: &SpoutNode) -> Spec<Self> {
        if node.is_text() && spout.decoder.as_ref().is_some_and(|decoder| !decoder.format().is_json_or_text()) {
            let message = "only JSON and text can be sent as they are. Write this record as a map of its fields";
            return Err(node.fault(message));
        }
        let origin = default_origin(spout);
        let mut record = Self { origin, payload: bytes(node), key: None, timestamp_ms: None, headers: Vec::new() };
        if let Some(decoder) = &spout.decoder
            && !node.is_null()
            && let Ok(pairs) = node.pairs()
        {
            record.read_map(node, pairs, decoder)?;
        }
        Ok(record)
    }

    /// A record of a spout's first partition. With no payload, it is a tombstone.
    #[cfg(test)]
    pub fn keyed(spout: &SpoutNode, key: String, payload: Option<String>) -> Self {
        Self { origin: default_origin(spout), payload, key: Some(key), timestamp_ms: None, headers: Vec::new() }
    }

    /// Takes the metadata out of a record that is written as a map, and makes the payload from the rest.
    fn read_map(&mut self, node: &Node, pairs: &[(Node, Node)], decoder: &Decoder) -> Spec<()> {
        let mut members = Vec::new();
        let mut whole_payload = None;
        for pair in pairs {
            let (key, value) = pair;
            match key.text()? {
                "$key" => self.key = bytes(value),
                "$value" => whole_payload = Some(value),
                "line" if decoder.format().is_text() => whole_payload = Some(value),
                "$topic" => self.origin.source = value.text()?.into(),
                "$partition" => self.origin.partition = Some(value.count()?.try_into().unwrap_or(i32::MAX)),
                "$timestamp" => self.timestamp_ms = Some(timestamp_ms(value)?),
                "$headers" => self.headers = read_headers(value)?,
                name if name.starts_with('$') => return Err(key.unknown("key", METADATA)),
                _ => {
                    check_payload_key(key, node, decoder)?;
                    members.push(Node::member_text(pair));
                }
            }
        }
        self.payload = match whole_payload {
            Some(whole) if !members.is_empty() => {
                return Err(whole.fault("this is the whole payload. Remove the other fields"));
            }
            Some(whole) => bytes(whole),
            None => Some(format!("{{{}}}", members.join(","))),
        };
        Ok(())
    }

    /// Appends the record to the last run, or to a new one if that is full or has another origin. `index` counts the
    /// records that its spout was sent before it.
    pub fn add_to(&self, runs: &mut Vec<Records>, index: usize) {
        if runs.last().is_none_or(|run| run.is_full() || run.origin != self.origin) {
            runs.push(Records::new(self.origin.clone()));
        }
        let run = runs.last_mut().expect("there is a run by now");
        // Kafka's offsets count from 0, and the lines of a file from 1.
        let first_offset = if self.origin.partition.is_some() { 0 } else { 1 };
        run.push(first_offset + index as i64, self.payload.as_deref().map(str::as_bytes));
        run.keys.push(self.key.as_deref().map(str::as_bytes));
        run.timestamps_ms.push(self.timestamp_ms);
        run.headers.push(Some(&self.headers));
    }
}

/// Partition 0 of a Kafka spout's first topic. A spout with no topic lends its own name, and files have no partition.
fn default_origin(spout: &SpoutNode) -> Origin {
    let source = match spout.factory.first_topic() {
        Some(topic) => topic.into(),
        None => spout.name.clone(),
    };
    let partition = if spout.factory.kind().is_finite { None } else { Some(0) };
    Origin { source, partition }
}

/// The bytes that a value stands for: text is its own bytes, null is none, and anything else is JSON.
fn bytes(node: &Node) -> Option<String> {
    if node.is_null() {
        return None;
    }
    match node.text() {
        Ok(text) => Some(text.to_owned()),
        Err(_) => Some(node.json_text()),
    }
}

/// Reads a timestamp as milliseconds since 1970.
pub(super) fn timestamp_ms(node: &Node) -> Spec<i64> {
    match parse_timestamp(node.text()?) {
        Some(micros) => Ok(micros / 1000),
        None => Err(node.fault("expected a timestamp such as 2025-03-01T10:00:00Z")),
    }
}

fn read_headers(node: &Node) -> Spec<Vec<u8>> {
    let mut packed = Vec::new();
    for (name, value) in node.pairs()? {
        put_header(&mut packed, name.text()?.as_bytes(), bytes(value).as_deref().map(str::as_bytes));
    }
    Ok(packed)
}

/// Refuses a key of `record` that was most likely meant for a field, but that the spout would not read.
fn check_payload_key(key: &Node, record: &Node, decoder: &Decoder) -> Spec<()> {
    let name = key.text()?;
    let format = decoder.format();
    if let Some(from) = format.read_elsewhere(name) {
        return Err(key.fault(format!("`{name}` is read from `{from}`. Send the record as its producer writes it")));
    }
    if !format.reads(name) {
        let mut lacking = decoder.fields.names().filter(|field| format.reads(field) && record.member(field).is_none());
        if let Some(field) = lacking.find(|field| is_misspelling(name, field)) {
            return Err(key.fault(format!("the spout reads no `{name}`. Did you mean `{field}`?")));
        }
    }
    if format.is_text() {
        return Err(key.unknown("key", METADATA.into_iter().chain(["line"])));
    }
    Ok(())
}

/// A record may have keys that no field reads, so only a close likeness counts as a misspelling.
fn is_misspelling(key: &str, field: &str) -> bool {
    let key = normalized(key);
    let field = normalized(field);
    if key == field {
        return true;
    }
    // Short names, and numbered ones such as `address1` and `address2`, often differ by one character on purpose.
    let has_digit = |name: &str| name.contains(|c: char| c.is_ascii_digit());
    field.len() > 5 && !has_digit(&key) && !has_digit(&field) && strsim::damerau_levenshtein(&key, &field) == 1
}

/// A name without its case and separators.
fn normalized(name: &str) -> String {
    name.to_lowercase().replace(['_', '-'], "")
}
