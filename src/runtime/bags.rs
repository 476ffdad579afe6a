//! The rows that a view's operator keeps under a key: sorted by their bytes, each with its weight.
//!
//! Such a **bag** is one compact value while it fits in a page, and a [paged map](super::paged_map) after that. It is changed
//! by row and read from any row on, a few pages at a time. So neither costs more memory for a larger bag.

use super::{
    batch::Batch,
    map_node::{Entry, fits_in_page},
    map_pages::{ChangedPages, PAGED, page_key},
    paged_map::{MapWalk, PagedMap, Seek},
    spill::{Spill, SpillingValues},
};
use crate::{
    base::{HeldMemory, Result, put_signed_64},
    data::{Arena, CHUNK_ROWS},
    state::{BatchCells, Reader, put_bytes},
};
use smallvec::SmallVec;
use std::ops::ControlFlow;

/// The most leaves that are read at once.
const MAX_LEAVES: usize = 64;
/// A page takes about so many times its size once it is decoded.
const DECODED_SIZE: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct BagEntry<'a> {
    pub row: &'a [u8],
    /// It is never 0. With several shards it may be negative for a while.
    pub weight: i64,
    /// In a join with a condition, the weight of the other side's rows that this one matches.
    pub matches: i64,
}

/// Adds to the weight of a row, and replaces its matches.
#[derive(Clone, Copy)]
pub(crate) struct BagChange<'a> {
    /// An index into the cells of the bags.
    pub bag: usize,
    pub entry: BagEntry<'a>,
}

impl<'a> BagChange<'a> {
    /// A change of a bag that counts no matches.
    pub fn new(bag: usize, row: &'a [u8], weight: i64) -> Self {
        Self { bag, entry: BagEntry { row, weight, matches: 0 } }
    }
}

impl<'a> BagEntry<'a> {
    /// A stored entry has the row as its key, and the two counts as its value.
    fn decode(entry: Entry<'a>) -> Result<Self> {
        let mut counts = Reader(entry.value);
        Ok(Self { row: entry.key, weight: counts.time()?, matches: counts.time()? })
    }
}

/// What a bag's own cell holds.
struct Head<'a> {
    /// The weight of all its rows.
    total: i64,
    is_paged: bool,
    /// Its entries, or the root of its map.
    content: &'a [u8],
}

impl<'a> Head<'a> {
    fn decode(value: Option<&'a [u8]>) -> Result<Self> {
        let Some(value) = value else { return Ok(Self { total: 0, is_paged: false, content: &[] }) };
        let root = value.strip_prefix(&PAGED);
        let mut reader = Reader(root.unwrap_or(value));
        Ok(Self { total: reader.time()?, is_paged: root.is_some(), content: reader.0 })
    }

    fn compact_entries(&self) -> impl Iterator<Item = Result<Entry<'a>>> + use<'a> {
        let mut reader = Reader(self.content);
        std::iter::from_fn(move || (!reader.is_empty()).then(|| read_compact(&mut reader)))
    }
}

fn read_compact<'a>(reader: &mut Reader<'a>) -> Result<Entry<'a>> {
    let key = reader.bytes()?;
    let counts = reader.0;
    reader.time()?;
    reader.time()?;
    Ok(Entry { key, value: &counts[..counts.len() - reader.0.len()] })
}

/// Some bags, to be read. Each is known by its index among the cells.
pub(crate) struct Bags(SpillingValues);

impl Bags {
    pub async fn open(cells: Arena, batch: &BatchCells) -> Result<Self> {
        Ok(Self(SpillingValues::new(batch.look_up(cells).await?, batch).await?))
    }

    pub fn is_empty(&self, bag: usize) -> bool {
        self.0.cells.value(bag).is_none()
    }

    /// The weight of all the rows of a bag.
    pub fn total(&self, bag: usize) -> Result<i64> {
        Ok(Head::decode(self.0.cells.value(bag))?.total)
    }

