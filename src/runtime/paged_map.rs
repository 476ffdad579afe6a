//! A sorted map in small pages, of which a batch reads and writes only a few: a B-tree whose nodes are cells.
//!
//! Pages are found by their numbers, so reading them needs no scan, and goes through the cache. Entries mostly come at
//! the end and leave at the start, so a page that has few of them is not merged with another. It goes once it is empty.

use crate::{
    base::Result,
    state::{Bytes, Reader, put_bytes, put_unsigned, shared_length},
};
use std::{collections::BTreeMap, iter::Peekable, ops::RangeInclusive};

/// A page that is larger than this is split into pages of half the size. The simulation's few entries fill several.
const MAX_PAGE_BYTES: usize = if cfg!(test) { 40 } else { 1024 };

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct MapEntry {
    pub key: Bytes,
    pub value: Bytes,
}

impl MapEntry {
    fn size(&self) -> usize {
        self.key.len() + self.value.len()
    }

    /// The page that an entry of an inner page stands for.
    fn child(&self) -> Result<u64> {
        Reader(&self.value).unsigned()
    }
}

/// A leaf has the map's entries. Any other page has the first key and the number of each page below it.
#[derive(Clone, Debug, Default, PartialEq)]
struct Page {
    /// 0 for a leaf.
    level: u8,
    entries: Vec<MapEntry>,
}

impl Page {
    fn encode(&self, out: &mut Vec<u8>) {
        put_unsigned(out, self.level);
        let mut last_key: &[u8] = &[];
        for MapEntry { key, value } in &self.entries {
            let shared = shared_length(last_key, key);
            put_unsigned(out, shared as u64);
            put_bytes(out, &key[shared..]);
            put_bytes(out, value);
            last_key = key;
        }
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        let mut reader = Reader(bytes);
        let mut page = Self { level: reader.unsigned()?, entries: Vec::new() };
        let mut key = Bytes::new();
        while !reader.is_empty() {
            key.truncate(reader.unsigned()?);
            key.extend_from_slice(reader.bytes()?);
            page.entries.push(MapEntry { key: key.clone(), value: reader.bytes()?.into() });
        }
        Ok(page)
    }

    /// The pages that hold these entries. Each but the last has at least two, so that every level has fewer pages.
    fn split(level: u8, entries: Vec<MapEntry>) -> Vec<Self> {
        let fits = entries.iter().map(MapEntry::size).sum::<usize>() <= MAX_PAGE_BYTES;
        let mut pages = Vec::<Self>::new();
        let mut bytes = 0;
        for entry in entries {
            let size = entry.size();
            match pages.last_mut() {
                Some(page) if fits || page.entries.len() < 2 || bytes < MAX_PAGE_BYTES / 2 => page.entries.push(entry),
                _ => {
                    pages.push(Self { level, entries: vec![entry] });
                    bytes = 0;
                }
            }
            bytes += size;
        }
        pages
    }
}

/// One map, as far as a batch has read it.
///
/// The caller says which keys it [wants](Self::want), and reads the pages that are [missing](Self::missing_pages) until
/// none is. It then sees some [entries](Self::entries), and [replaces](Self::replace) those.
#[derive(Default)]
pub(super) struct PagedMap {
    root: Page,
    next_number: u64,
    /// The pages below the root that have been read, by number.
    pages: BTreeMap<u64, Page>,
    wanted: Vec<RangeInclusive<Bytes>>,
}

/// A page's number, with its new bytes or with `None` for a delete.
pub(super) type PageChange = (u64, Option<Vec<u8>>);

impl PagedMap {
    /// Reads what [`Self::encode_root`] wrote.
    pub fn decode_root(bytes: &[u8]) -> Result<Self> {
        let mut reader = Reader(bytes);
        Ok(Self { next_number: reader.unsigned()?, root: Page::decode(reader.0)?, ..Self::default() })
    }

    pub fn encode_root(&self, out: &mut Vec<u8>) {
        put_unsigned(out, self.next_number);
        self.root.encode(out);
    }

