//! Turns a logical plan into what the engine runs.
//!
//! 1. `lower` has each node add its steps to a dataflow.
//! 2. `guarantee` and `sharding` refuse what would not be exact.
//! 3. `stages` fuses the steps into stages, and `exchanges` says where rows go from one shard to another.
//! 4. `warnings` says what runs, and probably does not mean what it says.
//!
//! The result is a [`Plan`]. `outline` and `explain` show the logical plan to people.
//!
//! Planning touches no store or server. One topology always gives the same states and exchange ids, which are stored.

mod exchanges;
mod explain;
mod guarantee;
mod job;
mod lower;
mod meanings;
mod order;
mod outline;
mod program;
mod replay;
mod results;
mod select;
mod sharding;
mod stages;
mod trace;
mod warnings;
mod wider_doubts;

pub(crate) use job::{Plan, QueryBody, StreamSummary};
pub(crate) use outline::{BoxKind, Outline};
pub(crate) use program::{Program, Stage};
pub(crate) use results::KeyedSink;
pub(crate) use select::Select;
pub(crate) use trace::KeptAs;
