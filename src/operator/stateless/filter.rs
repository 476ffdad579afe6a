//! `filter`: keeps the rows that meet a SQL condition.

use crate::{
    base::Result,
    data::Chunk,
    expr::Expression,
    logical::{Context, Derived, Doubt, Lowering, Meaning, Operation},
    runtime::{Operator, Output},
    topology::Stream,
};
use arrow::array::AsArray;

impl Stream {
    /// Keeps the rows for which a SQL condition is true.
    pub fn filter_sql(&self, condition: &str) -> Self {
        self.step(FilterNode { condition: condition.to_owned() })
    }
}

struct FilterNode {
    condition: String,
}

impl FilterNode {
    fn bind(&self, context: &Context<'_>) -> Result<SqlFilter> {
        Ok(SqlFilter { condition: Expression::condition(&self.condition, &context.scope())? })
    }
}

impl Operation for FilterNode {
    fn name(&self) -> &'static str {
        "filter"
    }

    fn arguments(&self) -> String {
        self.condition.clone()
    }

    fn derive(&self, context: &Context<'_>) -> Result<Derived> {
        let filter = self.bind(context)?;
        let of_batches = context.doubt_of_choosing_by(filter.condition.reads());
        let of_meaning = Doubt::of_expression("its condition", &filter.condition);
        Ok(Derived::from(context.input()).doubting(of_batches).doubting(of_meaning))
    }

    fn meaning(&self, context: &Context<'_>, inputs: &[&Meaning]) -> Result<Meaning> {
        let mut meaning = inputs[0].clone();
        let condition = meaning.evaluate(&self.bind(context)?.condition);
        Ok(meaning.choosing_by(condition))
    }

    fn lower(&self, context: &Context<'_>, lowering: &mut Lowering<'_>) -> Result<()> {
        lowering.stateless(self.bind(context)?);
        Ok(())
    }

    fn takes_any_types(&self) -> bool {
        true
    }
}

#[derive(Clone)]
struct SqlFilter {
    condition: Expression,
}

impl Operator for SqlFilter {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        let (chunk, verdicts) = out.evaluate(&self.condition, chunk)?;
        out.emit(chunk.filter(verdicts.as_boolean())?)
    }
}
