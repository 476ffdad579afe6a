//! `persistent_aggregate`: folds each key's rows into its stored totals, and emits the new ones.

use super::{
    accumulators::{Accumulators, AggregateInput},
    agg::{Agg, GroupedAggs},
    aggregation::{Aggregation, RowsUsed},
    combine::{cheapest_input, gather},
    elements::{DistinctElements, ElementsOwner},
    prepare::Prepare,
};
use crate::{
    base::Result,
    data::Chunk,
    logical::{
        Context, Derived, Digest, Doubt, DoubtKind, Lowering, Meaning, Operation, RowSchema, StateKind, StateUse,
    },
    runtime::{
        Batch, Expiry, GroupStamps, GroupedChunk, KeyedInput, KeyspaceId, Layout, MakeDecoder, Operator, Output,
        Routing, RowEmitter, Spill, SpillingValues, StateDef, Task, Time, Timer, TtlSegments, TtlSince, ValueState,
    },
    state::{Loaded, key},
    topology::{GroupedStream, StateOption, StateOptions, Stream, TridentState},
};
use async_trait::async_trait;
use std::sync::Arc;

/// Format 1 records no kind for a state of totals, and that must never change.
const KIND: &str = "";

impl GroupedStream {
    /// Keeps each key's aggregates across batches, exactly once, in Tine's own state of this name.
    pub fn persistent_aggregate(
        &self,
        state: impl Into<StateOptions>,
        aggregates: impl IntoIterator<Item = impl Into<Agg>>,
    ) -> TridentState {
        let state: StateOptions = state.into();
        let name = state.name.clone();
        let node = PersistentAggregateNode { state, aggregates: GroupedAggs::new(&self.key, aggregates) };
        TridentState::written(&name, self.stream.step(node))
    }
}

impl Stream {
    /// As [`GroupedStream::persistent_aggregate`], with one result for all rows.
    pub fn persistent_aggregate(
        &self,
        state: impl Into<StateOptions>,
        aggregates: impl IntoIterator<Item = impl Into<Agg>>,
    ) -> TridentState {
        self.grouped(&[]).persistent_aggregate(state, aggregates)
    }
}

struct PersistentAggregateNode {
    state: StateOptions,
    aggregates: GroupedAggs,
}

impl Operation for PersistentAggregateNode {
    fn name(&self) -> &'static str {
        "persistent_aggregate"
    }

    fn arguments(&self) -> String {
        format!("{}, into {}", self.aggregates.describe(), self.state.describe())
    }

    fn state(&self) -> Option<StateUse<'_>> {
        Some(StateUse::Writes(&self.state.name))
    }

    fn derive(&self, context: &Context<'_>) -> Result<Derived> {
        self.state.allow(&[StateOption::Ttl])?;
        let aggregation = self.aggregates.bind(context)?;
        let input = context.input();
        self.state.ttl_time(&input)?;
        aggregation.check_storable()?;
        let key = aggregation.key.clone();
        let fields = aggregation.fields.clone();
        // Which of a key's totals come out depends on where batches end.
        let reads_as_table = input.depends_on_batches.is_none() && self.state.ttl.is_none();
        let mut output = input.summed_up(fields.clone()).restating(&key).per_batch(context.label);
        output.reads_as_table = reads_as_table;
        output.restated_from = self.state.ttl.is_none().then(|| self.state.name.clone());
        let mut derived = Derived::writing(output, &self.state.name, StateKind::Rows(RowSchema { key, fields }));
        // A key's last value is the same whether or not its earlier ones were forgotten.
        let has_history = aggregation.members.iter().any(|member| member.uses != RowsUsed::Last);
        if self.state.ttl.is_some() && has_history {
            let message = "its `ttl` forgets a key's total, and a later row starts that afresh and overwrites the sink's. \
                           So one late sale replaces a whole day's. Remove the `ttl`, or use a `window`, whose `late` takes such a row";
            derived.doubts.push(Doubt::new(DoubtKind::ForgetsTotals, message));
        }
        Ok(aggregation.review(derived, context))
    }

    fn meaning(&self, context: &Context<'_>, inputs: &[&Meaning]) -> Result<Meaning> {
        let totals = self.aggregates.bind(context)?.meaning(inputs[0], context.fields(), Digest::of(self.name()));
        self.state.with_ttl(totals, &context.input())
    }

    fn lower(&self, context: &Context<'_>, lowering: &mut Lowering<'_>) -> Result<()> {
        let aggregation =
            Arc::new(Aggregation { state: Some(self.state.name.clone()), ..self.aggregates.bind(context)? });

        let mut state = StateDef::new(&self.state.name, aggregation.key.clone(), KIND.to_owned(), aggregation.parts());
        let totals = state.value(KeyspaceId::OWN, Layout::PLAIN);
        let elements = DistinctElements::declare(&mut state, &aggregation, Layout::PLAIN);
        self.state.apply_ttl(&mut state, &totals, TtlSince::LastRow, lowering)?;
        state.show_rows(&totals, aggregation.fields.clone(), Some(totals_decoder(&aggregation)));
        state.value_with_parts = Some(totals.clone());
        let state = lowering.declare(state);

        let input = match &state.ttl {
            // By event time a key may expire between two rows of one batch.
            Some(ttl) if ttl.time == Time::Event => AggregateInput::Rows,
            _ => cheapest_input(&aggregation),
        };
        // Timers are dealt by the hash of their key, so with a `ttl` the one key of an ungrouped state must be too.
        let keyless = if state.ttl.is_some() { Routing::by_leading(&aggregation.key) } else { Routing::Global };
        lowering.stateless(Prepare::new(&aggregation, context.fields()));
        gather(&aggregation, input, keyless, lowering);
        let plan = Arc::new(PersistPlan { state: state.clone(), totals, elements, aggregation, input });
        lowering.writer(&state, move |batch| Persist::new(&plan, batch));
        Ok(())
    }
}

