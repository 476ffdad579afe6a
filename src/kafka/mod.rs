//! Kafka clients, set up the way that exactly-once needs them, and their errors sorted by what to do next.
//!
//! Every call here blocks, so callers keep them off tokio's workers.

mod admin;
mod classify;
mod config;
pub(crate) mod damage;
#[allow(unsafe_code)]
mod ffi;
mod limits;
mod member;
mod reader;
mod sample;
mod sightings;
mod writer;

pub(crate) use admin::{Admin, Creation, Replication, Topic, missing_topic};
pub(crate) use config::Cluster;
pub(crate) use ffi::{Event, Message};
pub(crate) use limits::{Limits, RecordLimits, USUAL_BYTES};
pub(crate) use member::Member;
pub(crate) use reader::{GroupOffset, Reader};
pub(crate) use sample::sample;
pub(crate) use writer::{Outgoing, Writer};

/// What follows a topology's name in those of its own topics.
pub(crate) const LEDGER_SUFFIX: &str = "-tine-ledger";
pub(crate) const EXCHANGE_SUFFIX: &str = "-tine-exchange";

/// Whether a topic is the ledger or the exchange of some topology.
pub(crate) fn is_tines(topic: &str) -> bool {
    topic.ends_with(LEDGER_SUFFIX) || topic.ends_with(EXCHANGE_SUFFIX)
}

/// Holds a client, and drops it on a thread of its own: that has no deadline, and can block while the broker is away.
struct Detached<T: Send + 'static>(Option<T>);

impl<T: Send> Detached<T> {
    fn new(client: T) -> Self {
        Self(Some(client))
    }
}

impl<T: Send> std::ops::Deref for Detached<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().expect("only `drop` takes the client")
    }
}

impl<T: Send> Drop for Detached<T> {
    fn drop(&mut self) {
        let client = self.0.take();
        std::thread::spawn(move || drop(client));
    }
}
