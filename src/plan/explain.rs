//! The text of `tine validate --plan`: each node of the logical plan with its properties, and then the stages.

use super::{lower::Lowered, program::Program};
use crate::{
    logical::{ChangeKind, Graph, NodeKind, Operation, Partitioning, Properties, RowTime},
    runtime::{Routing, Step},
};
use std::sync::Arc;

pub(super) fn explain_nodes(lowered: &Lowered) -> Vec<String> {
    let graph = &lowered.graph;
    let mut lines = Vec::new();
    for (id, node) in graph.nodes.iter().enumerate() {
        let mut heading = match &node.kind {
            NodeKind::Spout(_) => format!("#{id} spout {}", node.label),
            NodeKind::Request => format!("#{id} query {}", node.label),
            NodeKind::Operation(_) => format!("#{id} {}", node.label),
        };
        if !node.inputs.is_empty() {
            let inputs: Vec<String> = node.inputs.iter().map(|input| format!("#{input}")).collect();
            heading += &format!(" from {}", inputs.join(", "));
        }
        if let Some(place) = node.place {
            heading += &format!(" (line {})", place.line);
        }
        let arguments = node.operation().map(Operation::arguments).unwrap_or_default();
        if !arguments.is_empty() {
            heading += &format!(": {}", on_one_line(&arguments));
        }
        let properties = &lowered.analysis.properties[id];
        lines.push(heading);
        lines.push(format!("  fields: {}", on_one_line(&properties.fields.to_string())));
        lines.push(format!("  rows: {}", on_one_line(&describe_rows(graph, properties))));
        if let Some(operation) = node.operation() {
            for detail in operation.details(&lowered.analysis.context(graph, id)) {
                lines.push(format!("  {}", detail.replace(char::is_control, " ")));
            }
        }
    }
    lines
}

fn describe_rows(graph: &Graph, rows: &Properties) -> String {
    let mut facts = vec![match (rows.changes, &rows.key) {
        (ChangeKind::Appends, None) => "append".to_owned(),
        (ChangeKind::Appends, Some(key)) if key.is_empty() => "append, at most one row".to_owned(),
        (ChangeKind::Restates | ChangeKind::RestatesLast, Some(key)) if key.is_empty() => {
            "restate the one row".to_owned()
        }
        (ChangeKind::Appends, Some(key)) => format!("append, unique by [{}]", key.join(", ")),
        (ChangeKind::Restates | ChangeKind::RestatesLast, None) => "restate a key".to_owned(),
        (ChangeKind::Restates | ChangeKind::RestatesLast, Some(key)) => format!("restate the key [{}]", key.join(", ")),
        (ChangeKind::Weighted, None) => "change".to_owned(),
        (ChangeKind::Weighted, Some(key)) => format!("change, unique by [{}]", key.join(", ")),
    }];
    match &rows.time {
        RowTime::Absent => {}
        RowTime::Event(clocks) => {
            let owners: Vec<&str> = clocks.iter().map(|&node| &*graph.nodes[node].label).collect();
            facts.push(format!("event time of {}", owners.join(" and ")));
        }
        RowTime::Lost(step) => facts.push(format!("no event time after {step}")),
    }
    match &rows.partitioning {
        Partitioning::Any => {}
        Partitioning::By(key) if key.is_empty() => facts.push("in one partition".to_owned()),
        Partitioning::By(key) => facts.push(format!("partitioned by [{}]", key.join(", "))),
    }
    // A query has only one batch.
    if let (Some(step), None) = (&rows.depends_on_batches, &rows.query) {
        facts.push(format!("depend on batches since {step}"));
    }
    facts.join("; ")
}

/// The stages, numbered in the order in which a batch runs them.
pub(super) fn explain_stages(lowered: &Lowered, program: &Program) -> Vec<String> {
    let mut lines = Vec::new();
    let number_of = |stage: usize| program.order.iter().position(|&index| index == stage).expect("every stage runs");
    for (number, &index) in program.order.iter().enumerate() {
        let stage = &program.stages[index];
        let mut labels = Vec::new();
        if let Some(spout) = stage.spout {
            labels.push(format!("spout {}", lowered.graph.spouts[spout].name));
        }
        for pieces in stage.steps.chunk_by(|piece, next| piece.on_error.step == next.on_error.step) {
            labels.push(describe_pieces(pieces));
        }
        let partitions = match stage.partitions {
            1 => "1 partition".to_owned(),
            count => format!("{count} partitions"),
        };
        let steps = if labels.is_empty() { "no steps".to_owned() } else { labels.join(", ") };
        lines.push(format!("stage {number} ({partitions}): {steps}"));
        for edge in &stage.outlets {
            let way = if edge.exchange_edge.is_some() { ", through the exchange" } else { "" };
            let routing = on_one_line(&describe_routing(&edge.routing));
            lines.push(format!("  to stage {}: {routing}{way}", number_of(edge.stage)));
        }
    }
    lines
}

/// The label of a step's pieces in one stage, with the state that they touch there.
fn describe_pieces(pieces: &[Arc<Step>]) -> String {
    let mut text = pieces[0].on_error.step.to_string();
    for piece in pieces {
        if let Some(state) = &piece.access.reads {
            text += &format!(" (reads {state})");
        }
        if let Some(state) = &piece.access.writes {
            text += &format!(" (writes {state})");
        }
    }
    text
}

fn describe_routing(routing: &Routing) -> String {
    match routing {
        Routing::Identity => "each row stays in its partition".to_owned(),
        Routing::Shuffle => "by turns".to_owned(),
        Routing::Broadcast => "to every partition".to_owned(),
        Routing::Global | Routing::BatchGlobal => "to one partition".to_owned(),
        Routing::LastColumn | Routing::Custom { .. } => "as the topology's own rule says".to_owned(),
        Routing::Keys(..) | Routing::EncodedKey(_) | Routing::Lookup(_) => {
            let key: Vec<&str> = routing.key().into_iter().flatten().map(|field| field.name.as_str()).collect();
            if key.is_empty() { "to one partition".to_owned() } else { format!("by [{}]", key.join(", ")) }
        }
    }
}

/// An expression may span lines, and a field's name may hold anything.
fn on_one_line(text: &str) -> String {
    let pieces = text.split(char::is_control).map(str::trim).filter(|piece| !piece.is_empty());
    pieces.collect::<Vec<_>>().join(" ")
}
