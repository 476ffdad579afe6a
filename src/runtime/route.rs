//! How a stage's rows are dealt to the partitions of a later stage. The same input is always dealt the same way.

use super::context::Batch;
use crate::{
    aggregate::Groups,
    base::{Error, Result, users_code},
    data::{Chunk, Fields, Tuple},
    operator::LookupPlan,
    state::key,
};
use arrow::{array::AsArray, datatypes::Int64Type};
use std::sync::Arc;

/// Chooses a partition for each row.
pub trait Partitioner: Send + Sync + 'static {
    /// Gives a number below `partitions`.
    fn partition(&self, tuple: &Tuple<'_>, partitions: usize) -> Result<usize>;
}

impl<F: Fn(&Tuple<'_>, usize) -> Result<usize> + Send + Sync + 'static> Partitioner for F {
    fn partition(&self, tuple: &Tuple<'_>, partitions: usize) -> Result<usize> {
        self(tuple, partitions)
    }
}

#[derive(Clone)]
pub(crate) enum Routing {
    /// Each partition sends to the one of the same number, so both stages have as many.
    Identity,
    Shuffle,
    Broadcast,
    Global,
    BatchGlobal,
    /// By the hash of these fields.
    Keys(Fields, Vec<usize>),
    /// By the hash of the first column, which holds encoded keys. It agrees with [`Self::Keys`].
    EncodedKey,
    /// By the hash of the key that each row looks up, which has these fields.
    Lookup(Arc<LookupPlan>, Fields),
    /// By the last column modulo the partitions. That column is dropped.
    LastColumn,
    /// With the name of its step.
    Custom(Arc<dyn Partitioner>, Fields, Arc<str>),
}

impl Routing {
    /// Timers are dealt by their key's hash, so the one key of an ungrouped state must be too.
    pub fn by_no_key() -> Self {
        Self::Keys(Fields::default(), Vec::new())
    }
}

/// One task's output for one later stage.
pub(crate) struct Outlet {
    routing: Routing,
    side: usize,
    sent: usize,
    /// Its receivers are shards, each of which deals the rows again.
    is_across: bool,
    /// For each receiver, in order.
    pub chunks: Vec<Vec<Chunk>>,
}

impl Outlet {
    /// `side` says which of the receiver's inputs this is.
    pub fn new(routing: Routing, side: usize, receivers: usize) -> Self {
        Self { routing, side, sent: 0, is_across: false, chunks: vec![Vec::new(); receivers] }
    }

    pub fn across(routing: Routing, shards: usize) -> Self {
        Self { is_across: true, ..Self::new(routing, 0, shards) }
    }

    pub fn push(&mut self, chunk: &Chunk, sender: usize, batch: &Batch) -> Result<()> {
        let (count, mut chunk) = (self.chunks.len(), chunk.clone());
        chunk.side = self.side;
        let is_across = self.is_across;
        let route = |key: &[u8]| if is_across { key::shard_of(key, count) } else { key::route(key, count) };
        let receivers: Vec<usize> = match &self.routing {
            Routing::LastColumn => {
                let numbers = chunk.columns[chunk.columns.len() - 1].clone();
                chunk.columns.truncate(chunk.columns.len() - usize::from(!is_across));
                numbers
                    .as_primitive::<Int64Type>()
                    .iter()
                    .map(|number| number.unwrap_or(0).rem_euclid(count as i64) as usize)
                    .collect()
            }
            Routing::Custom(partitioner, fields, step) => {
                custom(&**partitioner, &chunk, fields, count).map_err(|error| error.in_step(step))?
            }
            _ if count == 1 => return self.send(0, chunk, batch),
            Routing::Global => return self.send(0, chunk, batch),
            Routing::Identity => return self.send(sender, chunk, batch),
            Routing::BatchGlobal => return self.send((batch.txid.0 % count as u64) as usize, chunk, batch),
            Routing::Broadcast => return (0..count).try_for_each(|receiver| self.send(receiver, chunk.clone(), batch)),
            Routing::Shuffle => (0..chunk.len()).map(|row| (sender + self.sent + row) % count).collect(),
            Routing::EncodedKey => {
                chunk.columns[0].as_binary::<i32>().iter().map(|key| route(key.unwrap_or_default())).collect()
            }
            Routing::Lookup(plan, fields) => {
                let mut groups = Groups::default();
                let assigned = plan.assign(&chunk, fields, &mut groups)?;
                let by_group: Vec<usize> = groups.keys().map(route).collect();
                assigned.into_iter().map(|group| by_group.get(group as usize).copied().unwrap_or(0)).collect()
            }
            Routing::Keys(fields, indices) => {
                let (keys, mut encoded) = (chunk.select(indices), Vec::new());
                let columns = keys.views(fields);
                let receiver = |row| {
                    encoded.clear();
                    key::encode_row(&mut encoded, &columns, row);
                    route(&encoded)
                };
                (0..chunk.len()).map(receiver).collect()
            }
        };
        self.sent += chunk.len();
        let mut rows = vec![Vec::new(); count];
        (0_u32..).zip(receivers).for_each(|(row, receiver)| rows[receiver].push(row));
        let mut parts = rows.into_iter().enumerate().filter(|(_, rows)| !rows.is_empty());
        parts.try_for_each(|(receiver, rows)| self.send(receiver, chunk.take(&rows.into())?, batch))
    }

    /// The receiver gives the memory back as it takes each chunk.
    fn send(&mut self, receiver: usize, chunk: Chunk, batch: &Batch) -> Result<()> {
        batch.memory.grow(chunk.memory()).map(|()| self.chunks[receiver].push(chunk))
    }
}

fn custom(partitioner: &dyn Partitioner, chunk: &Chunk, fields: &Fields, count: usize) -> Result<Vec<usize>> {
    let columns = chunk.views(fields);
    let choose = |row| match partitioner.partition(&Tuple::new(&columns, fields, row), count)? {
        chosen if chosen < count => Ok(chosen),
        chosen => Err(Error::failed(format!("it chose partition {chosen}, and there are {count}"))),
    };
    users_code(|| (0..chunk.len()).map(choose).collect())
}
