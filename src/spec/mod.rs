//! Topology files. They only call the builder, so YAML can do nothing that Rust can't.

mod file;
mod formats;
pub(crate) mod grammar;
mod node;
mod sinks;
mod spouts;
mod stateful;
mod steps;
mod streams;
mod variables;
mod yaml;

pub(crate) use file::{YamlFile, folder_of};
pub(crate) use node::{Fault, Node, Spec};

use crate::{
    base::{Error, Result},
    topology::{LedgerKind, Registry, Topology},
};
use std::path::Path;
use streams::Streams;
use variables::Lookup;

const MAX_DRAFTS: usize = 32;

/// A topology, and the file that it came from.
pub(crate) struct Document {
    pub topology: Topology,
    file: YamlFile,
}

impl Document {
    /// `given` has the variables that go before those of the process.
    pub fn load(path: &Path, given: Lookup<'_>, registry: &Registry) -> Result<Self> {
        Self::build(YamlFile::load(path, &grammar::TOPOLOGY, given)?, folder_of(path), registry)
    }

    /// Relative paths start at `folder`.
    pub fn parse(name: &str, text: &str, folder: &Path, variables: Lookup<'_>, registry: &Registry) -> Result<Self> {
        Self::build(YamlFile::parse(name, text, &grammar::TOPOLOGY, variables)?, folder, registry)
    }

    fn build(file: YamlFile, folder: &Path, registry: &Registry) -> Result<Self> {
        if let Some(cases) = file.root.member("cases") {
            return Err(file.render(&cases.fault("this is a test file, not a topology. Run it with `tine test`")));
        }
        let topology = build_with_drafts(&file.root, folder, registry).map_err(|fault| file.render(&fault))?;
        Ok(Self { topology, file })
    }

    /// Points an error about the topology as a whole at its place in the file.
    pub fn locate(&self, error: &Error) -> Error {
        self.file.render(&self.file.root.blame(error))
    }
}

impl Topology {
    /// Reads a topology file, with the words of a registry. More streams can be added to it from Rust.
    pub fn load(path: impl AsRef<Path>, registry: &Registry) -> Result<Self> {
        Document::load(path.as_ref(), &|_| None, registry).map(|document| document.topology)
    }
}

/// A step may query a state whose writer comes later, even downstream. Drafts find out each state's fields first.
fn build_with_drafts(root: &Node, folder: &Path, registry: &Registry) -> Spec<Topology> {
    match build(root, folder, registry, None, false) {
        Err(fault) if fault.is_unknown_state() => {}
        outcome => return outcome.map(|(topology, _)| topology),
    }
    let (mut draft, mut faults) = build(root, folder, registry, None, true)?;
    for _ in 0..MAX_DRAFTS {
        let earlier = draft;
        (draft, faults) = build(root, folder, registry, Some(&earlier), true)?;
        if draft.has_states_of(&earlier) {
            break;
        }
    }
    match build(root, folder, registry, Some(&draft), false) {
        // A mistake on the way to the writer is the cause.
        Err(fault) if fault.is_unknown_state() => {
            Err(faults.into_iter().find(|cause| !cause.is_unknown_state()).unwrap_or(fault))
        }
        outcome => outcome.map(|(topology, _)| topology),
    }
}

/// Also gives the faults that a draft has passed over.
fn build(
    root: &Node,
    folder: &Path,
    registry: &Registry,
    earlier: Option<&Topology>,
    is_draft: bool,
) -> Spec<(Topology, Vec<Fault>)> {
    let top = root.table(&grammar::TOPOLOGY)?;
    let name = top.require("name")?;
    let topology = Topology::new(name.text()?);
    name.check(topology.relative_to(folder).registry(registry))?;
    earlier.inspect(|earlier| topology.declare_states_of(earlier));
    if let Some(node) = top.get("parallelism") {
        node.check(topology.parallelism(node.count()?))?;
    }
    if let Some(node) = top.get("shards") {
        node.check(topology.shards(node.count()?))?;
    }
    if let Some(node) = top.get("ledger") {
        topology.ledger(node.choice(&[("kafka", LedgerKind::Kafka), ("local", LedgerKind::Local)])?);
    }
    if top
        .get("guarantee")
        .map_or(Ok(false), |node| node.choice(&[("exactly_once", false), ("at_least_once", true)]))?
    {
        topology.at_least_once();
    }
    if let Some(batch) = top.get("batch") {
        for (key, node) in batch.table(&grammar::BATCH)?.entries() {
            node.check(match key {
                "max_records" => topology.max_records(node.count()?),
                "max_bytes" => topology.max_bytes(node.size()?),
                "interval" => topology.interval(node.duration()?),
                _ => topology.max_pending(node.count()?),
            })?;
        }
    }
    let built = spouts::add(&topology, top.require("spouts")?)?;
    let (mut streams, listed) =
        (Streams { topology: &topology, registry, built, forgiven: is_draft.then(Vec::new) }, top.require("streams")?);
    if listed.is_empty() {
        return Err(listed.fault("a topology needs at least one stream"));
    }
    streams.add_streams(listed)?;
    top.get("queries").map(|queries| streams.add_queries(queries)).transpose()?;
    let faults = streams.forgiven.unwrap_or_default();
    Ok((topology, faults))
}

#[cfg(test)]
mod tests;
