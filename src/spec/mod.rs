//! Topology files. They only call the builder, so YAML can do nothing that Rust can't.

mod formats;
mod node;
mod sinks;
mod spouts;
mod stateful;
mod steps;
mod streams;
mod variables;
mod yaml;

use crate::{
    data::{Error, Result, hide_secrets},
    topology::{LedgerKind, Registry, Topology},
};
use node::{Fault, Node, Spec};
use std::{io::Read, path::Path};
use streams::Streams;

const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_DRAFTS: usize = 32;

/// A topology, and the file that it came from.
pub(crate) struct Document {
    pub topology: Topology,
    name: String,
    text: String,
    root: Node,
}

impl Document {
    pub fn load(path: &Path, registry: &Registry) -> Result<Self> {
        let (name, mut bytes) = (path.display().to_string(), Vec::new());
        let read = std::fs::File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
        if read.map_err(|cause| Error::invalid(format!("can't read the topology {name}: {cause}")))? as u64
            > MAX_FILE_BYTES
        {
            return Err(Error::invalid(format!(
                "{name} is larger than a topology may be, 4 MiB. Is it the right file?"
            )));
        }
        let text = String::from_utf8(bytes)
            .map_err(|_| Error::invalid(format!("{name} is not UTF-8 text. Save it as UTF-8")))?;
        Self::parse(
            &name,
            &text,
            path.parent().unwrap_or(Path::new("")),
            &|variable| variables::find(variable, path.parent().unwrap_or(Path::new(""))),
            registry,
        )
    }

    /// Relative paths start at `folder`.
    pub fn parse(
        name: &str,
        text: &str,
        folder: &Path,
        variables: variables::Lookup<'_>,
        registry: &Registry,
    ) -> Result<Self> {
        let text = text.strip_prefix('\u{FEFF}').unwrap_or(text);
        let built =
            yaml::parse(text, variables).and_then(|root| Ok((build_with_drafts(&root, folder, registry)?, root)));
        let (topology, root) = built.map_err(|fault| render(name, text, &fault))?;
        Ok(Self { topology, name: name.to_owned(), text: text.to_owned(), root })
    }

    /// Points an error about the topology as a whole at its place in the file.
    pub fn locate(&self, error: &Error) -> Error {
        render(&self.name, &self.text, &self.root.blame(error))
    }
}

impl Topology {
    /// Reads a topology file, with the words of a registry. More streams can be added to it from Rust.
    pub fn load(path: impl AsRef<Path>, registry: &Registry) -> Result<Self> {
        Document::load(path.as_ref(), registry).map(|document| document.topology)
    }
}

fn render(name: &str, text: &str, Fault { at, message }: &Fault) -> Error {
    const SHOWN: usize = 100;
    let skipped = at.column.saturating_sub(SHOWN);
    let line = hide_secrets(text.lines().nth(at.line - 1).unwrap_or_default());
    let line = line.chars().skip(skipped).take(2 * SHOWN);
    let line: String = line.map(|c| if c.is_control() { ' ' } else { c }).collect();
    let (number, column) = (at.line.to_string(), at.column - skipped);
    let margin = " ".repeat(number.len());
    Error::invalid(format!(
        "{name}:{number}:{}: {message}\n {number} | {line}\n {margin} | {:>column$}",
        at.column, "^"
    ))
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
    let top =
        root.table(&["name", "parallelism", "shards", "batch", "ledger", "guarantee", "spouts", "streams", "queries"])?;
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
        for (key, node) in batch.table(&["max_records", "max_bytes", "interval", "max_pending"])?.entries() {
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
