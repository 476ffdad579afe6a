//! Tables and views: rows that change, and SQL that stays right while they do.
//!
//! A batch brings **changes**, which are rows with weights: 1 inserts a row, and -1 deletes it. An update is one of each.
//! Every operator turns the changes of its inputs into those of its output, by what it has stored of earlier batches.
//!
//! `source` and `table` make a spout's records into changes. `handle`, `node` and `steps` add a view, and `lower` makes steps of
//! its plan: those of `compute`, `windows`, `join`, `aggregate`, `top` and `over`. `store` nets and keeps what comes out,
//! and `fill` reads that back for a newer view. `output` has the ways out, to sinks and to streams. With `close_after`,
//! `lateness` keeps out what would change a final row, and `closer` has operators let go of such rows. A query runs the same
//! operators once, and has two more: `shortlist` before a top-N, and `sorted` at its end. `trace` cuts a view in two, to
//! explain one of its rows.
//!
//! # Invariants
//!
//! - Weights add up in any order. So an operator needs no order from an exchange, and bears a weight that is negative for a
//!   while, as when a delete has overtaken its insert.
//! - What an operator stores, and the sum of all that it has emitted, follow from the sum of its input and from its clock.
//! - An operator that stores rows emits them as it reads them back. So a delete is the very row that was inserted.
//! - A table and a stored view emit only net changes. A key's old row comes right before its new one, in one chunk.

mod aggregate;
mod closer;
mod compute;
mod deltas;
mod emitter;
mod failures;
mod fill;
mod final_rows;
mod first_rows;
mod handle;
mod join;
mod keeps;
mod lateness;
mod lower;
mod node;
mod output;
mod over;
mod properties;
mod rows;
mod shortlist;
mod sorted;
mod source;
mod steps;
mod store;
mod table;
mod time_options;
mod top;
mod trace;
mod windows;

pub use handle::{View, ViewOptions};
pub(crate) use lower::lower_query;
pub(super) use node::stored_copy;
