//! How a stage's rows are dealt to the partitions of a later stage.

use crate::{
    data::{Chunk, Reservation, Result},
    state::key,
};
use arrow::array::AsArray;

#[derive(Clone, Debug)]
pub(crate) enum Routing {
    /// Each partition sends to the one of the same number.
    Identity,
    /// By the hash of the first column, which holds encoded keys.
    EncodedKey,
}

/// One task's output for one later stage.
pub(crate) struct Outlet {
    routing: Routing,
    /// For each receiving partition, in order.
    pub chunks: Vec<Vec<Chunk>>,
}

impl Outlet {
    pub fn new(routing: Routing, receivers: usize) -> Self {
        Self { routing, chunks: vec![Vec::new(); receivers] }
    }

    /// The receiver gives the memory back as it takes each chunk.
    pub(super) fn push(&mut self, chunk: &Chunk, sender: usize, memory: &Reservation) -> Result<()> {
        let receivers = self.chunks.len();
        let mut send =
            |receiver: usize, chunk: Chunk| memory.grow(chunk.memory()).map(|()| self.chunks[receiver].push(chunk));
        match self.routing {
            _ if receivers == 1 => send(0, chunk.clone()),
            Routing::Identity => send(sender % receivers, chunk.clone()),
            Routing::EncodedKey => {
                let mut rows = vec![Vec::new(); receivers];
                for (row, key) in (0_u32..).zip(chunk.columns[0].as_binary::<i32>()) {
                    rows[key::route(key.unwrap_or_default(), receivers)].push(row);
                }
                let mut parts = rows.into_iter().enumerate().filter(|(_, rows)| !rows.is_empty());
                parts.try_for_each(|(receiver, rows)| send(receiver, chunk.take(&rows.into())?))
            }
        }
    }
}
