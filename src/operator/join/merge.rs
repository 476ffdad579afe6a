//! `merge`: the rows of several streams as one.

use crate::{
    base::{Error, Result},
    logical::{Context, Derived, Digest, Doubt, DoubtKind, InputSide, Lowering, Meaning, NodeRole, Operation, Pairing},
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

impl MergeNode {
    /// The doubt of a field that one input has at another position than the first does.
    fn misplaced_field(&self, context: &Context<'_>) -> Option<Doubt> {
        let first = context.fields();
        for (input, name) in context.inputs.iter().zip(&self.names) {
            for (own, taken_for) in input.fields.names().zip(first.names()) {
                if own != taken_for && first.index_of(own).is_ok() {
                    let order: Vec<&str> = first.names().collect();
                    let cure = if order.iter().all(|field| input.fields.index_of(field).is_ok()) {
                        format!("End that stream with `project: [{}]`", order.join(", "))
                    } else {
                        format!("End that stream with a `map` of the fields [{}]", order.join(", "))
                    };
                    let message = format!(
                        "fields are matched by position, so the `{own}` of `{name}` is taken for `{taken_for}`. {cure}"
                    );
                    return Some(Doubt::new(DoubtKind::MergeOrder, message));
                }
            }
        }
        None
    }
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
        Ok(Derived::from(context.input()).doubting(self.misplaced_field(context)))
    }

    fn meaning(&self, context: &Context<'_>, inputs: &[&Meaning]) -> Result<Meaning> {
        let of_all = |part: &dyn Fn(usize) -> Digest| Digest::of(self.name()).and_all((0..inputs.len()).map(part));
        let mut meaning = Meaning::of_rows(of_all(&|input| inputs[input].rows), inputs, context.fields());
        meaning.time = of_all(&|input| inputs[input].time);
        for (column, name) in context.fields().names().enumerate() {
            let value = of_all(&|input| inputs[input].field(&context.inputs[input].fields[column].name));
            meaning.fields.insert(name.to_owned(), value);
        }
        Ok(meaning)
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
