//! `partition_persist` and `state_query` on a user's own store. Each holds its partition's rows, and makes one call.

use super::{
    selection::{Selected, Selection, describe_call},
    store::{UsersState, WrittenStore},
};
use crate::{
    base::{Error, HeldMemory, Result},
    data::{CHUNK_ROWS, Chunk, Collector, Fields, Tuple, Type},
    external::{QueryFunction, State, StateUpdater},
    logical::{Context, Derived, Lowering, Operation, StateUse},
    runtime::{Access, Operator, Output, Wait},
    topology::{Stream, owned, owned_fields},
};
use async_trait::async_trait;
use std::sync::Arc;

impl Stream {
    /// Hands each partition's rows to an updater of a user's state, and gives the stream of what that emits.
    ///
    /// It moves no rows, so put [`Self::partition_by`] before it if two partitions must not update one key.
    pub fn partition_persist_with<S: State>(
        &self,
        state: &UsersState<S>,
        inputs: &[&str],
        updater: impl StateUpdater<S>,
        outputs: &[(&str, Type)],
    ) -> Self {
        let store = state.state.clone();
        self.step(StoreCallNode {
            purpose: Purpose::Update(WrittenStore::new(state)),
            call: Arc::new(move |tuples, _, out| updater.update_state(&store, tuples, out)),
            inputs: Some(owned(inputs)),
            outputs: owned_fields(outputs),
        })
    }

    /// Looks each partition's rows up in a user's state at once, and appends what the function emits for each.
    pub fn state_query_with<S: Send + Sync + 'static>(
        &self,
        state: &UsersState<S>,
        inputs: &[&str],
        function: impl QueryFunction<S>,
        outputs: &[(&str, Type)],
    ) -> Self {
        let store = state.state.clone();
        self.step(StoreCallNode {
            purpose: Purpose::Query { state: state.name.clone(), is_static: state.is_static },
            call: Arc::new(move |tuples, as_of, out| query(&function, &store, as_of, tuples, out)),
            inputs: Some(owned(inputs)),
            outputs: owned_fields(outputs),
        })
    }
}

/// Takes a partition's tuples, and the last batch whose writes it should see. It may block.
type StoreCall = Arc<dyn Fn(&[Tuple<'_>], u64, &mut Collector) -> Result<()> + Send + Sync>;

fn query<S>(
    function: &impl QueryFunction<S>,
    store: &S,
    as_of: u64,
    tuples: &[Tuple<'_>],
    out: &mut Collector,
) -> Result<()> {
    let found = function.batch_retrieve(store, as_of, tuples)?;
    if found.len() != tuples.len() {
        return Err(Error::failed(format!("batch_retrieve gave {} results for {} tuples", found.len(), tuples.len())));
    }
    for (row, (tuple, found)) in tuples.iter().zip(found).enumerate() {
        out.parent = row as u32;
        function.execute(tuple, found, out)?;
    }
    Ok(())
}

enum Purpose {
    /// What the call emits is the step's output.
    Update(WrittenStore),
    /// What the call emits is appended to the row that asked.
    Query { state: String, is_static: bool },
}

struct StoreCallNode {
    purpose: Purpose,
    call: StoreCall,
    inputs: Selection,
    outputs: Vec<(String, Type)>,
}

impl StoreCallNode {
    fn store_name(&self) -> &str {
        match &self.purpose {
            Purpose::Update(store) => &store.name,
            Purpose::Query { state, .. } => state,
        }
    }

    fn bind(&self, context: &Context<'_>) -> Result<StoreCallPlan> {
        Ok(StoreCallPlan {
            state: self.store_name().to_owned(),
            call: self.call.clone(),
            fields: context.fields().clone(),
            input: Selected::bind(&self.inputs, context.fields())?,
            emitted: Fields::declared(self.outputs.clone())?,
            appends: matches!(self.purpose, Purpose::Query { .. }),
        })
    }
}

impl Operation for StoreCallNode {
    fn name(&self) -> &'static str {
        match self.purpose {
            Purpose::Update(_) => "partition_persist",
            Purpose::Query { .. } => "state_query",
        }
    }

    fn arguments(&self) -> String {
        format!("{}, by {}", self.store_name(), describe_call("function", &self.inputs))
    }

    fn state(&self) -> Option<StateUse<'_>> {
        match &self.purpose {
            Purpose::Update(store) => Some(StateUse::Writes(&store.name)),
            Purpose::Query { state, is_static: false } => Some(StateUse::ReadsExternal(state)),
            Purpose::Query { is_static: true, .. } => None,
        }
    }

    fn derive(&self, context: &Context<'_>) -> Result<Derived> {
        let emitted = self.bind(context)?.emitted;
        match &self.purpose {
            Purpose::Update(store) => store.derive(emitted, context),
            Purpose::Query { is_static, .. } => {
                let output = context.input().appending(emitted.iter().cloned())?.multiplied();
                Ok(if *is_static { output } else { output.per_batch(context.label) }.into())
            }
        }
    }

    fn lower(&self, context: &Context<'_>, lowering: &mut Lowering<'_>) -> Result<()> {
        let access = match &self.purpose {
            Purpose::Update(store) => store.access(),
            Purpose::Query { state, is_static: false } => Access::reading(state, Wait::Committed),
            Purpose::Query { is_static: true, .. } => Access::default(),
        };
        let plan = Arc::new(self.bind(context)?);
        lowering.step(access, move |batch| {
            Ok(CallStore { plan: plan.clone(), chunks: Vec::new(), held: HeldMemory::new(&batch.memory) })
        });
        Ok(())
    }
}

struct StoreCallPlan {
    state: String,
    call: StoreCall,
    /// The stream's own.
    fields: Fields,
    input: Selected,
    emitted: Fields,
    appends: bool,
}

impl StoreCallPlan {
    /// Gives the rows that the call emits, and the parent of each.
    fn call(&self, rows: &Chunk, as_of: u64) -> Result<(Chunk, Vec<u32>)> {
        let fields = &self.input.fields;
        let passed = self.input.of(rows);
        let columns = passed.views(fields);
        let tuples: Vec<Tuple<'_>> = (0..passed.len()).map(|row| Tuple::new(&columns, fields, row)).collect();
        let mut collector = Collector::new(&self.emitted);
        (self.call)(&tuples, as_of, &mut collector)?;
        collector.take()
    }
}

struct CallStore {
    plan: Arc<StoreCallPlan>,
    chunks: Vec<Chunk>,
    held: HeldMemory,
}

#[async_trait]
impl Operator for CallStore {
    fn push(&mut self, chunk: Chunk, _out: &mut Output<'_>) -> Result<()> {
        self.held.add(chunk.memory() + chunk.len() * size_of::<Tuple<'_>>())?;
        self.chunks.push(chunk);
        Ok(())
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        if self.chunks.is_empty() {
            return Ok(());
        }
        let batch = out.task.batch.clone();
        let rows = Chunk::concat(&std::mem::take(&mut self.chunks), &self.plan.fields)?;
        let as_of = batch.visible_txid(&self.plan.state);
        let plan = self.plan.clone();
        let input = rows.clone();
        let (emitted, parents) = batch.call_user(move || plan.call(&input, as_of)).await?;
        if self.plan.appends {
            return out.emit_appended(&rows, emitted, &parents);
        }
        for chunk in emitted.split(CHUNK_ROWS)? {
            out.emit(chunk)?;
        }
        Ok(())
    }
}
