//! `peek`: shows each row to a function or to the log, and passes it on.

use crate::{
    base::Result,
    data::{Chunk, Fields, Tuple},
    format::JsonEncoder,
    logical::{Context, Derived, Lowering, Meaning, Operation},
    runtime::{Operator, Output},
    topology::Stream,
};
use std::sync::Arc;

impl Stream {
    /// Shows each row to a function. A replayed batch is shown again.
    pub fn peek(&self, look: impl Fn(&Tuple<'_>) + Send + Sync + 'static) -> Self {
        self.step(PeekNode::Call(Arc::new(look)))
    }

    /// Logs each row as JSON, after a label. A replayed batch is logged again.
    pub fn peek_log(&self, label: &str) -> Self {
        self.step(PeekNode::Log { label: label.escape_debug().to_string() })
    }
}

type Look = Arc<dyn Fn(&Tuple<'_>) + Send + Sync>;

enum PeekNode {
    Call(Look),
    Log { label: String },
}

impl Operation for PeekNode {
    fn name(&self) -> &'static str {
        "peek"
    }

    fn arguments(&self) -> String {
        match self {
            Self::Call(_) => "a Rust function".to_owned(),
            Self::Log { label } => label.clone(),
        }
    }

    fn derive(&self, context: &Context<'_>) -> Result<Derived> {
        Ok(context.input().into())
    }

    fn meaning(&self, _context: &Context<'_>, inputs: &[&Meaning]) -> Result<Meaning> {
        Ok(inputs[0].clone())
    }

    fn lower(&self, context: &Context<'_>, lowering: &mut Lowering<'_>) -> Result<()> {
        if context.is_replay {
            return Ok(());
        }
        let fields = context.fields().clone();
        let look = match self {
            Self::Call(look) => look.clone(),
            Self::Log { label } => log(label.clone(), &fields),
        };
        lowering.stateless(Peek { fields, look });
        Ok(())
    }
}

fn log(label: String, fields: &Fields) -> Look {
    let encoder = JsonEncoder::new(fields, false);
    Arc::new(move |tuple| {
        let mut json = Vec::new();
        encoder.write(&mut json, tuple.values());
        tracing::info!("{label}: {}", String::from_utf8_lossy(&json));
    })
}

#[derive(Clone)]
struct Peek {
    fields: Fields,
    look: Look,
}

impl Operator for Peek {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        let columns = chunk.views(&self.fields);
        for row in 0..chunk.len() {
            (self.look)(&Tuple::new(&columns, &self.fields, row));
        }
        drop(columns);
        out.emit(chunk)
    }
}
