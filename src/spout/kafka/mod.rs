//! The Kafka spout, opaque or transactional. It assigns itself its shard's partitions and reads `read_committed`.
//!
//! Its position is the next offset of each partition, with the id of each topic.
//!
//! - The position in the checkpoint is the only truth. The consumer group's offsets are written for lag tools, and
//!   never read.
//! - The spout never skips a record by itself. Where retention has passed its position, a log was cut back, a topic was
//!   made again or records are damaged, it fails and names the reset that would go on.
//! - A cut's records are in the order of topic, partition and offset, however they arrived. So a replay has the same.

mod cut_timer;
mod factory;
mod gaps;
mod landmarks;
mod options;
mod partitions;
mod position;
mod reading;
mod reset;
mod subscription;
mod topics;

pub(crate) use factory::KafkaFactory;
pub use options::KafkaSpout;
