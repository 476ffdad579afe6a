//! `tine reset`.

use super::load::load_daemon;
use crate::{admin::Reset, base::Result, server::Settings, topology::Registry};
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true).args(["spout", "state", "all", "clock", "sink", "set_aside"]))]
pub(super) struct Arguments {
    /// The topology's YAML file
    pub topology: PathBuf,
    /// Move this spout with --to, rename it with --as, or with neither forget its position
    #[arg(long, value_name = "NAME")]
    spout: Option<String>,
    /// earliest, latest, committed, a timestamp, or [TOPIC:]PARTITION:OFFSET,…
    #[arg(long, value_name = "POSITION", conflicts_with_all = ["state", "all", "clock", "sink", "set_aside"])]
    to: Option<String>,
    /// The spout's new name in the topology
    #[arg(long = "as", value_name = "NAME", conflicts_with_all = ["state", "all", "clock", "sink", "set_aside", "to"])]
    new_name: Option<String>,
    /// Drop this state's rows. It may be repeated
    #[arg(long, value_name = "NAME")]
    state: Vec<String>,
    /// Drop every state, and forget every position
    #[arg(long)]
    all: bool,
    /// Set processing time back to this machine's clock, after a run whose clock was ahead
    #[arg(long)]
    clock: bool,
    /// Go on with this Postgres table as it is, though it has lost batches
    #[arg(long, value_name = "postgres:DATABASE/TABLE")]
    sink: Option<String>,
    /// Have the next run set aside the rows now in the exchange that a step fails on
    #[arg(long)]
    set_aside: bool,
    /// Do it. Without this, it only says what it would do
    #[arg(long)]
    yes: bool,
}

impl Arguments {
    fn reset(&self) -> Result<Reset> {
        if let Some(sink) = &self.sink {
            return Ok(Reset::sink(sink));
        }
        Ok(match (&self.spout, &self.to, &self.new_name) {
            (Some(spout), Some(to), _) => Reset::move_spout(spout, to).map_err(|error| error.within("--to"))?,
            (Some(spout), None, Some(new)) => Reset::rename_spout(spout, new),
            (Some(spout), None, None) => Reset::forget_spout(spout),
            (None, ..) if self.all => Reset::all(),
            (None, ..) if self.clock => Reset::clock(),
            (None, ..) if self.set_aside => Reset::set_aside(),
            (None, ..) => Reset::states(&self.state),
        })
    }
}

pub(super) async fn execute(arguments: &Arguments, settings: Settings, registry: &Registry) -> Result<()> {
    let reset = arguments.reset()?;
    let daemon = load_daemon(&arguments.topology, settings, registry)?;
    let mut lines = if arguments.yes { daemon.reset(&reset).await? } else { daemon.preview_reset(&reset).await? };
    let verdict = match arguments.yes {
        _ if lines.is_empty() => "There is nothing to change.",
        true => "Done. Output that was written stays, and txids go on from the last.",
        false => "Nothing was changed. To do this, stop the job and add --yes.",
    };
    lines.push(verdict.to_owned());
    super::printer::print_lines(lines)
}
