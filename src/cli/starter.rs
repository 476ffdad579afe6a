//! The starter project that `tine init` writes: the text of a first topology and its test, for a sample of records.
//!
//! The topology counts records by a likely key, and adds up a likely amount. The test's records are made up, so that no
//! real one ends up in a repository.

use crate::{
    data::Type,
    format::{Proposal, Proposed, words},
};
use serde_json::{Value, json};

pub(super) const SCHEMA_FILE: &str = ".tine/topology.schema.json";
pub(super) const TEST_SCHEMA_FILE: &str = ".tine/test.schema.json";

/// The words for what people most often count by, the likeliest first.
const KEY_WORDS: [&str; 14] = [
    "merchant", "store", "shop", "seller", "account", "customer", "country", "category", "product", "page", "user",
    "type", "event", "status",
];
/// The names that the topology gives to fields of its own, and that a key therefore can't have.
const RESERVED_NAMES: [&str; 3] = ["count", "total", "args"];
/// Up to this many values say little about how often a field repeats.
const SMALL_SAMPLE: usize = 20;

/// The choices that make a starter project.
pub(super) struct Starter<'a> {
    /// The topology's name.
    name: &'a str,
    /// The spout's line of YAML that says where its records are.
    source: String,
    proposal: &'a Proposal,
    /// The fields to group by.
    pub keys: Vec<&'a Proposed>,
    /// The field to add up.
    pub amount: Option<&'a Proposed>,
    /// How many records of the sample the spout would not be able to read.
    pub bad_records: usize,
}

impl<'a> Starter<'a> {
    /// Makes the choices for a sample of so many `records`. With no proposed fields, the job counts lines of text.
    pub fn new(name: &'a str, source: String, proposal: &'a Proposal, records: usize) -> Self {
        let amount = common_fields(proposal)
            .filter(|field| field.money_rank.is_some())
            .min_by_key(|field| (field.money_rank, field.path.len()));
        let mut keys = Vec::new();
        if let Some(key) = common_fields(proposal).filter(|field| can_be_key(field)).min_by_key(|field| key_rank(field))
        {
            keys.push(key);
        }
        // Amounts in different currencies don't add up, so the currency is part of the key.
        if amount.is_some()
            && let Some(currency) = common_fields(proposal).find(|field| is_currency(field))
            && currency.distinct > 1
            && keys.iter().all(|key| key.name != currency.name)
        {
            keys.push(currency);
        }
        let bad_records = if proposal.fields.is_empty() { 0 } else { records - proposal.objects };
        Self { name, source, proposal, keys, amount, bad_records }
    }

    /// The text of `job.yaml`.
    pub fn topology(&self) -> String {
        let name = quoted(self.name);
        let spout = self.spout_lines().join("\n");
        let stream = self.stream_lines().join("\n");
        let lookup = self.lookup();
        format!(
            "# yaml-language-server: $schema={SCHEMA_FILE}
name: {name}

spouts:
  input:
{spout}

streams:
  totals:
    from: input
    steps:
{stream}

queries:
  totals:
    steps:
      - {lookup}
"
        )
    }

    fn spout_lines(&self) -> Vec<String> {
        let mut lines = vec![format!("    {}", self.source)];
        if self.proposal.fields.is_empty() {
            lines.push("    format: text".to_owned());
        } else {
            lines.push("    format: json\n    fields:".to_owned());
            lines.extend(self.proposal.fields.iter().map(field_line));
        }
        if let Some(time) = self.time_field() {
            lines.push(format!(
                "    # event_time: {{field: {}, delay: 1m}}   # without it, windows and ttl go by the clock",
                time.name
            ));
        }
        let on_error = if self.bad_records == 0 {
            "    on_error: stop   # at a record that can't be read. Or skip, or {dead_letter: {file: {path: bad.jsonl}}}"
        } else {
            "    on_error:\n      dead_letter: {file: {path: bad.jsonl}}"
        };
        lines.push(on_error.to_owned());
        lines
    }

