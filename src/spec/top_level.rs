//! The keys at the top of a topology file.

use super::{
    checks::{CHECK, read_checks},
    grammar::{
        Section,
        ValueForm::{Count, Duration, Named, Size, Table, Text, Word},
        optional, required,
    },
    node::{Node, Spec},
    reading::Reading,
    spouts::{SPOUT, read_spouts},
    streams::{QUERY, STREAM, read_queries, read_streams},
    views::VIEW,
};
use crate::{
    logical::LedgerKind,
    topology::{Registry, Topology},
};
use std::path::Path;

pub(crate) const TOPOLOGY: Section = Section {
    name: "topology",
    keys: &[
        required(
            "name",
            Text,
            "It names the ledger topic, the folder under the data dir, and the consumer group that shows lag. \
             No other application may use that group",
        ),
        optional(
            "parallelism",
            Count,
            "Each stage has so many partitions. It may change between runs. Default: the number of cores",
        ),
        optional(
            "shards",
            Count,
            "Several machines share a job by its shards, from 1 to 256. Only `tine reshard` changes it. Default: 1",
        ),
        optional("batch", Table(&BATCH), "These options say when a batch is cut"),
        optional(
            "ledger",
            Word(&["kafka", "local"]),
            "Batches commit in the ledger. `local` is for one machine and no Kafka sink. \
             Default: `kafka` where the job uses Kafka",
        ),
        optional(
            "guarantee",
            Word(&["exactly_once", "at_least_once"]),
            "`at_least_once` allows pairs of spout and state that only Rust can make. Default: `exactly_once`",
        ),
        required("spouts", Named(&Table(&SPOUT)), "Spouts read the input. A spout's name keys its stored position"),
        optional(
            "views",
            Named(&Table(&VIEW)),
            "Views are SQL that stays right while rows change. They may stand in any order",
        ),
        optional(
            "streams",
            Named(&Table(&STREAM)),
            "Streams process the rows step by step. They may stand in any order",
        ),
        optional("checks", Named(&Table(&CHECK)), "A check is a view that must be empty"),
        optional("queries", Named(&Table(&QUERY)), "Queries answer requests from the committed state"),
    ],
};

const BATCH: Section = Section {
    name: "batch",
    keys: &[
        optional(
            "max_records",
            Count,
            "A batch takes at most so many records from each spout. Default: 100,000, or fewer with less memory or \
             more spouts. That doubles under a backlog while it pays, up to 1.6 million. For files it is fixed, \
             between 100,000 and 250,000",
        ),
        optional(
            "max_bytes",
            Size,
            "A batch is full once it has so much input from a spout. \
             Default: what takes a twelfth of `--memory` to hold, over all spouts",
        ),
        optional(
            "interval",
            Duration,
            "A batch that is not full waits so long for more. \
             Under a backlog, one from Kafka may take a second longer to fill. Default: 100ms",
        ),
        optional("max_pending", Count, "At most so many batches are under way at once. Default: 2"),
    ],
};

/// Reads the topology's name, which a builder needs before all else.
pub(super) fn start_reading<'a>(root: &'a Node, folder: &Path, registry: &'a Registry) -> Spec<Reading<'a>> {
    let name = root.entries(&TOPOLOGY)?.require("name")?;
    let topology = Topology::new(name.text()?);
    topology.relative_to(folder).registry(registry);
    let mut reading = Reading::new(topology, registry);
    reading.ascribe(name)?;
    Ok(reading)
}

/// Reads all but the name.
pub(super) fn read_topology<'a>(reading: &mut Reading<'a>, root: &'a Node) -> Spec<()> {
    let top = root.entries(&TOPOLOGY)?;
    if let Some(node) = top.get("parallelism") {
        reading.topology.parallelism(node.count()?);
        reading.ascribe(node)?;
    }
    if let Some(node) = top.get("shards") {
        reading.topology.shards(node.count()?);
        reading.ascribe(node)?;
    }
    if let Some(node) = top.get("ledger") {
        reading.topology.ledger(node.choice(&[("kafka", LedgerKind::Kafka), ("local", LedgerKind::Local)])?);
    }
    if let Some(node) = top.get("guarantee")
        && node.choice(&[("exactly_once", false), ("at_least_once", true)])?
    {
        reading.topology.at_least_once();
    }
    if let Some(node) = top.get("batch") {
        read_batch(reading, node)?;
    }
    read_spouts(reading, top.require("spouts")?)?;
    let streams = top.get("streams").map_or(Ok([].as_slice()), Node::pairs)?;
    let views = top.get("views").map_or(Ok([].as_slice()), Node::pairs)?;
    let checks = top.get("checks").map_or(Ok([].as_slice()), Node::pairs)?;
    let has_table = top.require("spouts")?.pairs()?.iter().any(|(_, spout)| spout.member("primary_key").is_some());
    if streams.is_empty() && views.is_empty() && checks.is_empty() && !has_table {
        return Err(top.get("streams").unwrap_or(root).fault("a topology needs at least one stream or view"));
    }
    read_streams(reading, streams, views)?;
    read_checks(reading, checks)?;
    if let Some(queries) = top.get("queries") {
        read_queries(reading, queries)?;
    }
    Ok(())
}

fn read_batch<'a>(reading: &mut Reading<'a>, batch: &'a Node) -> Spec<()> {
    let options = batch.entries(&BATCH)?;
    if let Some(node) = options.get("max_records") {
        reading.topology.max_records(node.count()?);
        reading.ascribe(node)?;
    }
    if let Some(node) = options.get("max_bytes") {
        reading.topology.max_bytes(node.size()?);
        reading.ascribe(node)?;
    }
    if let Some(node) = options.get("interval") {
        reading.topology.interval(node.duration()?);
        reading.ascribe(node)?;
    }
    if let Some(node) = options.get("max_pending") {
        reading.topology.max_pending(node.count()?);
        reading.ascribe(node)?;
    }
    Ok(())
}
