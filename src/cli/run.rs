//! `tine run`: runs a daemon until its input ends or a signal comes.

use super::{load::load_daemon, open_files, progress, signals::termination};
use crate::{base::Result, server::Settings, topology::Registry};
use std::{io::IsTerminal, path::PathBuf};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The topology's YAML file
    pub topology: PathBuf,
    /// Also end once Kafka spouts have caught up and committed, and a batch interval brings no more
    #[arg(long)]
    until_idle: bool,
    /// Keep answering queries after the input has ended
    #[arg(long)]
    stay: bool,
}

pub(super) async fn execute(arguments: &Arguments, settings: Settings, registry: &Registry) -> Result<()> {
    let shutdown = termination()?;
    let mut daemon = load_daemon(&arguments.topology, settings, registry)?;
    open_files::warn_if_too_few(&daemon.plan);
    if arguments.until_idle {
        daemon = daemon.until_idle();
    }
    if arguments.stay {
        daemon = daemon.stay();
    }
    // Rows on the same terminal would run into the progress bar, and show progress by themselves.
    if daemon.plan.targets.contains_key("stdout") && std::io::stdout().is_terminal() {
        return daemon.run(shutdown).await;
    }
    let backlog = daemon.backlog.clone();
    progress::during(&backlog, daemon.run(shutdown)).await
}
