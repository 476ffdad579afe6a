//! One run of a job with shards: daemons take them from each other under faults, and stand by for the rest. Some runs
//! also stop the job, reshard it under faults, and go on.
//!
//! Shards commit independently, so the answers are checked once the exchange has drained.

mod branch;
mod closing;
mod job;
mod machine;
mod reshard;
mod run;
mod spout;
mod views;

pub use run::run;
