//! `aggregate` and `partition_aggregate`: aggregates within one batch.

use super::{
    accumulators::AggregateInput,
    agg::{Agg, GroupedAggs},
    combine::{cheapest_input, gather},
    groups::GroupTotals,
    prepare::Prepare,
};
use crate::{
    base::Result,
    data::Chunk,
    logical::{Context, Derived, Doubt, Lowering, Operation},
    runtime::{Operator, Output, Routing, RowEmitter},
    state::key,
    topology::{GroupedStream, Stream},
};
use async_trait::async_trait;
use std::sync::Arc;

impl GroupedStream {
    /// Aggregates each key's rows within each partition of each batch. The stream stays grouped.
    pub fn partition_aggregate(&self, aggregates: impl IntoIterator<Item = impl Into<Agg>>) -> Self {
        let node = BatchAggregateNode { over: Over::Partition, aggregates: GroupedAggs::new(&self.key, aggregates) };
        self.stream.step(node).grouped(&self.key)
    }

    /// Aggregates each key's rows within each batch: the key's fields, then the aggregates'.
    pub fn aggregate(&self, aggregates: impl IntoIterator<Item = impl Into<Agg>>) -> Stream {
        self.stream.step(BatchAggregateNode { over: Over::Batch, aggregates: GroupedAggs::new(&self.key, aggregates) })
    }
}

impl Stream {
    /// Aggregates all the rows of each partition of each batch, even of a partition with none.
    pub fn partition_aggregate(&self, aggregates: impl IntoIterator<Item = impl Into<Agg>>) -> Self {
        self.grouped(&[]).partition_aggregate(aggregates).stream
    }

    /// Aggregates all the rows of each batch, even if none of them came this far.
    pub fn aggregate(&self, aggregates: impl IntoIterator<Item = impl Into<Agg>>) -> Self {
        self.grouped(&[]).aggregate(aggregates)
    }
}

/// Whose rows one result sums up.
#[derive(Clone, Copy, PartialEq)]
enum Over {
    Partition,
    Batch,
}

struct BatchAggregateNode {
    over: Over,
    aggregates: GroupedAggs,
}

impl Operation for BatchAggregateNode {
    fn name(&self) -> &'static str {
        match self.over {
            Over::Partition => "partition_aggregate",
            Over::Batch => "aggregate",
        }
    }

    fn arguments(&self) -> String {
        self.aggregates.describe()
    }

    fn derive(&self, context: &Context<'_>) -> Result<Derived> {
        let aggregation = self.aggregates.bind(context)?;
        let mut output = context.input().summed_up(aggregation.fields.clone()).per_batch(context.label);
        if self.over == Over::Batch {
            output = output.partitioned_by(&aggregation.key);
        }
        // With no key there is a result even over no rows, and that has no event time.
        if aggregation.key.is_empty() {
            output = output.losing_time(context.label);
        }
        let doubt = Doubt::per_batch(
            "two rows count as 2 on a backlog, and as 1 and 1 when they come apart",
            "For a running total use `persistent_aggregate`, and for one over a stretch of time use `window`",
        );
        Ok(aggregation.review(Derived::from(output).doubting([doubt]), context))
    }

    fn lower(&self, context: &Context<'_>, lowering: &mut Lowering<'_>) -> Result<()> {
        let aggregation = Arc::new(self.aggregates.bind(context)?);
        lowering.stateless(Prepare::new(&aggregation, context.fields()));
        let over = self.over;
        let mut input = AggregateInput::Rows;
        if over == Over::Batch {
            input = cheapest_input(&aggregation);
            gather(&aggregation, input, Routing::Global, lowering);
        }
        lowering.buffering(move |batch| BatchAggregate { over, totals: GroupTotals::new(&aggregation, input, batch) });
        Ok(())
    }

    fn size(&self) -> usize {
        2
    }
}

struct BatchAggregate {
    over: Over,
    totals: GroupTotals,
}

#[async_trait]
impl Operator for BatchAggregate {
    fn push(&mut self, chunk: Chunk, _out: &mut Output<'_>) -> Result<()> {
        self.totals.add(&chunk)
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let totals = &mut self.totals;
        let aggregation = totals.accumulators.aggregation.clone();
        let answers_for_no_rows =
            aggregation.key.is_empty() && (self.over == Over::Partition || out.task.partition == 0);
        // A batch that only fires timers is not one that the user's data made.
        if answers_for_no_rows && out.task.has_input {
            totals.keys.intern(&[]);
            totals.accumulators.resize(1);
        }
        let mut rows = RowEmitter::new(&aggregation.fields);
        let mut row = Vec::new();
        for group in 0..totals.keys.len() {
            row.clear();
            key::decode_row(totals.keys.key(group), &aggregation.key, &mut row)?;
            let stamp = totals.stamps.get(group);
            let emitted = totals.accumulators.rows(group, &mut row, |row| rows.push(row, stamp, out));
            emitted.map_err(|error| totals.locate(error))?;
        }
        rows.flush(out)
    }
}
