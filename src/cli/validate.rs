//! `tine validate`.

use super::{load::load_daemon, printer::Printer};
use crate::{
    base::{Error, Result, Warning},
    external::Transactionality,
    logical::{ChangeKind, LedgerKind, RelationFacts},
    plan::{Plan, StreamSummary},
    server::{Daemon, Settings},
    topology::Registry,
};
use std::path::PathBuf;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The topology's YAML file
    pub topology: PathBuf,
    /// Also check the brokers and topics, and say of each state: kept, new or incompatible
    #[arg(long)]
    connect: bool,
    /// Also print the plan: each operation with the properties of its rows, and then the stages
    #[arg(long)]
    plan: bool,
    /// Exit with status 2 if there is a warning
    #[arg(long)]
    strict: bool,
}

pub(super) async fn execute(arguments: &Arguments, settings: Settings, registry: &Registry) -> Result<()> {
    let daemon = load_daemon(&arguments.topology, settings, registry)?;
    let mut printer = Printer::new();
    let mut warnings = daemon.plan.warnings.certain.clone();
    match report(arguments, &daemon, &mut printer).await {
        Ok(of_connecting) => warnings.extend(of_connecting),
        Err(error) => return printer.finish(Err(error)),
    }
    printer.finish(Ok(()))?;
    for warning in &warnings {
        eprintln!("{warning}");
    }
    if arguments.strict && !warnings.is_empty() {
        return Err(Error::invalid("--strict allows no warning. Mend each, or name it in its stream's `allow`"));
    }
    Ok(())
}

/// Prints what the arguments ask for. Gives the warnings of `--connect`.
async fn report(arguments: &Arguments, daemon: &Daemon, printer: &mut Printer) -> Result<Vec<Warning>> {
    for line in describe(&daemon.plan) {
        printer.line(line)?;
    }
    if arguments.plan {
        printer.line("")?;
        for line in daemon.plan.explain() {
            printer.line(line)?;
        }
    }
    if arguments.connect {
        return daemon.survey(|line| printer.line(line)).await;
    }
    Ok(Vec::new())
}

fn describe(plan: &Plan) -> Vec<String> {
    let ledger = match plan.ledger {
        LedgerKind::Kafka => "kafka",
        LedgerKind::Local => "local",
    };
    let mut lines = vec![format!("{} is valid (ledger: {ledger})", plan.name)];
    for spout in &plan.spouts {
        let kind = match spout.factory.kind() {
            kind if kind.is_finite => "file",
            kind if kind.replays == Transactionality::Transactional => "transactional",
            _ => "opaque",
        };
        lines.push(format!("spout {} ({kind})\n  {}", spout.name, spout.fields));
    }
    for stream in &plan.streams {
        let guarantee = if stream.is_exactly_once { "exactly_once" } else { "at_least_once" };
        lines.push(match &stream.relation {
            Some(facts) => describe_relation(stream, facts, guarantee),
            None => format!("stream {} ({guarantee})\n  {}", stream.name, stream.fields),
        });
    }
    for (name, query) in &plan.queries {
        lines.push(format!("query {name}\n  {}", query.fields));
    }
    let is_of_relation =
        |state: &str| plan.streams.iter().any(|stream| stream.name == state && stream.relation.is_some());
    for state in plan.states.iter().filter(|state| !is_of_relation(&state.name)) {
        let key: Vec<&str> = state.key.names().collect();
        lines.push(format!("state {} (key: [{}])\n  {}", state.name, key.join(", "), state.summary));
    }
    if plan.targets.contains_key("stdout") {
        lines.push("note: after a crash, the stdout sink may print one batch again".to_owned());
    }
    lines
}

fn describe_relation(rows: &StreamSummary, facts: &RelationFacts, guarantee: &str) -> String {
    let kind = if facts.definition.is_some() { "view" } else { "table" };
    let key = rows.key.as_ref().map_or("no key".to_owned(), |key| format!("key: [{}]", key.join(", ")));
    let changes = if rows.changes == ChangeKind::Appends { "only appends" } else { "changes" };
    let stored = if facts.is_stored { "stored" } else { "not stored" };
    let keeps = if facts.keeps.is_empty() { "nothing".to_owned() } else { facts.keeps.join("; ") };
    let mut text =
        format!("{kind} {} ({guarantee}, {key}, {changes}, {stored})\n  {}\n  keeps {keeps}", rows.name, rows.fields);
    if let Some(cure) = facts.unbounded {
        text += &format!("\n  its state grows with every record. {cure}");
    }
    text
}
