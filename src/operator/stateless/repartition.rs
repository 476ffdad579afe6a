//! Operations that move rows between partitions, or say how many partitions there are.

use super::each::Each;
use crate::{
    base::{Error, Result},
    data::{Fields, Type},
    expr::Expression,
    logical::{Context, Derived, Digest, Lowering, Meaning, NodeRole, Operation, Partitioning, Properties, RowOrder},
    runtime::{Partitioner, Routing},
    topology::{MAX_PARTITIONS, Stream, owned},
};
use std::sync::Arc;

impl Stream {
    /// Spreads rows evenly, by turns. So a replay spreads them the same way.
    pub fn shuffle(&self) -> Self {
        self.step(RepartitionNode::Shuffle)
    }

    /// As [`Self::shuffle`], since every partition of a shard is local.
    pub fn local_or_shuffle(&self) -> Self {
        self.step(RepartitionNode::LocalOrShuffle)
    }

    /// Sends each row to every partition.
    pub fn broadcast(&self) -> Self {
        self.step(RepartitionNode::Broadcast)
    }

    /// Sends all rows to the first partition.
    pub fn global(&self) -> Self {
        self.step(RepartitionNode::Global)
    }

    /// Sends each batch to one partition: its txid modulo the partitions.
    pub fn batch_global(&self) -> Self {
        self.step(RepartitionNode::BatchGlobal)
    }

    /// Starts a new stage with as many partitions, and moves no row.
    pub fn identity_partition(&self) -> Self {
        self.step(RepartitionNode::Identity)
    }

    /// Sends rows that agree in these fields to the same partition.
    pub fn partition_by(&self, fields: &[&str]) -> Self {
        self.step(RepartitionNode::ByFields(owned(fields)))
    }

    /// Sends each row where a partitioner says.
    pub fn partition(&self, partitioner: impl Partitioner) -> Self {
        self.step(RepartitionNode::ByPartitioner(Arc::new(partitioner)))
    }

    /// Sends each row to the partition that a SQL integer names, modulo the partitions. Null is 0.
    pub fn partition_sql(&self, expression: &str) -> Self {
        self.step(RepartitionNode::ByExpression(expression.to_owned()))
    }

    /// Sets the partitions of the stage that this stands in: all steps from the last repartition to the next.
    ///
    /// The largest hint of a stage wins. A stage with none has the topology's parallelism, or 1 in a query.
    pub fn parallelism_hint(&self, partitions: usize) -> Self {
        self.step(ParallelismNode { partitions })
    }
}

enum RepartitionNode {
    Shuffle,
    LocalOrShuffle,
    Broadcast,
    Global,
    BatchGlobal,
    Identity,
    ByFields(Vec<String>),
    ByPartitioner(Arc<dyn Partitioner>),
    ByExpression(String),
}

/// The step that appends the number of each row's partition.
fn partition_number(expression: &str, context: &Context<'_>) -> Result<Each> {
    let each = Each::new(expression, &context.scope())?;
    if each.ty != Type::Int {
        let message = format!("it must be an int, and is {}. For a hash, use partition_by", each.ty);
        return Err(Error::invalid(message).about(expression));
    }
    Ok(each)
}

impl Operation for RepartitionNode {
    fn name(&self) -> &'static str {
        match self {
            Self::Shuffle => "shuffle",
            Self::LocalOrShuffle => "local_or_shuffle",
            Self::Broadcast => "broadcast",
            Self::Global => "global",
            Self::BatchGlobal => "batch_global",
            Self::Identity => "identity",
            Self::ByFields(_) => "partition_by",
            Self::ByPartitioner(_) | Self::ByExpression(_) => "partition",
        }
    }

    fn arguments(&self) -> String {
        match self {
            Self::ByFields(fields) => fields.join(", "),
            Self::ByPartitioner(_) => "a Rust partitioner".to_owned(),
            Self::ByExpression(expression) => expression.clone(),
            _ => String::new(),
        }
    }

    fn derive(&self, context: &Context<'_>) -> Result<Derived> {
        let input = context.input();
        let scattered = Properties { partitioning: Partitioning::Any, ..input.clone() };
        let output = match self {
            Self::Identity => input,
            Self::Shuffle | Self::LocalOrShuffle | Self::ByPartitioner(_) => scattered,
            Self::Broadcast => scattered.multiplied(),
            Self::Global | Self::BatchGlobal => input.partitioned_by(&Fields::default()),
            Self::ByFields(names) => input.partitioned_by(&context.fields().select(names)?.0),
            Self::ByExpression(expression) => {
                partition_number(expression, context)?;
                scattered
            }
        };
        let order = match self {
            Self::ByFields(names) => RowOrder::KeptBy(names.clone()),
            // Rows that agree in all the fields which the expression reads stay together.
            Self::ByExpression(text) => {
                RowOrder::KeptBy(Expression::parse(text, &context.scope())?.reads().map(str::to_owned).collect())
            }
            _ => RowOrder::Kept,
        };
        Ok(Derived { order, ..output.into() })
    }

    fn meaning(&self, _context: &Context<'_>, inputs: &[&Meaning]) -> Result<Meaning> {
        let meaning = inputs[0].clone();
        Ok(if matches!(self, Self::Broadcast) { meaning.choosing_by(Digest::of(self.name())) } else { meaning })
    }

    fn lower(&self, context: &Context<'_>, lowering: &mut Lowering<'_>) -> Result<()> {
        let routing = match self {
            Self::Shuffle | Self::LocalOrShuffle => Routing::Shuffle,
            Self::Broadcast => Routing::Broadcast,
            Self::Global => Routing::Global,
            Self::BatchGlobal => Routing::BatchGlobal,
            Self::Identity => Routing::Identity,
            Self::ByFields(names) => {
                let (key, columns) = context.fields().select(names)?;
                Routing::Keys(key, columns)
            }
            Self::ByPartitioner(partitioner) => Routing::Custom {
                partitioner: partitioner.clone(),
                fields: context.fields().clone(),
                step: context.label.clone(),
            },
            Self::ByExpression(expression) => {
                lowering.stateless(partition_number(expression, context)?);
                Routing::LastColumn
            }
        };
        lowering.repartition(routing);
        Ok(())
    }

    fn role(&self) -> NodeRole {
        match self {
            Self::ByExpression(_) => NodeRole::Step,
            _ => NodeRole::Routing,
        }
    }

    fn takes_any_types(&self) -> bool {
        true
    }
}

struct ParallelismNode {
    partitions: usize,
}

impl Operation for ParallelismNode {
    fn name(&self) -> &'static str {
        "parallelism"
    }

    fn arguments(&self) -> String {
        self.partitions.to_string()
    }

    fn derive(&self, context: &Context<'_>) -> Result<Derived> {
        if !(1..=MAX_PARTITIONS).contains(&self.partitions) {
            return Err(Error::invalid(format!("it must be from 1 to {MAX_PARTITIONS}, not {}", self.partitions)));
        }
        Ok(context.input().into())
    }

    fn lower(&self, _context: &Context<'_>, lowering: &mut Lowering<'_>) -> Result<()> {
        lowering.hint(self.partitions);
        Ok(())
    }

    fn role(&self) -> NodeRole {
        NodeRole::Routing
    }

    fn takes_any_types(&self) -> bool {
        true
    }
}
