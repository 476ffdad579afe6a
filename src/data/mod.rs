//! The words that every other module speaks: types, fields, values, chunks, txids and errors.

mod arena;
mod chunk;
mod column;
mod decimal;
mod error;
mod fields;
mod memory;
mod names;
mod txid;
mod types;
mod value;

pub(crate) use arena::Arena;
pub(crate) use chunk::{CHUNK_ROWS, Chunk, ChunkBuilder, Origin, Place};
pub(crate) use column::{Column, ColumnBuilder};
pub(crate) use decimal::{Decimal, Inexact};
pub(crate) use error::blocking;
pub use error::{Error, ErrorKind, Result};
pub(crate) use fields::{Field, Fields};
pub(crate) use memory::{Budget, Reservation, Shares, parse_size};
pub(crate) use names::{check_name, excerpt, suggest};
pub(crate) use txid::Txid;
pub use types::Type;
pub(crate) use value::Value;
