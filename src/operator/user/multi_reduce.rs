//! `multi_reduce`: a user's own operation over several streams, within one batch.

use super::function::append;
use crate::{
    aggregate::Groups,
    base::{Result, users_code},
    data::{Chunk, ChunkBuilder, Collector, Fields, Tuple, Value},
    runtime::{HeldMemory, Operator, Output},
    state::key,
};
use async_trait::async_trait;
use std::sync::Arc;

/// Reduces the rows of several streams in one partition of a batch, or of one key in it.
pub trait MultiReducer: Send + Sync + 'static {
    /// What it keeps meanwhile.
    type State: Send + 'static;

    /// Called before the first row, with the key's values if the streams are grouped.
    fn init(&self, key: &[Value<'_>], out: &mut Collector) -> Result<Self::State>;

    /// Called for each row, with the index of its stream.
    fn execute(&self, state: &mut Self::State, input: usize, tuple: &Tuple<'_>, out: &mut Collector) -> Result<()>;

    /// Called after the last row.
    fn complete(&self, state: Self::State, out: &mut Collector) -> Result<()>;
}

pub(crate) struct MultiReduce<R: MultiReducer> {
    reducer: Arc<R>,
    /// Each input's fields, and where its key stands.
    inputs: Vec<(Fields, Vec<usize>)>,
    key: Fields,
    collector: Collector,
    groups: Groups,
    keys: ChunkBuilder,
    states: Vec<R::State>,
    held: HeldMemory,
}

impl<R: MultiReducer> MultiReduce<R> {
    pub fn new(reducer: Arc<R>, inputs: Vec<(Fields, Vec<usize>)>, key: Fields, output: &Fields) -> Self {
        let (collector, keys, (groups, states, held)) =
            (Collector::new(output), ChunkBuilder::new(&key, 0), Default::default());
        Self { reducer, inputs, key, collector, groups, keys, states, held }
    }

    fn begin_new_groups(&mut self) -> Result<()> {
        for group in self.states.len()..self.groups.len() {
            let mut values = Vec::new();
            key::decode_row(self.groups.key(group), &self.key, &mut values)?;
            self.keys.push(&values)?;
            self.collector.parent = group as u32;
            self.states.push(users_code(|| self.reducer.init(&values, &mut self.collector))?);
        }
        Ok(())
    }
}

#[async_trait]
impl<R: MultiReducer> Operator for MultiReduce<R> {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        let ((fields, key_columns), mut assigned) = (self.inputs[chunk.side].clone(), Vec::new());
        self.groups.assign(&chunk.select(&key_columns).views(&self.key), chunk.len(), &mut assigned);
        self.begin_new_groups()?;
        let columns = chunk.views(&fields);
        for (row, &group) in assigned.iter().enumerate() {
            self.collector.parent = group;
            let (state, tuple) = (&mut self.states[group as usize], Tuple::new(&columns, &fields, row));
            users_code(|| self.reducer.execute(state, chunk.side, &tuple, &mut self.collector))?;
        }
        self.held.set(2 * self.groups.memory() + size_of_val(&*self.states), out)
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        if self.key.is_empty() && out.task.has_input {
            self.groups.intern(&[]);
            self.begin_new_groups()?;
        }
        for (group, state) in (0..).zip(std::mem::take(&mut self.states)) {
            self.collector.parent = group;
            users_code(|| self.reducer.complete(state, &mut self.collector))?;
        }
        let keys = std::mem::replace(&mut self.keys, ChunkBuilder::new(&self.key, 0)).finish()?;
        let (emitted, groups) = self.collector.take()?;
        append(&keys, emitted, &groups, out)
    }
}
