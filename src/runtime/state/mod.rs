//! Declared state: an operator says what it keeps, and the rest follows from that.
//!
//! A state keeps three kinds of thing:
//!
//! - a **value** under each key, in one cell ([`ValueState`]);
//! - a **sorted map** under each key, with a cell for each entry ([`SortedMapState`]);
//! - **timers**, which wake its step for a key once a time has come.
//!
//! No operator builds or parses a cell's key. So the declaration alone tells which shard a cell belongs to, which keys
//! a `ttl` must expire, and what the manifest records.

mod collection;
mod declaration;
mod layout;
mod parts;
mod rows;

pub(crate) use collection::{MapCells, SortedMapState, ValueCells, ValueState};
pub(crate) use declaration::{
    FormerKind, KeyspaceId, Placement, ROWS_THAT_WAIT, StateDef, TIMES, TtlSince, ViewInput, ViewState, show_key,
};
pub(crate) use layout::{Layout, Span, StateKey};
pub(crate) use parts::StoredPart;
pub(crate) use rows::{MakeDecoder, RowReader, ValueDecoder};
