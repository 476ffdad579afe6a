//! `persistent_aggregate` into a user's own map.
//!
//! A key's value there is a JSON object. It has each aggregate's result under its field's name, for others to read, and
//! under [`SAVED`] the accumulators that the next batch goes on from.

use super::store::{UsersState, WrittenStore};
use crate::{
    aggregate::Groups,
    base::{Error, HeldMemory, Result},
    data::{Chunk, Value},
    external::MapState,
    format::to_json,
    logical::{Context, Derived, Lowering, Operation, StateUse},
    operator::aggregate::{
        Accumulators, Agg, AggregateInput, Aggregation, GroupedAggs, Prepare, cheapest_input, gather,
    },
    runtime::{Operator, Output, Routing, RowEmitter},
    state::key,
    topology::{GroupedStream, Stream},
};
use arrow::array::AsArray;
use async_trait::async_trait;
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value as Json;
use std::sync::Arc;

/// Each accumulator is under its field's name there too, so that fields can be added and reordered.
const SAVED: &str = "_saved";

impl GroupedStream {
    /// Keeps each key's aggregates in a user's map, as a JSON object of their fields. Gives the stream of new values.
    pub fn persistent_aggregate_into<M: MapState>(
        &self,
        state: &UsersState<M>,
        aggregates: impl IntoIterator<Item = impl Into<Agg>>,
    ) -> Stream {
        self.stream.step(PersistIntoNode {
            store: WrittenStore::new(state),
            map: state.state.clone(),
            aggregates: GroupedAggs::new(&self.key, aggregates),
        })
    }
}

impl Stream {
    /// As [`GroupedStream::persistent_aggregate_into`], with one result for all rows, as the map's snapshot.
    pub fn persistent_aggregate_into<M: MapState>(
        &self,
        state: &UsersState<M>,
        aggregates: impl IntoIterator<Item = impl Into<Agg>>,
    ) -> Self {
        self.grouped(&[]).persistent_aggregate_into(state, aggregates)
    }
}

struct PersistIntoNode {
    store: WrittenStore,
    map: Arc<dyn MapState>,
    aggregates: GroupedAggs,
}

impl Operation for PersistIntoNode {
    fn name(&self) -> &'static str {
        "persistent_aggregate"
    }

    fn arguments(&self) -> String {
        format!("{}, into {}", self.aggregates.describe(), self.store.name)
    }

    fn state(&self) -> Option<StateUse<'_>> {
        Some(StateUse::Writes(&self.store.name))
    }

    fn derive(&self, context: &Context<'_>) -> Result<Derived> {
        let aggregation = self.aggregates.bind(context)?;
        aggregation.check_storable()?;
        let derived = self.store.derive(aggregation.fields, context)?;
        Ok(Derived { output: derived.output.restating(&aggregation.key), ..derived })
    }

    fn lower(&self, context: &Context<'_>, lowering: &mut Lowering<'_>) -> Result<()> {
        let aggregation = Arc::new(self.aggregates.bind(context)?);
        let input = cheapest_input(&aggregation);
        lowering.stateless(Prepare::new(&aggregation, context.fields()));
        gather(&aggregation, input, Routing::Global, lowering);
        let plan = Arc::new(PersistIntoPlan { map: self.map.clone(), aggregation, input });
        lowering.step(self.store.access(), move |batch| {
            Ok(PersistInto { plan: plan.clone(), chunks: Vec::new(), held: HeldMemory::new(&batch.memory) })
        });
        Ok(())
    }
}

struct PersistIntoPlan {
    map: Arc<dyn MapState>,
    aggregation: Arc<Aggregation>,
    input: AggregateInput,
}

impl PersistIntoPlan {
    /// Folds a partition's rows into the map, in one call. Gives each key's new row.
    fn update(&self, input: &Chunk) -> Result<Vec<Vec<Value<'static>>>> {
        let mut keys = Groups::default();
        let groups = self.input.assign(&self.aggregation, input, &mut keys);
        let mut rows_of = vec![Vec::new(); keys.len()];
        for (row, group) in groups.into_iter().enumerate() {
            rows_of[group as usize].push(row as u32);
        }
        let mut output = vec![Vec::new(); keys.len()];
        for (key, row) in keys.keys().zip(&mut output) {
            key::decode_row(key, &self.aggregation.key, row)?;
        }

        let mut accumulators = Accumulators::new(&self.aggregation);
        let mut add = |group: usize, stored: Json| {
            load(&mut accumulators, &stored)?;
            self.fold(&mut accumulators, input, std::mem::take(&mut rows_of[group]))?;
            save(&mut accumulators).map_err(|error| accumulators.locate(error, |_| keys.key(group)))
        };
        let stored = self.map.multi_update(&output, &mut add)?;
        // On a replay, the map may keep the value that it has and not ask for a new one.
        for (row, stored) in output.iter_mut().zip(&stored) {
            load(&mut accumulators, stored)?;
            accumulators.values(0, row)?;
        }
        Ok(output)
    }

    /// Folds some rows of the input into the accumulators' only group.
    fn fold(&self, accumulators: &mut Accumulators, input: &Chunk, rows: Vec<u32>) -> Result<()> {
        match self.input {
            AggregateInput::Rows => {
                let groups = vec![0; rows.len()];
                accumulators.fold(self.input, &input.take(&rows.into())?, &groups)
            }
            AggregateInput::Partials => {
                let partials = input.columns[1].as_binary::<i32>();
                for row in rows {
                    accumulators.merge_partial(0, partials.value(row as usize))?;
                }
                Ok(())
            }
        }
    }
}

/// Leaves the accumulators with one group, which holds a stored value.
fn load(accumulators: &mut Accumulators, stored: &Json) -> Result<()> {
    accumulators.reset();
    for (member, accumulator) in accumulators.aggregation.members.iter().zip(&mut accumulators.members) {
        if let Some(text) = stored[SAVED][&member.names[0]].as_str() {
            let saved = STANDARD.decode(text);
            let saved = saved.map_err(|cause| Error::failed("a stored total can't be read").caused_by(cause))?;
            accumulator.merge(0, &saved)?;
        }
    }
    Ok(())
}

/// The value to store for the accumulators' only group.
fn save(accumulators: &mut Accumulators) -> Result<Json> {
    let mut values = Vec::new();
    accumulators.values(0, &mut values)?;
    let mut stored = Json::Null;
    for (index, name) in accumulators.aggregation.member_names().into_iter().enumerate() {
        let mut saved = Vec::new();
        accumulators.members[index].save(0, &mut saved);
        stored[name] = to_json(&values[index]);
        stored[SAVED][name] = STANDARD.encode(saved).into();
    }
    Ok(stored)
}

struct PersistInto {
    plan: Arc<PersistIntoPlan>,
    chunks: Vec<Chunk>,
    held: HeldMemory,
}

#[async_trait]
impl Operator for PersistInto {
    fn push(&mut self, chunk: Chunk, _out: &mut Output<'_>) -> Result<()> {
        self.held.add(2 * chunk.memory())?;
        self.chunks.push(chunk);
        Ok(())
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        if self.chunks.is_empty() {
            return Ok(());
        }
        let plan = self.plan.clone();
        let input = Chunk::concat(&std::mem::take(&mut self.chunks), &plan.input.fields(&plan.aggregation))?;
        let updated = out.task.batch.call_user(move || plan.update(&input)).await?;
        let mut rows = RowEmitter::new(&self.plan.aggregation.fields);
        for row in updated {
            rows.push(&row, None, out)?;
        }
        rows.flush(out)
    }
}
