//! Walks over all committed cells of a store, in key order.

use super::{Cell, Entry, Key, Snapshot, Stamped, StateId};
use crate::data::Result;

const PAGE_LEN: usize = 1024;

pub(crate) struct Cursor<'a> {
    snapshot: &'a dyn Snapshot,
    page: std::vec::IntoIter<Entry>,
    last: Option<Key>,
}

impl<'a> Cursor<'a> {
    pub fn new(snapshot: &'a dyn Snapshot) -> Self {
        Self { snapshot, page: Vec::new().into_iter(), last: None }
    }

    pub async fn next(&mut self) -> Result<Option<(Key, Stamped)>> {
        loop {
            for (key, stored) in self.page.by_ref().filter(|(key, _)| !StateId::JOURNAL.owns(key)) {
                if let Cell { txid, value: Some(value), .. } = Cell::decode(&stored)? {
                    return Ok(Some((key, Stamped { txid, value })));
                }
            }
            let page = self.snapshot.scan(&[], self.last.as_deref(), PAGE_LEN).await?;
            let Some((last, _)) = page.last() else { return Ok(None) };
            (self.last, self.page) = (Some(last.clone()), page.into_iter());
        }
    }
}
