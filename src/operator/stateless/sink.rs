//! `to`: writes rows to a sink, and passes them on.

use crate::{
    base::Result,
    logical::{Context, Derived, Lowering, NodeRole, Operation, OrderNeed, Repeats},
    runtime::SinkInput,
    sink::Sink,
    topology::Stream,
};

impl Stream {
    /// Writes each row to a sink, and passes it on.
    pub fn to(&self, sink: Sink) -> Self {
        self.unnumbered(SinkNode { sink })
    }
}

struct SinkNode {
    sink: Sink,
}

impl Operation for SinkNode {
    fn name(&self) -> &'static str {
        "to"
    }

    fn arguments(&self) -> String {
        self.sink.label()
    }

    fn derive(&self, context: &Context<'_>) -> Result<Derived> {
        context.sink(&self.sink, context.fields())?;
        let need = OrderNeed::new(self.sink.key_names(), Repeats::Unlikely);
        Ok(Derived { needs_order: self.sink.keeps_last_rows().then_some(need), ..context.input().into() })
    }

    fn lower(&self, context: &Context<'_>, lowering: &mut Lowering<'_>) -> Result<()> {
        let to_sink = context.sink(&self.sink, context.fields())?;
        lowering.sink(&to_sink.writer, SinkInput::Rows);
        lowering.stateless(to_sink);
        Ok(())
    }

    fn takes_any_types(&self) -> bool {
        self.sink.takes_any_types()
    }

    fn sink(&self) -> Option<&Sink> {
        Some(&self.sink)
    }

    fn role(&self) -> NodeRole {
        NodeRole::Sink
    }
}
