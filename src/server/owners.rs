//! Reaches each shard's committed state: in this process, or at the owner that the ledger names.

use super::{
    reads::{decode_answer, encode_read},
    remote::Remote,
};
use crate::{
    base::{Error, Result, Txid, blocking},
    engine::{Committed, Monitor, Published, Read, Scattered, ShardView, ShardViews},
    ledger::{End, KafkaLedger, Ledger},
    plan::Plan,
    state::{Entry, Manifest},
};
use async_trait::async_trait;
use parking_lot::Mutex;
use std::sync::{Arc, OnceLock};

#[derive(Clone)]
pub(crate) struct Owners(Arc<Inner>);

struct Inner {
    plan: Arc<Plan>,
    monitors: Vec<Arc<Monitor>>,
    /// How to find and ask other daemons. It is missing where only this one can answer.
    others: OnceLock<(KafkaLedger, Remote)>,
    /// By shard, as last read from the ledger.
    addresses: Mutex<Vec<Option<String>>>,
    manifest: Mutex<Option<Arc<Manifest>>>,
}

impl Owners {
    pub(super) fn new(plan: Arc<Plan>, monitors: Vec<Arc<Monitor>>) -> Self {
        let addresses = Mutex::new(vec![None; monitors.len()]);
        Self(Arc::new(Inner { plan, monitors, others: OnceLock::new(), addresses, manifest: Mutex::default() }))
    }

    pub(super) fn reach_others(&self, ledger: KafkaLedger, remote: Remote) {
        self.0.others.set((ledger, remote)).ok();
    }

    pub fn monitors(&self) -> &[Arc<Monitor>] {
        &self.0.monitors
    }

    /// The state of a job whose one shard this daemon owns, or else that of all shards.
    pub(super) async fn view(&self) -> Result<(Committed, Option<Arc<Scattered>>)> {
        let manifest = match (self.monitors(), self.monitors().iter().find_map(|monitor| monitor.committed())) {
            ([_], Some(committed)) => return Ok((committed, None)),
            ([only], None) if !only.is_standing_by() => return Err(only.not_ready()),
            (_, Some(committed)) => committed.manifest,
            (_, None) => self.manifest().await?,
        };
        let scattered = Scattered::new(self.0.plan.clone(), manifest, Arc::new(self.clone()));
        Ok((scattered.committed(), Some(scattered)))
    }

    pub(super) async fn manifest(&self) -> Result<Arc<Manifest>> {
        if self.0.manifest.lock().is_none() {
            self.look_up(0).await?;
        }
        self.0.manifest.lock().clone().ok_or_else(|| self.monitors()[0].not_ready())
    }

    /// Reads from the ledger who owns a shard.
    async fn look_up(&self, shard: u32) -> Result<Option<String>> {
        let Some((ledger, _)) = self.0.others.get() else { return Ok(None) };
        let Some(head) = ledger.for_shard(shard).head(End::Stable).await? else { return Ok(None) };
        *self.0.manifest.lock() = Some(Arc::new(head.checkpoint.manifest.edited(&self.0.plan.shapes())?));
        self.0.addresses.lock()[shard as usize].clone_from(&head.checkpoint.owner);
        Ok(head.checkpoint.owner)
    }

    async fn ask(&self, address: String, shard: u32, request: Vec<u8>) -> Result<(Txid, Vec<Entry>)> {
        let (_, remote) = self.0.others.get().ok_or_else(|| self.monitors()[shard as usize].not_ready())?;
        let remote = remote.clone();
        let answer = blocking(move || remote.ask(&address, &format!("/v1/shards/{shard}/cells"), Some(&request))).await;
        // Whatever the owner objects to, the query's own caller has done nothing wrong.
        answer.and_then(|answer| decode_answer(&answer)).map_err(|error| Error::unavailable(error.to_string()))
    }
}

#[async_trait]
impl Published for Owners {
    async fn committed(&self) -> Result<Committed> {
        self.view().await.map(|(committed, _)| committed)
    }
}

#[async_trait]
impl ShardViews for Owners {
    async fn open(&self, shard: u32) -> Result<Box<dyn ShardView>> {
        Ok(match self.monitors()[shard as usize].committed() {
            Some(committed) => Box::new(committed),
            None => Box::new(Elsewhere { owners: self.clone(), shard, pinned: tokio::sync::Mutex::default() }),
        })
    }
}

/// A shard that another daemon owns.
struct Elsewhere {
    owners: Owners,
    shard: u32,
    /// Who gave the first answer, and from which batch. Later reads ask for the same.
    pinned: tokio::sync::Mutex<Option<(String, Txid)>>,
}

#[async_trait]
impl ShardView for Elsewhere {
    async fn read(&self, read: &Read) -> Result<(Txid, Vec<Entry>)> {
        let (Self { owners, shard, .. }, mut pinned) = (self, self.pinned.lock().await);
        let topology = owners.0.plan.name.as_str();
        if let Some((address, txid)) = pinned.clone() {
            return owners.ask(address, *shard, encode_read(topology, Some(txid), read)).await;
        }
        let (mut tried, mut failure) = (None, None);
        for is_fresh in [false, true] {
            let known = owners.0.addresses.lock()[*shard as usize].clone();
            let address = if is_fresh { owners.look_up(*shard).await? } else { known };
            let Some(address) = address.filter(|address| tried.as_ref() != Some(address)) else { continue };
            match owners.ask(address.clone(), *shard, encode_read(topology, None, read)).await {
                Ok(answer) => return Ok(answer).inspect(|(txid, _)| *pinned = Some((address, *txid))),
                Err(error) => (tried, failure) = (Some(address), Some(error)),
            }
        }
        Err(failure.unwrap_or_else(|| {
            Error::unavailable("its owner has given no address. Start each daemon with --advertise HOST:PORT")
        }))
    }
}
