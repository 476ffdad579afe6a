//! `tine backup` and `tine restore`: committed state to a file, and from there into an empty data folder.

use super::{load::load_daemon, printer::print_lines, progress, scratch::scratch};
use crate::{admin::Content, base::Result, logical::LedgerKind, server::Settings, topology::Registry};
use std::path::PathBuf;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The topology's YAML file
    pub topology: PathBuf,
    /// The backup's file
    file: PathBuf,
}

pub(super) async fn take(arguments: &Arguments, settings: Settings, registry: &Registry) -> Result<()> {
    let daemon = load_daemon(&arguments.topology, settings, registry)?;
    let scratch = scratch()?;
    let content = progress::during(&daemon.backlog, daemon.backup(&arguments.file, scratch.path())).await?;
    print_lines([format!("Wrote {} to {}.", describe(&content), arguments.file.display())])
}

pub(super) async fn restore(arguments: &Arguments, settings: Settings, registry: &Registry) -> Result<()> {
    let daemon = load_daemon(&arguments.topology, settings, registry)?;
    let content = daemon.restore(&arguments.file).await?;
    let then = match daemon.plan.ledger {
        LedgerKind::Kafka => "replays the ledger",
        LedgerKind::Local => "reads its input",
    };
    print_lines([format!("Restored {}. The next start {then} from there.", describe(&content))])
}

fn describe(Content { txids, cells }: &Content) -> String {
    let cells = if *cells == 1 { "1 cell".to_owned() } else { format!("{cells} cells") };
    match txids[..] {
        [txid] => format!("{cells}, as of batch {txid}"),
        _ => format!("{cells} of {} shards", txids.len()),
    }
}
