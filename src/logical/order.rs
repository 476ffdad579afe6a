//! Finds the steps that put rows out of order before a step whose result depends on that order.
//!
//! A step that deals rows out by some fields keeps the order only of rows that agree in those. So after `dedup` by an id,
//! the rows of one account may overtake each other, and a table by account would keep a stale one.

use super::{analysis::Analysis, graph::Graph, operation::NodeRole, properties::NodeId};
use std::collections::BTreeSet;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Reordering {
    /// The step that deals the rows out.
    pub culprit: NodeId,
    /// The step that needs them in order.
    pub victim: NodeId,
}

pub(crate) fn reorderings(graph: &Graph, analysis: &Analysis) -> BTreeSet<Reordering> {
    let mut found = BTreeSet::new();
    for (victim, key) in &analysis.needs_order {
        // Each entry is a node, and the fields of its rows in which two rows agree that must keep their order.
        let mut waiting: Vec<_> = graph.nodes[*victim].inputs.iter().map(|&input| (input, key.clone())).collect();
        let mut seen = BTreeSet::new();
        while let Some((id, key)) = waiting.pop() {
            let rows = &analysis.properties[id];
            let Some(operation) = graph.nodes[id].operation() else { continue };
            let is_within_key = |fields: &[String]| fields.iter().all(|field| key.contains(field));
            // The step has at most one row a key, or makes each key's rows itself.
            if rows.key.as_deref().is_some_and(is_within_key) || rows.query.is_some() || !seen.insert((id, key.clone()))
            {
                continue;
            }
            if operation.deals_rows_by().is_some_and(|fields| !is_within_key(fields)) {
                found.insert(Reordering { culprit: id, victim: *victim });
            }
            for &input in &graph.nodes[id].inputs {
                let fields = &analysis.properties[input].fields;
                let source_of = |field: &String| match operation.role() {
                    NodeRole::Merge => Some(fields[rows.fields.index_of(field).ok()?].name.clone()),
                    _ => Some(operation.source_of(field).to_owned()).filter(|source| fields.index_of(source).is_ok()),
                };
                waiting.push((input, key.iter().filter_map(source_of).collect()));
            }
        }
    }
    found
}
