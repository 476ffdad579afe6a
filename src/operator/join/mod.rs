//! Operations that bring the rows of several streams together.
//!
//! `merge` passes all rows on. `per_batch` pairs the rows of one batch. `within` plans the interval join, whose
//! operator is `interval`. In a join, both sides' rows of a key reach one partition, and a null key matches nothing.

mod index;
mod interval;
mod keys;
mod merge;
mod per_batch;
mod sides;
mod waiting;
mod within;

pub(crate) use keys::KeyedSide;
pub use sides::JoinSide;
