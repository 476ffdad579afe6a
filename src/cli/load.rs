//! Loads the topology file that a command names. Loading touches neither Kafka nor the data folder.

use crate::{
    base::Result,
    plan::Plan,
    server::{Daemon, Settings},
    spec::Document,
    topology::Registry,
};
use std::path::Path;

/// Reads and plans a topology. An error points at its place in the file.
pub(super) fn load_plan(path: &Path, registry: &Registry) -> Result<Plan> {
    let document = Document::load(path, &|_| None, registry)?;
    Plan::new(&document.topology).map_err(|error| document.locate(&error))
}

/// A daemon for the topology, with checked settings. It does not run yet.
pub(super) fn load_daemon(path: &Path, settings: Settings, registry: &Registry) -> Result<Daemon> {
    Daemon::planned(load_plan(path, registry)?, settings)
}
