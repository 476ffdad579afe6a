//! Finds the steps that put rows out of order before a step whose result depends on that order.
//!
//! A step that deals rows out by some fields keeps the order only of rows that agree in those. So after `dedup` by an id,
//! the rows of one account may overtake each other, and a table by account would keep a stale one.

use super::{
    analysis::Analysis,
    graph::Graph,
    operation::{NodeRole, Operation, OrderNeed, Repeats, RowOrder, StateUse},
    properties::{ChangeKind, NodeId},
};
use std::collections::BTreeSet;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Reordering {
    /// The step that needs its rows in order.
    pub victim: NodeId,
    /// The step that loses that order.
    pub culprit: NodeId,
    pub cause: Cause,
    /// The victim is known to get several rows of a key, whose order shows in its result.
    pub is_certain: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Cause {
    /// The culprit deals rows out by another key.
    Dealing,
    /// The culprit merges rows of one spout that have gone different ways.
    Merging,
}

pub(crate) fn reorderings(graph: &Graph, analysis: &Analysis) -> BTreeSet<Reordering> {
    let mut search = Search { graph, analysis, origins: graph.origins(), found: BTreeSet::new() };
    for (victim, need) in &analysis.needs_order {
        search.upstream_of(*victim, need);
    }
    search.found
}

struct Search<'a> {
    graph: &'a Graph,
    analysis: &'a Analysis,
    origins: Vec<BTreeSet<NodeId>>,
    found: BTreeSet<Reordering>,
}

impl Search<'_> {
    fn upstream_of(&mut self, victim: NodeId, need: &OrderNeed) {
        // Each entry is a node, and the fields of its rows in which two rows agree that must keep their order.
        let mut waiting: Vec<_> =
            self.graph.nodes[victim].inputs.iter().map(|&input| (input, need.key.clone())).collect();
        let mut seen = BTreeSet::new();
        while let Some((id, key)) = waiting.pop() {
            let rows = &self.analysis.properties[id];
            let Some(operation) = self.graph.nodes[id].operation() else { continue };
            let is_within_key = |fields: &[String]| fields.iter().all(|field| key.contains(field));
            let restates = rows.changes != ChangeKind::Appends;
            let has_one_row_a_key = !restates && rows.key.as_deref().is_some_and(is_within_key);
            if has_one_row_a_key || rows.query.is_some() || !seen.insert((id, key.clone())) {
                continue;
            }

            let order = &self.analysis.orders[&id];
            let cause = match order {
                RowOrder::KeptBy(fields) | RowOrder::MadeBy(fields) if !is_within_key(fields) => Some(Cause::Dealing),
                _ if operation.role() == NodeRole::Merge && self.merges_own_rows(id) => Some(Cause::Merging),
                _ => None,
            };
            let shows = need.repeats != Repeats::Copies || matches!(operation.state(), Some(StateUse::Writes(_)));
            if let Some(cause) = cause
                && shows
            {
                let is_certain = need.repeats != Repeats::Unlikely || restates;
                self.found.insert(Reordering { victim, culprit: id, cause, is_certain });
            }
            // A step that makes its own rows says for itself what order it needs.
            if !matches!(order, RowOrder::MadeBy(_)) {
                let inputs = self.graph.nodes[id].inputs.iter();
                waiting.extend(inputs.map(|&input| (input, self.key_in_input(&key, id, operation, input))));
            }
        }
    }

    /// Whether a merge brings rows of one spout together again. Running totals are no longer that spout's rows.
    fn merges_own_rows(&self, id: NodeId) -> bool {
        let count: usize = self.graph.nodes[id].inputs.iter().map(|&input| self.origins[input].len()).sum();
        count > self.origins[id].len() && self.analysis.properties[id].changes != ChangeKind::RestatesLast
    }

    /// The fields of an input in which rows agree, if they agree in `key` once they have passed the node.
    fn key_in_input(&self, key: &[String], id: NodeId, operation: &dyn Operation, input: NodeId) -> Vec<String> {
        let output = &self.analysis.properties[id].fields;
        let input = &self.analysis.properties[input].fields;
        let mut sources = Vec::new();
        for field in key {
            if operation.role() == NodeRole::Merge {
                sources
                    .extend(output.index_of(field).ok().and_then(|position| Some(input.get(position)?.name.clone())));
            } else {
                sources.extend(operation.sources_of(field, input));
            }
        }
        sources.retain(|source| input.index_of(source).is_ok());
        sources
    }
}
