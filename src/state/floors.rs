//! Expires the cells of a keyspace by their time, without a look at any of them.
//!
//! The cells of such a keyspace each hold a time. Those at or below its **floor** count as deleted from the batch that
//! raised it on. They stay in the store until a sweep meets them, so every reader must leave them out.

use super::{
    cell::{Cell, Versioned},
    codec::Reader,
    key::StateId,
    loaded::Loaded,
    store::{Entry, Snapshot, is_full_page},
};
use crate::{
    base::{Result, Txid},
    data::Arena,
};
use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, sync::Arc};

/// The floors of a shard's keyspaces, as one batch leaves them.
///
/// A keyspace nearly always has one. It gets another when its time goes back, as after a reset or a longer `ttl`, so
/// that new cells live and the old ones stay gone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Floors(BTreeMap<StateId, Vec<Floor>>);

/// The cells that were written up to a batch, and hold a time up to this one, have expired.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Floor {
    txid: Txid,
    time: i64,
}

impl Floors {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn raise(&mut self, id: StateId, txid: Txid, time: i64) {
        let floors = self.0.entry(id).or_default();
        floors.retain(|floor| floor.time > time);
        floors.push(Floor { txid, time });
    }

    /// Forgets the floors of the keyspaces that are gone.
    pub fn retain(&mut self, is_present: impl Fn(StateId) -> bool) {
        self.0.retain(|&id, _| is_present(id));
    }

    #[inline]
    fn of(&self, key: &[u8]) -> &[Floor] {
        self.0.iter().find(|(id, _)| id.owns(key)).map_or(&[], |(_, floors)| floors)
    }

    #[inline]
    pub fn has_expired(&self, key: &[u8], current: Versioned<'_>) -> Result<bool> {
        let floors = self.of(key);
        if floors.is_empty() {
            return Ok(false);
        }
        let time = Reader(current.value).time()?;
        Ok(floors.iter().any(|floor| current.txid <= floor.txid && time <= floor.time))
    }

    /// As [`Self::has_expired`], for a cell as the store holds it.
    pub fn hides(&self, key: &[u8], stored: &[u8]) -> Result<bool> {
        if self.of(key).is_empty() {
            return Ok(false);
        }
        match Cell::decode(stored)?.current() {
            Some(current) => self.has_expired(key, current),
            None => Ok(false),
        }
    }

    /// Has the cells that have expired read as if they had no value.
    pub(super) fn hide_expired(&self, loaded: &mut Loaded) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        for place in 0..loaded.len() as u32 {
            if let Some(base) = loaded.unchanged_at(place)
                && self.has_expired(loaded.key_at(place), base)?
            {
                loaded.hide_at(place);
            }
        }
        Ok(())
    }

    /// A snapshot without the cells that have expired.
    pub fn applied_to(&self, snapshot: Arc<dyn Snapshot>) -> Arc<dyn Snapshot> {
        if self.is_empty() { snapshot } else { Arc::new(Unexpired { floors: self.clone(), snapshot }) }
    }
}

struct Unexpired {
    floors: Floors,
    snapshot: Arc<dyn Snapshot>,
}

#[async_trait]
impl Snapshot for Unexpired {
    async fn get_many(&self, keys: &[&[u8]]) -> Result<Arena> {
        let all = self.snapshot.get_many(keys).await?;
        let mut values = Arena::default();
        for (index, key) in keys.iter().enumerate().take(all.len()) {
            match all.get(index) {
                Some(stored) if !self.floors.hides(key, stored)? => values.push(Some(stored)),
                _ => values.push(None),
            }
        }
        Ok(values)
    }

    async fn scan(&self, prefix: &[u8], after: Option<&[u8]>, limit: usize) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        let mut after = after.map(Vec::from);
        while !is_full_page(&entries, limit) {
            let page = self.snapshot.scan(prefix, after.as_deref(), limit).await?;
            let is_last = !is_full_page(&page, limit);
            after = page.last().map(|(key, _)| key.to_vec());
            for (key, stored) in page {
                if !self.floors.hides(&key, &stored)? {
                    entries.push((key, stored));
                }
            }
            if is_last {
                break;
            }
        }
        entries.truncate(limit);
        Ok(entries)
    }
}
