//! A *check* is a view that must be empty. This counts its rows as they come and go.

use super::chain::{Operator, Output};
use crate::{
    base::Result,
    data::{Chunk, Fields},
};
use std::sync::Arc;

/// What becomes of a job while a [check](crate::ViewOptions::check) has rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnFailure {
    /// The job goes on. Its log, its status and the metric `tine_check_rows` show the failure.
    #[default]
    Alert,
    /// The batch does not commit, and the job stops. This needs a job of one shard.
    Stop,
}

/// As a step it follows the view's last, and passes its changes on.
#[derive(Clone)]
pub(crate) struct Check {
    pub name: Arc<str>,
    pub fields: Fields,
    pub on_failure: OnFailure,
}

impl Operator for Check {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        out.task.effects.checks.entry(self.name.clone()).or_default().add(&chunk, &self.fields);
        out.emit(chunk)
    }
}
