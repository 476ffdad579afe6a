//! The text of a first topology and its test, for a sample of records.

use crate::{
    data::Type,
    format::{Proposal, Proposed, words},
};
use serde_json::{Value, json};

pub(super) const SCHEMA_FILE: &str = ".tine/topology.schema.json";
pub(super) const TEST_SCHEMA_FILE: &str = ".tine/test.schema.json";

/// What people most often count by.
const KEYS: [&str; 14] = [
    "merchant", "store", "shop", "seller", "account", "customer", "country", "category", "product", "page", "user",
    "type", "event", "status",
];

pub(super) struct Starter<'a> {
    name: &'a str,
    /// The spout's line of YAML that says where its records are.
    source: String,
    proposal: &'a Proposal,
    pub keys: Vec<&'a Proposed>,
    pub amount: Option<&'a Proposed>,
    pub bad_records: usize,
}

/// As a YAML value in which no `${…}` is filled in.
pub(super) fn quoted(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
        && !["null", "true", "false"].contains(&&*text.to_lowercase());
    if is_plain { text.to_owned() } else { Value::from(text).to_string().replace("${", "$${") }
}

impl<'a> Starter<'a> {
    /// With no fields, it counts lines of text.
    pub fn new(name: &'a str, source: String, proposal: &'a Proposal, records: usize) -> Self {
        let common = || proposal.fields.iter().filter(|field| 2 * field.present > proposal.objects);
        let amount = common()
            .filter(|field| field.money_rank.is_some())
            .min_by_key(|field| (field.money_rank, field.path.len()));
        let rank = |field: &&Proposed| {
            let words = words(&field.name);
            let hint = KEYS.iter().position(|key| words.iter().any(|word| word == key));
            let is_id = is_id(&field.name);
            // In a small sample, even a good key may never repeat.
            let is_unique = field.distinct == field.present && (field.present > 20 || (is_id && hint.is_none()));
            let fits = field.ty == Type::String || (field.ty == Type::Int && (is_id || hint.is_some()));
            (fits && !is_unique && field.money_rank.is_none() && !["count", "total", "args"].contains(&&*field.name))
                .then_some((field.distinct == 1 && field.present > 20, hint.unwrap_or(KEYS.len()), field.distinct))
        };
        let mut keys = Vec::from_iter(common().filter(|field| rank(field).is_some()).min_by_key(rank));
        // Amounts in different currencies don't add up.
        let is_currency =
            |field: &&Proposed| field.ty == Type::String && words(&field.name).iter().any(|word| word == "currency");
        keys.extend(
            common().find(is_currency).filter(|field| {
                amount.is_some() && field.distinct > 1 && keys.iter().all(|key| key.name != field.name)
            }),
        );
        let bad_records = if proposal.fields.is_empty() { 0 } else { records - proposal.objects };
        Self { name, source, proposal, keys, amount, bad_records }
    }

    pub fn topology(&self) -> String {
        let mut lines = vec![
            format!("# yaml-language-server: $schema={SCHEMA_FILE}"),
            format!("name: {}\n\nspouts:\n  input:\n    {}", quoted(self.name), self.source),
            if self.proposal.fields.is_empty() { "    format: text" } else { "    format: json\n    fields:" }
                .to_owned(),
        ];
        lines.extend(self.proposal.fields.iter().map(field));
        let hint = |time: &Proposed| {
            format!(
                "    # event_time: {{field: {}, delay: 1m}}   # without it, windows and ttl go by the clock",
                time.name
            )
        };
        lines.extend(self.time().map(hint));
        lines.push(match self.bad_records {
            0 => "    on_error: stop   # at a record that can't be read. Or skip, or {dead_letter: {file: {path: bad.jsonl}}}".to_owned(),
            _ => "    on_error:\n      dead_letter: {file: {path: bad.jsonl}}".to_owned(),
        });
        lines.push("\nstreams:\n  totals:\n    from: input\n    steps:".to_owned());
        let keys = Vec::from_iter(self.keys.iter().map(|key| quoted(&key.name))).join(", ");
        lines.extend((!keys.is_empty()).then(|| format!("      - group_by: [{keys}]")));
        lines.push(
            "      - persistent_aggregate:\n          state: totals\n          fields:\n            count: count(*)"
                .to_owned(),
        );
        lines.extend(self.amount.map(|amount| format!("            total: sum({})", amount.name)));
        let sink_key = if keys.is_empty() { keys } else { format!(", key: [{keys}]") };
        lines.push(format!("    # to: {{kafka: {{topic: out-{}{sink_key}}}}}   # create the topic first", self.name));
        let lookup = match &self.keys[..] {
            [] => "state_query: {state: totals}".to_owned(),
            [_] => "state_query: {state: totals, key: [args]}".to_owned(),
            [first, ..] => {
                format!("state_scan: {{state: totals}}\n      - filter: CAST(\"{}\" AS TEXT) = args", first.name)
            }
        };
        lines.push(format!("\nqueries:\n  totals:\n    steps:\n      - {lookup}\n"));
        lines.join("\n")
    }

