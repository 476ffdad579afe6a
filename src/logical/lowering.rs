//! What an operation uses to add its steps to the dataflow.

use super::{
    context::Context,
    properties::{NodeId, Properties, RowTime},
};
use crate::{
    base::Result,
    data::Fields,
    runtime::{
        Access, Batch, Check, Dataflow, ErrorPolicy, ExchangedRows, FlowExchange, FlowInput, FlowKind, FlowNode,
        FlowSink, FlowView, InnerScan, Late, LateRows, LookupKey, Operator, OutputClock, PlainRows, Routing, RowLimit,
        SinkInput, SpoutNode, StartScan, StateDef, Step, StepTime, Time,
    },
    sink::SinkWriter,
    state::Manifest,
};
use std::{collections::BTreeMap, sync::Arc};

/// The end of a stream, while the steps of one logical node are added to it.
pub(crate) struct Lowering<'a> {
    pub(super) flow: &'a mut Dataflow,
    pub(super) spouts: &'a [Arc<SpoutNode>],
    /// The index of each event clock so far, by the logical node that has it.
    pub(super) clocks: &'a mut BTreeMap<NodeId, usize>,
    pub context: &'a Context<'a>,
    /// The properties of the logical node's rows.
    pub output: &'a Properties,
    /// A later step needs rows in order that this node may deal to different partitions.
    pub(super) must_keep_order: bool,
    /// The topology's, if the user has set one.
    pub(super) parallelism: Option<usize>,
    pub(super) on_error: ErrorPolicy,
    /// The last step of each input, until a repartition has brought them together. Steps are added to the first.
    pub(super) tips: Vec<usize>,
}

/// A step that later ones may follow.
#[derive(Clone, Copy)]
pub(crate) struct Tip(usize);

/// One input of a step that has several.
pub(crate) struct InputSide {
    pub routing: Routing,
    /// Keeps out the rows that are too large for the step's state.
    pub limit: Option<RowLimit>,
}

/// How a step of several inputs pairs their rows.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pairing {
    /// Rows meet only if they are in one batch.
    WithinBatch,
    /// Rows wait in a state, or are not paired at all.
    AnyBatch,
}

