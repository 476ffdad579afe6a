//! Operations that keep nothing from one batch to the next.
//!
//! They touch no cell, so they may run ahead of the batch before. None of them may read a clock but its batch's time.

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