    fn time(&self) -> Option<&'a Proposed> {
        self.proposal.fields.iter().find(|field| field.ty == Type::Timestamp && field.present == self.proposal.objects)
    }

    /// Its records are made up, so that no real one ends up in a repository. They have an id and a time, for steps to come.
    pub fn test(&self) -> String {
        let sample = |field: &Proposed, number: u8| {
            if field.ty == Type::Int { json!(number) } else { json!(format!("a{number}")) }
        };
        let is_id = |field: &&Proposed| {
            let is_key = self.keys.iter().any(|key| key.name == field.name);
            is_id(&field.name)
                && field.distinct * 2 > field.present
                && matches!(field.ty, Type::Int | Type::String)
                && !is_key
        };
        let is_whole = self.amount.is_some_and(|amount| amount.ty == Type::Int);
        let record =
            |number: u8| {
                let mut values = Vec::from_iter(self.keys.iter().map(|&key| (key, sample(key, 1))));
                values.extend(self.proposal.fields.iter().find(is_id).map(|id| (id, sample(id, number))));
                values.extend(self.time().map(|time| (time, json!(format!("2025-03-01T10:00:0{number}Z")))));
                values.extend(self.amount.map(|amount| {
                    (amount, if is_whole { json!(10 * number) } else { json!(f64::from(number) / 10.0) })
                }));
                let mut record = if self.proposal.fields.is_empty() { json!("a line") } else { json!({}) };
                for (field, value) in values {
                    *field.path.iter().fold(&mut record, |object, key| &mut object[key]) = value;
                }
                flow(&record)
            };
        let [first, second] = [1, 2].map(record);
        let key = String::from_iter(
            self.keys.iter().map(|key| format!("{}: {}, ", quoted(&key.name), flow(&sample(key, 1)))),
        );
        let total = self.amount.map_or("", |_| if is_whole { ", total: 30" } else { ", total: 0.30" });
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
}

fn is_id(name: &str) -> bool {
    words(name).last().is_some_and(|last| ["id", "uuid", "guid"].contains(&&**last))
}

fn field(field: &Proposed) -> String {
    let mut options = Vec::from_iter((field.from() != field.name).then(|| format!("from: {}", quoted(&field.from()))));
    options.extend(field.unit.map(|unit| format!("unit: {unit}")));
    options.extend(field.rounds.then(|| "round: true".to_owned()));
    let (name, ty) = (quoted(&field.name), field.ty.to_string());
    if options.is_empty() {
        format!("      {name}: {ty}")
    } else {
        format!("      {name}: {{type: {}, {}}}", quoted(&ty), options.join(", "))
    }
}

fn flow(value: &Value) -> String {
    // Variables are not filled into keys.
    let member = |(key, value): (&String, _)| format!("{}: {}", quoted(key).replace("$${", "${"), flow(value));
    match value {
        Value::Object(members) => format!("{{{}}}", Vec::from_iter(members.iter().map(member)).join(", ")),
        Value::String(text) => quoted(text),
        other => other.to_string(),
    }
}
