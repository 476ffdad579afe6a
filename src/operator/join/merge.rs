//! `merge`: the rows of several streams as one.

use crate::{
    base::{Error, Result},
    logical::{Context, Derived, InputSide, Lowering, NodeRole, Operation, Pairing},
    runtime::Routing,
    topology::{Stream, Topology},
};

impl Topology {
    /// Gives the rows of all the streams. Their fields are matched by position, under the first one's names.
    pub fn merge(&self, streams: &[&Stream]) -> Stream {
        let names = streams.iter().map(|stream| stream.own_name().to_owned()).collect();
        self.combine(streams, MergeNode { names })
    }
}

struct MergeNode {
    /// The names of the input streams, so that an error can point at one.
    names: Vec<String>,
}

impl Operation for MergeNode {
    fn name(&self) -> &'static str {
        "merge"
    }

    fn arguments(&self) -> String {
        self.names.join(", ")
    }

    fn derive(&self, context: &Context<'_>) -> Result<Derived> {
        let first = context.fields();
        for (input, name) in context.inputs.iter().zip(&self.names) {
            if !input.fields.has_types_of(first) {
                let message = format!(
                    "their types differ: one has {first}, and another {}. Use `project` or a cast",
                    input.fields
                );
                return Err(Error::invalid(message).about(name));
            }
        }
        Ok(context.input().into())
    }

    fn lower(&self, context: &Context<'_>, lowering: &mut Lowering<'_>) -> Result<()> {
        let sides = context.inputs.iter().map(|_| InputSide { routing: Routing::Identity, limit: None });
        lowering.bring_together(sides.collect(), Pairing::AnyBatch);
        Ok(())
    }

    fn role(&self) -> NodeRole {
        NodeRole::Merge
    }
}
