//! Reads any amount of a snapshot, holding only a page at a time.

use super::{
    cell::{Bytes, Cell, Versioned},
    key::{Key, StateId},
    store::{Entry, Snapshot},
};
use crate::base::{Result, Txid};

const PAGE_LEN: usize = 1024;
/// The most keys that one lookup asks for. Each lookup may cost a switch to another thread.
const LOOKUP_LEN: usize = 4096;

/// Calls `each` with the index of every key and its stored bytes, if it has any, in the order of the keys.
pub(crate) async fn get_all(
    snapshot: &dyn Snapshot,
    keys: &[&[u8]],
    mut each: impl FnMut(usize, Option<&[u8]>) -> Result<()>,
) -> Result<()> {
    let mut done = 0;
    while done < keys.len() {
        let values = snapshot.get_many(&keys[done..keys.len().min(done + LOOKUP_LEN)]).await?;
        assert!(values.len() > 0, "a snapshot answers for at least one key");
        for index in 0..values.len() {
            each(done + index, values.get(index))?;
        }
        done += values.len();
    }
    Ok(())
}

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

/// A key that has a value, and the batch that wrote that.
#[derive(Debug, PartialEq)]
pub(crate) struct LiveCell {
    pub key: Key,
    pub txid: Txid,
    pub value: Bytes,
}

impl LiveCell {
    pub fn current(&self) -> Versioned<'_> {
        Versioned { txid: self.txid, value: &self.value }
    }
}

/// Walks over all cells that have a value, of every state.
pub(crate) struct Cursor<'a> {
    pages: Pages<'a>,
    page: std::vec::IntoIter<Entry>,
}

impl<'a> Cursor<'a> {
    pub fn new(snapshot: &'a dyn Snapshot) -> Self {
        let mut pages = Pages::new(snapshot, &[], PAGE_LEN);
        pages.after = Some(StateId::before_cells());
        Self { pages, page: Vec::new().into_iter() }
    }

    pub async fn next(&mut self) -> Result<Option<LiveCell>> {
        loop {
            for (key, stored) in self.page.by_ref() {
                if let Some(Versioned { txid, value }) = Cell::decode(&stored)?.current() {
                    return Ok(Some(LiveCell { key, txid, value: value.into() }));
                }
            }
            let Some(page) = self.pages.next().await? else { return Ok(None) };
            self.page = page.into_iter();
        }
    }
}