    /// Hands `each` a bag's entries in order, until it breaks off.
    pub async fn read(
        &self,
        bag: usize,
        batch: &BatchCells,
        each: impl FnMut(BagEntry<'_>) -> Result<ControlFlow<()>> + Send,
    ) -> Result<()> {
        self.seek(bag, Seek::ALL, batch, each).await
    }

    /// As [`Self::read`], from some row on or back.
    pub async fn seek(
        &self,
        bag: usize,
        seek: Seek<'_>,
        batch: &BatchCells,
        mut each: impl FnMut(BagEntry<'_>) -> Result<ControlFlow<()>> + Send,
    ) -> Result<()> {
        let head = Head::decode(self.0.cells.value(bag))?;
        if !head.is_paged {
            let entries: SmallVec<[Entry<'_>; 4]> = head.compact_entries().collect::<Result<_>>()?;
            for index in seek.among(entries.len(), |index| entries[index].key) {
                if each(BagEntry::decode(entries[index])?)?.is_break() {
                    break;
                }
            }
            return Ok(());
        }
        let mut walk = MapWalk::new(PagedMap::decode_root(head.content)?, seek)?;
        // Most readers want only the first entries.
        let mut leaves = 1;
        loop {
            for leaf in &walk.leaves {
                for index in seek.among(leaf.len(), |index| leaf.get(index).key) {
                    if each(BagEntry::decode(leaf.get(index))?)?.is_break() {
                        return Ok(());
                    }
                }
            }
            if !walk.leaves.is_empty() {
                leaves = MAX_LEAVES.min(2 * leaves);
            }
            walk.leaves.clear();
            let keys: Arena =
                walk.next_pages(leaves).into_iter().map(|page| page_key(self.0.cells.key(bag), page)).collect();
            if keys.len() == 0 {
                return Ok(());
            }
            // The pages of a long read would push all else out of the cache.
            let pages = if leaves < MAX_LEAVES { batch.look_up(keys).await? } else { batch.load(keys).await? };
            let pages = SpillingValues::new(pages, batch).await?.cells;
            walk.add_pages((0..pages.len()).map(|page| pages.value(page).unwrap_or_default()))?;
        }
    }

    /// Changes the bags in some cells. The changes of a bag lie together, in the order of their rows, and no row has two.
    ///
    /// Gives the weight that each change's row had before.
    pub async fn change(cells: &Arena, changes: &[BagChange<'_>], batch: &Batch) -> Result<Vec<i64>> {
        let mut old_weights = Vec::with_capacity(changes.len());
        for changes in changes.chunks(CHUNK_ROWS) {
            let by_bag: Vec<&[BagChange<'_>]> = changes.chunk_by(|one, next| one.bag == next.bag).collect();
            let keys = by_bag.iter().map(|changes| cells.bytes(changes[0].bag)).collect();
            let mut update = Update::new(keys, batch).await?;
            while update.read_next_pages(&by_bag, &batch.cells).await? {}
            for (index, changes) in by_bag.into_iter().enumerate() {
                update.apply(index, changes, &mut old_weights)?;
            }
            update.heads.store(&batch.cells).await?;
            update.pages.store(&batch.cells).await?;
        }
        Ok(old_weights)
    }
}

/// Some bags while they are changed.
struct Update {
    heads: SpillingValues,
    /// By index, those that are paged.
    maps: Vec<Option<Box<PagedMap>>>,
    pages: ChangedPages,
    held: HeldMemory,
}

impl Update {
    async fn new(keys: Arena, batch: &Batch) -> Result<Self> {
        let heads = SpillingValues::new(batch.cells.load(keys).await?, &batch.cells).await?;
        let mut maps = Vec::new();
        for index in 0..heads.cells.len() {
            let head = Head::decode(heads.cells.value(index))?;
            maps.push(if head.is_paged { Some(Box::new(PagedMap::decode_root(head.content)?)) } else { None });
        }
        Ok(Self { heads, maps, pages: ChangedPages::default(), held: HeldMemory::new(&batch.memory) })
    }

    /// Reads the next level of all maps at once. Gives whether there was one.
    async fn read_next_pages(&mut self, by_bag: &[&[BagChange<'_>]], batch: &BatchCells) -> Result<bool> {
        let mut keys = Arena::default();
        let mut missing = Vec::new();
        for (index, (map, changes)) in self.maps.iter().zip(by_bag).enumerate() {
            let Some(map) = map else { continue };
            let rows: Vec<&[u8]> = changes.iter().map(|change| change.entry.row).collect();
            for number in map.missing_pages_of(&rows)? {
                keys.push(Some(&page_key(self.heads.cells.key(index), number)));
                missing.push((index, number));
            }
        }
        if missing.is_empty() {
            return Ok(false);
        }
        let pages = SpillingValues::new(batch.look_up(keys).await?, batch).await?.cells;
        for (position, (index, number)) in missing.into_iter().enumerate() {
            let page = pages.value(position).ok_or_else(Reader::damaged)?;
            self.held.add(DECODED_SIZE * page.len())?;
            self.maps[index].as_mut().expect("the page is of one of the maps").add_page(number, page)?;
        }
        Ok(true)
    }

    fn apply(&mut self, index: usize, changes: &[BagChange<'_>], old_weights: &mut Vec<i64>) -> Result<()> {
        let head = Head::decode(self.heads.cells.value(index))?;
        let total = changes.iter().fold(head.total, |total, change| total.wrapping_add(change.entry.weight));
        let map = self.maps[index].take();
        let old = match &map {
            Some(map) => map.entries()?,
            None => head.compact_entries().collect::<Result<_>>()?,
        };
        let mut counts = Arena::default();
        let entries = merge(&old, changes, old_weights, &mut counts)?;
        let mut value = Vec::new();
        if map.is_none() && fits_in_page(&entries) {
            put_signed_64(&mut value, total);
            for entry in &entries {
                put_bytes(&mut value, entry.key);
                value.extend_from_slice(entry.value);
            }
            let is_empty = entries.is_empty();
            return self.heads.set(index, if is_empty { None } else { Some(&value) }, Spill::Late);
        }
        let new = map.as_deref().unwrap_or(&PagedMap::default()).replace(&entries)?;
        self.pages.add(self.heads.cells.key(index), new.changes);
        value.extend(PAGED);
        put_signed_64(&mut value, total);
        value.extend(new.root);
        self.heads.set(index, if new.is_empty { None } else { Some(&value) }, Spill::Early)
    }
}

/// Sorted entries with sorted changes applied. Appends to `old_weights` what each change's row had.
///
/// `counts` must be empty, and comes to hold the values of the changed entries.
fn merge<'a>(
    old: &[Entry<'a>],
    changes: &[BagChange<'a>],
    old_weights: &mut Vec<i64>,
    counts: &'a mut Arena,
) -> Result<Vec<Entry<'a>>> {
    // For each change, the entries that stay between it and the one before.
    let mut kept = Vec::with_capacity(changes.len());
    let mut later = old;
    for BagChange { entry: change, .. } in changes {
        let before;
        (before, later) = later.split_at(later.partition_point(|entry| entry.key < change.row));
        kept.push(before);
        let mut old_weight = 0;
        if let [entry, rest @ ..] = later
            && entry.key == change.row
        {
            old_weight = BagEntry::decode(*entry)?.weight;
            later = rest;
        }
        old_weights.push(old_weight);
        match old_weight.wrapping_add(change.weight) {
            0 => counts.push(None),
            weight => counts.push_with(|out| {
                put_signed_64(out, weight);
                put_signed_64(out, change.matches);
            }),
        }
    }
    let mut merged = Vec::with_capacity(old.len() + changes.len());
    for (index, (before, change)) in kept.into_iter().zip(changes).enumerate() {
        merged.extend_from_slice(before);
        merged.extend(counts.get(index).map(|value| Entry { key: change.entry.row, value }));
    }
    merged.extend_from_slice(later);
    Ok(merged)
}
