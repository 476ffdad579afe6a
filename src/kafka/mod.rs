//! Kafka clients, set up the way that exactly-once needs them, and their errors sorted by what to do next.
//!
//! Every call here blocks, so callers keep them off tokio's workers.

mod admin;
mod classify;
mod config;
pub(crate) mod damage;
mod detached;
#[allow(unsafe_code)]
mod ffi;
mod limits;
mod member;
mod own_topics;
mod reader;
mod sample;
mod sightings;
mod writer;

pub(crate) use admin::{Admin, Creation, Replication, Topic, missing_topic};
pub(crate) use config::Cluster;
pub(crate) use ffi::{Event, Message};
pub(crate) use limits::{Limits, RecordLimits, USUAL_BYTES};
pub(crate) use member::Member;
pub(crate) use own_topics::{EXCHANGE_SUFFIX, LEDGER_SUFFIX, is_tines};
pub(crate) use reader::{GroupOffset, Reader};
pub(crate) use sample::sample;
pub(crate) use writer::{Outgoing, Writer};
