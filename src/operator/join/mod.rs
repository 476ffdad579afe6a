//! Operations that bring the rows of several streams together.

mod index;
mod interval;
mod keys;
mod merge;
mod per_batch;
mod sides;
mod within;

pub(crate) use keys::KeyedSide;
pub use sides::JoinSide;
