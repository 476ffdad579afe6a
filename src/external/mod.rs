//! Users' own state: stores outside Tine, under Trident's contract.
//!
//! Such a store is not part of a batch's commit. It is written before the commit, so it may be given one txid more than
//! once, and is exactly-once only by what it does about that: its [`Transactionality`]. A user implements either
//! [`State`], or just a [`BackingMap`], over which the maps here keep the contract.
//!
//! Every call here may block. Return [`Error::unavailable`](crate::Error::unavailable) while a server is away.

mod backing;
mod contract;
mod maps;

pub use backing::{BackingMap, CachedMap, MemoryMap, MicroBatchMap};
pub use contract::{QueryFunction, State, StateUpdater, Transactionality};
pub use maps::{MapState, NonTransactionalMap, OpaqueMap, Snapshottable, TransactionalMap, Updater};
