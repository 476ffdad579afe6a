//! Operations that move rows between partitions.

use super::{graph::NodeKind, stream::Stream};
use crate::{
    base::Error,
    data::Type,
    operator::Each,
    runtime::{Partitioner, Routing},
};
use std::sync::Arc;

impl Stream {
    /// Spreads rows evenly, by turns. So a replay spreads them the same way.
    pub fn shuffle(&self) -> Self {
        self.step("shuffle", |tip| tip.repartition(Routing::Shuffle))
    }

    /// As [`Self::shuffle`], since every partition of a shard is local.
    pub fn local_or_shuffle(&self) -> Self {
        self.step("local_or_shuffle", |tip| tip.repartition(Routing::Shuffle))
    }

    /// Sends each row to every partition.
    pub fn broadcast(&self) -> Self {
        self.step("broadcast", |tip| tip.repartition(Routing::Broadcast))
    }

    /// Sends all rows to the first partition.
    pub fn global(&self) -> Self {
        self.step("global", |tip| tip.repartition(Routing::Global))
    }

    /// Sends each batch to one partition: its txid modulo the partitions.
    pub fn batch_global(&self) -> Self {
        self.step("batch_global", |tip| tip.repartition(Routing::BatchGlobal))
    }

    /// Starts a new stage with as many partitions, and moves no row.
    pub fn identity_partition(&self) -> Self {
        self.step("identity", |tip| tip.repartition(Routing::Identity))
    }

    /// Sends rows that agree in these fields to the same partition.
    pub fn partition_by(&self, fields: &[&str]) -> Self {
        self.step("partition_by", |tip| {
            tip.select(fields).and_then(|(key, columns)| tip.repartition(Routing::Keys(key, columns)))
        })
    }

    /// Sends each row where a partitioner says.
    pub fn partition(&self, partitioner: impl Partitioner) -> Self {
        self.step("partition", |tip| {
            tip.repartition(Routing::Custom(Arc::new(partitioner), tip.fields(), tip.rejects.step.clone()))
        })
    }

    /// Sends each row to the partition that a SQL integer names, modulo the partitions. Null is 0.
    pub fn partition_sql(&self, expression: &str) -> Self {
        self.step("partition", |tip| {
            let each = Each::new(expression, &tip.scope())?;
            if each.ty != Type::Int {
                return Err(Error::invalid(format!(
                    "it must be an int, and is {}. For a hash, use partition_by",
                    each.ty
                ))
                .about(expression));
            }
            tip.add_stateless(tip.fields(), each)?;
            tip.repartition(Routing::LastColumn)
        })
    }

    /// Sets the partitions of the stage that this stands in: all steps from the last repartition to the next.
    ///
    /// The largest hint of a stage wins. A stage with none has the topology's parallelism, or 1 in a query.
    pub fn parallelism_hint(&self, partitions: usize) -> Self {
        self.step("parallelism", |tip| {
            if !(1..=1024).contains(&partitions) {
                return Err(Error::invalid(format!("it must be from 1 to 1024, not {partitions}")));
            }
            tip.graph.add(NodeKind::Hint(partitions), vec![tip.node], tip.fields()).map(|node| tip.node = node)
        })
    }
}
