//! What an engine shows of itself: its status, its committed state, its metrics, its lag and its taps.
//!
//! The engine tells its shard's [`Monitor`] what happens, and the server and the command line ask it. The monitor keeps
//! every value that anyone acts on, and only mirrors it to the Prometheus metrics, which nothing reads back.

mod activity;
mod backlog;
mod lag;
mod metrics;
mod rates;
mod shard;
mod status;
mod taps;
mod throttle;

pub(crate) use activity::Recent;
pub(crate) use backlog::{Backlog, Estimate, Work};
pub(super) use metrics::PhaseTimes;
#[cfg(test)]
pub(crate) use metrics::catalogue;
pub(crate) use shard::Monitor;
pub(crate) use status::{Phase, Status};
pub(crate) use taps::Sample;
