//! What any module may need: errors, secrets, names, txids, shards, the memory budget, and planted flaws.
//!
//! This is the lowest layer. It imports no other module of Tine, and knows nothing of rows.

mod calls;
mod error;
#[cfg(test)]
mod fuzz;
mod hash;
mod http;
mod memory;
mod names;
mod paths;
mod planted;
#[cfg(test)]
mod postgres;
mod secret;
#[cfg(test)]
mod seeds;
#[cfg(test)]
#[path = "../../integration-tests/support/setting.rs"]
mod setting;
mod shard;
mod topic_id;
mod txid;
mod varint;
mod warning;

pub(crate) use calls::{blocking, panicked, users_code};
pub use error::{Error, ErrorKind, Result};
pub(crate) use error::{RECOMPUTE_ADVICE, THIS_SPOUT, reset_command, with_topology};
#[cfg(test)]
pub(crate) use fuzz::fuzz;
pub(crate) use hash::spread;
pub(crate) use http::http_agent;
pub(crate) use memory::{Budget, HeldMemory, Reservation, Shares, parse_size};
pub(crate) use names::{check_name, counted, excerpt, shell_word, suggest, unknown_name};
pub(crate) use paths::real_path;
#[cfg(test)]
pub(crate) use planted::Flaw;
pub(crate) use planted::planted;
#[cfg(test)]
pub(crate) use postgres::{PostgresServer, PostgresSession};
pub(crate) use secret::{Secret, hide_secrets, read_secret};
#[cfg(test)]
pub(crate) use seeds::{SeedGroups, seeds_to_run};
#[cfg(test)]
pub(crate) use setting::setting;
pub(crate) use shard::{MAX_SHARDS, Shard};
pub(crate) use topic_id::TopicId;
pub(crate) use txid::Txid;
pub(crate) use varint::{put_signed, put_signed_64, put_unsigned, take_unsigned, unzigzag, unzigzag_64};
pub(crate) use warning::Warning;
