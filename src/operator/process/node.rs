//! The method `process`, its node, and its operator.

use super::calls::{CallPlan, Calls, Cause, ProcessFunction};
use crate::{
    base::Result,
    data::{Arena, Chunk, ChunkBuilder, Fields, Type},
    logical::{
        Context, Derived, Digest, Lowering, Meaning, Operation, OrderNeed, Properties, Repeats, RowOrder, RowTime,
        StateKind, StateUse,
    },
    runtime::{Bags, KeyedInput, KeyspaceId, Layout, Operator, Output, Routing, RowLimit, StateDef, Time, ValueState},
    topology::{GroupedStream, StateOptions, Stream, owned_fields},
};
use async_trait::async_trait;
use std::sync::Arc;

/// The manifest records this, so it must never be reworded.
const KIND: &str = "the values, maps and timers of a process function";

impl GroupedStream {
    /// Calls a function for each row, with a state for each key. The stream has the rows that it emits, of the fields `outputs`.
    ///
    /// Timers go by event time where the rows have one. For processing time, say so with [`StateOptions::time`].
    ///
    /// ```
    /// # use tine::{Collector, Format, KeyState, KeyValue, ProcessFunction, Result, Source, Topology, Tuple, Type};
    /// /// Emits an account whenever its balance falls below zero.
    /// struct Overdrafts;
    ///
    /// const CENTS: KeyValue<i64> = KeyValue::new("cents");
    ///
    /// impl ProcessFunction for Overdrafts {
    ///     fn process(&self, row: &Tuple, state: &mut KeyState, out: &mut Collector) -> Result<()> {
    ///         let before = CENTS.get(state)?.unwrap_or(0);
    ///         let after = before + row.get::<i64>("cents")?;
    ///         if before >= 0 && after < 0 {
    ///             out.emit([row.get::<&str>("account")?]);
    ///         }
    ///         CENTS.set(state, &after)
    ///     }
    /// }
    ///
    /// let format = Format::json().field("account", Type::String).field("cents", Type::Int);
    /// Topology::new("bank")
    ///     .new_stream("transfers", Source::file("transfers.jsonl", format))
    ///     .group_by(&["account"])
    ///     .process("balances", Overdrafts, &[("account", Type::String)]);
    /// ```
    pub fn process(
        &self,
        state: impl Into<StateOptions>,
        function: impl ProcessFunction,
        outputs: &[(&str, Type)],
    ) -> Stream {
        self.stream.step(ProcessNode {
            state: state.into(),
            key: self.key.clone(),
            function: Arc::new(function),
            outputs: owned_fields(outputs),
        })
    }
}

struct ProcessNode {
    state: StateOptions,
    key: Vec<String>,
    function: Arc<dyn ProcessFunction>,
    outputs: Vec<(String, Type)>,
}

impl ProcessNode {
    /// The time of its timers. Rows with no event time have none by default, so that their results don't depend on batches.
    fn time(&self, input: &Properties) -> Result<Option<Time>> {
        if self.state.time.is_none() && !matches!(input.time, RowTime::Event(_)) {
            return Ok(None);
        }
        input.time.choose(self.state.time).map(Some)
    }
}

