//! What a shard remembers of its store, so that it seldom has to read it.
//!
//! Two [generations](generation) hold the values of busy keys, and a [filter] knows of most other keys that the store
//! lacks them. So neither a busy key nor a new one costs a read.
//!
//! The cache never runs ahead of the store, since it takes a batch only after the store has. It lives from one recovery
//! to the next, so nothing of a dropped batch stays in it.

mod cells;
mod filter;
mod generation;

pub(crate) use cells::CellCache;
