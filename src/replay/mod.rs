//! Proves, explains and corrects a job's numbers, all by one means.
//!
//! A **replay** runs a part of a topology over its input from the start, into a scratch store with the local ledger and
//! no sinks, up to exactly the positions of one committed batch of the job. It only reads Kafka.
//!
//! | files | job |
//! | --- | --- |
//! | `job`, `workspace` | the job as it stands, and this machine |
//! | `bounds`, `input`, `seed`, `scratch` | what a replay reads, and running it |
//! | `table`, `listing`, `differences`, `total` | comparing the rows of two states |
//! | `audit`, `arrivals` | `tine audit` |
//! | `explain`, `collected` | `tine explain` |
//! | `edit`, `sink_edit`, `recompute`, `corrections`, `report`, `switch` | `tine diff` and `tine recompute` |
//!
//! Invariants:
//! - A replay that would lack some of the job's input is refused, unless the user has said where it is to begin.
//! - Only a recompute takes anything from the job's states. An audit and an explanation go by the input alone.
//! - Only `switch` writes to the job. One transaction makes it the new job, and until then it is wholly the old one.

mod arrivals;
mod audit;
mod bounds;
mod collected;
mod corrections;
mod differences;
mod edit;
mod explain;
mod input;
mod job;
mod listing;
mod pause;
mod recompute;
mod report;
mod scratch;
mod seed;
mod sink_edit;
mod switch;
mod table;
mod total;
mod workspace;

pub(crate) use audit::{Audit, audit};
pub(crate) use bounds::Bounds;
pub(crate) use edit::{Edit, Request};
pub(crate) use explain::{Question, explain};
pub(crate) use job::{Job, has_results_of, why_not_running};
pub(crate) use pause::Daemons;
pub(crate) use recompute::Recompute;
pub(crate) use switch::Switchover;
pub(crate) use workspace::Workspace;
