//! What a key has in order of time: its rows in a join, its open sessions, or the versions of its history.
//!
//! Nearly every key has a few, which are one compact value. A key that comes to have many gets a [`PagedMap`], whose root
//! is in the key's cell. A step then says which times it is about to touch, and sees only the items near those.
//! A map keeps its height until it is empty.

use super::{
    batch::Batch,
    map_pages::{ChangedPages, PAGED, page_key},
    paged_map::{MapEntry, PagedMap},
    spill::{Spill, SpillingValues},
};
use crate::{
    base::Result,
    data::Arena,
    state::{Bytes, Loaded, Reader, put_bytes, sortable},
};
use std::{collections::BTreeMap, ops::RangeInclusive};

/// A compact value that is larger than this becomes a paged map. In the simulation, most with two items do.
const MAX_COMPACT_BYTES: usize = if cfg!(test) { 18 } else { 512 };

/// One key's items, or those of them that a batch has read.
pub(crate) trait Timeline: Sized {
    /// That of a key which has no cell.
    fn empty() -> Self;

    /// Appends the compact form.
    fn encode(&self, out: &mut Vec<u8>);

    fn decode(bytes: &[u8]) -> Result<Self>;

    /// Gives the items as sorted entries, and appends to `header` what is kept besides them.
    fn to_entries(&self, header: &mut Vec<u8>) -> Vec<MapEntry>;

    fn from_entries(header: &[u8], entries: &[MapEntry]) -> Result<Self>;

    /// Whether the key needs no cell, if it has no other items than these.
    fn is_empty(&self) -> bool;
}

/// The timelines of some keys, to be read, changed and stored. Each is known by its index among the cells.
pub(crate) struct Timelines {
    heads: SpillingValues,
    /// Those that are paged maps, each with its header.
    maps: BTreeMap<usize, (Bytes, PagedMap)>,
    changed_pages: ChangedPages,
    may_page: bool,
    scratch: Vec<u8>,
}

impl Timelines {
    pub async fn new(cells: Loaded, batch: &Batch) -> Result<Self> {
        let heads = SpillingValues::new(cells, &batch.cells).await?;
        let mut maps = BTreeMap::new();
        for index in 0..heads.cells.len() {
            if let Some(root) = heads.cells.value(index).and_then(|value| value.strip_prefix(&PAGED)) {
                let mut reader = Reader(root);
                maps.insert(index, (reader.bytes()?.into(), PagedMap::decode_root(reader.0)?));
            }
        }
        Ok(Self {
            heads,
            maps,
            changed_pages: ChangedPages::default(),
            may_page: batch.manifest.has_format_2(),
            scratch: Vec::new(),
        })
    }

    /// Asks for the items whose keys start with `prefix` and a time in the range, and for one more at each end.
    ///
    /// Any item that the batch adds must be asked for so.
    #[inline]
    pub fn want(&mut self, index: usize, prefix: &[u8], times: RangeInclusive<i64>) {
        if let Some((_, map)) = self.maps.get_mut(&index) {
            let first = [prefix, &sortable(*times.start())].concat();
            // What follows the time in an item's key is less than this byte.
            let last = [prefix, &sortable(*times.end()), &[u8::MAX]].concat();
            map.want(first.into()..=last.into());
        }
    }

    /// As [`Self::want`], of every key.
    pub fn want_of_all(&mut self, prefix: &[u8], times: RangeInclusive<i64>) {
        for index in self.maps.keys().copied().collect::<Vec<_>>() {
            self.want(index, prefix, times.clone());
        }
    }

    /// Reads at least the items that were asked for.
    pub async fn read(&mut self, batch: &Batch) -> Result<()> {
        while self.read_next_pages(batch).await? {}
        Ok(())
    }

    /// A key's timeline, with the items that were [read](Self::read).
    #[inline]
    pub fn get<T: Timeline>(&self, index: usize) -> Result<T> {
        match (self.maps.get(&index), self.heads.cells.value(index)) {
            (Some((header, map)), _) => {
                T::from_entries(header, &Vec::from_iter(map.entries()?.into_iter().map(MapEntry::new)))
            }
            (None, Some(compact)) => T::decode(compact),
            (None, None) => Ok(T::empty()),
        }
    }

    /// Reads, and gives every key's timeline.
    pub async fn read_all<T: Timeline>(&mut self, batch: &Batch) -> Result<Vec<T>> {
        self.read(batch).await?;
        let mut timelines = Vec::with_capacity(self.heads.cells.len());
        for index in 0..self.heads.cells.len() {
            timelines.push(self.get(index)?);
        }
        Ok(timelines)
    }

    /// Reads the next level of all maps at once. Gives whether there was one.
    async fn read_next_pages(&mut self, batch: &Batch) -> Result<bool> {
        let mut keys = Arena::default();
        let mut missing = Vec::new();
        for (&index, (_, map)) in &mut self.maps {
            for number in map.missing_pages()? {
                keys.push(Some(&page_key(self.heads.cells.key(index), number)));
                missing.push((index, number));
            }
        }
        if missing.is_empty() {
            return Ok(false);
        }
        let pages = SpillingValues::new(batch.cells.look_up(keys).await?, &batch.cells).await?.cells;
        for (position, (index, number)) in missing.into_iter().enumerate() {
            let page = pages.value(position).ok_or_else(Reader::damaged)?;
            // Its entries are held decoded, and once more as the step's items.
            batch.memory.grow(16 * page.len())?;
            let (_, map) = self.maps.get_mut(&index).expect("the page is of one of the maps");
            map.add_page(number, page)?;
        }
        Ok(true)
    }

    /// Replaces what [`Self::get`] gave for a key. Each key is set at most once.
    pub fn set<T: Timeline>(&mut self, index: usize, timeline: &T) -> Result<()> {
        self.scratch.clear();
        let map = match self.maps.remove(&index) {
            Some((_, map)) => map,
            None if timeline.is_empty() => return self.heads.set(index, None, Spill::Late),
            None => {
                timeline.encode(&mut self.scratch);
                if self.heads.cells.value(index) == Some(&self.scratch) {
                    return Ok(());
                }
                if self.scratch.len() <= MAX_COMPACT_BYTES || !self.may_page {
                    return self.heads.set(index, Some(&self.scratch), Spill::Late);
                }
                PagedMap::default()
            }
        };
        let mut header = Vec::new();
        let entries = timeline.to_entries(&mut header);
        let map = map.replace(&Vec::from_iter(entries.iter().map(MapEntry::borrowed)))?;
        self.changed_pages.add(self.heads.cells.key(index), map.changes);
        if map.is_empty && timeline.is_empty() {
            return self.heads.set(index, None, Spill::Late);
        }
        let mut root = PAGED.to_vec();
        put_bytes(&mut root, &header);
        root.extend(map.root);
        if self.heads.cells.value(index) == Some(&root) {
            return Ok(());
        }
        self.heads.set(index, Some(&root), Spill::Early)
    }

    /// Makes the timelines that were set part of the batch.
    pub async fn store(self, batch: &Batch) -> Result<()> {
        self.heads.store(&batch.cells).await?;
        self.changed_pages.store(&batch.cells).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Golden: users' stores hold these.
    #[test]
    fn stored_bytes() {
        assert_eq!(&page_key(b"root", 258)[..], b"root\xFF\0\0\0\0\0\0\x01\x02");
        assert_eq!(sortable(-1), *b"\x7F\xFF\xFF\xFF\xFF\xFF\xFF\xFF");
        assert!(Reader(&PAGED).unsigned::<u128>().is_err());
    }
}
