//! The operations of a stream, one a file, and the chain that pushes chunks through them.

mod chain;
mod combine;
mod context;
mod each;
mod emit_final;
mod filter;
mod on_error;
mod persist;
mod project;
mod route;
mod to_sink;
mod totals;

pub(crate) use chain::{Chain, Operator, Output, Step};
pub(crate) use combine::Combine;
pub(crate) use context::{Batch, Effects, FinalPage, Tally, Task};
pub(crate) use each::Each;
pub(crate) use emit_final::EmitFinal;
pub(crate) use filter::Filter;
pub use on_error::OnError;
pub(crate) use on_error::Rejects;
pub(crate) use persist::Persist;
pub(crate) use project::Project;
pub(crate) use route::{Outlet, Routing};
pub(crate) use to_sink::ToSink;
pub(crate) use totals::{AggregateField, StateDef, Totals};
