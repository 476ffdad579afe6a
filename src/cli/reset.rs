//! `tine reset`: drops state or moves a spout of a job that is stopped. Without `--yes` it changes nothing.

use super::{load::load_daemon, printer::print_lines};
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
    /// The reset that the flags ask for. clap has checked that exactly one flag of the group `what` is given.
    fn reset(&self) -> Result<Reset> {
        if let Some(spout) = &self.spout {
            self.spout_reset(spout)
        } else if let Some(sink) = &self.sink {
            Ok(Reset::sink(sink))
        } else if self.all {
            Ok(Reset::all())
        } else if self.clock {
            Ok(Reset::clock())
        } else if self.set_aside {
            Ok(Reset::set_aside())
        } else {
            // `--state` is the only flag of the group that is left.
            Ok(Reset::states(&self.state))
        }
    }

    fn spout_reset(&self, spout: &str) -> Result<Reset> {
        if let Some(position) = &self.to {
            Reset::move_spout(spout, position).map_err(|error| error.within("--to"))
        } else if let Some(new_name) = &self.new_name {
            Ok(Reset::rename_spout(spout, new_name))
        } else {
            Ok(Reset::forget_spout(spout))
        }
    }
}

pub(super) async fn execute(arguments: &Arguments, settings: Settings, registry: &Registry) -> Result<()> {
    let reset = arguments.reset()?;
    let daemon = load_daemon(&arguments.topology, settings, registry)?;
    let mut lines = if arguments.yes { daemon.reset(&reset).await? } else { daemon.preview_reset(&reset).await? };
    let verdict = if lines.is_empty() {
        "There is nothing to change."
    } else if arguments.yes {
        "Done. Output that was written stays, and txids go on from the last."
    } else {
        "Nothing was changed. To do this, stop the job and add --yes."
    };
    lines.push(verdict.to_owned());
    print_lines(lines)
}
