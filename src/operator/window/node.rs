//! A window's methods, and its node of the logical plan.

use super::{
    config::{WindowConfig, WindowSize},
    count::CountWindow,
    fixed::TimeWindow,
    lateness::Lateness,
    open_rows::OpenRows,
    session::SessionWindow,
    shape::{StoredShape, WindowShape},
    slicing::{AssignSlices, SPAN_COLUMNS, gather_slices},
    state::{OPEN_WINDOWS, WindowPlan, declare_window},
};
use crate::{
    aggregate::Kind,
    base::{Error, Result},
    logical::{
        Context, Derived, Digest, Doubt, DoubtKind, Lowering, Meaning, Operation, OrderNeed, Properties, Repeats,
        StateKind, StateUse,
    },
    operator::aggregate::{Agg, AggregateInput, GroupedAggs, Prepare, gather},
    runtime::{KeyspaceId, Late, Routing, Time, TimeOf, TtlSince},
    state::Manifest,
    topology::{GroupedStream, StateOption, StateOptions, Stream},
};
use std::sync::Arc;

impl GroupedStream {
    /// [`Self::window`], for windows that follow each other.
    pub fn tumbling_window(
        &self,
        state: impl Into<StateOptions>,
        size: impl WindowSize,
        aggregates: impl IntoIterator<Item = impl Into<Agg>>,
    ) -> Stream {
        self.window(state, size.sliding_by(size), aggregates)
    }

    /// [`Self::window`], for windows that overlap.
    pub fn sliding_window<S: WindowSize>(
        &self,
        state: impl Into<StateOptions>,
        length: S,
        slide: S,
        aggregates: impl IntoIterator<Item = impl Into<Agg>>,
    ) -> Stream {
        self.window(state, length.sliding_by(slide), aggregates)
    }

    /// Aggregates each key's rows over windows, which are kept in the state of this name until they fire.
    ///
    /// A row has the key's fields, then `window_start` and `window_end` if the window is of time, then the aggregates'.
    /// Its event time is just before the window's end. A window with no rows emits none. The end of finite input closes
    /// windows of time, but not those of a count.
    pub fn window(
        &self,
        state: impl Into<StateOptions>,
        config: WindowConfig,
        aggregates: impl IntoIterator<Item = impl Into<Agg>>,
    ) -> Stream {
        self.stream.step(WindowNode {
            state: state.into(),
            config,
            aggregates: GroupedAggs::new(&self.key, aggregates),
        })
    }
}

impl Stream {
    /// [`Self::window`], for windows that follow each other.
    pub fn tumbling_window(
        &self,
        state: impl Into<StateOptions>,
        size: impl WindowSize,
        aggregates: impl IntoIterator<Item = impl Into<Agg>>,
    ) -> Self {
        self.window(state, size.sliding_by(size), aggregates)
    }

    /// [`Self::window`], for windows that overlap.
    pub fn sliding_window<S: WindowSize>(
        &self,
        state: impl Into<StateOptions>,
        length: S,
        slide: S,
        aggregates: impl IntoIterator<Item = impl Into<Agg>>,
    ) -> Self {
        self.window(state, length.sliding_by(slide), aggregates)
    }

    /// As [`GroupedStream::window`], with one result for each window.
    pub fn window(
        &self,
        state: impl Into<StateOptions>,
        config: WindowConfig,
        aggregates: impl IntoIterator<Item = impl Into<Agg>>,
    ) -> Self {
        self.grouped(&[]).window(state, config, aggregates)
    }
}

struct WindowNode {
    state: StateOptions,
    config: WindowConfig,
    aggregates: GroupedAggs,
}

impl WindowNode {
    fn late(&self) -> &Late {
        self.state.late.as_ref().unwrap_or(&Late::Stop)
    }

    fn derive_count(&self, shape: WindowShape, context: &Context<'_>) -> Result<Properties> {
        let cure = "A size with no unit counts rows: for a window of time, write one such as 60s";
        self.state.allow(&[StateOption::Ttl]).map_err(|error| error.advise(cure))?;
        let aggregation = self.aggregates.bind(context)?;
        let input = context.input();
        let ttl_time = self.state.ttl_time(&input)?;
        let output = input.summed_up(shape.fields(&aggregation)?).partitioned_by(&aggregation.key);
        Ok(if ttl_time == Some(Time::Processing) { output.per_batch(context.label) } else { output })
    }

    fn derive_timed(&self, shape: WindowShape, context: &Context<'_>) -> Result<Properties> {
        self.state.allow(&[StateOption::Late])?;
        let input = context.input();
        let time = input.time.choose(self.state.time)?;
        if self.state.late.is_none() && time == Time::Event && !input.is_finite {
            return Err(Error::invalid(
                "its input has no end, so it must say what becomes of a row that comes after its window has ended. \
                 Add `late: drop`, `late: stop`, or a sink such as `late: {kafka: {topic: NAME}}`",
            ));
        }
        context.late_rows(self.late(), context.fields())?;
        let aggregation = self.aggregates.bind(context)?;
        let mut output = input.summed_up(shape.fields(&aggregation)?).partitioned_by(&aggregation.key);
        // A general aggregator may give a window several rows.
        if aggregation.kind != Kind::General {
            output = output.keyed_by(&shape.identifying_fields(&aggregation.key)?);
        }
        output.time_fields = vec![("window_end".to_owned(), TimeOf::window_end())];
        Ok(context.held_back(output, time))
    }

