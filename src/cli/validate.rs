//! `tine validate`.

use super::Printer;
use crate::{data::Result, plan::Plan, server::Settings, topology::LedgerKind};
use std::path::PathBuf;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The topology's YAML file
    topology: PathBuf,
}

pub(super) fn execute(arguments: &Arguments, settings: &Settings) -> Result<()> {
    let plan = super::load_plan(&arguments.topology)?;
    settings.cluster()?;
    let mut printer = Printer::new();
    let printed = describe(&plan).into_iter().try_for_each(|line| printer.line(line));
    printer.finish(printed)
}

fn describe(plan: &Plan) -> Vec<String> {
    let ledger = if plan.ledger == LedgerKind::Kafka { "kafka" } else { "local" };
    let mut lines = vec![format!("{} is valid (ledger: {ledger})", plan.name)];
    for spout in &plan.spouts {
        let kind = match spout.factory.kind() {
            kind if kind.is_finite => "file",
            kind if kind.is_transactional => "transactional",
            _ => "opaque",
        };
        lines.push(format!("spout {} ({kind})\n  {}", spout.name, spout.decoder.fields));
    }
    lines.extend(plan.streams.iter().map(|(name, fields)| format!("stream {name} (exactly_once)\n  {fields}")));
    for state in &plan.states {
        let key = state.key.names().collect::<Vec<_>>().join(", ");
        lines.push(format!("state {} (key: [{key}])\n  {}", state.name, state.fields));
    }
    if plan.targets.contains_key("stdout") {
        lines.push("note: after a crash, the stdout sink may print one batch again".to_owned());
    }
    lines
}
