//! `tine validate`.

use super::printer::Printer;
use crate::{
    base::Result,
    external::Transactionality,
    plan::Plan,
    runtime::Holds,
    server::Settings,
    topology::{LedgerKind, Registry},
};
use std::path::PathBuf;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The topology's YAML file
    pub topology: PathBuf,
    /// Also check the brokers and topics, and say of each state: kept, new or incompatible
    #[arg(long)]
    connect: bool,
}

pub(super) async fn execute(arguments: &Arguments, settings: Settings, registry: &Registry) -> Result<()> {
    let daemon = super::load::load_daemon(&arguments.topology, settings, registry)?;
    let mut printer = Printer::new();
    let mut outcome = describe(&daemon.plan).into_iter().try_for_each(|line| printer.line(line)).map(|()| Vec::new());
    if arguments.connect && outcome.is_ok() {
        outcome = daemon.survey(|line| printer.line(line)).await;
    }
    let warnings = outcome.clone().unwrap_or_default();
    printer.finish(outcome.map(drop))?;
    for warning in warnings {
        eprintln!("{warning}");
    }
    Ok(())
}

fn describe(plan: &Plan) -> Vec<String> {
    let ledger = if plan.ledger == LedgerKind::Kafka { "kafka" } else { "local" };
    let mut lines = vec![format!("{} is valid (ledger: {ledger})", plan.name)];
    for spout in &plan.spouts {
        let kind = match spout.factory.kind() {
            kind if kind.is_finite => "file",
            kind if kind.replays == Transactionality::Transactional => "transactional",
            _ => "opaque",
        };
        lines.push(format!("spout {} ({kind})\n  {}", spout.name, spout.fields));
    }
    for (name, fields, is_exact) in &plan.streams {
        lines.push(format!("stream {name} ({})\n  {fields}", if *is_exact { "exactly_once" } else { "at_least_once" }));
    }
    lines.extend(plan.queries.iter().map(|(name, (_, fields))| format!("query {name}\n  {fields}")));
    for state in plan.states.iter() {
        let key = state.key.names().collect::<Vec<_>>().join(", ");
        let content = match &state.holds {
            Holds::Rows(rows) => rows.clone(),
            Holds::Windows(shape, time) => format!("{}\n  {}", state.fields, shape.describe(*time)),
            _ => state.fields.to_string(),
        };
        lines.push(format!("state {} (key: [{key}])\n  {content}", state.name));
    }
    if plan.targets.contains_key("stdout") {
        lines.push("note: after a crash, the stdout sink may print one batch again".to_owned());
    }
    lines
}