impl Operation for ProcessNode {
    fn name(&self) -> &'static str {
        "process"
    }

    fn arguments(&self) -> String {
        format!("by [{}], in {}", self.key.join(", "), self.state.describe())
    }

    fn state(&self) -> Option<StateUse<'_>> {
        Some(StateUse::Writes(&self.state.name))
    }

    fn derive(&self, context: &Context<'_>) -> Result<Derived> {
        self.state.allow(&[]).map_err(|error| error.advise("A process function forgets a key by a timer"))?;
        let input = context.input();
        input.fields.select(&self.key)?;
        let time = self.time(&input)?;
        let mut output = input.summed_up(Fields::declared(self.outputs.clone())?);
        if let Some(time) = time {
            output = context.held_back(output, time);
        }
        Ok(Derived {
            order: RowOrder::MadeBy(self.key.clone()),
            needs_order: Some(OrderNeed::new(&self.key, Repeats::Likely)),
            ..Derived::writing(output, &self.state.name, StateKind::Hidden(KIND))
        })
    }

    fn meaning(&self, context: &Context<'_>, inputs: &[&Meaning]) -> Result<Meaning> {
        let time = self.time(&context.input())?.map(|time| inputs[0].of_time(time));
        let how = Digest::of(self.name()).with(&self.key.join(",")).and_all(time);
        Ok(Meaning::made_of(inputs, &context.inputs, how, &Fields::declared(self.outputs.clone())?))
    }

    fn lower(&self, context: &Context<'_>, lowering: &mut Lowering<'_>) -> Result<()> {
        let input = context.fields().clone();
        let (key, key_columns) = input.select(&self.key)?;
        let time = self.time(&context.input())?;
        let kind = time.map_or(KIND.to_owned(), |time| format!("{KIND}, by {}", time.name()));
        let mut state = StateDef::new(&self.state.name, key.clone(), kind, Vec::new());
        state.hide(KIND);
        let bags = state.value(KeyspaceId::OWN, Layout::tagged(0));
        if let Some(time) = time {
            let time = lowering.step_time(time);
            state.timers(KeyspaceId::OWN, &time).output = lowering.output_clock(&time, 0, |last_row, _| last_row);
        }
        let state = lowering.declare(state);

        lowering.limit_rows(RowLimit::new(&state.name, &input, key_columns.clone(), Vec::new()));
        lowering.repartition(Routing::Keys(key.clone(), key_columns.clone()));
        lowering.keep_order_if_needed(&state);
        let output = lowering.output.fields.clone();
        let calls = Arc::new(CallPlan { function: self.function.clone(), input, key, output, time });
        let plan = Arc::new(ProcessPlan { calls, key_columns, bags });
        lowering.writer(&state, move |batch| Ok(Process { plan: plan.clone(), input: KeyedInput::new(batch) }));
        Ok(())
    }
}

struct ProcessPlan {
    calls: Arc<CallPlan>,
    key_columns: Vec<usize>,
    bags: ValueState,
}

struct Process {
    plan: Arc<ProcessPlan>,
    input: KeyedInput,
}

impl Process {
    /// Has `work` go on from item to item until it is past the last, and passes its results on in between.
    ///
    /// `chunk` has the rows that it works on, if any.
    async fn run(
        &self,
        mut calls: Calls,
        items: usize,
        work: impl Fn(&mut Calls, usize) -> Result<usize> + Clone + Send + 'static,
        chunk: &Chunk,
        out: &mut Output<'_>,
    ) -> Result<Calls> {
        let plan = &self.plan.calls;
        let batch = out.task.batch.clone();
        let mut next = 0;
        while next < items {
            let work = work.clone();
            (next, calls) = batch.call_user(move || Ok((work(&mut calls, next)?, calls))).await?;
            for (cause, error) in std::mem::take(&mut calls.results.failures) {
                match cause {
                    Cause::Row(row) => out.reject_failed_call(chunk, &plan.input, row, &error)?,
                    Cause::Timer(key) => {
                        let mut row = ChunkBuilder::new(&plan.key, 1);
                        row.push(&key)?;
                        out.reject_failed_call(&row.finish()?, &plan.key, 0, &error.within("a timer"))?;
                    }
                }
            }
            out.emit(calls.take_rows_emitted()?)?;
        }
        Ok(calls)
    }
}

#[async_trait]
impl Operator for Process {
    fn push(&mut self, chunk: Chunk, _out: &mut Output<'_>) -> Result<()> {
        self.input.push(chunk, &self.plan.calls.key, &self.plan.key_columns)
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let batch = out.task.batch.clone();
        let due = std::mem::take(&mut out.task.due);
        let mut keys = std::mem::take(&mut self.input.keys);
        for timer in &due.timers {
            keys.intern(&timer.key);
        }
        if keys.len() == 0 {
            return Ok(());
        }
        let state = self.plan.bags.open(&batch.manifest)?;
        let cells: Arena = keys.keys().map(|key| state.cell(key)).collect();
        let bags = Bags::open(cells.clone(), &batch.cells).await?;
        let mut calls = Calls::new(&self.plan.calls, &batch, keys, bags, due.now);

        for input in std::mem::take(&mut self.input.chunks).into_iter().map(Arc::new) {
            let rows = input.clone();
            let take_rows = move |calls: &mut Calls, first| calls.take_rows(&rows, first);
            calls = self.run(calls, input.groups.len(), take_rows, &input.chunk, out).await?;
        }
        let reach = due.reach;
        if self.plan.calls.time.is_some() {
            let keys = calls.key_count();
            let fire = move |calls: &mut Calls, first| calls.fire_all(first, reach);
            calls = self.run(calls, keys, fire, &Chunk::new(Vec::new(), 0), out).await?;
        }
        let (edits, timers) = batch.call_user(move || calls.finish(reach)).await?;
        out.task.effects.timers.extend(timers);
        edits.store(&cells, &batch).await
    }
}
