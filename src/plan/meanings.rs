//! The pass that works out what each node's rows mean.

use super::lower::Lowered;
use crate::{
    base::Result,
    data::Fields,
    logical::{Digest, Meaning, NodeId, NodeKind, NodeRole},
    runtime::{OnError, SpoutNode},
    spout::SpoutTime,
};

/// The meaning of each node's rows.
pub(super) fn meanings(lowered: &Lowered) -> Result<Vec<Meaning>> {
    let graph = &lowered.graph;
    let first = one_pass(lowered, &[])?;
    // A state that is looked up before it is written has no meaning until the first pass has ended.
    let looks_ahead = (0..graph.nodes.len()).any(|id| graph.looked_up_by(id).is_some_and(|writer| writer > id));
    if looks_ahead { one_pass(lowered, &first) } else { Ok(first) }
}

fn one_pass(Lowered { graph, analysis, .. }: &Lowered, earlier_pass: &[Meaning]) -> Result<Vec<Meaning>> {
    let unknown = Meaning::default();
    let mut all = Vec::<Meaning>::new();
    for (id, node) in graph.nodes.iter().enumerate() {
        let meaning = match &node.kind {
            NodeKind::Spout(spout) => of_spout(&graph.spouts[*spout]),
            NodeKind::Operation(operation) if analysis.properties[id].query.is_none() => {
                let known = |node: NodeId| all.get(node).or(earlier_pass.get(node)).unwrap_or(&unknown);
                let inputs = Vec::from_iter(node.inputs.iter().copied().chain(graph.looked_up_by(id)).map(known));
                let mut meaning = operation.meaning(&analysis.context(graph, id), &inputs)?;
                meaning.skips |= operation.role() == NodeRole::Step && !matches!(node.on_error, OnError::Stop);
                meaning
            }
            NodeKind::Operation(_) | NodeKind::Request => Meaning::default(),
        };
        all.push(meaning);
    }
    Ok(all)
}

fn of_spout(spout: &SpoutNode) -> Meaning {
    let mut meaning = match &spout.decoder {
        Some(decoder) => {
            let format = decoder.format();
            let field = |name: &str| (name.to_owned(), Digest::of(&format.definition_of_field(name)));
            let mut meaning = Meaning { fields: spout.fields.names().map(field).collect(), ..Meaning::default() };
            meaning.rows = Digest::of(&format.definition());
            meaning.pitfalls = Digest::of(&format.definition_of_limits()).and_all(meaning.fields.values().copied());
            meaning
        }
        None => of_rows(&spout.fields),
    };
    meaning.rows = spout.factory.inputs().iter().fold(meaning.rows, |rows, topic| rows.with(topic));
    meaning.skips = !spout.on_error.stops;
    if let Some(SpoutTime { column, delay, max_future, .. }) = spout.time {
        let time = meaning.field(&spout.fields[column].name);
        meaning.time = time.with(&delay.map(|delay| delay.to_string()).unwrap_or_default());
        meaning.pitfalls = meaning.pitfalls.and(time).with(&max_future.to_string());
    }
    meaning
}

/// Of a program's own spout, only the names of its fields are known.
fn of_rows(fields: &Fields) -> Meaning {
    Meaning { fields: fields.names().map(|name| (name.to_owned(), Digest::of(name))).collect(), ..Meaning::default() }
}
