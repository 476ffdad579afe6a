//! A view's steps while they are added, and what all kinds of them need.

use crate::{
    data::{Field, Fields},
    logical::{Lowering, Tip},
    operator::{
        stateless::Project,
        view::{
            compute::{Computation, Compute},
            failures::Reporting,
            lateness::reach_of,
            rows::unnamed,
            steps::ViewSteps,
        },
    },
    runtime::{KeyspaceId, PlainRows, Routing, StateDef, StepTime, Time, TimeOf},
    sql::{Purpose, Relation},
    state::{Manifest, VIEW_KIND},
};
use std::sync::Arc;

/// The kind that the manifest records for the state of an operator. It must never be reworded.
const PART_KIND: &str = "a part of a view";

/// A view's steps so far.
pub(super) struct Steps<'a, 'l> {
    pub view: &'a ViewSteps,
    pub lowering: &'a mut Lowering<'l>,
    pub inputs: Vec<Source>,
    pub shared: Vec<Source>,
    /// The event clocks of the rows that the last step gives.
    pub clocks: Vec<usize>,
    pub first_row: Option<Tip>,
    /// How many operators have a state.
    parts: usize,
    /// How many operators have their failures judged at rest.
    fallible: u32,
}

/// Rows that several operators may read, with their event clocks.
#[derive(Clone)]
pub(super) struct Source {
    pub tip: Tip,
    pub clocks: Vec<usize>,
}

/// The end of some rows, and how they are brought to the partitions of their keys.
pub(super) type Keyed = (Tip, Routing, PlainRows);

pub(super) fn position(wanted: &Field, among: &[Field]) -> usize {
    among.iter().position(|known| known == wanted).expect("its input has the column")
}

pub(super) fn positions(wanted: &[Field], among: &[Field]) -> Vec<usize> {
    wanted.iter().map(|column| position(column, among)).collect()
}

impl<'a, 'l> Steps<'a, 'l> {
    pub fn new(view: &'a ViewSteps, lowering: &'a mut Lowering<'l>) -> Self {
        Self {
            view,
            lowering,
            inputs: Vec::new(),
            shared: Vec::new(),
            clocks: Vec::new(),
            first_row: None,
            parts: 0,
            fallible: 0,
        }
    }

    pub fn project(&mut self, columns: Vec<usize>) {
        self.lowering.stateless(Project { columns });
    }

    /// How the next operator reports the rows that may fail only for a moment.
    pub fn at_rest(&mut self) -> Reporting {
        self.fallible += 1;
        Reporting::AtRest { operator: self.fallible }
    }

    /// Adds a step over the rows of `input`.
    pub fn compute(&mut self, computation: Computation, input: &Relation) {
        let reporting = if self.view.plan.appends(input) {
            Reporting::AtOnce
        } else if self.view.plan.is_row_by_row(input) {
            Reporting::WithTheBatch
        } else {
            self.at_rest()
        };
        let computation = Arc::new(computation);
        self.lowering.buffering(move |batch| Compute::new(&computation, reporting, batch));
    }

    /// The exchange knows a view's rows by its plan, and not by names that may be aliases.
    pub fn exchanged(&self, fields: &Fields) -> PlainRows {
        if self.view.plan.purpose == Purpose::Query {
            return PlainRows::new(fields);
        }
        PlainRows { fields: fields.clone(), description: format!("{VIEW_KIND}{:016x}", self.view.fingerprint()) }
    }

    pub fn by_key(&mut self, fields: Fields, key_len: usize, input: &Relation) -> Keyed {
        if let Some(limit) = Computation::key_limit(fields.clone(), key_len, &self.view.name) {
            self.compute(limit, input);
        }
        let key = Fields::new(fields[..key_len].to_vec()).expect("they are among fields that differ");
        (self.lowering.tip(), Routing::by_leading(&key), self.exchanged(&fields))
    }

    /// The time of the rows that the last step gives.
    pub fn event_time(&self) -> StepTime {
        StepTime { kind: Time::Event, clocks: self.clocks.clone() }
    }

    /// Gives the state of a step that holds rows back its timers, and its output a clock that is `holds` behind those.
    pub fn hold_back(&mut self, state: &mut StateDef, holds: i64, reaches: Vec<TimeOf>) {
        let input = self.event_time();
        let last_output = move |last_row, _: &Manifest| reach_of(&reaches, last_row);
        let output = self.lowering.output_clock(&input, holds, last_output);
        self.clocks = Vec::from_iter(output.as_ref().map(|output| output.clock));
        state.timers(KeyspaceId::OWN, &input).output = output;
    }

    /// Begins to declare the state of the next operator.
    pub fn part(&mut self, role: &str, key: &[Field]) -> StateDef {
        self.parts += 1;
        let name = format!("{}/{role} {}", self.view.name, self.parts);
        StateDef::new(&name, unnamed(key), PART_KIND.to_owned(), Vec::new())
    }
}
