//! The committed state of all shards, read as one snapshot.
//!
//! Within one query each shard shows one of its batches. Shards commit independently, so those batches need not be of
//! the same moment.

use crate::{
    base::{Error, Result, Txid},
    data::Arena,
    engine::committed::Committed,
    plan::Plan,
    runtime::Placement,
    state::{Entry, Key, Manifest, Pages, Snapshot, StateId, StateShape, get_all, is_full_page},
};
use async_trait::async_trait;
use futures::future::try_join_all;
use itertools::Itertools;
use parking_lot::Mutex;
use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::Arc,
};
use tokio::sync::OnceCell;

/// A txid that is later than any cell's, since the shards' txids have nothing to do with each other.
const ANY_TXID: Txid = Txid(u64::MAX / 2);

/// A read of one stored state: a lookup of keys, or a scan.
pub(crate) struct Read {
    pub state: String,
    /// The shape in which the reader expects the state's cells.
    pub shape: StateShape,
    /// Makes the read a scan of at most so many entries. `keys` then has the prefix, and maybe the key to start after.
    pub limit: Option<usize>,
    /// The reader knows that a scan may end early, once it has a page's worth of bytes. The first release does not.
    pub takes_pages: bool,
    /// The views that must be filled for the state to be whole.
    pub views: Vec<String>,
    /// They lack the state's id, since each shard has ids of its own.
    pub keys: Vec<Vec<u8>>,
}

/// One committed batch of one shard. Every read of a view must see the same batch.
#[async_trait]
pub(crate) trait ShardView: Send + Sync {
    /// Gives the batch's txid and the entries that were found, whose keys lack the state's id too.
    async fn read(&self, read: &Read) -> Result<(Txid, Vec<Entry>)>;
}

/// Reaches each shard, wherever it runs.
#[async_trait]
pub(crate) trait ShardViews: Send + Sync {
    /// Gives a view of a batch that the shard has committed, or fails if the shard is away.
    async fn open(&self, shard: u32) -> Result<Box<dyn ShardView>>;
}

#[async_trait]
impl ShardView for Committed {
    async fn read(&self, read: &Read) -> Result<(Txid, Vec<Entry>)> {
        let Some(stored) = self.manifest.states.get(&read.state) else { return Ok((self.txid, Vec::new())) };
        if !stored.shape.agrees_with(&read.shape) {
            return Err(Error::unavailable(format!("it stores the state `{}` in another shape", read.state)));
        }
        self.check_filled(&read.views)?;
        let keys: Vec<Key> = read.keys.iter().map(|key| stored.id.key(key)).collect();
        let mut entries: Vec<Entry> = Vec::new();
        if let Some(limit) = read.limit
            && let Some(prefix) = keys.first()
        {
            let mut pages = Pages::new(&*self.snapshot, prefix, limit);
            pages.after = keys.get(1).cloned();
            while let Some(page) = pages.next().await? {
                let is_last = read.takes_pages || !is_full_page(&page, limit);
                entries.extend(page);
                if is_last || entries.len() >= limit {
                    break;
                }
            }
            entries.truncate(limit);
        } else {
            let keys: Vec<&[u8]> = keys.iter().map(|key| &key[..]).collect();
            let keep = |index: usize, value: Option<&[u8]>| {
                if let Some(value) = value {
                    entries.push((keys[index].into(), value.to_vec()));
                }
                Ok(())
            };
            get_all(&*self.snapshot, &keys, keep).await?;
        }
        let without_ids = entries.into_iter().map(|(key, value)| (key[StateId::LEN..].into(), value));
        Ok((self.txid, without_ids.collect()))
    }
}

/// One query's snapshot of all shards. It asks only the shards that the query needs, and fails if one of them is away.
pub(crate) struct Scattered {
    plan: Arc<Plan>,
    manifest: Arc<Manifest>,
    source: Arc<dyn ShardViews>,
    /// Each shard's view, which is opened at its first read.
    views: Vec<OnceCell<Box<dyn ShardView>>>,
    /// The batch of each shard that was asked.
    txids: Arc<Mutex<BTreeMap<u32, Txid>>>,
}

