//! `tine diff` and `tine recompute`. Only the second changes the job, and only with `--yes`.

use super::{from::FromFlag, load::load_daemon, printer::print_lines, progress, scratch::scratch, signals::stop_token};
use crate::{
    base::Result,
    server::{Edited, Settings},
    topology::Registry,
};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub(super) struct DiffArguments {
    /// The edited topology's YAML file
    pub topology: PathBuf,
    /// The YAML file of the topology that the job runs. With --state it may be left out, if that is the same
    #[arg(long, value_name = "FILE", required_unless_present = "state")]
    old: Option<PathBuf>,
    /// Make this state again even if the edit does not touch it. It may be repeated
    #[arg(long, value_name = "NAME")]
    state: Vec<String>,
    #[command(flatten)]
    from: FromFlag,
}

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    pub edit: DiffArguments,
    /// Catch up and switch over, for a job that is stopped. Without this, it prepares that and shows the diff
    #[arg(long)]
    yes: bool,
}

impl DiffArguments {
    /// `scratch` is a temporary folder.
    fn load(&self, settings: Settings, registry: &Registry, scratch: &Path) -> Result<Edited> {
        let new = load_daemon(&self.topology, settings.clone(), registry)?;
        let old = load_daemon(self.old.as_ref().unwrap_or(&self.topology), settings, registry)?;
        let from = self.from.bounds(&new.plan)?;
        let workspace = new.workspace(scratch, stop_token()?);
        Edited::new(old, new, self.state.clone(), from, workspace)
    }
}

pub(super) async fn diff(arguments: &DiffArguments, settings: Settings, registry: &Registry) -> Result<()> {
    let scratch = scratch()?;
    let edited = arguments.load(settings, registry, scratch.path())?;
    print_lines(progress::during(&edited.new.backlog, edited.diff()).await?)
}

pub(super) async fn execute(arguments: &Arguments, settings: Settings, registry: &Registry) -> Result<()> {
    let scratch = scratch()?;
    let edited = arguments.edit.load(settings, registry, scratch.path())?;
    let backlog = &edited.new.backlog;
    if !arguments.yes {
        let mut lines = progress::during(backlog, edited.prepare()).await?;
        lines.push("The job is unchanged. To switch over, stop it and run this again with --yes.".to_owned());
        return print_lines(lines);
    }
    let switched = progress::during(backlog, edited.switch()).await?;
    let mut lines = switched.unwrap_or_else(|| vec!["The job had been switched over already.".to_owned()]);
    lines.push(format!("Done. Start the job with {}.", arguments.edit.topology.display()));
    print_lines(lines)
}