    pub fn is_empty(&self) -> bool {
        self.root.entries.is_empty()
    }

    /// Asks for the entries in a range, with the one before and the one after. New keys must lie in such a range.
    pub fn want(&mut self, keys: RangeInclusive<Bytes>) {
        self.wanted.push(keys);
    }

    /// The numbers of the pages that are to be read next.
    pub fn missing_pages(&mut self) -> Result<Vec<u64>> {
        self.wanted.sort_unstable_by(|a, b| a.start().cmp(b.start()));
        self.wanted.dedup_by(|next, kept| {
            let overlaps = next.start() <= kept.end();
            if overlaps && next.end() > kept.end() {
                *kept = kept.start().clone()..=next.end().clone();
            }
            overlaps
        });
        let mut missing = Vec::new();
        for page in self.pages.values().chain([&self.root]).filter(|page| page.level > 0) {
            for (index, entry) in page.entries.iter().enumerate() {
                // The page after a wanted one has the entry that follows.
                let from = index.checked_sub(1).map(|before| &page.entries[before].key);
                let until = page.entries.get(index + 1).map(|next| &next.key);
                if self.wants_between(from, until) && !self.pages.contains_key(&entry.child()?) {
                    missing.push(entry.child()?);
                }
            }
        }
        Ok(missing)
    }

    /// As [`Self::missing_pages`], for just the entries of some sorted keys, in place of those that are wanted.
    pub fn missing_pages_of(&self, keys: &[&[u8]]) -> Result<Vec<u64>> {
        let mut missing = Vec::new();
        let mut waiting = vec![(&self.root, keys)];
        while let Some((page, mut keys)) = waiting.pop() {
            if page.level == 0 {
                continue;
            }
            for (index, entry) in page.entries.iter().enumerate() {
                let count = page
                    .entries
                    .get(index + 1)
                    .map_or(keys.len(), |next| keys.partition_point(|key| **key < *next.key));
                let (own, later) = keys.split_at(count);
                keys = later;
                match self.pages.get(&entry.child()?) {
                    _ if own.is_empty() => {}
                    Some(child) if child.level + 1 == page.level => waiting.push((child, own)),
                    Some(_) => return Err(Reader::damaged()),
                    None => missing.push(entry.child()?),
                }
            }
        }
        Ok(missing)
    }

    fn wants_between(&self, from: Option<&Bytes>, until: Option<&Bytes>) -> bool {
        let first = self.wanted.partition_point(|range| Some(range.end()) < from);
        self.wanted.get(first).is_some_and(|range| until.is_none_or(|until| range.start() < until))
    }

    pub fn add_page(&mut self, number: u64, bytes: &[u8]) -> Result<()> {
        self.pages.insert(number, Page::decode(bytes)?);
        Ok(())
    }

    /// The entries of the leaves that have been read, in order.
    pub fn entries(&self) -> Result<Vec<MapEntry>> {
        let mut entries = Vec::new();
        self.gather(&self.root, &mut entries)?;
        Ok(entries)
    }

    fn gather(&self, page: &Page, entries: &mut Vec<MapEntry>) -> Result<()> {
        if page.level == 0 {
            entries.extend_from_slice(&page.entries);
            return Ok(());
        }
        for entry in &page.entries {
            match self.pages.get(&entry.child()?) {
                Some(child) if child.level + 1 == page.level => self.gather(child, entries)?,
                Some(_) => return Err(Reader::damaged()),
                None => {}
            }
        }
        Ok(())
    }

    /// Puts sorted entries in the place of those that [`Self::entries`] gave. Gives the pages that this changes.
    pub fn replace(&mut self, entries: Vec<MapEntry>) -> Result<Vec<PageChange>> {
        let mut entries = entries.into_iter().peekable();
        let mut changes = Vec::new();
        let root = std::mem::take(&mut self.root);
        let mut tops = self.rebuild(&root, None, &mut entries, &mut changes)?;
        assert!(entries.next().is_none(), "a new key must lie in a range that was wanted");
        while tops.len() > 1 {
            let level = tops[0].level + 1;
            let pointers = tops.iter().map(|page| self.write_new(page, &mut changes)).collect();
            tops = Page::split(level, pointers);
        }
        self.root = tops.pop().unwrap_or_default();
        Ok(changes)
    }

