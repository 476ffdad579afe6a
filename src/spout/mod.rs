//! Sources that hand out batches.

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
pub(crate) use open::OpenSpout;
pub(crate) use reset_target::{Moved, ResetTarget};
pub use start::Start;
pub(crate) use users::UsersSpout;
pub use users::{BatchRequest, Spout};
