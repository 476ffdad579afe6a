//! The ledger: where a batch becomes committed.
//!
//! A shard's ledger is a changelog of cells, in which each transaction ends with a checkpoint. [`KafkaLedger`] keeps it
//! in a partition of a compacted topic. [`LocalLedger`] has no changelog, and lets the store stand for it.
//!
//! Invariants:
//! - A transaction's cells, output, exchange messages and checkpoint commit together or not at all.
//! - Only the owner that fenced last can commit.
//! - The last committed checkpoint is the truth about a shard, whatever its store holds.

mod kafka;
mod local;
mod traits;

pub(crate) use kafka::KafkaLedger;
pub(crate) use local::LocalLedger;
pub(crate) use traits::{Changes, Delivery, Description, End, Head, Inbox, Ledger, ShardBatch, Tail, Transaction};
