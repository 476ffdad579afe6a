//! States of rows by key: what writes them, and what looks them up.
//!
//! `persist`, `history` and `dedup` write such states. `state_query` looks a key up, by `lookup` or by `as_of`. `scan`
//! and `emit_final` read a whole state, and `version_scan` a whole history. `by_origin` serves the audit of a table.
//! Like `persist`, it is made of `arrangement` and `last_rows`.
//!
//! One step alone writes a state, and each key's rows reach one partition of it. A lookup sees the writes of its own
//! batch, unless the writer is downstream of it.

mod arrangement;
mod as_of;
mod by_origin;
mod dedup;
mod emit_final;
mod history;
mod last_rows;
mod lookup;
mod persist;
mod scan;
mod state_query;
mod stored_row;
mod version_scan;

pub use lookup::OnMiss;
pub(super) use persist::table_node;
pub use state_query::StateQuery;
pub(crate) use stored_row::{RowCodec, TableColumns, is_true};
