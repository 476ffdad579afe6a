//! `tine explain`. Its rows go to standard output, and its notes to standard error.

use super::{from::FromFlag, load::load_daemon, printer::Printer, progress, scratch::scratch, signals::stop_token};
use crate::{
    base::Result,
    replay::{Bounds, Question},
    server::Settings,
    topology::Registry,
};
use std::path::PathBuf;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The YAML file of the topology that the job runs
    pub topology: PathBuf,
    /// The name of a state, a table or a view
    state: String,
    /// A value for each field of the key, or \N for null. For a `window` step, the start of one window may follow
    #[arg(allow_negative_numbers = true)]
    key: Vec<String>,
    /// Explain the value as it was here: a timestamp, or [TOPIC:]PARTITION:OFFSET,…
    /// Put SPOUT= before it for one spout alone. It may be repeated
    #[arg(long, value_name = "POSITION")]
    at: Vec<String>,
    #[command(flatten)]
    from: FromFlag,
}

pub(super) async fn execute(arguments: &Arguments, settings: Settings, registry: &Registry) -> Result<()> {
    let daemon = load_daemon(&arguments.topology, settings, registry)?;
    let question = Question {
        state: arguments.state.clone(),
        key: arguments.key.clone(),
        from: arguments.from.bounds(&daemon.plan)?,
        at: Bounds::parse(&arguments.at, &daemon.plan).map_err(|error| error.within("--at"))?,
    };
    let scratch = scratch()?;
    let workspace = daemon.workspace(scratch.path(), stop_token()?);
    let mut printer = Printer::new();
    let outcome =
        progress::during(&daemon.backlog, daemon.explain(question, &workspace, |row| printer.line(row))).await;
    printer.finish(outcome.clone().map(drop))?;
    for note in outcome.unwrap_or_default() {
        eprintln!("{note}");
    }
    Ok(())
}
