//! The *changelog* is the ledger's copy of a shard's cells. A replay of it brings a store up to date, or rebuilds one.
//!
//! A record costs Kafka's client more than all else that is done to a cell. So a batch's cells are packed into a few
//! numbered [blocks](block). Compaction can't look into those, so Tine itself says which blocks may go:
//!
//! 1. Once three quarters of the changelog are stale, a **copy** begins. Each batch adds some of the store's older cells
//!    to its own.
//! 2. When the copy has been through the store, its start becomes the **base**: the blocks from there on have every cell.
//! 3. The blocks before the base get tombstones, and compaction removes them.
//!
//! Format 1 has a **cell record** for each changed cell, under the cell's key. A job that leaves that format begins a
//! copy at once, which gives each of those records a tombstone.
//!
//! Invariants:
//! - The committed blocks have consecutive numbers. So a replay that has met them all has missed nothing.
//! - A block gets a tombstone only once a base after it has committed.
//! - A cell record gets a tombstone only in a transaction whose later blocks have its key.

mod block;
mod replay;
mod writer;

pub(crate) use replay::Replay;
pub(crate) use writer::{ChangelogWriter, USUAL_STALE_BYTES};
