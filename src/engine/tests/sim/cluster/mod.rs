//! One run of a job with shards: daemons take them from each other under faults, and stand by for the rest. Some runs
//! also stop the job, reshard or recompute it under faults, and go on.
//!
//! Shards commit independently, so the answers are checked once the exchange has drained.

mod attempt;
mod branch;
mod closing;
mod edited;
mod job;
mod machine;
mod recompute;
mod reshard;
mod run;
mod spout;
mod views;

pub use run::{has_recompute, run};
