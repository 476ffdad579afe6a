//! What a user says about the state of a step.

use crate::{
    base::{Error, Result},
    data::micros,
    logical::{Lowering, Meaning, Properties},
    runtime::{Late, StateDef, Time, TtlSince, ValueState},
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
    pub(crate) name: String,
    pub(crate) ttl: Option<Duration>,
    pub(crate) history: Option<Duration>,
    pub(crate) time: Option<Time>,
    pub(crate) late: Option<Late>,
}

/// An option that only some steps take.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum StateOption {
    Ttl,
    History,
    Late,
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
    pub(crate) fn allow(&self, allowed: &[StateOption]) -> Result<()> {
        let given = [
            (StateOption::Ttl, "ttl", self.ttl.is_some()),
            (StateOption::History, "history", self.history.is_some()),
            (StateOption::Late, "late", self.late.is_some()),
        ];
        for (option, name, is_given) in given {
            if is_given && !allowed.contains(&option) {
                return Err(Error::invalid(format!("`{name}` has no meaning here. Remove it")).about(name));
            }
        }
        Ok(())
    }

    /// Checks the `ttl` of a state over these rows. Gives the time that it goes by, or `None` if there is no `ttl`.
    pub(crate) fn ttl_time(&self, input: &Properties) -> Result<Option<Time>> {
        match self.ttl.map(micros) {
            None => Ok(None),
            Some(0) => {
                Err(Error::invalid("a `ttl` must be longer than 0. To keep keys for ever, remove it").about("ttl"))
            }
            Some(_) => input.time.choose(self.time).map(Some),
        }
    }

    /// What rows mean once the state's `ttl` has had its say in them, if it has one.
    pub(crate) fn with_ttl(&self, meaning: Meaning, input: &Properties) -> Result<Meaning> {
        let Some((ttl, time)) = self.ttl.zip(self.ttl_time(input)?) else { return Ok(meaning) };
        let expiry = meaning.of_time(time).with(&micros(ttl).to_string());
        Ok(meaning.choosing_by(expiry))
    }

    /// Declares that the keys of a state's `value` expire, if there is a `ttl`.
    pub(crate) fn apply_ttl(
        &self,
        state: &mut StateDef,
        value: &ValueState,
        since: TtlSince,
        lowering: &Lowering<'_>,
    ) -> Result<()> {
        if let Some((ttl, time)) = self.ttl.zip(self.ttl_time(&lowering.context.input())?) {
            state.expire(value, micros(ttl), &lowering.step_time(time), since);
        }
        Ok(())
    }

    /// The name and the options that are given, for `tine validate --plan`.
    pub(crate) fn describe(&self) -> String {
        let mut text = self.name.clone();
        if let Some(ttl) = self.ttl {
            text += &format!(", ttl {}", humantime::format_duration(ttl));
        }
        match self.history {
            Some(Duration::MAX) => text += ", all history",
            Some(kept) => text += &format!(", history {}", humantime::format_duration(kept)),
            None => {}
        }
        if let Some(time) = self.time {
            text += &format!(", by {}", time.name());
        }
        text
    }
}
