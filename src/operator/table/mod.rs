//! States of rows by key: what writes them, and what looks them up.

mod as_of;
mod dedup;
mod emit_final;
mod history;
mod lookup;
mod persist;
mod scan;
mod state_query;
mod stored_row;

pub use lookup::OnMiss;
pub use state_query::StateQuery;
