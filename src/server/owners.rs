//! Reaches each shard's committed state: in this process, or at the owner that the ledger names.
//!
//! An owner writes its address into each checkpoint. Addresses are cached, and one is read from the ledger again only
//! when the daemon there fails to answer.

use super::{
    reads::{decode_answer, encode_read},
    remote::Remote,
};
use crate::{
    base::{Error, ErrorKind, Result, Txid, blocking},
    engine::{Committed, Monitor, Published, Read, Scattered, ShardView, ShardViews},
    ledger::{End, KafkaLedger, Ledger},
    plan::Plan,
    state::{Entry, Manifest},
};
use async_trait::async_trait;
use parking_lot::Mutex;
use std::sync::{Arc, OnceLock};

/// The way to every shard's committed state. Clones share what they have found out.
#[derive(Clone)]
pub(crate) struct Owners {
    inner: Arc<Inner>,
}

struct Inner {
    plan: Arc<Plan>,
    /// This daemon's own monitors, by shard.
    monitors: Vec<Arc<Monitor>>,
    /// It stays unset where only this daemon can answer.
    peers: OnceLock<Peers>,
    /// The owners' addresses by shard, as last read from the ledger.
    addresses: Mutex<Vec<Option<String>>>,
    /// The manifest as last read from the ledger, for queries to a daemon that runs no shard.
    manifest: Mutex<Option<Arc<Manifest>>>,
}

/// How to find and ask other daemons.
struct Peers {
    ledger: KafkaLedger,
    remote: Remote,
}

impl Owners {
    pub(super) fn new(plan: Arc<Plan>, monitors: Vec<Arc<Monitor>>) -> Self {
        let addresses = Mutex::new(vec![None; monitors.len()]);
        let inner = Inner { plan, monitors, peers: OnceLock::new(), addresses, manifest: Mutex::default() };
        Self { inner: Arc::new(inner) }
    }

    /// Lets queries read from other daemons. Only the first call has an effect.
    pub(super) fn reach_others(&self, ledger: KafkaLedger, remote: Remote) {
        self.inner.peers.set(Peers { ledger, remote }).ok();
    }

    /// This daemon's own monitors, by shard.
    pub fn monitors(&self) -> &[Arc<Monitor>] {
        &self.inner.monitors
    }

    /// `None` where only this daemon can answer.
    pub(super) fn remote(&self) -> Option<&Remote> {
        self.inner.peers.get().map(|peers| &peers.remote)
    }

    /// The address of the other daemon that runs a shard, as far as it is known. A standby reads it as it follows.
    pub(super) async fn address_of(&self, shard: u32) -> Option<String> {
        let followed = self.monitors()[shard as usize].status().owner;
        let known = followed.or_else(|| self.inner.addresses.lock()[shard as usize].clone());
        if known.is_some() { known } else { self.look_up(shard).await.ok().flatten() }
    }

    /// Has the ledger be asked for a shard's owner again.
    pub(super) fn forget_address(&self, shard: u32) {
        self.inner.addresses.lock()[shard as usize] = None;
    }

    async fn manifest_from_ledger(&self) -> Result<Arc<Manifest>> {
        if self.inner.manifest.lock().is_none() {
            self.look_up(0).await?;
        }
        let manifest = self.inner.manifest.lock().clone();
        manifest.ok_or_else(|| self.monitors()[0].not_ready())
    }

    /// Reads the address of a shard's owner from the ledger, and caches it with the manifest.
    async fn look_up(&self, shard: u32) -> Result<Option<String>> {
        let Some(peers) = self.inner.peers.get() else { return Ok(None) };
        let Some(head) = peers.ledger.for_shard(shard).head(End::Stable).await? else { return Ok(None) };
        let manifest = self.inner.plan.manifest_from(&head.checkpoint.manifest)?;
        *self.inner.manifest.lock() = Some(Arc::new(manifest));
        self.inner.addresses.lock()[shard as usize].clone_from(&head.checkpoint.owner);
        Ok(head.checkpoint.owner)
    }

