//! How one daemon reads another's committed cells: the bytes of `POST /v1/shards/{shard}/cells`, and its answering.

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
const MAX_SCAN: usize = 8192;

/// A request is this as JSON and then its keys, each with its length.
#[derive(Serialize, Deserialize)]
struct ReadHeader {
    topology: String,
    txid: Option<Txid>,
    state: String,
    shape: StateShape,
    limit: Option<usize>,
}

pub(super) fn encode_read(topology: &str, txid: Option<Txid>, read: &Read) -> Vec<u8> {
    let head = ReadHeader {
        topology: topology.to_owned(),
        txid,
        state: read.state.clone(),
        shape: read.shape.clone(),
        limit: read.limit,
    };
    let (mut out, head) = (Vec::new(), serde_json::to_vec(&head).expect("a head has no maps"));
    [&head].into_iter().chain(&read.keys).for_each(|part| put_bytes(&mut out, part));
    out
}

fn decode_read(request: &[u8]) -> Option<(String, Option<Txid>, Read)> {
    let (mut reader, mut keys) = (Reader(request), Vec::new());
    let ReadHeader { topology, txid, state, shape, limit } = serde_json::from_slice(reader.bytes().ok()?).ok()?;
    while !reader.is_empty() {
        keys.push(reader.bytes().ok()?.to_vec());
    }
    limit.is_none_or(|limit| limit <= MAX_SCAN).then_some((topology, txid, Read { state, shape, limit, keys }))
}

/// An answer is a txid, and then keys and values by turns.
pub(super) fn decode_answer(answer: &[u8]) -> Result<(Txid, Vec<Entry>)> {
    let (mut reader, mut entries) = (Reader(answer), Vec::new());
    let txid = Txid(reader.unsigned()?);
    while !reader.is_empty() {
        entries.push((reader.bytes()?.into(), reader.bytes()?.to_vec()));
    }
    Ok((txid, entries))
}

type Pinned = Mutex<BTreeMap<(u32, Txid), (Committed, Instant)>>;

/// Keeps the batches that other daemons' queries are reading, so that each query sees one batch of a shard.
pub(super) struct Pins {
    pinned: Arc<Pinned>,
    /// For how long after its last read.
    patience: Duration,
}

impl Pins {
    pub fn new(patience: Duration) -> Self {
        Self { pinned: Arc::default(), patience }
    }

    pub async fn answer(&self, topology: &str, shard: u32, monitor: &Monitor, request: &[u8]) -> Result<Vec<u8>> {
        let (asked, txid, read) =
            decode_read(request).ok_or_else(|| Error::invalid("this is no request that a daemon makes"))?;
        if asked != topology {
            return Err(Error::unavailable("the daemon at its owner's address runs another topology"));
        }
        let latest = monitor.committed().ok_or_else(|| monitor.not_ready())?;
        let (txid, entries) = self.pin((shard, txid.unwrap_or(latest.txid)), latest)?.read(&read).await?;
        let mut out = Vec::new();
        put_unsigned(&mut out, txid.0);
        entries.iter().flat_map(|(key, value)| [&key[..], value]).for_each(|part| put_bytes(&mut out, part));
        Ok(out)
    }

    fn pin(&self, key: (u32, Txid), latest: Committed) -> Result<Committed> {
        let (mut pinned, until) = (self.pinned.lock(), Instant::now() + self.patience);
        if latest.txid == key.1 && pinned.insert(key, (latest, until)).is_none() {
            tokio::spawn(expire(Arc::downgrade(&self.pinned), key, until));
        }
        let (committed, expires) = pinned
            .get_mut(&key)
            .ok_or_else(|| Error::unavailable("its owner no longer has the batch that was being read"))?;
        *expires = until;
        Ok(committed.clone())
    }
}

async fn expire(pinned: Weak<Pinned>, key: (u32, Txid), mut until: Instant) -> Option<()> {
    loop {
        tokio::time::sleep_until(until).await;
        let pinned = pinned.upgrade()?;
        let mut pinned = pinned.lock();
        until = pinned.get(&key)?.1;
        if until <= Instant::now() {
            return pinned.remove(&key).map(drop);
        }
    }
}