impl Scattered {
    /// `manifest` may be any shard's.
    pub fn committed(plan: Arc<Plan>, manifest: Arc<Manifest>, source: Arc<dyn ShardViews>) -> Committed {
        let views = (0..plan.shards()).map(|_| OnceCell::new()).collect();
        let txids = Arc::<Mutex<_>>::default();
        let snapshot = Arc::new(Self { plan, manifest: manifest.clone(), source, views, txids: txids.clone() });
        Committed { txid: ANY_TXID, manifest, snapshot, filling: BTreeSet::new(), shards_read: Some(txids) }
    }

    /// The state of a key or prefix, and the shards that may have it.
    fn locate(&self, key: &[u8]) -> Result<(&str, Range<u32>)> {
        let Some((name, _)) = self.manifest.states.iter().find(|(_, state)| state.id.owns(key)) else {
            return Err(Error::failed("a query read a key of no state"));
        };
        let shards = self.plan.shards();
        if let Placement::Shard(shard) = self.plan.place(name, &key[StateId::LEN..], shards)? {
            return Ok((name, shard..shard + 1));
        }
        Ok((name, 0..shards))
    }

    /// Reads from one shard. The keys that go in and come out have the ids of this snapshot's manifest.
    async fn ask(&self, shard: u32, state: &str, limit: Option<usize>, keys: Vec<&[u8]>) -> Result<Vec<Entry>> {
        let stored = self.manifest.state(state)?;
        let keys = keys.iter().map(|key| key[StateId::LEN..].to_vec()).collect();
        let views = self.plan.state(state).map(|state| state.views().to_vec()).unwrap_or_default();
        let read = Read { state: state.to_owned(), shape: stored.shape.clone(), limit, takes_pages: true, views, keys };
        let name_shard = |error: Error| error.within(format!("shard {shard}"));
        let view = self.views[shard as usize].get_or_try_init(|| self.source.open(shard)).await.map_err(name_shard)?;
        let (txid, entries) = view.read(&read).await.map_err(name_shard)?;
        self.txids.lock().insert(shard, txid);
        Ok(entries.into_iter().map(|(key, value)| (stored.id.key(&key), value)).collect())
    }
}

#[async_trait]
impl Snapshot for Scattered {
    async fn get_many(&self, keys: &[&[u8]]) -> Result<Arena> {
        let mut wanted = BTreeMap::<(u32, &str), Vec<&[u8]>>::new();
        for &key in keys {
            let (state, shards) = self.locate(key)?;
            for shard in shards {
                wanted.entry((shard, state)).or_default().push(key);
            }
        }
        let mut lookups = Vec::new();
        for ((shard, state), keys) in wanted {
            lookups.push(self.ask(shard, state, None, keys));
        }
        let found: BTreeMap<Key, Vec<u8>> = try_join_all(lookups).await?.into_iter().flatten().collect();
        let mut values = Arena::default();
        for &key in keys {
            values.push(found.get(key).map(Vec::as_slice));
        }
        Ok(values)
    }

    async fn scan(&self, prefix: &[u8], after: Option<&[u8]>, limit: usize) -> Result<Vec<Entry>> {
        let (state, shards) = self.locate(prefix)?;
        // Shards have about as many keys each, so a little more than its share from each nearly always fills the page.
        let share = limit.min(limit / shards.len() * 9 / 8 + 16);
        let mut entries: Vec<Entry> = Vec::new();
        while !is_full_page(&entries, limit) {
            let after = entries.last().map(|(key, _)| &key[..]).or(after);
            let bounds = Vec::from_iter([prefix].into_iter().chain(after));
            let pages =
                try_join_all(shards.clone().map(|shard| self.ask(shard, state, Some(share), bounds.clone()))).await?;
            // The pages can be merged only as far as each full one reaches.
            let full_pages = pages.iter().filter(|page| is_full_page(page, share));
            let reach = full_pages.filter_map(|page| page.last()).map(|(key, _)| key.clone()).min();
            let merged = pages.into_iter().kmerge();
            entries.extend(merged.take_while(|(key, _)| reach.as_ref().is_none_or(|reach| key <= reach)));
            if reach.is_none() {
                break;
            }
        }
        entries.truncate(limit);
        Ok(entries)
    }
}
