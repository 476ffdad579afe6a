//! Kafka clients, set up the way that exactly-once needs them, and their errors sorted by what to do next.
//!
//! There is a client for each role: [`Admin`] asks about the cluster, [`Reader`] fetches records, [`Writer`] produces
//! in transactions, and [`Member`] takes part in the owners' group. Each is made from a [`Cluster`].
//!
//! - Every call here blocks, so callers keep them off tokio's workers. Dropping a client does not block.
//! - A reader sees only committed records, and never moves to another offset by itself.
//! - No property of the user's overrides one that exactness rests on.
//! - An error that passes by itself is `Unavailable`. Any other needs a person, and its message names the cure.
//! - All of the library's `unsafe` is in `ffi`, behind safe functions.

mod admin;
mod classify;
mod config;
pub(crate) mod damage;
mod detached;
mod fetch_size;
#[allow(unsafe_code)]
mod ffi;
mod limits;
mod member;
mod outgoing;
mod own_topics;
mod reader;
mod sample;
mod sightings;
mod token;
mod writer;

pub(crate) use admin::{Admin, Creation, Replication, Topic, missing_topic};
pub(crate) use config::Cluster;
pub(crate) use fetch_size::{FetchLimits, FetchSize};
pub(crate) use ffi::{Event, Message, PartitionToken};
pub(crate) use limits::{Limits, MAX_TOPIC_NAME, RecordLimits, USUAL_BYTES};
pub(crate) use member::Member;
pub(crate) use outgoing::{Outgoing, Record};
pub(crate) use own_topics::{EXCHANGE_SUFFIX, LEDGER_SUFFIX, is_tines};
pub(crate) use reader::{GroupOffset, Reader};
pub(crate) use sample::{Sampled, sample};
pub(crate) use token::Token;
pub(crate) use writer::Writer;
