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
    pub key: Option<&'a Proposed>,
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
            let is_id = words.last().is_some_and(|last| last.ends_with("id"));
            // In a small sample, even a good key may never repeat.
            let is_unique = field.distinct == field.present && (field.present > 20 || (is_id && hint.is_none()));
            let fits = field.ty == Type::String || (field.ty == Type::Int && (is_id || hint.is_some()));
            (fits && !is_unique && field.money_rank.is_none() && !["count", "total", "args"].contains(&&*field.name))
                .then_some((field.distinct == 1 && field.present > 20, hint.unwrap_or(KEYS.len()), field.distinct))
        };
        let key = common().filter(|field| rank(field).is_some()).min_by_key(rank);
        let bad_records = if proposal.fields.is_empty() { 0 } else { records - proposal.objects };
        Self { name, source, proposal, key, amount, bad_records }
    }

    pub fn topology(&self) -> String {
        let mut lines = vec![
            format!("# yaml-language-server: $schema={SCHEMA_FILE}"),
            format!("name: {}\n\nspouts:\n  input:\n    {}", quoted(self.name), self.source),
            if self.proposal.fields.is_empty() { "    format: text" } else { "    format: json\n    fields:" }
                .to_owned(),
        ];
        lines.extend(self.proposal.fields.iter().map(field));
        lines.push(match self.bad_records {
            0 => "    on_error: stop   # at a record that can't be read. Or skip, or {dead_letter: {file: {path: bad.jsonl}}}".to_owned(),
            _ => "    on_error:\n      dead_letter: {file: {path: bad.jsonl}}".to_owned(),
        });
        lines.push("\nstreams:\n  totals:\n    from: input\n    steps:".to_owned());
        lines.extend(self.key.map(|key| format!("      - group_by: [{}]", quoted(&key.name))));
        lines.push(
            "      - persistent_aggregate:\n          state: totals\n          fields:\n            count: count(*)"
                .to_owned(),
        );
        lines.extend(self.amount.map(|amount| format!("            total: sum({})", amount.name)));
        let sink_key = self.key.map(|key| format!(", key: [{}]", quoted(&key.name))).unwrap_or_default();
        lines.push(format!("    # to: {{kafka: {{topic: {}{sink_key}}}}}", self.name));
        let query_key = if self.key.is_some() { ", key: [args]" } else { "" };
        lines.push(format!("\nqueries:\n  totals:\n    steps:\n      - state_query: {{state: totals{query_key}}}\n"));
        lines.join("\n")
    }

    /// Its records are made up, so that no real one ends up in a repository.
    pub fn test(&self) -> String {
        let key = self.key.map(|key| (key, if key.ty == Type::Int { json!(1) } else { json!("a") }));
        let is_whole = self.amount.is_some_and(|amount| amount.ty == Type::Int);
        let record = |amount: Value| {
            let mut record = if self.proposal.fields.is_empty() { json!("a line") } else { json!({}) };
            for (field, value) in key.clone().into_iter().chain(self.amount.map(|field| (field, amount))) {
                *field.path.iter().fold(&mut record, |object, key| &mut object[key]) = value;
            }
            flow(&record)
        };
        let [first, second] = if is_whole { [json!(10), json!(20)] } else { [json!(0.1), json!(0.2)] }.map(record);
        let key =
            key.as_ref().map(|(key, value)| format!("{}: {}, ", quoted(&key.name), flow(value))).unwrap_or_default();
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
