//! `tine audit`. Its exit status is 1 only if states differ, so that a script can tell that from any other failure.

use super::{from::FromFlag, load::load_daemon, printer::print_lines, progress, scratch::scratch, signals::stop_token};
use crate::{
    base::{Error, ErrorKind, Result},
    replay::Audit,
    server::Settings,
    topology::Registry,
};
use std::path::PathBuf;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The YAML file of the topology that the job runs
    pub topology: PathBuf,
    #[command(flatten)]
    from: FromFlag,
}

pub(super) async fn execute(arguments: &Arguments, settings: Settings, registry: &Registry) -> Result<()> {
    let outcome = compare(arguments, settings, registry).await;
    let Audit { compared, wrong, .. } = outcome.map_err(|error| error.with_kind(ErrorKind::Invalid))?;
    if compared == 0 {
        return Err(Error::invalid("the job has no state that can be audited"));
    }
    if !wrong.is_empty() {
        let flags = Vec::from_iter(wrong.iter().map(|state| format!("--state {state}"))).join(" ");
        let cure =
            format!("To make it again from the input, see `tine recompute {} {flags}`", arguments.topology.display());
        return Err(Error::failed(format!("the job differs from its input in: {}", wrong.join(", "))).advise(&cure));
    }
    Ok(())
}

async fn compare(arguments: &Arguments, settings: Settings, registry: &Registry) -> Result<Audit> {
    let daemon = load_daemon(&arguments.topology, settings, registry)?;
    let from = arguments.from.bounds(&daemon.plan)?;
    let scratch = scratch()?;
    let workspace = daemon.workspace(scratch.path(), stop_token()?);
    let audit = progress::during(&daemon.backlog, daemon.audit(from, &workspace)).await?;
    print_lines(&audit.lines)?;
    Ok(audit)
}
