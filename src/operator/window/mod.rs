//! `window`: by count, by time, or by session. What windows hold are cells, so they are exactly-once as any state is.
//!
//! A **bucket** holds the rows of one key that are in just the same windows: a slice of time, a run of rows, or a piece
//! of a session. So a row is stored once, however many windows overlap. Each kind of window decides which bucket a row
//! goes to, and which buckets make up a window that fires. `buckets` does the rest.

mod bucket_values;
mod buckets;
mod config;
mod count;
mod fixed;
mod lateness;
mod node;
mod open_rows;
mod open_sessions;
mod rows_by_key;
mod session;
mod shape;
mod slices;
mod slicing;
mod slots;
mod state;
mod stored_rows;

pub(crate) use config::WEEKDAYS;
pub use config::{WindowConfig, WindowSize};