    /// The pages that a page becomes. It takes the new entries whose keys are less than `until`.
    fn rebuild(
        &mut self,
        page: &Page,
        until: Option<&Bytes>,
        new: &mut Peekable<std::vec::IntoIter<MapEntry>>,
        changes: &mut Vec<PageChange>,
    ) -> Result<Vec<Page>> {
        let mut entries = Vec::new();
        if page.level == 0 {
            while let Some(entry) = new.next_if(|entry| until.is_none_or(|until| entry.key < *until)) {
                entries.push(entry);
            }
            return Ok(Page::split(0, entries));
        }
        for (index, pointer) in page.entries.iter().enumerate() {
            let number = pointer.child()?;
            let child_until = page.entries.get(index + 1).map(|next| &next.key).or(until);
            let Some(child) = self.pages.remove(&number) else {
                let is_passed_by = |entry: &MapEntry| child_until.is_some_and(|until| entry.key >= *until);
                assert!(new.peek().is_none_or(is_passed_by), "a new key must lie in a range that was wanted");
                entries.push(pointer.clone());
                continue;
            };
            let pages = self.rebuild(&child, child_until, new, changes)?;
            let Some((first, further)) = pages.split_first() else {
                changes.push((number, None));
                continue;
            };
            entries.push(pointer_to(first, number));
            if *first != child {
                changes.push(change_to(first, number));
            }
            for page in further {
                entries.push(self.write_new(page, changes));
            }
        }
        Ok(Page::split(page.level, entries))
    }

    /// Gives a page the next number. Gives its entry for the page above.
    fn write_new(&mut self, page: &Page, changes: &mut Vec<PageChange>) -> MapEntry {
        let number = self.next_number;
        self.next_number += 1;
        changes.push(change_to(page, number));
        pointer_to(page, number)
    }
}

/// Goes through a map's entries in order, and holds only the pages that it is at.
pub(super) struct MapWalk {
    /// The level and the number of each page that is yet to be read, the next one last.
    waiting: Vec<(u8, u64)>,
    /// The entries that have been read, and not yet taken.
    pub entries: Vec<MapEntry>,
}

impl MapWalk {
    pub fn new(map: PagedMap) -> Result<Self> {
        let mut walk = Self { waiting: Vec::new(), entries: Vec::new() };
        walk.add(vec![map.root])?;
        Ok(walk)
    }

    /// The numbers of the pages that come next: up to so many leaves, or one other page. There are none at the end.
    pub fn next_pages(&self, leaves: usize) -> Vec<u64> {
        match self.waiting.last() {
            Some(&(1.., number)) => vec![number],
            _ => self
                .waiting
                .iter()
                .rev()
                .take(leaves)
                .take_while(|(level, _)| *level == 0)
                .map(|(_, number)| *number)
                .collect(),
        }
    }

    /// Takes in the pages that [`Self::next_pages`] has named.
    pub fn add_pages<'a>(&mut self, pages: impl Iterator<Item = &'a [u8]>) -> Result<()> {
        let mut decoded = Vec::new();
        for bytes in pages {
            let page = Page::decode(bytes)?;
            if self.waiting.pop().is_none_or(|(level, _)| level != page.level) {
                return Err(Reader::damaged());
            }
            decoded.push(page);
        }
        self.add(decoded)
    }

    fn add(&mut self, pages: Vec<Page>) -> Result<()> {
        for page in pages {
            let Some(level_below) = page.level.checked_sub(1) else {
                self.entries.extend(page.entries);
                continue;
            };
            for entry in page.entries.iter().rev() {
                self.waiting.push((level_below, entry.child()?));
            }
        }
        Ok(())
    }
}