    fn stream_lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        let mut sink_key = String::new();
        if !self.keys.is_empty() {
            let keys = Vec::from_iter(self.keys.iter().map(|key| quoted(&key.name))).join(", ");
            lines.push(format!("      - group_by: [{keys}]"));
            sink_key = format!(", key: [{keys}]");
        }
        lines.push("      - persistent_aggregate:".to_owned());
        lines.push("          state: totals".to_owned());
        lines.push("          fields:".to_owned());
        lines.push("            count: count(*)".to_owned());
        if let Some(amount) = self.amount {
            lines.push(format!("            total: sum({})", amount.name));
        }
        lines.push(format!("    # to: {{kafka: {{topic: out-{}{sink_key}}}}}   # create the topic first", self.name));
        lines
    }

    /// The query's steps. A query's `args` is one value, so with several keys it scans for a match of the first.
    fn lookup(&self) -> String {
        match &self.keys[..] {
            [] => "state_query: {state: totals}".to_owned(),
            [_] => "state_query: {state: totals, key: [args]}".to_owned(),
            [first, ..] => {
                format!("state_scan: {{state: totals}}\n      - filter: CAST(\"{}\" AS TEXT) = args", first.name)
            }
        }
    }

    /// The text of `job.test.yaml`: two records of one key, with a crash between them.
    pub fn test(&self) -> String {
        let first = self.test_record(1);
        let second = self.test_record(2);
        let mut key = String::new();
        for field in &self.keys {
            key += &format!("{}: {}, ", quoted(&field.name), flow_style(&made_up(field, 1)));
        }
        let total = match self.amount {
            None => "",
            Some(amount) if amount.ty == Type::Int => ", total: 30",
            Some(_) => ", total: 0.30",
        };
        format!(
            "# yaml-language-server: $schema={TEST_SCHEMA_FILE}
topology: job.yaml
cases:
  - name: each record counts once, across a crash
    steps:
      - send: {{input: [{first}]}}
      - crash
      - send: {{input: [{second}]}}
      - expect_state: {{totals: [{{{key}count: 2{total}}}]}}
"
        )
    }

    /// A made-up record as YAML. It has an id and a time too, for steps that the user may add.
    fn test_record(&self, number: u8) -> String {
        let mut record = if self.proposal.fields.is_empty() { json!("a line") } else { json!({}) };
        for key in &self.keys {
            set_field(&mut record, key, made_up(key, 1));
        }
        if let Some(id) = self.id_field() {
            set_field(&mut record, id, made_up(id, number));
        }
        if let Some(time) = self.time_field() {
            set_field(&mut record, time, json!(format!("2025-03-01T10:00:0{number}Z")));
        }
        if let Some(amount) = self.amount {
            let value = if amount.ty == Type::Int { json!(10 * number) } else { json!(f64::from(number) / 10.0) };
            set_field(&mut record, amount, value);
        }
        flow_style(&record)
    }

    /// The first timestamp that every record has.
    fn time_field(&self) -> Option<&'a Proposed> {
        self.proposal.fields.iter().find(|field| field.ty == Type::Timestamp && field.present == self.proposal.objects)
    }

    /// The first field that seems to identify a record, and is not a key.
    fn id_field(&self) -> Option<&'a Proposed> {
        self.proposal.fields.iter().find(|field| {
            let is_mostly_unique = field.distinct * 2 > field.present;
            let is_key = self.keys.iter().any(|key| key.name == field.name);
            is_named_as_id(field) && is_mostly_unique && matches!(field.ty, Type::Int | Type::String) && !is_key
        })
    }
}

/// The fields that more than half of the records have.
fn common_fields(proposal: &Proposal) -> impl Iterator<Item = &Proposed> {
    proposal.fields.iter().filter(|field| 2 * field.present > proposal.objects)
}

/// How good a key a field would make. The least is the best, and the fields are compared in their order here.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct KeyRank {
    is_constant: bool,
    /// The place of its name in [`KEY_WORDS`], or past the end.
    word: usize,
    distinct: usize,
}

fn key_rank(field: &Proposed) -> KeyRank {
    KeyRank {
        is_constant: field.distinct == 1 && field.present > SMALL_SAMPLE,
        word: key_word(field).unwrap_or(KEY_WORDS.len()),
        distinct: field.distinct,
    }
}

/// The index of the first of [`KEY_WORDS`] that the field's name has.
fn key_word(field: &Proposed) -> Option<usize> {
    let words = words(&field.name);
    KEY_WORDS.iter().position(|key| words.iter().any(|word| word == key))
}

fn can_be_key(field: &Proposed) -> bool {
    let has_key_word = key_word(field).is_some();
    let is_id = is_named_as_id(field);
    // In a small sample, even a good key may never repeat, so there the name must suggest an id too.
    let is_unique = field.distinct == field.present && (field.present > SMALL_SAMPLE || (is_id && !has_key_word));
    let has_key_type = field.ty == Type::String || (field.ty == Type::Int && (is_id || has_key_word));
    has_key_type && !is_unique && field.money_rank.is_none() && !RESERVED_NAMES.contains(&field.name.as_str())
}

fn is_named_as_id(field: &Proposed) -> bool {
    words(&field.name).last().is_some_and(|last| ["id", "uuid", "guid"].contains(&last.as_str()))
}

fn is_currency(field: &Proposed) -> bool {
    field.ty == Type::String && words(&field.name).iter().any(|word| word == "currency")
}

/// A value for a key or an id, which differs with `number`.
fn made_up(field: &Proposed, number: u8) -> Value {
    if field.ty == Type::Int { json!(number) } else { json!(format!("a{number}")) }
}

/// Puts a value at the field's path in a record, and makes the objects on the way.
fn set_field(record: &mut Value, field: &Proposed, value: Value) {
    let mut place = record;
    for key in &field.path {
        place = &mut place[key];
    }
    *place = value;
}

/// A field's line under the spout's `fields`.
fn field_line(field: &Proposed) -> String {
    let mut options = Vec::new();
    if field.from() != field.name {
        options.push(format!("from: {}", quoted(&field.from())));
    }
    if let Some(unit) = field.unit {
        options.push(format!("unit: {unit}"));
    }
    if field.rounds {
        options.push("round: true".to_owned());
    }
    let name = quoted(&field.name);
    let ty = field.ty.to_string();
    if options.is_empty() {
        format!("      {name}: {ty}")
    } else {
        format!("      {name}: {{type: {}, {}}}", quoted(&ty), options.join(", "))
    }
}

/// A value on one line, in YAML's flow style.
fn flow_style(value: &Value) -> String {
    match value {
        Value::Object(members) => {
            let mut pairs = Vec::new();
            for (key, value) in members {
                // Variables are not filled into keys, so a key's `${` must not be escaped.
                pairs.push(format!("{}: {}", quoted(key).replace("$${", "${"), flow_style(value)));
            }
            format!("{{{}}}", pairs.join(", "))
        }
        Value::String(text) => quoted(text),
        other => other.to_string(),
    }
}

/// Text as a YAML value that reads back the same, with no `${…}` filled in.
pub(super) fn quoted(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
        && !["null", "true", "false"].contains(&text.to_lowercase().as_str());
    if is_plain { text.to_owned() } else { Value::from(text).to_string().replace("${", "$${") }
}
