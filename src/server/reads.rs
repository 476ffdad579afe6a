//! How one daemon reads another's committed cells: the bytes of `POST /v1/shards/{shard}/cells`, and its answering.
//!
//! A query must see one batch of each shard. Its first read of a shard gets the owner's latest batch, and its later
//! reads name that txid. The owner keeps such a batch **pinned** for a while, though it commits further ones.

use crate::{
    base::{Error, Result, Txid},
    engine::{Committed, Monitor, Read, ShardView},
    state::{Entry, Reader, StateShape, put_bytes, put_unsigned},
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
    time::Duration,
};
use tokio::time::Instant;

pub(super) const MAX_REQUEST_BYTES: usize = 16 << 20;
/// The most entries that one scan may ask for.
const MAX_SCAN: usize = 8192;

/// The start of a request. A request's bytes are this as JSON and then the keys, each part with its length in front.
#[derive(Serialize, Deserialize)]
struct ReadHeader {
    topology: String,
    txid: Option<Txid>,
    state: String,
    shape: StateShape,
    limit: Option<usize>,
    #[serde(default)]
    takes_pages: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    views: Vec<String>,
}

/// A decoded request.
struct ReadRequest {
    topology: String,
    /// The pinned batch to read, or `None` for the latest.
    txid: Option<Txid>,
    read: Read,
}

pub(super) fn encode_read(topology: &str, txid: Option<Txid>, read: &Read) -> Vec<u8> {
    let header = ReadHeader {
        topology: topology.to_owned(),
        txid,
        state: read.state.clone(),
        shape: read.shape.clone(),
        limit: read.limit,
        takes_pages: read.takes_pages,
        views: read.views.clone(),
    };
    let mut out = Vec::new();
    put_bytes(&mut out, &serde_json::to_vec(&header).expect("a header has no maps"));
    for key in &read.keys {
        put_bytes(&mut out, key);
    }
    out
}

/// `None` if no daemon would send these bytes.
fn decode_read(request: &[u8]) -> Option<ReadRequest> {
    let mut reader = Reader(request);
    let ReadHeader { topology, txid, state, shape, limit, takes_pages, views } =
        serde_json::from_slice(reader.bytes().ok()?).ok()?;
    let mut keys = Vec::new();
    while !reader.is_empty() {
        keys.push(reader.bytes().ok()?.to_vec());
    }
    if limit.is_some_and(|limit| limit > MAX_SCAN) {
        return None;
    }
    Some(ReadRequest { topology, txid, read: Read { state, shape, limit, takes_pages, views, keys } })
}

/// An answer is the txid of the batch that was read, and then keys and values by turns.
fn encode_answer(txid: Txid, entries: &[Entry]) -> Vec<u8> {
    let mut out = Vec::new();
    put_unsigned(&mut out, txid.0);
    for (key, value) in entries {
        put_bytes(&mut out, key);
        put_bytes(&mut out, value);
    }
    out
}

pub(super) fn decode_answer(answer: &[u8]) -> Result<(Txid, Vec<Entry>)> {
    let mut reader = Reader(answer);
    let txid = Txid(reader.unsigned()?);
    let mut entries = Vec::new();
    while !reader.is_empty() {
        let key = reader.bytes()?;
        let value = reader.bytes()?;
        entries.push((key.into(), value.to_vec()));
    }
    Ok((txid, entries))
}

/// One batch of one shard.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct BatchId {
    shard: u32,
    txid: Txid,
}

struct PinnedBatch {
    committed: Committed,
    expires: Instant,
}

/// Each entry has one task, [`unpin_when_expired`], which alone removes it.
type PinnedBatches = Mutex<BTreeMap<BatchId, PinnedBatch>>;

/// Answers other daemons' reads, and keeps the batches that their queries are reading.
pub(super) struct Pins {
    pinned: Arc<PinnedBatches>,
    /// How long a batch stays pinned after its last read.
    ttl: Duration,
}

impl Pins {
    pub fn new(ttl: Duration) -> Self {
        Self { pinned: Arc::default(), ttl }
    }

    /// Answers the bytes of a request for `shard`, whose monitor is given. `topology` is this daemon's.
    pub async fn answer(&self, topology: &str, shard: u32, monitor: &Monitor, request: &[u8]) -> Result<Vec<u8>> {
        let request = decode_read(request).ok_or_else(|| Error::invalid("this is no request that a daemon makes"))?;
        if request.topology != topology {
            return Err(Error::unavailable("the daemon at its owner's address runs another topology"));
        }
        let latest = monitor.committed().ok_or_else(|| monitor.not_ready())?;
        let wanted = BatchId { shard, txid: request.txid.unwrap_or(latest.txid) };
        let committed = self.pin(wanted, latest)?;
        let (txid, entries) = committed.read(&request.read).await?;
        debug_assert_eq!(txid, wanted.txid, "a read was answered from another batch than the pinned one");
        Ok(encode_answer(txid, &entries))
    }

    /// Gives the wanted batch, if it is the latest or is still pinned, and renews its time.
    fn pin(&self, wanted: BatchId, latest: Committed) -> Result<Committed> {
        let mut pinned = self.pinned.lock();
        let expires = Instant::now() + self.ttl;
        if latest.txid == wanted.txid {
            let earlier = pinned.insert(wanted, PinnedBatch { committed: latest, expires });
            if earlier.is_none() {
                tokio::spawn(unpin_when_expired(Arc::downgrade(&self.pinned), wanted, expires));
            }
        }
        let Some(batch) = pinned.get_mut(&wanted) else {
            return Err(Error::unavailable("its owner no longer has the batch that was being read"));
        };
        batch.expires = expires;
        Ok(batch.committed.clone())
    }
}

/// The reference is weak so that this task keeps no snapshot alive once the server has stopped.
async fn unpin_when_expired(pinned: Weak<PinnedBatches>, id: BatchId, mut expires: Instant) {
    loop {
        tokio::time::sleep_until(expires).await;
        let Some(pinned) = pinned.upgrade() else { return };
        let mut pinned = pinned.lock();
        let Some(batch) = pinned.get(&id) else { return };
        expires = batch.expires;
        if expires <= Instant::now() {
            pinned.remove(&id);
            return;
        }
    }
}
