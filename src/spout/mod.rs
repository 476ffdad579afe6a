//! Spouts: the sources that hand out batches. They read Kafka, files, or whatever a user's code does.
//!
//! A topology holds a [`SpoutFactory`], from which each recovery opens an [`OpenSpout`]. The engine asks that for one
//! [`Cut`] a batch: some records, and the *position* after them. The position commits with the batch.
//!
//! - The committed position is all that a spout may rely on after a recovery. Nothing else of it is stored.
//! - Consecutive cuts leave no record out, and hold none twice.
//! - An *opaque* spout may put other records in a batch that is tried again. A *transactional* one replays exactly the
//!   same. A *non-transactional* one promises neither, so its records may be lost or repeated.

mod ahead;
mod cut;
mod event_time;
mod factory;
mod file;
mod fixed;
mod idle;
mod kafka;
mod kinds;
mod lines;
mod offloaded;
mod open;
mod reset_target;
mod start;
mod stretch;
mod users;

pub(crate) use cut::{BACKLOG, Cut, CutRequest, Part, Replay, Supply};
pub use event_time::EventTime;
pub(crate) use event_time::SpoutTime;
pub(crate) use factory::{EndsReader, Environment, Offsets, SpoutFactory, SpoutKind};
pub(crate) use file::FileSpout;
pub use fixed::{FeederSpout, FixedBatchSpout};
pub(crate) use idle::Idle;
pub(crate) use kafka::KafkaFactory;
pub use kafka::KafkaSpout;
pub use kinds::{BatchSpout, OpaquePartitionedSpout, PartitionedSpout, RichSpout};
pub(crate) use kinds::{Batched, Partitioned, Rich};
pub(crate) use open::{Needed, OpenSpout, StretchEnd};
pub(crate) use reset_target::{Moved, PartitionOffset, ResetTarget};
pub use start::Start;
pub(crate) use stretch::{Stretch, StretchSpout};
pub(crate) use users::UsersSpout;
pub use users::{BatchRequest, Spout};
