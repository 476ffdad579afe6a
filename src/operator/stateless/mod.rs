//! Operations that keep nothing from one batch to the next.

mod best;
mod each;
mod filter;
mod first_n;
mod order_by;
mod peek;
mod project;
mod repartition;
mod sink;

pub(crate) use each::Each;
pub(crate) use project::Project;
