//! The life of a batch: it is cut, processed, written, committed and published.

mod batcher;
mod committer;
mod peers;
mod pipeline;
mod process;
mod run;
mod sizing;
mod stamping;
mod sweep;
mod time_of_day;
mod trial;
mod watermarks;

pub(super) use batcher::Batcher;
pub(super) use committer::{Committer, Failure};
pub(super) use peers::Peers;
pub(super) use pipeline::Pipeline;
pub(super) use run::Run;
pub(super) use sizing::Sizer;
