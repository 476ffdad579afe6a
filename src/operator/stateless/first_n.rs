//! `first_n`: the first rows of each whole batch.

use super::order_by::OrderBy;
use crate::{
    base::{HeldMemory, Result},
    data::{CHUNK_ROWS, Chunk, Fields},
    logical::{Context, Derived, Doubt, Lowering, Operation},
    runtime::{Batch, Operator, Output, Routing},
    topology::Stream,
};
use arrow::array::UInt32Array;
use async_trait::async_trait;

impl Stream {
    /// Keeps the first `n` rows of each whole batch, by an `ORDER BY` list or else as they came.
    pub fn first_n(&self, n: usize, order: Option<&str>) -> Self {
        self.step(FirstNNode { n, order: order.map(str::to_owned) })
    }
}

struct FirstNNode {
    n: usize,
    order: Option<String>,
}

impl FirstNNode {
    fn bind(&self, context: &Context<'_>) -> Result<OrderBy> {
        match &self.order {
            Some(order) => OrderBy::parse(order, &context.scope()),
            None => Ok(OrderBy::default()),
        }
    }
}

impl Operation for FirstNNode {
    fn name(&self) -> &'static str {
        "first_n"
    }

    fn arguments(&self) -> String {
        match &self.order {
            Some(order) => format!("{} by {order}", self.n),
            None => self.n.to_string(),
        }
    }

    fn derive(&self, context: &Context<'_>) -> Result<Derived> {
        self.bind(context)?;
        let output = context.input().per_batch(context.label).partitioned_by(&Fields::default());
        let doubt = Doubt::per_batch(
            "each batch has a top of its own, and none is the top of all rows",
            "Write a view with ORDER BY and LIMIT, or a query with `state_scan` and then `first_n`",
        );
        Ok(Derived::from(output).doubting([doubt]))
    }

    /// Each partition keeps its own first rows, and one partition then keeps the first of those.
    fn lower(&self, context: &Context<'_>, lowering: &mut Lowering<'_>) -> Result<()> {
        let n = self.n;
        let order = self.bind(context)?;
        let fields = context.fields().clone();
        let start = move |batch: &Batch| FirstN {
            n,
            order: order.clone(),
            fields: fields.clone(),
            chunks: Vec::new(),
            ranks: Vec::new(),
            held: HeldMemory::new(&batch.memory),
        };
        lowering.buffering(start.clone());
        lowering.repartition(Routing::Global);
        lowering.buffering(start);
        Ok(())
    }
}

/// Keeps a partition's first rows. Ties, and all rows where there is no order, go by arrival.
struct FirstN {
    n: usize,
    order: OrderBy,
    fields: Fields,
    chunks: Vec<Chunk>,
    /// One for each row of `chunks`.
    ranks: Vec<Vec<u8>>,
    held: HeldMemory,
}

impl FirstN {
    /// Takes out the first `n` rows, in order, and leaves their ranks.
    fn take_first(&mut self) -> Result<Chunk> {
        let mut rows: Vec<usize> = (0..self.ranks.len()).collect();
        rows.sort_by_key(|&row| &self.ranks[row]);
        rows.truncate(self.n);
        self.ranks = rows.iter().map(|&row| std::mem::take(&mut self.ranks[row])).collect();
        let all = Chunk::concat(&std::mem::take(&mut self.chunks), &self.fields)?;
        all.take(&rows.iter().map(|&row| row as u32).collect::<UInt32Array>())
    }
}

#[async_trait]
impl Operator for FirstN {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        let (chunk, ranks) = self.order.rank(chunk, out)?;
        self.chunks.push(chunk);
        self.ranks.extend(ranks.into_iter().map(|rank| rank.bytes));
        if self.ranks.len() / 2 > self.n {
            let first = self.take_first()?;
            self.chunks.push(first);
        }
        self.held.set(self.chunks.iter().map(Chunk::memory).sum::<usize>() + 2 * size_of_val(&*self.ranks))
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        for chunk in self.take_first()?.split(CHUNK_ROWS)? {
            out.emit(chunk)?;
        }
        Ok(())
    }
}
