//! A sorted map in small pages, of which a batch reads and writes only a few: a B-tree whose nodes are cells.
//!
//! Pages are found by their numbers, so reading them needs no scan, and goes through the cache. Entries mostly come at
//! the end and leave at the start, so a page that has few of them is not merged with another. It goes once it is empty.

use super::map_node::{EncodedPage, Entry, Page, WHOLE_KEY_BYTES};
use crate::{
    base::Result,
    state::{Bytes, Reader, put_unsigned},
};
use std::{collections::BTreeMap, ops::RangeInclusive};

/// An entry that owns its bytes.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct MapEntry {
    pub key: Bytes,
    pub value: Bytes,
}

impl MapEntry {
    pub(super) fn new(entry: Entry<'_>) -> Self {
        Self { key: Bytes::from_slice(entry.key), value: Bytes::from_slice(entry.value) }
    }

    pub(super) fn borrowed(&self) -> Entry<'_> {
        Entry { key: &self.key, value: &self.value }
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

/// What a map has become.
pub(super) struct NewMap {
    /// What [`PagedMap::decode_root`] reads.
    pub root: Vec<u8>,
    pub is_empty: bool,
    pub changes: Vec<PageChange>,
}

impl PagedMap {
    pub fn decode_root(bytes: &[u8]) -> Result<Self> {
        let mut reader = Reader(bytes);
        Ok(Self { next_number: reader.unsigned()?, root: Page::decode(reader.0)?, ..Self::default() })
    }

    /// Asks for the entries in a range, with the one before and the one after. New keys must lie in such a range.
    ///
    /// The map's keys must be short, since only whole keys in inner pages tell where the one before is.
    pub fn want(&mut self, keys: RangeInclusive<Bytes>) {
        debug_assert!(keys.end().len() <= WHOLE_KEY_BYTES);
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
            for (index, entry) in page.entries().enumerate() {
                // The page after a wanted one has the entry that follows.
                let from = index.checked_sub(1).map(|before| page.get(before).key);
                if self.wants_between(from, page.key_after(index)) && !self.pages.contains_key(&entry.child()?) {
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
            for (index, entry) in page.entries().enumerate() {
                let Some(first) = keys.first() else { break };
                let until = page.key_after(index);
                if until.is_some_and(|until| *first >= until) {
                    continue;
                }
                let (own, later) = keys.split_at(keys.partition_point(|key| until.is_none_or(|until| *key < until)));
                keys = later;
                match self.child(page, entry)? {
                    Some(child) => waiting.push((child, own)),
                    None => missing.push(entry.child()?),
                }
            }
        }
        Ok(missing)
    }

    /// The page that an entry of an inner page stands for, if it has been read.
    fn child(&self, parent: &Page, entry: Entry<'_>) -> Result<Option<&Page>> {
        match self.pages.get(&entry.child()?) {
            Some(child) if child.level != parent.level - 1 => Err(Reader::damaged()),
            child => Ok(child),
        }
    }

    fn wants_between(&self, from: Option<&[u8]>, until: Option<&[u8]>) -> bool {
        let first = self.wanted.partition_point(|range| Some(&range.end()[..]) < from);
        self.wanted.get(first).is_some_and(|range| until.is_none_or(|until| range.start()[..] < *until))
    }

    pub fn add_page(&mut self, number: u64, bytes: &[u8]) -> Result<()> {
        self.pages.insert(number, Page::decode(bytes)?);
        Ok(())
    }

    /// The entries of the leaves that have been read, in order.
    pub fn entries(&self) -> Result<Vec<Entry<'_>>> {
        let mut entries = Vec::with_capacity(self.pages.values().map(Page::len).sum());
        self.gather(&self.root, &mut entries)?;
        Ok(entries)
    }

    fn gather<'a>(&'a self, page: &'a Page, entries: &mut Vec<Entry<'a>>) -> Result<()> {
        if page.level == 0 {
            entries.extend(page.entries());
            return Ok(());
        }
        for entry in page.entries() {
            if let Some(child) = self.child(page, entry)? {
                self.gather(child, entries)?;
            }
        }
        Ok(())
    }

