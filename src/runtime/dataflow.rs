//! The dataflow: the steps that a logical plan is lowered to, before they are cut into stages.

use super::{
    chain::Step,
    check::Check,
    clock::TimerSpec,
    exchanged_rows::ExchangedRows,
    on_error::ErrorPolicy,
    route::Routing,
    scan::{InnerScan, StartScan, scan_of_stored_rows},
    state::StateDef,
};
use crate::sink::SinkWriter;
use std::{collections::BTreeMap, sync::Arc};

/// A graph of steps. A node's inputs come before it, so it has no cycle.
#[derive(Clone, Default)]
pub(crate) struct Dataflow {
    pub nodes: Vec<FlowNode>,
    pub states: Vec<Arc<StateDef>>,
    /// By state, how to read rows that are not one to a cell, such as open windows.
    pub special_scans: BTreeMap<String, StartScan>,
    /// By state.
    pub inner_scans: BTreeMap<String, InnerScan>,
    /// The states that emit what they hold when finite input ends.
    pub final_states: Vec<String>,
    /// The states whose writers lose an order that a later step needs, if they run in several partitions.
    pub ordered_states: Vec<String>,
    pub sinks: Vec<FlowSink>,
    pub views: Vec<FlowView>,
    pub checks: Vec<Check>,
    /// The steps that count late rows.
    pub late_steps: Vec<Arc<str>>,
    /// For each event clock, the spouts whose rows it speaks for.
    pub clocks: Vec<Vec<usize>>,
    /// All timers, upstream ones first.
    pub timers: Vec<TimerSpec>,
    /// Sets of spouts whose rows meet in a step that goes by event time. An idle one follows the others of its set.
    pub merged_spouts: Vec<Vec<usize>>,
    /// Sets of spouts that should keep pace with each other, so that no step holds rows back for long.
    pub paced_spouts: Vec<Vec<usize>>,
}

#[derive(Clone)]
pub(crate) struct FlowNode {
    pub kind: FlowKind,
    pub inputs: Vec<FlowInput>,
    /// The query that it is part of, if any.
    pub query: Option<Arc<str>>,
}

#[derive(Clone)]
pub(crate) enum FlowKind {
    /// An index into the topology's spouts.
    Spout(usize),
    /// The one row that a query starts from.
    Request,
    Step(Arc<Step>),
    /// Asks for so many partitions in its stage.
    Hint(usize),
    /// Starts a stage, with the rows of all its inputs.
    Repartition {
        /// The step that it feeds, if that pairs rows of the inputs only within a batch.
        batch_join: Option<Arc<str>>,
    },
}

#[derive(Clone)]
pub(crate) struct FlowInput {
    pub node: usize,
    /// How the rows are dealt where the job has one shard, if this input starts a stage.
    pub routing: Routing,
    /// Set if the rows go through the exchange where the job has several.
    pub exchange: Option<FlowExchange>,
}

#[derive(Clone)]
pub(crate) struct FlowExchange {
    /// Chooses the shard, and then the partition there.
    pub routing: Routing,
    pub rows: Arc<dyn ExchangedRows>,
}

#[derive(Clone)]
pub(crate) struct FlowSink {
    pub writer: SinkWriter,
    pub takes: SinkInput,
    /// The node of the logical plan that writes to it.
    pub logical_node: usize,
}

/// What it takes to judge a view's failing rows after the batch that met them.
#[derive(Clone)]
pub(crate) struct FlowView {
    pub name: String,
    /// Its own name, and those of all the views that its rows come through.
    pub views: Vec<String>,
    pub on_error: ErrorPolicy,
}

/// Which rows of a step go to a sink.
#[derive(Clone, Copy)]
pub(crate) enum SinkInput {
    Rows,
    DeadLetters,
    LateRows,
}

impl FlowNode {
    pub fn step(&self) -> Option<&Step> {
        match &self.kind {
            FlowKind::Step(step) => Some(step),
            _ => None,
        }
    }

    pub fn writes(&self, state: &str) -> bool {
        self.step().is_some_and(|step| step.access.writes.as_deref() == Some(state))
    }
}

impl Dataflow {
    pub fn scan_of(&self, state: &Arc<StateDef>) -> StartScan {
        self.special_scans.get(&state.name).cloned().unwrap_or_else(|| scan_of_stored_rows(state.clone()))
    }

    /// The spouts that some event clocks speak for, in order.
    pub fn spouts_of(&self, clocks: &[usize]) -> Vec<usize> {
        let mut spouts: Vec<usize> = clocks.iter().flat_map(|&clock| &self.clocks[clock]).copied().collect();
        spouts.sort_unstable();
        spouts.dedup();
        spouts
    }
}
