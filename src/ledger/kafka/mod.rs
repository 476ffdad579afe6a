//! The Kafka ledger: a compacted topic of checkpoints and the changelog, with a partition for each shard.
//!
//! Invariants:
//! - Each transaction's last record in a partition is its checkpoint, whole or as a patch. So only an aborted batch can
//!   lie after the last checkpoint, and a committed record there was not written by Tine.
//! - A shard's owners all use one transactional id, so Kafka fences each when the next one starts.
//! - Calls to Kafka block. They are made by a `Partition`, which [`KafkaLedger`] runs off tokio's workers.

mod durability;
mod follower;
mod head;
mod inbox;
mod ledger;
mod partition;
mod patch;
mod scan;
mod topics;
mod transactions;

pub(crate) use ledger::KafkaLedger;
