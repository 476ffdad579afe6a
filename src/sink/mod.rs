//! Where rows go. Kafka sinks join the batch's transaction. The others go through the outbox, after the commit.

mod file;
mod former;
mod options;
mod postgres;
mod stdout;
mod target;
mod writer;

pub(crate) use former::former_target;
pub use options::Sink;
pub(crate) use target::{Job, Prepared, Target};
pub(crate) use writer::{Destination, Lines, Outputs, SinkWriter};
