//! `tine reshard`: changes the number of shards of a job that is stopped.

use super::{load::load_daemon, printer::print_lines, progress};
use crate::{base::Result, server::Settings, topology::Registry};
use std::path::PathBuf;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The topology's YAML file
    pub topology: PathBuf,
    /// The new number of shards. With the present one, it only drains the exchange
    #[arg(long, value_name = "N")]
    to: usize,
}

pub(super) async fn execute(arguments: &Arguments, settings: Settings, registry: &Registry) -> Result<()> {
    let daemon = load_daemon(&arguments.topology, settings, registry)?;
    let to = arguments.to;
    let (from, cells) = progress::during(&daemon.backlog, daemon.reshard(to)).await?;
    let verdict = if from == to {
        format!("Done. The job keeps `shards: {to}`, and no rows are on their way.")
    } else {
        format!("Done. The job had `shards: {from}`, and {cells} cells were copied. Start it with `shards: {to}`.")
    };
    print_lines([verdict])
}