fn totals_decoder(aggregation: &Arc<Aggregation>) -> MakeDecoder {
    let aggregation = aggregation.clone();
    Arc::new(move |shape| Ok(Box::new(Accumulators::stored(&aggregation, shape)?)))
}

struct PersistPlan {
    state: Arc<StateDef>,
    totals: ValueState,
    elements: DistinctElements,
    aggregation: Arc<Aggregation>,
    input: AggregateInput,
}

/// Reads each key once and writes it once. Stored totals come before the batch's rows, so those wait for `finish`.
struct Persist {
    plan: Arc<PersistPlan>,
    input: KeyedInput,
    /// They have a group for each segment of each key.
    accumulators: Accumulators,
}

/// What the batch's rows did to each segment.
struct Folded {
    has_rows: Vec<bool>,
    stamps: GroupStamps,
}

impl Persist {
    fn new(plan: &Arc<PersistPlan>, batch: &Batch) -> Result<Self> {
        let accumulators = Accumulators::stored(&plan.aggregation, &batch.manifest.state(&plan.state.name)?.shape)?;
        Ok(Self { plan: plan.clone(), input: KeyedInput::new(batch), accumulators })
    }

    /// Starts each key's first segment from its stored totals, and folds the batch's rows in.
    fn fold(&mut self, stored: &Loaded, segments: &TtlSegments) -> Result<Folded> {
        let keys = &self.input.keys;
        self.accumulators.resize(segments.len());
        for group in 0..stored.len() {
            let merged = self.accumulators.merge(group, stored.value(group).unwrap_or_default());
            merged.map_err(|error| self.plan.state.blame_key(keys.key(group), error))?;
        }
        let mut folded = Folded { has_rows: vec![false; segments.len()], stamps: GroupStamps::default() };
        for GroupedChunk { chunk, groups } in std::mem::take(&mut self.input.chunks) {
            let outcome = self.accumulators.fold(self.plan.input, &chunk, &groups);
            outcome.map_err(|error| self.accumulators.locate(error, |segment| keys.key(segments.group_of(segment))))?;
            folded.stamps.add(&chunk, &groups);
            for &segment in &groups {
                folded.has_rows[segment as usize] = true;
            }
        }
        self.input.held.set(keys.memory() + self.accumulators.memory())?;
        Ok(folded)
    }

    /// Settles the distinct counts. Stored elements belong to a key's first segment, and only its last keeps any.
    async fn count_elements(&mut self, segments: &TtlSegments, expiry: &Expiry, task: &mut Task) -> Result<()> {
        if self.plan.elements.is_empty() {
            return Ok(());
        }
        let mut ending = Vec::new();
        let mut living = Vec::new();
        for (group, key) in self.input.keys.keys().enumerate() {
            let last = segments.of(group).last().unwrap_or(group);
            if last != group || expiry.has_expired(group) {
                ending.push(ElementsOwner { group, key: key.into() });
            }
            if !expiry.has_expired(group) {
                living.push(ElementsOwner { group: last, key: key.into() });
            }
        }
        let elements = &self.plan.elements;
        if !ending.is_empty() {
            elements.end(&mut self.accumulators, &ending, &task.batch).await?;
        }
        elements.add(&mut self.accumulators, &living, &task.batch).await?;
        let unfinished = elements.delete_ended(&self.input.keys, &task.batch).await?;
        // A state whose `ttl` was removed has no timers, so there only a key's own rows move the deleting on.
        if self.plan.state.ttl.is_some() {
            for group in unfinished {
                task.effects.timers.push(Timer::at_once(self.input.keys.key(group)));
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Operator for Persist {
    fn push(&mut self, chunk: Chunk, _out: &mut Output<'_>) -> Result<()> {
        self.input.push_with(chunk, |chunk, keys| self.plan.input.assign(&self.plan.aggregation, chunk, keys))
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let batch = out.task.batch.clone();
        let plan = self.plan.clone();
        let state = &plan.state;
        let (expiry, segments) = Expiry::load(state, &mut self.input.keys, &self.input.chunks, out.task).await?;
        segments.assign(&mut self.input.chunks)?;
        let cells = plan.totals.open(&batch.manifest)?.load(&self.input.keys, &batch.cells).await?;
        let mut stored = SpillingValues::new(cells, &batch.cells).await?;
        let folded = self.fold(&stored.cells, &segments)?;
        self.count_elements(&segments, &expiry, out.task).await?;
        let has_array = plan.aggregation.members.iter().any(|member| member.aggregate.grows());
        let spill = if has_array && batch.manifest.has_format_2() { Spill::ByPart } else { Spill::Late };

        let mut rows = RowEmitter::new(&state.fields);
        let mut row = Vec::new();
        let mut saved = Vec::new();
        for (group, key) in self.input.keys.keys().enumerate() {
            let mut last = None;
            for segment in segments.of(group).filter(|&segment| folded.has_rows[segment]) {
                row.clear();
                key::decode_row(key, &state.key, &mut row)?;
                self.accumulators.values(segment, &mut row).map_err(|error| state.blame_key(key, error))?;
                rows.push(&row, folded.stamps.get(segment), out)?;
                last = Some(segment);
            }
            if expiry.has_expired(group) {
                stored.set(group, None, spill)?;
            } else if let Some(segment) = last {
                saved.clear();
                self.accumulators.save(segment, &mut saved);
                stored.set(group, Some(&saved), spill).map_err(|error| state.blame_key(key, error))?;
            }
        }
        expiry.store(state, &self.input.keys, &stored.cells, out.task)?;
        stored.store(&batch.cells).await?;
        rows.flush(out)
    }
}
