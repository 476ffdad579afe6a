//! A user's own store, as a topology names it.

use crate::{
    base::{Error, Result},
    data::Fields,
    external::State,
    logical::{Context, Derived, StateKind},
    runtime::{Access, Wait},
    topology::Topology,
};
use std::sync::Arc;

/// A store outside Tine, under the name that messages call it by.
pub struct UsersState<S> {
    pub(super) name: String,
    pub(super) state: Arc<S>,
    pub(super) is_static: bool,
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

/// A user's store that a step is to write.
pub(super) struct WrittenStore {
    pub name: String,
    store: Arc<dyn State>,
    is_static: bool,
}

impl WrittenStore {
    pub fn new<S: State>(state: &UsersState<S>) -> Self {
        Self { name: state.name.clone(), store: state.state.clone(), is_static: state.is_static }
    }

    /// What a step derives that writes the store, and emits rows of these fields.
    pub fn derive(&self, fields: Fields, context: &Context<'_>) -> Result<Derived> {
        if self.is_static {
            let message = format!("the state `{}` is static. Make it with new_state to write to it", self.name);
            return Err(Error::invalid(message));
        }
        let output = context.input().summed_up(fields).per_batch(context.label).losing_time(context.label);
        Ok(Derived::writing(output, &self.name, StateKind::External))
    }

    pub fn access(&self) -> Access {
        Access { waits: Wait::Committed, store: Some(self.store.clone()), ..Access::writing(&self.name, None) }
    }
}