    /// Puts sorted entries in the place of those that [`Self::entries`] gave.
    pub fn replace(&self, entries: &[Entry<'_>]) -> Result<NewMap> {
        let mut writer = Writer { map: self, entries, next_number: self.next_number, changes: Vec::new() };
        let mut level = self.root.level;
        let mut tops = match writer.rebuild(&self.root, &[], None)? {
            Some(pages) => pages,
            None => EncodedPage::split(level, &Vec::from_iter(self.root.entries()), 0),
        };
        assert!(writer.entries.is_empty(), "a new key must lie in a range that was wanted");
        while tops.len() > 1 {
            level += 1;
            let mut parent = Page::new(level);
            for page in tops {
                writer.write_new(page, &mut parent);
            }
            tops = EncodedPage::split(level, &Vec::from_iter(parent.entries()), 0);
        }
        let is_empty = tops.is_empty();
        let mut root = Vec::new();
        put_unsigned(&mut root, writer.next_number);
        root.extend(tops.pop().unwrap_or_else(|| EncodedPage::new(0, &[])).bytes);
        Ok(NewMap { root, is_empty, changes: writer.changes })
    }
}

/// Deals a map's new entries to its pages, in order.
struct Writer<'a> {
    map: &'a PagedMap,
    /// The entries that no page has taken yet.
    entries: &'a [Entry<'a>],
    next_number: u64,
    changes: Vec<PageChange>,
}

impl Writer<'_> {
    /// The pages that a page becomes, or `None` if it stays as it is. It takes the entries whose keys are less than `until`.
    ///
    /// `key` is the page's own in its parent.
    fn rebuild(&mut self, page: &Page, key: &[u8], until: Option<&[u8]>) -> Result<Option<Vec<EncodedPage>>> {
        let pages_of = |entries: &[Entry<'_>]| {
            let is_same = entries.len() == page.len() && page.entries().eq(entries.iter().copied());
            (!is_same).then(|| EncodedPage::split(page.level, entries, key.len()))
        };
        if page.level > 0 {
            let new = self.rebuild_children(page, until)?;
            return Ok(pages_of(&Vec::from_iter(new.entries())));
        }
        let count = self.entries.partition_point(|entry| until.is_none_or(|until| entry.key < until));
        let (own, later) = self.entries.split_at(count);
        self.entries = later;
        Ok(pages_of(own))
    }

    /// Gives the entries that an inner page has after that, however many they are.
    fn rebuild_children(&mut self, page: &Page, until: Option<&[u8]>) -> Result<Page> {
        let mut new = Page::new(page.level);
        for (index, entry) in page.entries().enumerate() {
            let child_until = page.key_after(index).or(until);
            let Some(child) = self.map.child(page, entry)? else {
                let is_passed_by = |entry: &Entry<'_>| child_until.is_some_and(|until| entry.key >= until);
                assert!(self.entries.first().is_none_or(is_passed_by), "a new key must lie in a range that was wanted");
                new.push(entry);
                continue;
            };
            let Some(pages) = self.rebuild(child, entry.key, child_until)? else {
                new.push(entry);
                continue;
            };
            let mut pages = pages.into_iter();
            match pages.next() {
                Some(first) => self.write(first, entry.child()?, &mut new),
                None => self.changes.push((entry.child()?, None)),
            }
            for further in pages {
                self.write_new(further, &mut new);
            }
        }
        Ok(new)
    }

    fn write(&mut self, page: EncodedPage, number: u64, parent: &mut Page) {
        parent.push_child(&page.first_key, number);
        self.changes.push((number, Some(page.bytes)));
    }

    /// Writes a page under the next number.
    fn write_new(&mut self, page: EncodedPage, parent: &mut Page) {
        self.write(page, self.next_number, parent);
        self.next_number += 1;
    }
}

/// Which of a map's entries a walk takes, and in which direction.
#[derive(Clone, Copy)]
pub(crate) enum Seek<'a> {
    /// Those whose keys are not less than this, in order.
    From(&'a [u8]),
    /// Those whose keys are less, from the greatest down.
    Before(&'a [u8]),
}

impl Seek<'_> {
    pub const ALL: Self = Self::From(&[]);

    /// The indices of the entries that it takes of a leaf, in its order.
    pub(super) fn among<'k>(self, len: usize, key_at: impl Fn(usize) -> &'k [u8]) -> impl Iterator<Item = usize> {
        let (Self::From(bound) | Self::Before(bound)) = self;
        let before = (0..len).take_while(|&index| key_at(index) < bound).count();
        let goes_back = matches!(self, Self::Before(_));
        let count = if goes_back { before } else { len - before };
        (0..count).map(move |step| if goes_back { before - 1 - step } else { before + step })
    }
}

/// Goes through some of a map's entries, and holds only the pages that it is at.
pub(super) struct MapWalk<'a> {
    seek: Seek<'a>,
    /// The level and the number of each page that is yet to be read, the next one last.
    waiting: Vec<(u8, u64)>,
    /// The leaves that have been read, and not yet taken.
    pub leaves: Vec<Page>,
}

