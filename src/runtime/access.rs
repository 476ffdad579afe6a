//! Which state a step touches, and so how far it may run ahead of the batch before.

use super::clock::TimerSpec;
use crate::external::State;
use std::sync::Arc;

#[derive(Clone, Default)]
pub(crate) struct Access {
    pub waits: Wait,
    pub reads: Option<String>,
    pub writes: Option<String>,
    /// The keyspace of the timers that wake the step.
    pub timers: Option<String>,
    /// Which batch the step emits a row in depends on more than the recorded input, so a replay may differ.
    pub has_own_timing: bool,
    /// A user's store that the step writes, which is told when each batch begins and ends.
    pub store: Option<Arc<dyn State>>,
    /// For a join: once one of these inputs has ended, a query can take the other's rows as they come, and keep none.
    pub build_sides: &'static [usize],
}

/// How far the batch before must have come, before a step runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Wait {
    /// The step touches no state, so it runs ahead.
    #[default]
    Nothing,
    /// The step reads or writes cells.
    Written,
    /// The step touches a user's store. This batch's input must be recorded too, if it is transactional.
    Committed,
}

impl Access {
    pub fn reading(state: &str, waits: Wait) -> Self {
        Self { waits, reads: Some(state.to_owned()), ..Self::default() }
    }

    /// The access of a step that writes a keyspace, and is woken by `timers`.
    pub fn writing(keyspace: &str, timers: Option<&TimerSpec>) -> Self {
        Self {
            waits: Wait::Written,
            writes: Some(keyspace.to_owned()),
            timers: timers.map(|timers| timers.keyspace.clone()),
            has_own_timing: timers.is_some(),
            ..Self::default()
        }
    }
}
