//! How a stage's rows are dealt to the partitions of a later stage, or to shards.
//!
//! The same input is always dealt the same way, so a replay repeats it. Rows with one receiver keep their order.

use super::{
    batch::Batch,
    lookup_key::{LookupKey, NO_KEY},
};
use crate::{
    aggregate::Groups,
    base::{Error, Result, users_code},
    data::{Chunk, Field, Fields, Tuple},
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
    /// By turns.
    Shuffle,
    Broadcast,
    /// All rows go to the first receiver.
    Global,
    /// All rows of a batch go to one receiver, by its txid.
    BatchGlobal,
    /// By the hash of these fields, which are in these columns.
    Keys(Fields, Vec<usize>),
    /// By the hash of the first column, which holds encoded keys of these fields. It agrees with [`Self::Keys`].
    EncodedKey(Fields),
    /// By the hash of the key that each row looks up.
    Lookup(LookupKey),
    /// By the last column modulo the receivers. That column is dropped once the row has reached its shard.
    LastColumn,
    Custom {
        partitioner: Arc<dyn Partitioner>,
        fields: Fields,
        step: Arc<str>,
    },
}

impl Routing {
    /// By a key whose fields are the first columns. With no fields, all rows go where the timers of the empty key do.
    pub fn by_leading(key: &Fields) -> Self {
        Self::Keys(key.clone(), (0..key.len()).collect())
    }

    /// The fields whose values decide where a row goes, if any do.
    pub fn key(&self) -> Option<&[Field]> {
        match self {
            Self::Keys(key, _) | Self::EncodedKey(key) => Some(key),
            Self::Lookup(key) => Some(&key.given),
            _ => None,
        }
    }

    /// Whether it only spreads the work, so that rows may as well stay on their shard.
    pub fn is_local(&self) -> bool {
        matches!(self, Self::Identity | Self::Shuffle)
    }
}

/// Who an outlet's receivers are.
#[derive(Clone, Copy, PartialEq)]
enum Receivers {
    Partitions,
    /// Each shard deals the rows again, to its partitions.
    Shards,
}

/// One task's output for one later stage.
pub(crate) struct Outlet {
    routing: Routing,
    receivers: Receivers,
    /// Which of the later stage's inputs this is.
    side: usize,
    /// How many rows have been dealt, so that a shuffle goes on where it stopped.
    sent: usize,
    /// For each receiver, its chunks in order.
    pub chunks: Vec<Vec<Chunk>>,
}

impl Outlet {
    pub fn new(routing: Routing, side: usize, partitions: usize) -> Self {
        Self { routing, receivers: Receivers::Partitions, side, sent: 0, chunks: vec![Vec::new(); partitions] }
    }

    pub fn across(routing: Routing, shards: usize) -> Self {
        Self { receivers: Receivers::Shards, ..Self::new(routing, 0, shards) }
    }

    /// Deals the rows of a chunk that comes from the partition `sender`.
    pub fn push(&mut self, chunk: &Chunk, sender: usize, batch: &Batch) -> Result<()> {
        let count = self.chunks.len();
        let mut chunk = chunk.clone();
        chunk.side = self.side;
        let receivers = match &self.routing {
            // These two run even for one receiver: one drops a column, and the other may fail.
            Routing::LastColumn => self.by_last_column(&mut chunk),
            Routing::Custom { partitioner, fields, step } => {
                by_partitioner(&**partitioner, &chunk, fields, count).map_err(|error| error.in_step(step))?
            }
            _ if count == 1 => return self.send(0, chunk, batch),
            Routing::Global => return self.send(0, chunk, batch),
            Routing::Identity => return self.send(sender, chunk, batch),
            Routing::BatchGlobal => return self.send((batch.txid.0 % count as u64) as usize, chunk, batch),
            Routing::Broadcast => return self.broadcast(&chunk, batch),
            Routing::Shuffle => (0..chunk.len()).map(|row| (sender + self.sent + row) % count).collect(),
            Routing::Keys(fields, columns) => self.by_keys(&chunk.select(columns), fields),
            Routing::EncodedKey(_) => {
                let keys = chunk.columns[0].as_binary::<i32>();
                keys.iter().map(|key| self.receiver_of(key.unwrap_or_default())).collect()
            }
            Routing::Lookup(key) => self.by_lookup(&chunk, key)?,
        };
        self.sent += chunk.len();
        self.scatter(&chunk, receivers, batch)
    }

