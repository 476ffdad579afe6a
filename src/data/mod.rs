//! Rows and what they are made of: types, fields, values, columns and chunks.
//!
//! Rows travel in a [`Chunk`], as one Arrow array for each field. A chunk has no schema: the plan knows the [`Fields`]
//! of each stream, and has checked their types before any row arrives. A [`Value`] is one field of one row, and a
//! [`Tuple`] is one row as a user's function sees it.

mod arena;
mod chunk;
mod collector;
mod column;
mod column_builder;
mod convert;
mod decimal;
mod fields;
mod headers;
mod origin;
mod time;
mod tuple;
mod types;
mod value;

pub(crate) use arena::Arena;
pub(crate) use chunk::{CHUNK_BYTES, CHUNK_ROWS, Chunk, ChunkBuilder};
pub use collector::Collector;
pub(crate) use column::Column;
pub(crate) use column_builder::ColumnBuilder;
pub use convert::{FromValue, Row};
pub use decimal::Decimal;
pub(crate) use decimal::Inexact;
pub(crate) use fields::{Field, Fields};
pub(crate) use headers::{Headers, put_header};
pub(crate) use origin::{Origin, Place};
pub(crate) use time::{
    MICROS_A_DAY, NO_WATERMARK, Stamp, Stamps, WRITABLE_MICROS, check_event_time, instant_of, micros, millis,
    parse_zone, show_time,
};
pub use tuple::{FieldKey, Tuple};
pub use types::Type;
pub use value::Value;
