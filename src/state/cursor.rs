//! Walks over a snapshot in key order, holding only a page at a time.

use super::{
    cell::{Cell, Versioned},
    key::{Key, StateId},
    store::{Entry, Snapshot},
};
use crate::base::Result;

const PAGE_LEN: usize = 1024;

/// The entries under a prefix, a page at a time.
pub(crate) struct Pages<'a> {
    snapshot: &'a dyn Snapshot,
    prefix: &'a [u8],
    page_len: usize,
    /// The last key that was given. A caller may set this to start further on.
    pub after: Option<Key>,
}

impl<'a> Pages<'a> {
    pub fn new(snapshot: &'a dyn Snapshot, prefix: &'a [u8], page_len: usize) -> Self {
        Self { snapshot, prefix, page_len, after: None }
    }

    /// The next page, which is never empty.
    pub async fn next(&mut self) -> Result<Option<Vec<Entry>>> {
        let page = self.snapshot.scan(self.prefix, self.after.as_deref(), self.page_len).await?;
        let Some((last, _)) = page.last() else { return Ok(None) };
        self.after = Some(last.clone());
        Ok(Some(page))
    }
}

/// Calls `each` with every key under a prefix and its stored bytes, in order.
pub(crate) async fn scan_all(
    snapshot: &dyn Snapshot,
    prefix: &[u8],
    page_len: usize,
    mut each: impl FnMut(&Key, &[u8]) -> Result<()>,
) -> Result<()> {
    let mut pages = Pages::new(snapshot, prefix, page_len);
    while let Some(page) = pages.next().await? {
        for (key, value) in &page {
            each(key, value)?;
        }
    }
    Ok(())
}

/// Walks over all cells that have a value, of every state.
pub(crate) struct Cursor<'a> {
    pages: Pages<'a>,
    page: std::vec::IntoIter<Entry>,
}

impl<'a> Cursor<'a> {
    pub fn new(snapshot: &'a dyn Snapshot) -> Self {
        Self { pages: Pages::new(snapshot, &[], PAGE_LEN), page: Vec::new().into_iter() }
    }

    pub async fn next(&mut self) -> Result<Option<(Key, Versioned)>> {
        loop {
            for (key, stored) in self.page.by_ref() {
                if StateId::JOURNAL.owns(&key) {
                    continue;
                }
                if let Cell { txid, value: Some(value), .. } = Cell::decode(&stored)? {
                    return Ok(Some((key, Versioned { txid, value })));
                }
            }
            let Some(page) = self.pages.next().await? else { return Ok(None) };
            self.page = page.into_iter();
        }
    }
}
