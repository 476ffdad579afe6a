//! `tine reshard`.

use super::{load::load_daemon, progress};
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
    let (daemon, to) = (load_daemon(&arguments.topology, settings, registry)?, arguments.to);
    let verdict = match progress::during(&daemon.backlog, daemon.reshard(to)).await? {
        (from, _) if from == to => format!("Done. The job keeps `shards: {to}`, and no rows are on their way."),
        (from, cells) => {
            format!("Done. The job had `shards: {from}`, and {cells} cells were copied. Start it with `shards: {to}`.")
        }
    };
    super::printer::print_lines([verdict])
}