impl<'s> MapWalk<'s> {
    pub fn new(map: PagedMap, seek: Seek<'s>) -> Result<Self> {
        let mut walk = Self { seek, waiting: Vec::new(), leaves: Vec::new() };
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
                self.leaves.push(page);
                continue;
            };
            // The first child also has the keys that are less than its own.
            let children = 0..page.len();
            let last_first: Vec<usize> = match self.seek {
                Seek::From(from) => {
                    children.filter(|&index| page.key_after(index).is_none_or(|next| next > from)).rev().collect()
                }
                Seek::Before(until) => children.filter(|&index| index == 0 || page.get(index).key < until).collect(),
            };
            for index in last_first {
                self.waiting.push((level_below, page.get(index).child()?));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;

    fn entry<'a>(key: &'a [u8], value: &'a [u8]) -> Entry<'a> {
        Entry { key, value }
    }

    fn apply(changes: Vec<PageChange>, stored: &mut BTreeMap<u64, Vec<u8>>) {
        for (number, bytes) in changes {
            match bytes {
                Some(bytes) => stored.insert(number, bytes),
                None => stored.remove(&number),
            };
        }
    }

    const GOLDEN_ROOT: &[u8] = b"\x07\0\0\x02ab\x01v\x01\x01c\0";

    /// Golden: users' stores hold these.
    #[test]
    fn stored_bytes() {
        let map = PagedMap::decode_root(GOLDEN_ROOT).unwrap();
        assert_eq!(map.entries().unwrap(), [entry(b"ab", b"v"), entry(b"ac", b"")]);
        assert_eq!(map.replace(&map.entries().unwrap()).unwrap().root, GOLDEN_ROOT);
    }

    #[test]
    fn fuzz_paged_maps() {
        crate::base::fuzz(&[GOLDEN_ROOT], |bytes| PagedMap::decode_root(bytes).is_ok_and(|map| map.entries().is_ok()));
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
            let mut seen: BTreeMap<Bytes, Bytes> =
                entries.into_iter().map(|entry| (entry.key.into(), entry.value.into())).collect();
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
            let new = map.replace(&Vec::from_iter(seen.iter().map(|(key, value)| entry(key, value)))).unwrap();
            apply(new.changes, &mut stored);
            assert_eq!(new.is_empty, model.is_empty());
            root = new.root;
            deepest = deepest.max(map.root.level);
        }
        assert!(deepest >= 2);
        assert!(stored.is_empty() && model.is_empty());
        assert_eq!(PagedMap::decode_root(&root).unwrap().entries().unwrap(), []);
    }

    /// Each round adds or deletes one key. Many keys are the same far beyond what an inner page has of others.
    #[test]
    fn inner_pages_have_only_the_starts_of_wide_keys() {
        let key = |number: u8| {
            let shared = vec![number % 4; usize::from(number % 4) * WHOLE_KEY_BYTES];
            [shared, vec![number; 1000]].concat()
        };
        let mut random = fastrand::Rng::with_seed(1);
        let mut model = BTreeSet::new();
        let mut stored = BTreeMap::<u64, Vec<u8>>::new();
        let mut root = vec![0, 0];
        for _ in 0..600 {
            let key = key(random.u8(4..90));
            let mut map = PagedMap::decode_root(&root).unwrap();
            while let [number] = map.missing_pages_of(&[&key]).unwrap()[..] {
                map.add_page(number, &stored[&number]).unwrap();
            }
            let mut inner = map.pages.values().chain([&map.root]).filter(|page| page.level > 0).flat_map(Page::entries);
            assert!(inner.all(|entry| entry.key.len() <= 3 * WHOLE_KEY_BYTES + 1));
            let mut seen = BTreeSet::from_iter(map.entries().unwrap().into_iter().map(|entry| entry.key));
            assert_eq!(seen.contains(&*key), model.contains(&key));
            if model.remove(&key) {
                seen.remove(&*key);
            } else {
                seen.insert(&key);
                model.insert(key.clone());
            }
            let new = map.replace(&Vec::from_iter(seen.into_iter().map(|key| entry(key, b"")))).unwrap();
            apply(new.changes, &mut stored);
            root = new.root;

            let mut walk = MapWalk::new(PagedMap::decode_root(&root).unwrap(), Seek::From(&key)).unwrap();
            while let numbers @ [_, ..] = &walk.next_pages(8)[..] {
                walk.add_pages(numbers.iter().map(|number| &*stored[number])).unwrap();
            }
            let walked = walk.leaves.iter().flat_map(Page::entries).map(|entry| entry.key);
            assert!(walked.filter(|&later| later >= &key[..]).eq(model.range(key.clone()..).map(Vec::as_slice)));
        }
    }
}
