//! Users' own states in a topology.

use super::{
    Topology,
    stream::{Stream, Tip},
};
use crate::{
    base::{Error, Result},
    data::{Fields, Type},
    external::{QueryFunction, State, StateUpdater},
    operator::{Blocking, BlockingPlan, StateCall, query_call, update_call},
    runtime::{Access, Wait},
};
use std::sync::Arc;

/// A store outside Tine, under the name that messages call it by.
pub struct UsersState<S> {
    name: String,
    pub(super) state: Arc<S>,
    is_static: bool,
}

impl<S: State> UsersState<S> {
    pub(super) fn writing(&self, tip: &mut Tip<'_>) -> Result<Access> {
        if self.is_static {
            return Err(Error::invalid(format!(
                "the state `{}` is static. Make it with new_state to write to it",
                self.name
            )));
        }
        tip.claim(&self.name)?;
        Ok(Access { waits: Wait::Committed, store: Some(self.state.clone()), ..Access::writing(&self.name) })
    }
}

impl Topology {
    /// Adds a user's state, which one step may write and any may query.
    pub fn new_state<S: State>(&self, name: &str, state: S) -> UsersState<S> {
        UsersState { is_static: false, ..self.new_static_state(name, state) }
    }

    /// Adds any value as a state that steps only query.
    pub fn new_static_state<S: Send + Sync + 'static>(&self, name: &str, state: S) -> UsersState<S> {
        UsersState { name: name.to_owned(), state: Arc::new(state), is_static: true }
    }
}

impl Stream {
    /// Hands each partition's rows to an updater of a user's state, and gives the stream of what that emits.
    ///
    /// It moves no rows, so put [`Self::partition_by`] before it if two partitions must not update one key.
    pub fn partition_persist_with<S: State>(
        &self,
        state: &UsersState<S>,
        inputs: &[&str],
        updater: impl StateUpdater<S>,
        outputs: &[(&str, Type)],
    ) -> Self {
        self.step("partition_persist", |tip| {
            let (access, call) = (state.writing(tip)?, update_call(state.state.clone(), updater));
            add(tip, &state.name, access, call, inputs, outputs)
        })
    }

    /// Looks each partition's rows up in a user's state at once, and appends what the function emits for each.
    pub fn state_query_with<S: Send + Sync + 'static>(
        &self,
        state: &UsersState<S>,
        inputs: &[&str],
        function: impl QueryFunction<S>,
        outputs: &[(&str, Type)],
    ) -> Self {
        self.step("state_query", |tip| {
            let access =
                if state.is_static { Access::default() } else { Access::reading(&state.name, Wait::Committed) };
            let call = query_call(state.state.clone(), function);
            add(tip, &state.name, access, call, inputs, outputs)
        })
    }
}

fn add(
    tip: &mut Tip<'_>,
    state: &str,
    access: Access,
    call: StateCall,
    inputs: &[&str],
    outputs: &[(&str, Type)],
) -> Result<()> {
    let (fields, input, output) = (tip.fields(), tip.select(inputs)?, Fields::declared(outputs.to_vec())?);
    let appends = access.writes.is_none();
    let emitted = if appends { fields.with(output.iter().cloned())? } else { output.clone() };
    let plan = Arc::new(BlockingPlan { state: state.to_owned(), call, fields, input, output, appends });
    tip.add(emitted, access, move |_| Ok(Blocking::new(plan.clone())))?;
    if !appends {
        tip.lose_time();
    }
    Ok(())
}