    /// Reads from the daemon at `address`: from the batch `txid`, or with `None` from its latest.
    async fn ask(&self, address: String, shard: u32, txid: Option<Txid>, read: &Read) -> Result<(Txid, Vec<Entry>)> {
        let peers = self.inner.peers.get().ok_or_else(|| self.monitors()[shard as usize].not_ready())?;
        let remote = peers.remote.clone();
        let path = format!("/v1/shards/{shard}/cells");
        let request = encode_read(&self.inner.plan.name, txid, read);
        let answer = blocking(move || remote.ask(&address, &path, Some(&request)).map_err(Error::from)).await;
        // Whatever the owner objects to, the query's own caller has done nothing wrong.
        answer.and_then(|answer| decode_answer(&answer)).map_err(|error| error.with_kind(ErrorKind::Unavailable))
    }
}

#[async_trait]
impl Published for Owners {
    async fn committed(&self) -> Result<Committed> {
        let local = self.monitors().iter().find_map(|monitor| monitor.committed());
        let manifest = match (self.monitors(), local) {
            ([_], Some(committed)) => return Ok(committed),
            ([only], None) if !only.is_standing_by() => return Err(only.not_ready()),
            (_, Some(committed)) => committed.manifest,
            (_, None) => self.manifest_from_ledger().await?,
        };
        Ok(Scattered::committed(self.inner.plan.clone(), manifest, Arc::new(self.clone())))
    }
}

#[async_trait]
impl ShardViews for Owners {
    async fn open(&self, shard: u32) -> Result<Box<dyn ShardView>> {
        Ok(match self.monitors()[shard as usize].committed() {
            Some(committed) => Box::new(committed),
            None => Box::new(RemoteShard { owners: self.clone(), shard, pinned: tokio::sync::Mutex::default() }),
        })
    }
}

/// One query's view of a shard that another daemon owns.
struct RemoteShard {
    owners: Owners,
    shard: u32,
    /// The first answer sets it. The lock is held during a read, so that two first reads can't pin different batches.
    pinned: tokio::sync::Mutex<Option<RemoteBatch>>,
}

/// A batch that the daemon at an address has pinned.
struct RemoteBatch {
    address: String,
    txid: Txid,
}

#[async_trait]
impl ShardView for RemoteShard {
    async fn read(&self, read: &Read) -> Result<(Txid, Vec<Entry>)> {
        let mut pinned = self.pinned.lock().await;
        if let Some(RemoteBatch { address, txid }) = &*pinned {
            return self.owners.ask(address.clone(), self.shard, Some(*txid), read).await;
        }
        let (batch, entries) = self.find_owner_and_read(read).await?;
        let txid = batch.txid;
        *pinned = Some(batch);
        Ok((txid, entries))
    }
}

impl RemoteShard {
    /// Tries the cached address, and then the one in the ledger if that is another.
    async fn find_owner_and_read(&self, read: &Read) -> Result<(RemoteBatch, Vec<Entry>)> {
        let cached = self.owners.inner.addresses.lock()[self.shard as usize].clone();
        let mut failure = None;
        if let Some(address) = &cached {
            match self.read_latest(address.clone(), read).await {
                Ok(answer) => return Ok(answer),
                Err(error) => failure = Some(error),
            }
        }
        if let Some(address) = self.owners.look_up(self.shard).await?
            && cached.as_ref() != Some(&address)
        {
            return self.read_latest(address, read).await;
        }
        Err(failure.unwrap_or_else(|| {
            Error::unavailable("its owner has given no address. Start each daemon with --advertise HOST:PORT")
        }))
    }

    async fn read_latest(&self, address: String, read: &Read) -> Result<(RemoteBatch, Vec<Entry>)> {
        let (txid, entries) = self.owners.ask(address.clone(), self.shard, None, read).await?;
        Ok((RemoteBatch { address, txid }, entries))
    }
}