fn pointer_to(page: &Page, number: u64) -> MapEntry {
    let mut value = Bytes::new();
    put_unsigned(&mut value, number);
    MapEntry { key: page.entries[0].key.clone(), value }
}

fn change_to(page: &Page, number: u64) -> PageChange {
    let mut bytes = Vec::new();
    page.encode(&mut bytes);
    (number, Some(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(key: &[u8], value: &[u8]) -> MapEntry {
        MapEntry { key: key.into(), value: value.into() }
    }

    const GOLDEN_ROOT: &[u8] = b"\x07\0\0\x02ab\x01v\x01\x01c\0";

    /// Golden: users' stores hold these.
    #[test]
    fn stored_bytes() {
        let map = PagedMap::decode_root(GOLDEN_ROOT).unwrap();
        assert_eq!(map.entries().unwrap(), [entry(b"ab", b"v"), entry(b"ac", b"")]);
        let mut bytes = Vec::new();
        map.encode_root(&mut bytes);
        assert_eq!(bytes, GOLDEN_ROOT);
    }

    #[test]
    fn fuzz_paged_maps() {
        crate::base::fuzz(&[GOLDEN_ROOT], |bytes| PagedMap::decode_root(bytes).and_then(|map| map.entries()).is_ok());
    }

    /// Each round reads a few ranges, and adds and deletes keys in them.
    #[test]
    fn a_paged_map_is_a_sorted_map_that_a_batch_touches_little_of() {
        let key = |number: u32| Bytes::from_slice(&number.to_be_bytes());
        let mut random = fastrand::Rng::with_seed(1);
        let mut model = BTreeMap::<Bytes, Bytes>::new();
        let mut stored = BTreeMap::<u64, Vec<u8>>::new();
        let mut root = vec![0, 0];
        let mut deepest = 0;
        for round in 0..=600 {
            let mut map = PagedMap::decode_root(&root).unwrap();
            let mut ranges: Vec<_> = (0..3).map(|_| random.u32(..5000)).map(|start| start..=start + 20).collect();
            if round == 600 {
                ranges = vec![0..=6000];
            }
            for range in &ranges {
                map.want(key(*range.start())..=key(*range.end()));
            }
            while let missing @ [_, ..] = &map.missing_pages().unwrap()[..] {
                for number in missing {
                    map.add_page(*number, &stored[number]).unwrap();
                }
            }
            let entries = map.entries().unwrap();
            assert!(entries.len() < 600 || round == 600, "{} entries were read", entries.len());
            let mut seen: BTreeMap<Bytes, Bytes> = entries.into_iter().map(|entry| (entry.key, entry.value)).collect();
            for range in &ranges {
                let first = key(*range.start());
                let last = key(*range.end());
                assert!(seen.range(first.clone()..=last.clone()).eq(model.range(first.clone()..=last.clone())));
                assert_eq!(seen.range(..=first.clone()).next_back(), model.range(..=first).next_back());
                assert_eq!(seen.range(last.clone()..).next(), model.range(last..).next());
            }
            for number in ranges.into_iter().flatten() {
                let value = Bytes::from_slice(&[random.u8(..)]);
                if random.bool() && round < 600 {
                    seen.insert(key(number), value.clone());
                    model.insert(key(number), value);
                } else {
                    seen.remove(&key(number));
                    model.remove(&key(number));
                }
            }
            for (number, bytes) in map.replace(seen.iter().map(|(key, value)| entry(key, value)).collect()).unwrap() {
                match bytes {
                    Some(bytes) => stored.insert(number, bytes),
                    None => stored.remove(&number),
                };
            }
            root.clear();
            map.encode_root(&mut root);
            deepest = deepest.max(map.root.level);
        }
        assert!(deepest >= 2);
        assert!(stored.is_empty() && PagedMap::decode_root(&root).unwrap().is_empty());
    }
}