    #[inline]
    fn receiver_of(&self, encoded_key: &[u8]) -> usize {
        match self.receivers {
            Receivers::Partitions => key::route(encoded_key, self.chunks.len()),
            Receivers::Shards => key::shard_of(encoded_key, self.chunks.len()),
        }
    }

    fn by_keys(&self, keys: &Chunk, fields: &Fields) -> Vec<usize> {
        let columns = keys.views(fields);
        let mut receivers = Vec::with_capacity(keys.len());
        let mut encoded = Vec::new();
        for row in 0..keys.len() {
            encoded.clear();
            key::encode_row(&mut encoded, &columns, row);
            receivers.push(self.receiver_of(&encoded));
        }
        receivers
    }

    fn by_lookup(&self, chunk: &Chunk, key: &LookupKey) -> Result<Vec<usize>> {
        let mut keys = Groups::default();
        let groups = key.assign(chunk, &mut keys)?;
        let by_group: Vec<usize> = keys.keys().map(|key| self.receiver_of(key)).collect();
        // A row with no key misses wherever it is.
        Ok(groups.into_iter().map(|group| if group == NO_KEY { 0 } else { by_group[group as usize] }).collect())
    }

    fn by_last_column(&self, chunk: &mut Chunk) -> Vec<usize> {
        let count = self.chunks.len() as i64;
        let numbers = chunk.columns[chunk.columns.len() - 1].as_primitive::<Int64Type>();
        let receivers = numbers.iter().map(|number| number.unwrap_or(0).rem_euclid(count) as usize).collect();
        if self.receivers == Receivers::Partitions {
            chunk.columns.pop();
        }
        receivers
    }

    fn broadcast(&mut self, chunk: &Chunk, batch: &Batch) -> Result<()> {
        for receiver in 0..self.chunks.len() {
            self.send(receiver, chunk.clone(), batch)?;
        }
        Ok(())
    }

    /// `receivers` has one for each row.
    fn scatter(&mut self, chunk: &Chunk, receivers: Vec<usize>, batch: &Batch) -> Result<()> {
        let mut rows_of = vec![Vec::new(); self.chunks.len()];
        for (row, receiver) in receivers.into_iter().enumerate() {
            rows_of[receiver].push(row as u32);
        }
        for (receiver, rows) in rows_of.into_iter().enumerate() {
            if !rows.is_empty() {
                self.send(receiver, chunk.take(&rows.into())?, batch)?;
            }
        }
        Ok(())
    }

    /// The receiver gives the memory back as it takes each chunk.
    fn send(&mut self, receiver: usize, chunk: Chunk, batch: &Batch) -> Result<()> {
        batch.memory.grow(chunk.memory())?;
        self.chunks[receiver].push(chunk);
        Ok(())
    }
}

fn by_partitioner(partitioner: &dyn Partitioner, chunk: &Chunk, fields: &Fields, count: usize) -> Result<Vec<usize>> {
    let columns = chunk.views(fields);
    users_code(|| {
        let mut receivers = Vec::with_capacity(chunk.len());
        for row in 0..chunk.len() {
            let chosen = partitioner.partition(&Tuple::new(&columns, fields, row), count)?;
            if chosen >= count {
                return Err(Error::failed(format!("it chose partition {chosen}, and there are {count}")));
            }
            receivers.push(chosen);
        }
        Ok(receivers)
    })
}
