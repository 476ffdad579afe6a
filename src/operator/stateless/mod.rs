//! Operations that keep nothing from one batch to the next.

mod best;
mod each;
mod filter;
mod project;

pub(crate) use best::{Best, FirstN, Ranking};
pub(crate) use each::Each;
pub(crate) use filter::SqlFilter;
pub(crate) use project::Project;
