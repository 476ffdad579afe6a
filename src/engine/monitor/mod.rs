//! What an engine shows of itself: its status, metrics, lag and taps.

mod activity;
mod backlog;
mod lag;
mod metrics;
mod status;
mod taps;

pub(crate) use backlog::{Backlog, Estimate, Work};
#[cfg(test)]
pub(crate) use metrics::catalogue;
pub(crate) use status::{Monitor, Phase, Status};