impl Lowering<'_> {
    /// Adds a step that keeps nothing. Each task gets a copy of the operator.
    pub fn stateless(&mut self, operator: impl Operator + Clone + Sync + 'static) {
        self.step(Access::default(), move |_| Ok(operator.clone()));
    }

    /// Adds a step whose operator holds rows until the end of the batch, and touches no state.
    pub fn buffering<O: Operator + 'static>(&mut self, start: impl Fn(&Batch) -> O + Send + Sync + 'static) {
        self.step(Access::default(), move |batch| Ok(start(batch)));
    }

    /// Adds the step that writes a state. The rows of each key must have been brought to one partition.
    pub fn writer<O: Operator + 'static>(
        &mut self,
        state: &StateDef,
        start: impl Fn(&Batch) -> Result<O> + Send + Sync + 'static,
    ) {
        self.step(Access::writing(&state.name, state.writers_timers()), start);
    }

    /// Adds any step.
    pub fn step<O: Operator + 'static>(
        &mut self,
        access: Access,
        start: impl Fn(&Batch) -> Result<O> + Send + Sync + 'static,
    ) {
        let start = Box::new(move |batch: &Batch| Ok(Box::new(start(batch)?) as Box<dyn Operator>));
        let step = Step { on_error: self.on_error.clone(), access, start };
        self.extend(FlowKind::Step(Arc::new(step)));
    }

    /// Has the rows of the step that was just added go first to the shard of the key that they look up.
    ///
    /// Within a shard, any partition can read any key.
    pub fn on_shard_of(&mut self, key: &LookupKey) {
        let rows = Arc::new(PlainRows::new(self.context.fields()));
        let input = &mut self.flow.nodes[self.tips[0]].inputs[0];
        input.exchange = Some(FlowExchange { routing: Routing::Lookup(key.clone()), rows });
    }

    /// Adds a step that rejects the rows which are too large for a state, unless there can be none.
    pub fn limit_rows(&mut self, limit: RowLimit) {
        if limit.can_be_exceeded() {
            self.stateless(limit);
        }
    }

    /// Asks for so many partitions in the present stage.
    pub fn hint(&mut self, partitions: usize) {
        self.extend(FlowKind::Hint(partitions));
    }

    /// Asks for one partition for the writer of a state, if a later step needs the order that several would lose.
    ///
    /// A `parallelism` that the user has set still wins, and is then warned of.
    pub fn keep_order_if_needed(&mut self, state: &StateDef) {
        if !self.must_keep_order {
            return;
        }
        self.flow.ordered_states.push(state.name.clone());
        if self.parallelism.is_none() {
            self.hint(1);
        }
    }

    /// Starts a new stage. The rows must still have the fields of the node's input.
    pub fn repartition(&mut self, routing: Routing) {
        self.repartition_as(routing, PlainRows::new(self.context.fields()));
    }

    /// Starts a new stage, for rows that earlier steps of this node have changed.
    pub fn repartition_as(&mut self, routing: Routing, rows: impl ExchangedRows + 'static) {
        let input = routed(self.tips[0], routing, Arc::new(rows));
        self.add(FlowKind::Repartition { batch_join: None }, vec![input]);
    }

    /// Brings all the node's inputs to one new stage.
    pub fn bring_together(&mut self, sides: Vec<InputSide>, pairing: Pairing) {
        let tips = self.tips.clone();
        assert_eq!(sides.len(), tips.len(), "each input has a side");
        let mut inputs = Vec::new();
        for (index, side) in sides.into_iter().enumerate() {
            self.tips = vec![tips[index]];
            if let Some(limit) = side.limit {
                self.limit_rows(limit);
            }
            let rows = PlainRows::new(&self.context.inputs[index].fields);
            inputs.push(routed(self.tips[0], side.routing, Arc::new(rows)));
        }
        let batch_join = (pairing == Pairing::WithinBatch).then(|| self.context.label.clone());
        self.add(FlowKind::Repartition { batch_join }, inputs);
    }

    /// The last step of each of the node's inputs, for an operation whose steps are no single line.
    pub fn take_inputs(&mut self) -> Vec<Tip> {
        std::mem::take(&mut self.tips).into_iter().map(Tip).collect()
    }

    /// The step that was added last.
    pub fn tip(&self) -> Tip {
        Tip(self.tips[0])
    }

    /// Has the next step follow this one. With `None`, it has no input.
    pub fn go_on_from(&mut self, tip: Option<Tip>) {
        self.tips = Vec::from_iter(tip.map(|Tip(node)| node));
    }

    /// Has the next step follow a spout of its own, as the steps of a query follow its scans.
    pub fn start_at_spout(&mut self, spout: usize) -> Tip {
        self.add(FlowKind::Spout(spout), Vec::new());
        self.tip()
    }

    /// Starts a new stage, with the rows of several steps. A chunk's `side` says of which.
    pub fn gather(&mut self, inputs: Vec<(Tip, Routing, PlainRows)>) {
        let inputs = inputs.into_iter().map(|(Tip(node), routing, rows)| routed(node, routing, Arc::new(rows)));
        self.add(FlowKind::Repartition { batch_join: None }, inputs.collect());
    }

    fn extend(&mut self, kind: FlowKind) {
        assert!(self.tips.len() <= 1, "a step of several inputs brings them together first");
        let input = self.tips.first().map(|&node| FlowInput { node, routing: Routing::Identity, exchange: None });
        self.add(kind, Vec::from_iter(input));
    }

    fn add(&mut self, kind: FlowKind, inputs: Vec<FlowInput>) {
        self.tips = vec![self.flow.nodes.len()];
        self.flow.nodes.push(FlowNode { kind, inputs, query: self.output.query.clone() });
    }

    /// Registers a sink that one of the node's steps writes to.
    pub fn sink(&mut self, writer: &SinkWriter, takes: SinkInput) {
        self.flow.sinks.push(FlowSink { writer: writer.clone(), takes, logical_node: self.context.id });
    }

    /// Fits a choice of `late` to rows of these fields, and registers its sink and its metric.
    pub fn late_rows(&mut self, late: &Late, fields: &Fields) -> Result<LateRows> {
        let late_rows = self.context.late_rows(late, fields)?;
        if let Some(sink) = &late_rows.sink {
            self.sink(&sink.writer, SinkInput::LateRows);
        }
        self.flow.late_steps.push(self.context.label.clone());
        Ok(late_rows)
    }

    /// Adds the step that counts a check's rows. A replay judges no check.
    pub fn check(&mut self, check: Check) {
        if !self.context.is_replay {
            self.flow.checks.push(check.clone());
            self.stateless(check);
        }
    }

    /// Says how to read a state's open windows.
    pub fn scan_by(&mut self, state: &StateDef, start: StartScan) {
        self.flow.special_scans.insert(state.name.clone(), start);
    }

    pub fn scan_inner_rows_by(&mut self, state: &StateDef, scan: InnerScan) {
        self.flow.inner_scans.insert(state.name.clone(), scan);
    }

    /// Registers a state that is fully declared, and its timers.
    pub fn declare(&mut self, state: StateDef) -> Arc<StateDef> {
        for timers in state.all_timers() {
            let spouts = self.flow.spouts_of(&timers.follows);
            self.flow.merged_spouts.push(spouts.clone());
            self.flow.paced_spouts.push(spouts);
            self.flow.timers.push(timers.clone());
        }
        if let Some(view) = &state.view {
            let view =
                FlowView { name: state.name.clone(), views: view.views.clone(), on_error: self.on_error.clone() };
            self.flow.views.push(view);
        }
        let state = Arc::new(state);
        self.flow.states.push(state.clone());
        state
    }

    /// Has a table's history keep what a stream may yet ask for, and the spouts of both keep pace.
    ///
    /// `history` is the keyspace of its timers, and `waits_in` the state in which the stream's rows wait.
    pub fn add_history_reader(&mut self, history: &str, waits_in: &str, own_time: &StepTime, table_time: &StepTime) {
        let own_spouts = self.flow.spouts_of(&own_time.clocks);
        self.flow.paced_spouts.push([self.flow.spouts_of(&table_time.clocks), own_spouts.clone()].concat());
        self.flow.merged_spouts.push(own_spouts.clone());

        // The engine runs the dataflow's copy of the timers. The state's own only tells its layout.
        let timers = self.flow.timers.iter_mut().find(|timers| timers.keyspace == history);
        let readers = &mut timers.expect("the table was lowered first, with its history").readers;
        let times = own_spouts.iter().filter_map(|&spout| self.spouts[spout].time);
        readers.clocks.extend(times.map(|time| time.clock));
        readers.waiting_in.push(waits_in.to_owned());
    }

    /// Has a state emit what it holds when finite input ends, if the node's input is finite.
    pub fn close_at_end(&mut self, state: &str) {
        if self.output.is_finite {
            self.flow.final_states.push(state.to_owned());
        }
    }

    /// The clocks that a step over the node's input follows, if it goes by this time.
    pub fn step_time(&self, kind: Time) -> StepTime {
        self.time_of(&self.context.input(), kind)
    }

    pub fn time_of(&self, rows: &Properties, kind: Time) -> StepTime {
        let clocks = match (&rows.time, kind) {
            (RowTime::Event(nodes), Time::Event) => nodes.iter().map(|node| self.clocks[node]).collect(),
            _ => Vec::new(),
        };
        StepTime { kind, clocks }
    }

    /// Gives a step that holds rows back a clock for its output, if it goes by event time. See [`OutputClock`].
    pub fn output_clock(
        &mut self,
        input: &StepTime,
        holds: i64,
        last_output: impl Fn(i64, &Manifest) -> i64 + Send + Sync + 'static,
    ) -> Option<OutputClock> {
        if input.kind == Time::Processing {
            return None;
        }
        let clock = self.flow.clocks.len();
        self.flow.clocks.push(self.flow.spouts_of(&input.clocks));
        self.clocks.insert(self.context.id, clock);
        Some(OutputClock { clock, inputs: input.clocks.clone(), holds, last_output: Arc::new(last_output) })
    }
}

fn routed(node: usize, routing: Routing, rows: Arc<dyn ExchangedRows>) -> FlowInput {
    let exchange = if routing.is_local() { None } else { Some(FlowExchange { routing: routing.clone(), rows }) };
    FlowInput { node, routing, exchange }
}
