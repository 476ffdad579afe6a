//! Steps on users' own states. Each holds its partition's rows, and makes one call that may block.

use super::function::append;
use crate::{
    aggregate::Groups,
    base::{Error, Result},
    data::{CHUNK_ROWS, Chunk, Collector, Fields, Tuple, Value},
    external::{MapState, QueryFunction, StateUpdater},
    format::to_json,
    operator::aggregate::{Feed, Totals},
    runtime::{HeldMemory, Operator, Output},
    state::key,
};
use arrow::array::AsArray;
use async_trait::async_trait;
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value as Json;
use std::sync::Arc;

/// Takes a partition's tuples, and the last batch whose writes it should see.
pub(crate) type StateCall = Arc<dyn Fn(&[Tuple<'_>], u64, &mut Collector) -> Result<()> + Send + Sync>;

pub(crate) fn update_call<S: Send + Sync + 'static>(state: Arc<S>, updater: impl StateUpdater<S>) -> StateCall {
    Arc::new(move |tuples, _, out| updater.update_state(&state, tuples, out))
}

pub(crate) fn query_call<S: Send + Sync + 'static>(state: Arc<S>, function: impl QueryFunction<S>) -> StateCall {
    Arc::new(move |tuples, as_of, out| {
        let found = function.batch_retrieve(&state, as_of, tuples)?;
        if found.len() != tuples.len() {
            return Err(Error::failed(format!(
                "batch_retrieve gave {} results for {} tuples",
                found.len(),
                tuples.len()
            )));
        }
        (0..).zip(tuples.iter().zip(found)).try_for_each(|(row, (tuple, found))| {
            out.parent = row;
            function.execute(tuple, found, out)
        })
    })
}

/// `state_query`, which appends what is emitted, and `partition_persist`, which emits only that.
pub(crate) struct BlockingPlan {
    pub state: String,
    pub call: StateCall,
    pub fields: Fields,
    pub input: (Fields, Vec<usize>),
    pub output: Fields,
    pub appends: bool,
}

pub(crate) struct Blocking {
    plan: Arc<BlockingPlan>,
    chunks: Vec<Chunk>,
    held: HeldMemory,
}

impl Blocking {
    pub fn new(plan: Arc<BlockingPlan>) -> Self {
        Self { plan, chunks: Vec::new(), held: HeldMemory::default() }
    }
}

#[async_trait]
impl Operator for Blocking {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        self.held.add(chunk.memory() + chunk.len() * size_of::<Tuple<'_>>(), out).map(|()| self.chunks.push(chunk))
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        if self.chunks.is_empty() {
            return Ok(());
        }
        let (batch, rows) =
            (out.task.batch.clone(), Chunk::concat(&std::mem::take(&mut self.chunks), &self.plan.fields)?);
        let (call, fields, passed) =
            (self.plan.call.clone(), self.plan.input.0.clone(), rows.select(&self.plan.input.1));
        let (as_of, mut collector) = (batch.visible_txid(&self.plan.state), Collector::new(&self.plan.output));
        let run = move || {
            let columns = passed.views(&fields);
            call(
                &(0..passed.len()).map(|row| Tuple::new(&columns, &fields, row)).collect::<Vec<_>>(),
                as_of,
                &mut collector,
            )?;
            collector.take()
        };
        let (emitted, parents) = batch.call_user(run).await?;
        if self.plan.appends {
            return append(&rows, emitted, &parents, out);
        }
        emitted.split(CHUNK_ROWS)?.into_iter().try_for_each(|chunk| out.emit(chunk))
    }
}

/// Beside the readable fields of a total, the accumulators that it goes on from.
const SAVED: &str = "_saved";

/// `persistent_aggregate` into a user's map.
pub(crate) struct PersistInto {
    pub map: Arc<dyn MapState>,
    pub feed: Feed,
    pub totals: Option<Totals>,
    pub chunks: Vec<Chunk>,
    pub held: HeldMemory,
}

#[async_trait]
impl Operator for PersistInto {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        self.held.add(2 * chunk.memory(), out).map(|()| self.chunks.push(chunk))
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let Some(totals) = self.totals.take().filter(|_| !self.chunks.is_empty()) else { return Ok(()) };
        let mut rows = out.rows(totals.aggregation.fields.clone());
        let layout = if self.feed == Feed::Partials {
            crate::operator::aggregate::Combine::fields()
        } else {
            totals.aggregation.prepared.clone()
        };
        let (map, feed, input) =
            (self.map.clone(), self.feed, Chunk::concat(&std::mem::take(&mut self.chunks), &layout)?);
        for row in out.task.batch.call_user(move || update(&*map, totals, feed, &input)).await? {
            rows.push(&row, None, out)?;
        }
        rows.flush(out)
    }
}

fn update(map: &dyn MapState, mut totals: Totals, feed: Feed, input: &Chunk) -> Result<Vec<Vec<Value<'static>>>> {
    let (aggregation, mut groups) = (totals.aggregation.clone(), Groups::default());
    let assigned = totals.assign(feed, input, &mut groups);
    let (mut keys, mut rows_of) = (vec![Vec::new(); groups.len()], vec![Vec::new(); groups.len()]);
    keys.iter_mut()
        .enumerate()
        .try_for_each(|(group, key)| key::decode_row(groups.key(group), &aggregation.key, key))?;
    (0_u32..).zip(assigned).for_each(|(row, group)| rows_of[group as usize].push(row));

    // Each aggregate's saved form is under its field's name, so that fields can be added and reordered.
    let load = |totals: &mut Totals, stored: &Json| {
        totals.reset();
        for (member, accumulator) in aggregation.members.iter().zip(&mut totals.accumulators) {
            if let Some(text) = stored[SAVED][&member.names[0]].as_str() {
                accumulator
                    .merge(0, &STANDARD.decode(text).map_err(|_| Error::failed("a stored total can't be read"))?)?;
            }
        }
        Ok::<_, Error>(())
    };
    let mut add = |group: usize, stored: Json| {
        load(&mut totals, &stored)?;
        let rows = std::mem::take(&mut rows_of[group]);
        match feed {
            Feed::Rows => totals.fold(feed, &input.take(&rows.clone().into())?, &vec![0; rows.len()])?,
            Feed::Partials => rows.iter().try_for_each(|&row| {
                totals.merge_partial(0, input.columns[1].as_binary::<i32>().value(row as usize))
            })?,
        }
        let (mut values, mut stored) = (Vec::new(), Json::Null);
        totals.values(0, &mut values).map_err(|error| totals.locate(error, |_| groups.key(group)))?;
        for ((member, accumulator), value) in aggregation.members.iter().zip(&totals.accumulators).zip(&values) {
            let mut saved = Vec::new();
            accumulator.save(0, &mut saved);
            stored[&member.names[0]] = to_json(value);
            stored[SAVED][&member.names[0]] = STANDARD.encode(saved).into();
        }
        Ok(stored)
    };
    let stored = map.multi_update(&keys, &mut add)?;
    keys.iter_mut()
        .zip(&stored)
        .try_for_each(|(row, stored)| load(&mut totals, stored).and_then(|()| totals.values(0, row)))?;
    Ok(keys)
}
