//! The keys that the steps with a state share.

use super::syntax::EXPRESSIONS;
use crate::{
    runtime::Time,
    spec::{
        grammar::{
            Key, ValueForm,
            ValueForm::{Either, Flag, Text, Word},
            optional, required,
        },
        node::{Entries, Spec},
        sinks::{A_LATE, read_late},
    },
    topology::StateOptions,
};
use std::time::Duration;

pub(super) const STATE: Key = required("state", Text, "It names the step's state");

pub(super) const AGGREGATES: Key = required("fields", EXPRESSIONS, "Each is an aggregate, such as `sum(amount)`");

pub(super) const TTL: Key = optional("ttl", ValueForm::Duration, "A key is kept for so long. Default: for ever");

pub(super) const HISTORY: Key = optional(
    "history",
    Either(&[Flag, ValueForm::Duration]),
    "The table keeps each key's earlier rows for `as_of`: all of them, or each for so long",
);

pub(super) const TIME: Key = optional(
    "time",
    Word(&["event", "processing"]),
    "The step goes by this time. Default: event time, where the spout has one",
);

pub(super) const LATE: Key = optional(
    "late",
    A_LATE,
    "It says what becomes of a late row. Default: `stop`, but a window by a Kafka spout's event time must choose",
);

/// Reads `state`, and those of `ttl`, `history`, `time` and `late` that the step's section has.
pub(super) fn read_state(options: &Entries<'_>) -> Spec<StateOptions> {
    let mut state = StateOptions::new(options.require("state")?.text()?);
    if let Some(ttl) = options.get_shared(&TTL) {
        state = state.ttl(ttl.duration()?);
    }
    if let Some(history) = options.get_shared(&HISTORY) {
        match history.flag() {
            Ok(true) => state = state.history(Duration::MAX),
            Ok(false) => {}
            Err(_) => state = state.history(history.duration()?),
        }
    }
    if let Some(time) = options.get_shared(&TIME) {
        state = state.time(time.choice(&[("event", Time::Event), ("processing", Time::Processing)])?);
    }
    if let Some(late) = options.get_shared(&LATE) {
        state = state.late(read_late(late)?);
    }
    Ok(state)
}
