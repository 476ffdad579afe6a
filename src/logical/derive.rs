//! The pass that checks a logical plan, and derives the properties of all its nodes.

use super::{
    analysis::{Analysis, Mistake},
    catalog::RowSchemas,
    context::Expectations,
    graph::Graph,
    inference::Inference,
    operation::StateUse,
    properties::NodeId,
};
use crate::{base::Result, data::Fields};

/// Fails with the first mistake.
pub(crate) fn derive_properties(graph: &Graph) -> Result<Analysis, Mistake> {
    let inference = looks_ahead(graph).then(|| Inference::run(graph));
    let expected = inference.as_ref().map(|inference| inference.schemas().clone());
    let mut analysis = Analysis::of_whole(graph, expected.unwrap_or_default(), Expectations::Binding);
    for _ in &graph.nodes {
        if let Err(mistake) = analysis.advance(graph) {
            let cause = inference.as_ref().and_then(|inference| inference.cause(graph, mistake.node));
            return Err(cause.cloned().unwrap_or(mistake));
        }
    }
    analysis.declare(graph, graph.nodes.len());
    Ok(analysis)
}

/// The rows of each state, as far as they can be told in spite of mistakes.
pub(crate) fn infer_schemas(graph: &Graph) -> RowSchemas {
    Inference::run(graph).schemas().clone()
}

/// Whether some node looks up a state that no earlier one writes, and that was not declared.
pub(crate) fn looks_ahead(graph: &Graph) -> bool {
    graph.nodes.iter().enumerate().any(|(id, node)| {
        let Some(StateUse::Reads(state)) = node.state() else { return false };
        let is_declared = graph.declarations.iter().any(|known| known.state == state && known.from <= id);
        !is_declared && graph.writer(state).is_none_or(|writer| writer > id)
    })
}

/// Derives a graph that is still being built, for a program that asks for a stream's fields. Each node is derived once.
pub(crate) struct Preview {
    analysis: Analysis,
    has_mistake: bool,
}

impl Preview {
    /// `expected` has the rows of states that are looked up before their writers have been added.
    pub fn new(expected: RowSchemas) -> Self {
        Self { analysis: Analysis::new(expected, Expectations::Guessed), has_mistake: false }
    }

    /// Derives the nodes that have been added since the last call. A node with a mistake is left out.
    pub fn catch_up(&mut self, graph: &Graph) {
        while self.analysis.properties.len() < graph.nodes.len() {
            self.has_mistake |= self.analysis.advance(graph).is_err();
        }
    }

    pub fn fields(&mut self, graph: &Graph, node: NodeId) -> &Fields {
        self.catch_up(graph);
        &self.analysis.properties[node].fields
    }

    pub fn has_mistake(&self) -> bool {
        self.has_mistake
    }
}