    /// Declares the step's state, with its `ttl` or its timers.
    fn plan(&self, shape: WindowShape, lowering: &mut Lowering<'_>) -> Result<Arc<WindowPlan>> {
        let context = lowering.context;
        let mut aggregation = self.aggregates.bind(context)?;
        aggregation.state = Some(self.state.name.clone());
        aggregation.stores_rows = shape.must_store_rows(&aggregation);
        let time = if shape.is_of_time() { context.input().time.choose(self.state.time)? } else { Time::Processing };

        let stored_shape =
            StoredShape { state: self.state.name.clone(), shape, former: self.config.former_shape()?, time };
        let (mut state, collections) = declare_window(&stored_shape, &aggregation);
        if shape.is_of_time() {
            let step_time = lowering.step_time(time);
            let timers = state.timers(KeyspaceId::OWN, &step_time);
            timers.fan_out = shape.fan_out();
            let stored_shape = stored_shape.clone();
            let last_output =
                move |last_row, manifest: &Manifest| stored_shape.in_manifest(manifest).last_end(last_row) - 1;
            timers.output = lowering.output_clock(&step_time, 0, last_output);
            lowering.close_at_end(&state.name);
        } else {
            self.state.apply_ttl(&mut state, &collections.open_windows, TtlSince::LastRow, lowering)?;
        }

        // Only a slice of time is known from the row alone, so only there can rows be combined ahead.
        let combines = matches!(shape, WindowShape::Time(..)) && !aggregation.stores_rows;
        let input = if combines { AggregateInput::Partials } else { AggregateInput::Rows };
        let output = shape.fields(&aggregation)?;
        state.open_windows = Some(output.clone());
        let state = lowering.declare(state);
        let aggregation = Arc::new(aggregation);
        let plan = Arc::new(WindowPlan { state, collections, shape, stored_shape, time, input, output, aggregation });
        let scanned = plan.clone();
        lowering.scan_by(&plan.state, Arc::new(move |_, wanted| Ok(Box::new(OpenRows::new(scanned.clone(), wanted)))));
        Ok(plan)
    }
}

impl Operation for WindowNode {
    fn name(&self) -> &'static str {
        "window"
    }

    fn arguments(&self) -> String {
        format!("{} over {}, in {}", self.aggregates.describe(), self.config.describe(), self.state.describe())
    }

    fn state(&self) -> Option<StateUse<'_>> {
        Some(StateUse::Writes(&self.state.name))
    }

    fn derive(&self, context: &Context<'_>) -> Result<Derived> {
        let shape = self.config.shape()?;
        let output =
            if shape.is_of_time() { self.derive_timed(shape, context)? } else { self.derive_count(shape, context)? };
        let aggregation = self.aggregates.bind(context)?;
        let mut derived =
            aggregation.review(Derived::writing(output, &self.state.name, StateKind::Hidden(OPEN_WINDOWS)), context);
        if !shape.is_of_time() {
            derived.needs_order = Some(OrderNeed::new(&aggregation.key_names(), Repeats::Likely));
        }
        if self.config.has_mean_months() {
            let message = "only windows whose length and slide are both whole months follow the calendar. Here a month \
                           has 30.44 days, so windows end at odd times of day. Write the days that you mean, such as 30d";
            derived.doubts.push(Doubt::new(DoubtKind::MonthLength, message));
        }
        Ok(derived)
    }

    fn meaning(&self, context: &Context<'_>, inputs: &[&Meaning]) -> Result<Meaning> {
        let mut how = Digest::of(&self.config.describe());
        let is_of_time = self.config.shape()?.is_of_time();
        if is_of_time {
            how = how.and(inputs[0].of_time(context.input().time.choose(self.state.time)?));
        }
        let mut meaning = self.aggregates.bind(context)?.meaning(inputs[0], context.fields(), how);
        if is_of_time {
            meaning.time = how;
            meaning.fields.extend(["window_start", "window_end"].map(|name| (name.to_owned(), how.with(name))));
        }
        self.state.with_ttl(meaning, &context.input())
    }

    fn lower(&self, context: &Context<'_>, lowering: &mut Lowering<'_>) -> Result<()> {
        let shape = self.config.shape()?;
        let plan = self.plan(shape, lowering)?;
        let state = plan.state.clone();
        let width = context.fields().len();
        let prepare = Prepare::new(&plan.aggregation, context.fields());
        match shape {
            WindowShape::Count(grid) => {
                lowering.stateless(prepare);
                gather_rows(&plan, lowering);
                lowering.writer(&state, move |batch| CountWindow::new(&plan, grid, batch));
            }
            WindowShape::Time(..) => {
                let lateness = Lateness::new(plan.time, self.late(), lowering)?;
                let stored_shape = plan.stored_shape.clone();
                lowering.buffering(move |batch| AssignSlices::new(&stored_shape, &lateness, batch));
                lowering.stateless(prepare.keeping(width..width + SPAN_COLUMNS));
                match plan.input {
                    AggregateInput::Rows => gather_rows(&plan, lowering),
                    AggregateInput::Partials => gather_slices(&plan.aggregation, lowering),
                }
                lowering.writer(&state, move |batch| TimeWindow::new(&plan, batch));
            }
            WindowShape::Session(limits) => {
                // Only the key's sessions tell whether a row is late, so a sink needs the row's own fields until then.
                let lateness = Lateness::new(plan.time, self.late(), lowering)?;
                lowering.stateless(if lateness.rows.sink.is_some() { prepare.keeping(0..width) } else { prepare });
                gather_rows(&plan, lowering);
                lowering.writer(&state, move |batch| SessionWindow::new(&plan, limits, &lateness, batch));
            }
        }
        Ok(())
    }
}

/// Brings each key's prepared rows to the partition that gets its timers, also where the key has no fields.
fn gather_rows(plan: &WindowPlan, lowering: &mut Lowering<'_>) {
    gather(&plan.aggregation, AggregateInput::Rows, Routing::by_leading(&plan.aggregation.key), lowering);
}
