//! The Kafka spout, opaque or transactional. It assigns itself its shard's partitions and reads `read_committed`.

mod factory;
mod landmarks;
mod options;
mod partitions;
mod position;
mod reading;
mod subscription;
mod topics;

pub(crate) use factory::KafkaFactory;
pub use options::KafkaSpout;
