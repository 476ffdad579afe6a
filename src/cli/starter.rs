//! The starter project that `tine init` writes: the text of a first topology and its test, for a sample of records.
//!
//! The topology counts records by a likely key, and adds up a likely amount. For CDC it does so in a view of a table. The
//! test's records are made up, so that no real one ends up in a repository.

use crate::{
    data::Type,
    format::{Proposal, Proposed, SampledSpout, words},
};
use serde_json::{Value, json};

pub(super) const SCHEMA_FILE: &str = ".tine/topology.schema.json";
pub(super) const TEST_SCHEMA_FILE: &str = ".tine/test.schema.json";

/// The words for what people most often count by, the likeliest first.
const KEY_WORDS: [&str; 14] = [
    "merchant", "store", "shop", "seller", "account", "customer", "country", "category", "product", "page", "user",
    "type", "event", "status",
];
/// The words for a field that tells one kind of record from another, whose amounts may not belong in one sum.
const KIND_WORDS: [&str; 16] = [
    "type",
    "kind",
    "status",
    "state",
    "event",
    "action",
    "operation",
    "outcome",
    "result",
    "direction",
    "object",
    "refunded",
    "paid",
    "success",
    "failed",
    "cancelled",
];
const MAX_KINDS: usize = 3;
/// The column by which a flattened change event says that it is a delete.
const DELETED: &str = "__deleted";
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
    pub spout: &'a SampledSpout,
    proposal: &'a Proposal,
    /// The fields to group by.
    pub keys: Vec<&'a Proposed>,
    /// Those of them that tell kinds of record apart.
    pub kinds: Vec<&'a Proposed>,
    /// The field to add up.
    pub amount: Option<&'a Proposed>,
    /// It has fields only if the spout is a table.
    pub primary_key: Vec<&'a Proposed>,
}

impl<'a> Starter<'a> {
    /// Makes the choices for a sample. With no proposed fields, the job counts lines of text.
    pub fn new(name: &'a str, source: String, spout: &'a SampledSpout) -> Self {
        let proposal = &spout.proposal;
        let field_of =
            |column: &String| proposal.fields.iter().find(|field| field.path == std::slice::from_ref(column));
        let primary_key: Vec<_> = spout.key_columns.iter().map(field_of).collect::<Option<_>>().unwrap_or_default();
        let amount = common_fields(proposal)
            .filter(|field| field.money_rank.is_some())
            .min_by_key(|field| (field.money_rank, field.path.len()));
        let mut keys = Vec::new();
        let is_whole_key = |field: &Proposed| matches!(primary_key[..], [only] if only.name == field.name);
        let possible_keys = common_fields(proposal).filter(|field| can_be_key(field) && !is_whole_key(field));
        keys.extend(possible_keys.min_by_key(|field| key_rank(field)));
        // Amounts in different currencies don't add up, so the currency is part of the key.
        if amount.is_some()
            && let Some(currency) = common_fields(proposal).find(|field| is_currency(field))
            && currency.distinct > 1
            && keys.iter().all(|key| key.name != currency.name)
        {
            keys.push(currency);
        }
        let mut kinds = Vec::new();
        if amount.is_some() {
            kinds.extend(common_fields(proposal).filter(|field| is_kind(field)).take(MAX_KINDS));
        }
        for &kind in &kinds {
            if keys.iter().all(|key| key.name != kind.name) {
                keys.push(kind);
            }
        }
        Self { name, source, spout, proposal, keys, kinds, amount, primary_key }
    }

    /// The text of `job.yaml`.
    pub fn topology(&self) -> String {
        let name = quoted(self.name);
        let spout = self.spout_lines().join("\n");
        let totals = if self.primary_key.is_empty() { self.stream_lines() } else { self.view_lines() }.join("\n");
        let lookup = self.lookup();
        format!(
            "# yaml-language-server: $schema={SCHEMA_FILE}
# This job is a draft. Check its fields and types, and which records belong in the totals.
name: {name}

spouts:
  input:
{spout}

{totals}

queries:
  totals:
    steps:
      - {lookup}
"
        )
    }

