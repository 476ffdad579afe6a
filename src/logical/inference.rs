//! Finds the fields of states that are looked up before they are written.
//!
//! Such a state's fields may depend on the lookup itself, as where a row reads its key's last row and then replaces
//! it. So they are found as a fixed point: derive what can be derived, leave out the nodes that fail, and go round
//! again with the states that were found, until those no longer change.

use super::{
    analysis::{Analysis, Mistake},
    catalog::RowSchemas,
    context::Expectations,
    graph::Graph,
    operation::StateUse,
    properties::NodeId,
};

/// Each round settles at least one more state of a chain in which each depends on the next.
pub(crate) const MAX_ROUNDS: usize = 33;

/// The last round of an inference.
pub(super) struct Inference {
    pub analysis: Analysis,
    /// The mistakes of the nodes that were left out, in order.
    mistakes: Vec<Mistake>,
}

impl Inference {
    pub fn run(graph: &Graph) -> Self {
        let mut expected = RowSchemas::new();
        for _ in 0..MAX_ROUNDS {
            let round = Self::round(graph, expected.clone());
            if *round.schemas() == expected {
                return round;
            }
            expected = round.schemas().clone();
        }
        Self::round(graph, expected)
    }

    fn round(graph: &Graph, expected: RowSchemas) -> Self {
        let mut analysis = Analysis::of_whole(graph, expected, Expectations::Guessed);
        let mut mistakes = Vec::new();
        for _ in &graph.nodes {
            if let Err(mistake) = analysis.advance(graph) {
                mistakes.push(mistake);
            }
        }
        Self { analysis, mistakes }
    }

    pub fn schemas(&self) -> &RowSchemas {
        &self.analysis.catalog.schemas
    }

    /// The mistake that keeps a lookup's state unknown, if that is not the lookup's own.
    pub fn cause(&self, graph: &Graph, lookup: NodeId) -> Option<&Mistake> {
        let writer = graph.writer(self.unknown_state(graph, lookup)?)?;
        // Behind a lookup that was left out, a node may fail only because it lacks that lookup's fields.
        let mut lacks_fields = Vec::<bool>::new();
        for (id, node) in graph.nodes.iter().enumerate() {
            let is_left_out = self.unknown_state(graph, id).is_some();
            lacks_fields.push(is_left_out || node.inputs.iter().any(|&input| lacks_fields[input]));
        }
        let certain = self.mistakes.iter().find(|mistake| !lacks_fields[mistake.node]);
        certain.or_else(|| self.mistakes.iter().find(|mistake| mistake.node == writer))
    }

    /// The state that a node looks up, if its fields were not found.
    fn unknown_state<'a>(&self, graph: &'a Graph, node: NodeId) -> Option<&'a str> {
        match graph.nodes[node].state() {
            Some(StateUse::Reads(state)) if !self.schemas().contains_key(state) => Some(state),
            _ => None,
        }
    }
}
