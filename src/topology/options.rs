//! What a user says about the state of a step.

use crate::{
    base::{Error, Result},
    runtime::{Late, Time},
};
use std::time::Duration;

/// A state's name, and how its step goes by time. A name alone converts into one.
///
/// ```
/// # use std::time::Duration;
/// let seen = tine::StateOptions::new("seen").ttl(Duration::from_secs(7 * 86_400));
/// ```
#[derive(Clone, Debug)]
pub struct StateOptions {
    pub(super) name: String,
    pub(super) ttl: Option<Duration>,
    pub(super) history: Option<Duration>,
    pub(super) time: Option<Time>,
    pub(super) late: Option<Late>,
}

impl<S: AsRef<str> + ?Sized> From<&S> for StateOptions {
    fn from(name: &S) -> Self {
        Self::new(name.as_ref())
    }
}

impl StateOptions {
    /// One step alone may write a state of this name.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ttl: None, history: None, time: None, late: None }
    }

    /// Forgets a key this long after its last row, or for `dedup` after its first. It may change between runs.
    pub fn ttl(mut self, ttl: Duration) -> Self {
        self.ttl = Some(ttl);
        self
    }

    /// Keeps a table's rows for this long after they are replaced, for [`StateQuery::as_of`](crate::StateQuery::as_of).
    pub fn history(mut self, kept: Duration) -> Self {
        self.history = Some(kept);
        self
    }

    /// Chooses the time of a window, a join or the `ttl`. The default is event time, where the spout has one.
    pub fn time(mut self, time: Time) -> Self {
        self.time = Some(time);
        self
    }

    /// Sets what becomes of the late rows of a window or a join. A window over input with no end must be told.
    pub fn late(mut self, late: Late) -> Self {
        self.late = Some(late);
        self
    }

    /// Refuses an option that means nothing to a step.
    pub(super) fn allow(&self, allowed: &[&str]) -> Result<()> {
        let given = [("ttl", self.ttl.is_some()), ("history", self.history.is_some()), ("late", self.late.is_some())];
        match given.into_iter().find(|(name, is_given)| *is_given && !allowed.contains(name)) {
            Some((name, _)) => Err(Error::invalid(format!("`{name}` has no meaning here. Remove it")).about(name)),
            None => Ok(()),
        }
    }
}
