//! Sinks: where rows go.
//!
//! A user describes a [`Sink`], and planning fits that to a stream's fields as a [`SinkWriter`]. While a batch is
//! processed, writers only encode rows into its [`Outputs`]. No row leaves the daemon then, so a batch can be dropped.
//!
//! - Records for Kafka are sent in the batch's transaction, and so commit with it.
//! - All other output commits as cells of the *outbox*, and is handed to its [`Target`] afterwards. A target records
//!   the txid of each batch that it takes, and so takes none twice.
//! - A row that a sink could never take is refused before the commit, where `on_error` can still deal with it.

mod file;
mod former;
mod options;
mod outputs;
mod own;
mod postgres;
mod records;
mod stdout;
mod target;
mod writer;

pub(crate) use former::former_target;
pub use options::Sink;
pub(crate) use outputs::{Lines, Outputs};
pub use own::{BatchSink, SinkBatch};
pub(crate) use target::{Job, Prepared, Target};
pub(crate) use writer::{SinkRows, SinkWriter};
