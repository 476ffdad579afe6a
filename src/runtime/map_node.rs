//! One page of a [paged map](super::paged_map), as it is stored and as it is held.

use crate::{
    base::Result,
    data::Arena,
    state::{Reader, put_bytes, put_unsigned, shared_length},
};

/// A page that is larger than this is split into pages of half the size. The simulation's few entries fill several.
const MAX_PAGE_BYTES: usize = if cfg!(test) { 40 } else { 1024 };
/// A page of wide entries may grow until it has so many. With fewer, the keys above the leaves would take nearly as much again.
const WIDE_ENTRIES: usize = if cfg!(test) { 3 } else { 16 };
/// An inner page has so much of a leaf's first key, or more if need be. Whole wide keys would leave it two children, and the map many levels.
pub(super) const WHOLE_KEY_BYTES: usize = 64;

/// The most bytes that a page may take, if it has so many entries of that total size.
fn page_limit(entries: usize, size: usize) -> usize {
    let mean = size / entries.max(1);
    (WIDE_ENTRIES * mean).clamp(MAX_PAGE_BYTES, 4 * MAX_PAGE_BYTES)
}

pub(super) fn fits_in_page(entries: &[Entry<'_>]) -> bool {
    let size = total_size(entries);
    size <= page_limit(entries.len(), size)
}

pub(super) fn total_size(entries: &[Entry<'_>]) -> usize {
    entries.iter().map(Entry::size).sum()
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Entry<'a> {
    pub key: &'a [u8],
    pub value: &'a [u8],
}

impl Entry<'_> {
    fn size(&self) -> usize {
        self.key.len() + self.value.len()
    }

    /// The page that an entry of an inner page stands for.
    pub fn child(&self) -> Result<u64> {
        Reader(self.value).unsigned()
    }
}

/// A leaf has the map's entries. Any other page has the first key, or enough of that, and the number of each page below it.
#[derive(Default)]
pub(super) struct Page {
    /// 0 for a leaf.
    pub level: u8,
    /// Each entry's key, and then its value.
    parts: Arena,
}

impl Page {
    pub fn new(level: u8) -> Self {
        Self { level, parts: Arena::default() }
    }

    pub fn len(&self) -> usize {
        self.parts.len() / 2
    }

    #[inline]
    pub fn get(&self, index: usize) -> Entry<'_> {
        Entry { key: self.parts.bytes(2 * index), value: self.parts.bytes(2 * index + 1) }
    }

    /// The key at which the page after an inner page's child begins, unless that child is the last.
    pub fn key_after(&self, index: usize) -> Option<&[u8]> {
        (index + 1 < self.len()).then(|| self.get(index + 1).key)
    }

    pub fn entries(&self) -> impl ExactSizeIterator<Item = Entry<'_>> {
        (0..self.len()).map(|index| self.get(index))
    }

    pub fn push(&mut self, entry: Entry<'_>) {
        self.parts.push(Some(entry.key));
        self.parts.push(Some(entry.value));
    }

    /// Adds the entry that stands for a page of the level below.
    pub fn push_child(&mut self, first_key: &[u8], number: u64) {
        self.parts.push(Some(first_key));
        self.parts.push_with(|out| put_unsigned(out, number));
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let mut reader = Reader(bytes);
        let level = reader.unsigned()?;
        let mut parts = Arena::with_capacity(bytes.len() / 3, 2 * bytes.len());
        let mut last_key = 0..0;
        while !reader.is_empty() {
            let shared = last_key.len().min(reader.unsigned()?);
            let rest = reader.bytes()?;
            let start = parts.byte_len();
            parts.push_with(|out| {
                out.extend_from_within(last_key.start..last_key.start + shared);
                out.extend_from_slice(rest);
            });
            last_key = start..parts.byte_len();
            parts.push(Some(reader.bytes()?));
        }
        Ok(Self { level, parts })
    }
}

/// A page that is to be written.
pub(super) struct EncodedPage {
    /// At least as much of its first key as is greater than the keys of the pages before.
    pub first_key: Vec<u8>,
    pub bytes: Vec<u8>,
}

impl EncodedPage {
    pub fn new(level: u8, entries: &[Entry<'_>]) -> Self {
        let mut bytes = Vec::with_capacity(total_size(entries) + 4 * entries.len());
        put_unsigned(&mut bytes, level);
        let mut last_key: &[u8] = &[];
        for &Entry { key, value } in entries {
            let shared = shared_length(last_key, key);
            put_unsigned(&mut bytes, shared as u64);
            put_bytes(&mut bytes, &key[shared..]);
            put_bytes(&mut bytes, value);
            last_key = key;
        }
        Self { first_key: entries.first().map(|first| first.key.to_vec()).unwrap_or_default(), bytes }
    }

    /// The pages that hold these entries. Each but the last has at least two, so that every level has fewer pages.
    ///
    /// `key_bytes` of the first key set it apart from those of any earlier page.
    pub fn split(level: u8, mut entries: &[Entry<'_>], mut key_bytes: usize) -> Vec<Self> {
        let size = total_size(entries);
        let limit = page_limit(entries.len(), size);
        let fits = size <= limit;
        let mut pages = Vec::new();
        while !entries.is_empty() {
            let mut count = if fits { entries.len() } else { 0 };
            let mut bytes = 0;
            while count < entries.len() && (count < 2 || bytes < limit / 2) {
                bytes += entries[count].size();
                count += 1;
            }
            let mut page = Self::new(level, &entries[..count]);
            if level == 0 {
                page.first_key.truncate(key_bytes.max(WHOLE_KEY_BYTES));
            }
            pages.push(page);
            if let Some(next) = entries.get(count) {
                key_bytes = shared_length(entries[count - 1].key, next.key) + 1;
            }
            entries = &entries[count..];
        }
        pages
    }
}
