//! `window`: by count, by time, or by session. What they hold are cells, so they are exactly-once as any state is.
//!
//! Each kind decides which bucket a row goes to, and which buckets make up a window. [`buckets`] does the rest.

mod buckets;
mod config;
mod count;
mod fixed;
mod grid;
mod session;
mod slices;
mod slicing;
mod slots;

pub(crate) use config::WindowShape;
pub use config::{WindowConfig, WindowSize};
pub(crate) use count::CountWindow;
pub(crate) use fixed::TimeWindow;
pub(crate) use session::SessionWindow;
pub(crate) use slicing::{CombineSlices, Slice};

/// What follows the id in a window's keys. Timers have 2 and 3.
pub(crate) const WINDOW_HEAD: &[u8] = &[0];
pub(crate) const BUCKET: &[u8] = &[1];
const PIECE: &[u8] = &[4];
