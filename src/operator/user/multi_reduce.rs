//! `multi_reduce`: a user's own operation over several streams, within one batch.

use crate::{
    aggregate::Groups,
    base::{HeldMemory, Result, users_code},
    data::{Chunk, ChunkBuilder, Collector, Fields, Tuple, Type, Value},
    logical::{Context, Derived, Doubt, InputSide, Lowering, Operation, Pairing},
    operator::join::KeyedSide,
    runtime::{Operator, Output},
    state::key,
    topology::{GroupedStream, Stream, Topology, owned_fields},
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

impl Topology {
    /// Runs a reducer over the rows of several streams, in each partition of each batch.
    pub fn multi_reduce(&self, streams: &[&Stream], reducer: impl MultiReducer, outputs: &[(&str, Type)]) -> Stream {
        let ungrouped: Vec<GroupedStream> = streams.iter().map(|stream| stream.grouped(&[])).collect();
        self.multi_reduce_grouped(&ungrouped, reducer, outputs)
    }

    /// Runs a reducer for each key of each batch. A row has the key's fields, then those that it emits.
    pub fn multi_reduce_grouped(
        &self,
        streams: &[GroupedStream],
        reducer: impl MultiReducer,
        outputs: &[(&str, Type)],
    ) -> Stream {
        let node = MultiReduceNode {
            keys: streams.iter().map(|grouped| grouped.key.clone()).collect(),
            reducer: Arc::new(reducer),
            outputs: owned_fields(outputs),
        };
        self.combine(&streams.iter().map(|grouped| &grouped.stream).collect::<Vec<_>>(), node)
    }
}

struct MultiReduceNode<R> {
    /// By input.
    keys: Vec<Vec<String>>,
    reducer: Arc<R>,
    outputs: Vec<(String, Type)>,
}

impl<R: MultiReducer> Operation for MultiReduceNode<R> {
    fn name(&self) -> &'static str {
        "multi_reduce"
    }

    fn arguments(&self) -> String {
        format!("a Rust reducer by [{}]", self.keys[0].join(", "))
    }

    fn derive(&self, context: &Context<'_>) -> Result<Derived> {
        let sides = KeyedSide::bind_all(&self.keys, context)?;
        let fields = sides[0].key.with(Fields::declared(self.outputs.clone())?.iter().cloned())?;
        let output = context.input().summed_up(fields).per_batch(context.label).losing_time(context.label);
        let doubt = Doubt::per_batch("rows of two batches never meet", "Join `within` a time, or keep them in a state");
        Ok(Derived::from(output).doubting([doubt]))
    }

    fn lower(&self, context: &Context<'_>, lowering: &mut Lowering<'_>) -> Result<()> {
        let sides: Arc<[KeyedSide]> = KeyedSide::bind_all(&self.keys, context)?.into();
        let emitted = Fields::declared(self.outputs.clone())?;
        let reducer = self.reducer.clone();
        let routings = sides.iter().map(|side| InputSide { routing: side.routing(), limit: None });
        lowering.bring_together(routings.collect(), Pairing::WithinBatch);
        lowering.buffering(move |batch| MultiReduce {
            reducer: reducer.clone(),
            sides: sides.clone(),
            collector: Collector::new(&emitted),
            keys: Groups::default(),
            key_rows: ChunkBuilder::new(&sides[0].key, 0),
            states: Vec::new(),
            held: HeldMemory::new(&batch.memory),
        });
        Ok(())
    }
}

struct MultiReduce<R: MultiReducer> {
    reducer: Arc<R>,
    sides: Arc<[KeyedSide]>,
    /// The parent of each row in it is the group of its key.
    collector: Collector,
    keys: Groups,
    /// By group, the key's fields and the reducer's state.
    key_rows: ChunkBuilder,
    states: Vec<R::State>,
    held: HeldMemory,
}

impl<R: MultiReducer> MultiReduce<R> {
    fn begin_new_groups(&mut self) -> Result<()> {
        for group in self.states.len()..self.keys.len() {
            let mut values = Vec::new();
            key::decode_row(self.keys.key(group), &self.sides[0].key, &mut values)?;
            self.key_rows.push(&values)?;
            self.collector.parent = group as u32;
            self.states.push(users_code(|| self.reducer.init(&values, &mut self.collector))?);
        }
        Ok(())
    }
}

#[async_trait]
impl<R: MultiReducer> Operator for MultiReduce<R> {
    fn push(&mut self, chunk: Chunk, _out: &mut Output<'_>) -> Result<()> {
        let mut groups = Vec::new();
        self.sides[chunk.side].assign(&chunk, &mut self.keys, &mut groups);
        self.begin_new_groups()?;
        let fields = &self.sides[chunk.side].fields;
        let columns = chunk.views(fields);
        for (row, &group) in groups.iter().enumerate() {
            self.collector.parent = group;
            let state = &mut self.states[group as usize];
            let tuple = Tuple::new(&columns, fields, row);
            users_code(|| self.reducer.execute(state, chunk.side, &tuple, &mut self.collector))?;
        }
        self.held.set(2 * self.keys.memory() + size_of_val(&*self.states))
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let key = self.sides[0].key.clone();
        // With no key, the reducer runs even for a partition with no rows.
        if key.is_empty() && out.task.has_input {
            self.keys.intern(&[]);
            self.begin_new_groups()?;
        }
        for (group, state) in std::mem::take(&mut self.states).into_iter().enumerate() {
            self.collector.parent = group as u32;
            users_code(|| self.reducer.complete(state, &mut self.collector))?;
        }
        let key_rows = std::mem::replace(&mut self.key_rows, ChunkBuilder::new(&key, 0)).finish()?;
        let (emitted, groups) = self.collector.take()?;
        out.emit_appended(&key_rows, emitted, &groups)
    }
}
