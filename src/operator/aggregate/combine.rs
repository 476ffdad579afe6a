//! Brings each key's prepared rows to one partition, as partial results where the aggregates allow that.

use super::{
    accumulators::AggregateInput,
    aggregation::Aggregation,
    exchanged::{AggregateRows, StatePartials},
    groups::GroupTotals,
};
use crate::{
    base::Result,
    data::{Chunk, Value},
    logical::Lowering,
    runtime::{Operator, Output, Routing, RowEmitter},
};
use async_trait::async_trait;
use std::sync::Arc;

/// Adds the steps between an aggregate's first and its last. `keyless` says where the rows go if there is no key.
pub(crate) fn gather(
    aggregation: &Arc<Aggregation>,
    input: AggregateInput,
    keyless: Routing,
    lowering: &mut Lowering<'_>,
) {
    let routing = match input {
        _ if aggregation.key.is_empty() => keyless,
        AggregateInput::Rows => Routing::by_leading(&aggregation.key),
        AggregateInput::Partials => Routing::EncodedKey(aggregation.key.clone()),
    };
    let fields = input.fields(aggregation);
    if input == AggregateInput::Partials {
        let combined = aggregation.clone();
        lowering.buffering(move |batch| Combine(GroupTotals::new(&combined, AggregateInput::Rows, batch)));
    }
    if input == AggregateInput::Partials && aggregation.state.is_some() {
        lowering.repartition_as(routing, StatePartials::new(aggregation, fields));
    } else {
        lowering.repartition_as(routing, AggregateRows::new(aggregation, input));
    }
}

/// What an aggregate's last step gets, unless it has a reason of its own to see every row.
pub(crate) fn cheapest_input(aggregation: &Aggregation) -> AggregateInput {
    if aggregation.combines() { AggregateInput::Partials } else { AggregateInput::Rows }
}

/// Folds a partition's rows into one partial result for each key.
struct Combine(GroupTotals);

#[async_trait]
impl Operator for Combine {
    fn push(&mut self, chunk: Chunk, _out: &mut Output<'_>) -> Result<()> {
        self.0.add(&chunk)
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let GroupTotals { keys, accumulators, stamps, .. } = &mut self.0;
        let mut rows = RowEmitter::new(&AggregateInput::Partials.fields(&accumulators.aggregation));
        let mut saved = Vec::new();
        for (group, key) in keys.keys().enumerate() {
            saved.clear();
            accumulators.save(group, &mut saved);
            rows.push(&[Value::Bytes(key.into()), Value::Bytes(saved[..].into())], stamps.get(group), out)?;
        }
        rows.flush(out)
    }
}
