//! Rows and what they are made of: types, fields, values, columns and chunks.

mod arena;
mod chunk;
mod collector;
mod column;
mod convert;
mod decimal;
mod fields;
mod time;
mod tuple;
mod types;
mod value;

pub(crate) use arena::Arena;
pub(crate) use chunk::{CHUNK_ROWS, Chunk, ChunkBuilder, Origin, Place};
pub use collector::Collector;
pub(crate) use column::{Column, ColumnBuilder};
pub use convert::{FromValue, Row};
pub use decimal::Decimal;
pub(crate) use decimal::Inexact;
pub(crate) use fields::{Field, Fields};
pub(crate) use time::{
    NO_WATERMARK, Stamp, Stamps, WRITABLE_MICROS, check_event_time, micros, millis, parse_zone, show_time,
};
pub use tuple::{FieldKey, Tuple};
pub use types::Type;
pub use value::Value;
