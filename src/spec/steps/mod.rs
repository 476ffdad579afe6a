//! The steps of a stream or a query. Each is a [`StepSyntax`](syntax::StepSyntax): its key in the grammar, with its reader.
//!
//! `list` has them all. A step that has options of its own is written in a file of its own.

mod dedup;
mod first_n;
mod join;
mod list;
mod lookup;
mod persistent_aggregate;
mod sequence;
mod state;
mod syntax;
mod table;
mod window;

pub(crate) use list::STEP;
pub(crate) use sequence::read_steps;