    fn spout_lines(&self) -> Vec<String> {
        let mut lines = vec![format!("    {}", self.source), format!("    format: {}", self.spout.format)];
        lines.extend(self.spout.key_format.iter().map(|format| format!("    key_format: {format}")));
        lines.extend(self.spout.envelope.iter().map(|envelope| format!("    envelope: {envelope}")));
        if !self.primary_key.is_empty() {
            lines.push(format!("    primary_key: [{}]", names(&self.primary_key, quoted)));
            if self.proposal.fields.iter().any(|field| field.name == DELETED) {
                lines.push(format!("    delete_when: CAST({DELETED} AS boolean)"));
            }
        }
        if !self.proposal.fields.is_empty() {
            lines.push("    fields:".to_owned());
            lines.extend(self.proposal.fields.iter().map(field_line));
        }
        if let Some(time) = self.time_field() {
            lines.push(format!(
                "    # event_time: {{field: {}, delay: 1m}}   # without it, windows and ttl go by the clock",
                time.name
            ));
        }
        let on_error = if self.spout.bad_records == 0 {
            "    on_error: stop   # at a record that can't be read. Or skip, or {dead_letter: {file: {path: bad.jsonl}}}"
        } else {
            "    on_error:\n      dead_letter: {file: {path: bad.jsonl}}"
        };
        lines.push(on_error.to_owned());
        lines
    }

    fn stream_lines(&self) -> Vec<String> {
        let mut lines = vec!["streams:\n  totals:\n    from: input\n    steps:".to_owned()];
        let mut sink_key = String::new();
        if !self.keys.is_empty() {
            let keys = names(&self.keys, quoted);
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

    fn view_lines(&self) -> Vec<String> {
        let keys = names(&self.keys, sql_name);
        let total = self.amount.map(|amount| format!("sum({}) AS total", sql_name(&amount.name)));
        let columns =
            self.keys.iter().map(|key| sql_name(&key.name)).chain(["count(*) AS count".to_owned()]).chain(total);
        let mut lines = vec![
            "views:\n  totals:\n    sql: |".to_owned(),
            format!("      SELECT {}", Vec::from_iter(columns).join(", ")),
            "      FROM input".to_owned(),
        ];
        if !keys.is_empty() {
            lines.push(format!("      GROUP BY {keys}"));
        }
        lines.push(format!("    # to: {{kafka: {{topic: out-{}}}}}   # create the topic first", self.name));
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
        for part in self.primary_key.iter().filter(|part| self.keys.iter().all(|key| key.name != part.name)) {
            set_field(&mut record, part, made_up(part, number));
        }
        if let Some(time) = self.time_field() {
            set_field(&mut record, time, json!(format!("2025-03-01T10:00:0{number}Z")));
        }
        if let Some(amount) = self.amount {
            let value = if amount.ty == Type::Int { json!(10 * number) } else { json!(f64::from(number) / 10.0) };
            set_field(&mut record, amount, value);
        }
        if self.spout.envelope == Some("debezium") {
            record = json!({"op": "c", "after": record});
        }
        flow_style(&record)
    }

    /// The first timestamp that every record has. A table has no event time.
    fn time_field(&self) -> Option<&'a Proposed> {
        if !self.primary_key.is_empty() {
            return None;
        }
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
    has_key_type && !is_unique && field.money_rank.is_none() && !is_reserved(field)
}

/// Debezium's own columns start with two underscores.
fn is_reserved(field: &Proposed) -> bool {
    RESERVED_NAMES.contains(&field.name.as_str()) || field.name.starts_with("__")
}

fn is_kind(field: &Proposed) -> bool {
    let is_named_so = words(&field.name).last().is_some_and(|last| KIND_WORDS.contains(&last.as_str()));
    is_named_so && field.few_values.len() > 1 && !is_reserved(field)
}

fn names(fields: &[&Proposed], spell: fn(&str) -> String) -> String {
    Vec::from_iter(fields.iter().map(|field| spell(&field.name))).join(", ")
}

/// A column may be named as a word of SQL is, so it is always in quotes.
fn sql_name(name: &str) -> String {
    format!("\"{name}\"")
}

fn is_named_as_id(field: &Proposed) -> bool {
    words(&field.name).last().is_some_and(|last| ["id", "uuid", "guid"].contains(&last.as_str()))
}

fn is_currency(field: &Proposed) -> bool {
    field.ty == Type::String && words(&field.name).iter().any(|word| word == "currency")
}

/// A value for a key or an id, which differs with `number`.
fn made_up(field: &Proposed, number: u8) -> Value {
    match field.ty {
        Type::Bool => json!(number == 1),
        Type::Int | Type::Float | Type::Decimal(..) => json!(number),
        Type::Date | Type::Timestamp => json!(format!("2025-03-0{number}")),
        Type::Bytes => json!(format!("AAA{number}")),
        _ => json!(format!("a{number}")),
    }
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
