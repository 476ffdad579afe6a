//! Some of a state's keys, and the pages of their cells.

use super::{
    cursor::get_all,
    key::Key,
    store::{Entry, Snapshot, is_full_page},
};
use crate::base::Result;
use std::sync::Arc;

/// Pages begin so short and then double, since a range may end soon, and many readers want only its first rows.
/// In tests, a few rows make several pages.
const FIRST_PAGE_LEN: usize = if cfg!(test) { 1 } else { 64 };
/// So many whole keys are looked up at a time. Their values may be large.
const LOOKUP_LEN: usize = 32;

/// The encoded keys that start with `prefix`, and go on with bytes from `from` up to just before `to`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct KeyRange {
    pub prefix: Vec<u8>,
    pub from: Vec<u8>,
    pub to: Option<Vec<u8>>,
}

/// Encoded keys, in order and each once.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum KeySet {
    Listed(Vec<Vec<u8>>),
    Ranges(Vec<KeyRange>),
}

impl KeySet {
    /// The same keys, with these encoded fields before each.
    pub fn behind(&self, fields: &[u8]) -> Self {
        match self {
            Self::Listed(keys) => Self::Listed(keys.iter().map(|key| [fields, key].concat()).collect()),
            Self::Ranges(ranges) => {
                let moved = |range: &KeyRange| KeyRange { prefix: [fields, &range.prefix].concat(), ..range.clone() };
                Self::Ranges(ranges.iter().map(moved).collect())
            }
        }
    }
}

/// The entries of some keys, in order and a page at a time.
pub(crate) struct RangePages {
    /// What stands before the key's fields in each cell.
    start: Key,
    keys: Arc<KeySet>,
    /// How many of the listed keys or of the ranges are done.
    done: usize,
    /// The last cell that was read in the present range.
    after: Option<Key>,
    page_len: usize,
}

impl RangePages {
    pub fn new(start: Key, keys: Arc<KeySet>) -> Self {
        Self { start, keys, done: 0, after: None, page_len: FIRST_PAGE_LEN }
    }

    /// The next page, which has at most `limit` entries and is never empty.
    pub async fn next(&mut self, snapshot: &dyn Snapshot, limit: usize) -> Result<Option<Vec<Entry>>> {
        let keys = self.keys.clone();
        loop {
            let page = match &*keys {
                KeySet::Listed(keys) if self.done < keys.len() => self.look_up(keys, snapshot, limit).await?,
                KeySet::Ranges(ranges) if self.done < ranges.len() => {
                    self.scan(&ranges[self.done], snapshot, limit).await?
                }
                KeySet::Listed(_) | KeySet::Ranges(_) => return Ok(None),
            };
            if !page.is_empty() {
                return Ok(Some(page));
            }
        }
    }

    fn cell(&self, parts: &[&[u8]]) -> Key {
        let mut cell = self.start.clone();
        for part in parts {
            cell.extend_from_slice(part);
        }
        cell
    }

    async fn look_up(&mut self, keys: &[Vec<u8>], snapshot: &dyn Snapshot, limit: usize) -> Result<Vec<Entry>> {
        let wanted = keys[self.done..].iter().take(limit.min(LOOKUP_LEN));
        let cells: Vec<Key> = wanted.map(|key| self.cell(&[key])).collect();
        self.done += cells.len();
        let mut page = Vec::new();
        let keep = |index: usize, stored: Option<&[u8]>| {
            page.extend(stored.map(|stored| (cells[index].clone(), stored.to_vec())));
            Ok(())
        };
        get_all(snapshot, &Vec::from_iter(cells.iter().map(|cell| &cell[..])), keep).await?;
        Ok(page)
    }

    async fn scan(&mut self, range: &KeyRange, snapshot: &dyn Snapshot, limit: usize) -> Result<Vec<Entry>> {
        let prefix = self.cell(&[&range.prefix]);
        let after = self.after.take().or_else(|| Some(self.cell(&[&range.prefix, &just_before(&range.from)?])));
        let page_len = self.page_len.min(limit);
        let mut page = snapshot.scan(&prefix, after.as_deref(), page_len).await?;
        let is_below = |(cell, _): &Entry, bound: &[u8]| cell[prefix.len()..] < *bound;
        let end = page.partition_point(|entry| range.to.as_ref().is_none_or(|to| is_below(entry, to)));
        if end == page.len() && is_full_page(&page, page_len) {
            self.after = Some(page[end - 1].0.clone());
            self.page_len = 2 * page_len;
        } else {
            self.done += 1;
            self.page_len = FIRST_PAGE_LEN;
        }
        page.truncate(end);
        page.drain(..page.partition_point(|entry| is_below(entry, &range.from)));
        Ok(page)
    }
}

/// Bytes that sort before these, with next to nothing between. `None` if these are empty.
fn just_before(bytes: &[u8]) -> Option<Vec<u8>> {
    Some(match bytes.split_last()? {
        (0, start) => start.to_vec(),
        (last, start) => [start, &[last - 1, u8::MAX]].concat(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::{OverlayStore, Store, WriteBatch};

    #[tokio::test]
    async fn pages_have_just_the_keys_of_their_ranges() {
        let all: Vec<[u8; 3]> = (0..3).flat_map(|first| (0..=255).map(move |last| [7, first, last])).collect();
        let mut batch = WriteBatch::default();
        for key in &all {
            batch.put(key, |_| {});
        }
        let store = OverlayStore::default();
        store.write(batch, false).await.unwrap();
        let snapshot = store.snapshot().await.unwrap();
        let read = async |keys: KeySet, limit| {
            let mut pages = RangePages::new(Key::from_slice(&[7]), Arc::new(keys));
            let mut found = Vec::new();
            while let Some(page) = pages.next(&*snapshot, limit).await.unwrap() {
                assert!(page.len() <= limit);
                found.extend(page.into_iter().map(|(cell, _)| cell.to_vec()));
            }
            found
        };
        let ranges = vec![
            KeyRange { prefix: vec![0], from: vec![250], to: None },
            KeyRange { prefix: vec![], from: vec![1, 0], to: Some(vec![2, 1]) },
        ];
        for limit in [1, 5, 1000] {
            assert_eq!(read(KeySet::Ranges(ranges.clone()), limit).await, all[250..513]);
            let listed = KeySet::Listed(vec![vec![3], vec![3, 3], vec![4]]).behind(&[1]);
            assert_eq!(read(listed, limit).await, all[259..261]);
        }
    }
}
