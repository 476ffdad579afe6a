//! The words that every other module speaks: types, fields, values, chunks, txids and errors.

mod arena;
mod calls;
mod chunk;
mod collector;
mod column;
mod convert;
mod decimal;
mod error;
mod fields;
#[cfg(test)]
mod fuzz;
mod http;
mod memory;
mod names;
mod paths;
mod planted;
mod secret;
mod shard;
mod time;
mod topic_id;
mod tuple;
mod txid;
mod types;
mod value;
mod warning;

pub(crate) use arena::Arena;
pub(crate) use calls::{blocking, panicked, users_code};
pub(crate) use chunk::{CHUNK_ROWS, Chunk, ChunkBuilder, Origin, Place};
pub use collector::Collector;
pub(crate) use column::{Column, ColumnBuilder};
pub use convert::{FromValue, Row};
pub use decimal::Decimal;
pub(crate) use decimal::Inexact;
pub use error::{Error, ErrorKind, Result};
pub(crate) use error::{THIS_SPOUT, reset_command};
pub(crate) use fields::{Field, Fields};
#[cfg(test)]
pub(crate) use fuzz::fuzz;
pub(crate) use http::http_agent;
pub(crate) use memory::{Budget, Reservation, Shares, parse_size};
pub(crate) use names::{check_name, excerpt, shell_word, suggest, unknown_name};
pub(crate) use paths::real_path;
#[cfg(test)]
pub(crate) use planted::Flaw;
pub(crate) use planted::planted;
pub(crate) use secret::{Secret, hide_secrets, read_secret};
pub(crate) use shard::{MAX_SHARDS, Shard};
pub(crate) use time::{
    NO_WATERMARK, Stamp, Stamps, WRITABLE_MICROS, check_event_time, micros, millis, parse_zone, show_time,
};
pub(crate) use topic_id::TopicId;
pub use tuple::{FieldKey, Tuple};
pub(crate) use txid::Txid;
pub use types::Type;
pub use value::Value;
pub(crate) use warning::Warning;
