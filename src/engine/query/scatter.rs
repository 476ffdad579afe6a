//! The committed state of all shards, read as one. Each shard shows one of its batches, and they commit independently.

use super::view::Committed;
use crate::{
    base::{Error, Result, Txid},
    plan::Plan,
    runtime::Placement,
    state::{Entry, Key, Manifest, Snapshot, StateId, StateShape, users_name},
};
use async_trait::async_trait;
use futures::future::try_join_all;
use parking_lot::Mutex;
use std::{collections::BTreeMap, sync::Arc};
use tokio::sync::OnceCell;

/// Later than any cell's.
const ANY_TXID: Txid = Txid(u64::MAX / 2);

/// A read of one stored state. Its keys have no id, since each shard has ids of its own.
pub(crate) struct Read {
    pub state: String,
    pub shape: StateShape,
    /// For a scan, its limit. The keys are then its prefix, and maybe the key that it starts after.
    pub limit: Option<usize>,
    pub keys: Vec<Vec<u8>>,
}

/// One committed batch of one shard.
#[async_trait]
pub(crate) trait ShardView: Send + Sync {
    /// Gives that batch, and the entries that it has.
    async fn read(&self, read: &Read) -> Result<(Txid, Vec<Entry>)>;
}

#[async_trait]
pub(crate) trait ShardViews: Send + Sync {
    async fn open(&self, shard: u32) -> Result<Box<dyn ShardView>>;
}

#[async_trait]
impl ShardView for Committed {
    async fn read(&self, Read { state, shape, limit, keys }: &Read) -> Result<(Txid, Vec<Entry>)> {
        let Some(stored) = self.manifest.states.get(state) else { return Ok((self.txid, Vec::new())) };
        if !stored.shape.agrees_with(shape) {
            return Err(Error::unavailable(format!("it stores the state `{state}` in another shape")));
        }
        let keys: Vec<Key> = keys.iter().map(|key| stored.id.key(key)).collect();
        let entries = match (limit, keys.first()) {
            (Some(limit), Some(prefix)) => self.snapshot.scan(prefix, keys.get(1).map(|key| &key[..]), *limit).await?,
            _ => {
                let values = self.snapshot.get_many(keys.clone()).await?;
                keys.into_iter().zip(values).filter_map(|(key, value)| Some((key, value?))).collect()
            }
        };
        Ok((self.txid, entries.into_iter().map(|(key, value)| (key[StateId::LEN..].into(), value)).collect()))
    }
}

/// For one query. It asks only the shards that the query needs, and fails if one of them is away.
pub(crate) struct Scattered {
    plan: Arc<Plan>,
    manifest: Arc<Manifest>,
    source: Arc<dyn ShardViews>,
    views: Vec<OnceCell<Box<dyn ShardView>>>,
    /// The batch of each shard that was asked.
    pub txids: Mutex<BTreeMap<u32, u64>>,
}

impl Scattered {
    /// `manifest` is any shard's.
    pub fn new(plan: Arc<Plan>, manifest: Arc<Manifest>, source: Arc<dyn ShardViews>) -> Arc<Self> {
        let views = (0..plan.shards()).map(|_| OnceCell::new()).collect();
        Arc::new(Self { plan, manifest, source, views, txids: Mutex::default() })
    }

    pub fn committed(self: &Arc<Self>) -> Committed {
        Committed { txid: ANY_TXID, manifest: self.manifest.clone(), snapshot: self.clone() }
    }

    /// The state of a key or prefix, and the shards that may have it.
    fn locate(&self, key: &[u8]) -> Result<(&str, std::ops::Range<u32>)> {
        let found = self.manifest.states.iter().find(|(_, state)| state.id.owns(key));
        let (name, _) = found.ok_or_else(|| Error::failed("a query read a key of no state"))?;
        Ok(match self.plan.state(users_name(name))?.place(name, &key[StateId::LEN..], self.plan.shards()) {
            Placement::Shard(shard) => (name, shard..shard + 1),
            _ => (name, 0..self.plan.shards()),
        })
    }

    async fn ask(&self, shard: u32, state: &str, limit: Option<usize>, keys: Vec<&[u8]>) -> Result<Vec<Entry>> {
        let (stored, keys) =
            (self.manifest.state(state)?, keys.iter().map(|key| key[StateId::LEN..].to_vec()).collect());
        let read = Read { state: state.to_owned(), shape: stored.shape.clone(), limit, keys };
        let answer =
            async { self.views[shard as usize].get_or_try_init(|| self.source.open(shard)).await?.read(&read).await };
        let (txid, entries) = answer.await.map_err(|error| error.within(format!("shard {shard}")))?;
        self.txids.lock().insert(shard, txid.0);
        Ok(entries.into_iter().map(|(key, value)| (stored.id.key(&key), value)).collect())
    }
}

#[async_trait]
impl Snapshot for Scattered {
    async fn get_many(&self, keys: Vec<Key>) -> Result<Vec<Option<Vec<u8>>>> {
        let mut wanted = BTreeMap::<_, Vec<&[u8]>>::new();
        for key in &keys {
            let (state, shards) = self.locate(key)?;
            shards.for_each(|shard| wanted.entry((shard, state)).or_default().push(key));
        }
        let answers = try_join_all(
            wanted.into_iter().map(|((shard, state), keys)| self.ask(shard, state, None, keys)).collect::<Vec<_>>(),
        )
        .await?;
        let found: BTreeMap<Key, Vec<u8>> = answers.into_iter().flatten().collect();
        Ok(keys.iter().map(|key| found.get(key).cloned()).collect())
    }

    async fn scan(&self, prefix: &[u8], after: Option<&[u8]>, limit: usize) -> Result<Vec<Entry>> {
        let (state, shards) = self.locate(prefix)?;
        let pages =
            shards.map(|shard| self.ask(shard, state, Some(limit), [prefix].into_iter().chain(after).collect()));
        let mut entries: Vec<Entry> = try_join_all(pages).await?.into_iter().flatten().collect();
        entries.sort();
        entries.truncate(limit);
        Ok(entries)
    }
}
