//! The pass that works out what each node's rows mean.

use super::lower::Lowered;
use crate::{
    base::Result,
    data::Fields,
    logical::{Digest, Meaning, NodeId, NodeKind, NodeRole},
    runtime::{OnError, SpoutNode},
    spout::SpoutTime,
};
use std::sync::Arc;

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
            NodeKind::Spout(spout) => told_apart(&graph.spouts[*spout], &graph.spouts[..*spout]),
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

/// A file's path is no part of a meaning, since users point one job at new files. So spouts that are alike go by their order.
fn told_apart(spout: &SpoutNode, earlier: &[Arc<SpoutNode>]) -> Meaning {
    let meaning = of_spout(spout);
    match earlier.iter().filter(|other| of_spout(other).rows == meaning.rows).count() {
        0 => meaning,
        twins => meaning.choosing_by(Digest::of(&twins.to_string())),
    }
}

fn of_spout(spout: &SpoutNode) -> Meaning {
    let mut meaning = match &spout.decoder {
        Some(decoder) => {
            let format = decoder.format();
            let goes_by_position = format.goes_by_position(spout.factory.kind().is_finite);
            let mut meaning = Meaning::default();
            for (position, name) in spout.fields.names().enumerate() {
                let field = Digest::of(&format.definition_of_field(name));
                meaning
                    .fields
                    .insert(name.to_owned(), if goes_by_position { field.with(&position.to_string()) } else { field });
            }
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

#[cfg(test)]
mod tests {
    use crate::{plan::Plan, spec::Document, topology::Registry};
    use serde_json::json;

    /// Golden: users' checkpoints hold these. If one changes, that state seems edited to the next release.
    #[test]
    fn stored_meanings() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/src/plan/meanings.yaml");
        let document = Document::load(path.as_ref(), &|_| None, &Registry::default()).unwrap();
        let results = Plan::new(&document.topology).unwrap().results().unwrap();
        let lines: String = results.iter().map(|(name, (_, meaning))| format!("{name} {}\n", json!(meaning))).collect();
        assert_eq!(lines, include_str!("meanings.txt"));
    }
}
