//! The cells that hold the pages of [paged maps](super::paged_map).

use super::{
    paged_map::PageChange,
    spill::{Spill, SpillingValues},
};
use crate::{
    base::Result,
    data::Arena,
    state::{BatchCells, Key},
};

/// The start of a cell that holds a map's root. Every compact value starts with a number, and no number is this long.
pub(super) const PAGED: [u8; 19] = [0xFE; 19];

/// The number follows the key's fields, so a page is on the same shard as its root. No piece's number starts with `FF`.
pub(super) fn page_key(root: &[u8], number: u64) -> Key {
    [root, &[0xFF], &number.to_be_bytes()].concat().into()
}

/// The pages that a step has changed.
#[derive(Default)]
pub(super) struct ChangedPages {
    keys: Arena,
    /// One for each key, which is absent for a delete.
    pages: Arena,
}

impl ChangedPages {
    /// `root` is the key of the cell that holds their map's root.
    pub fn add(&mut self, root: &[u8], changes: Vec<PageChange>) {
        for (number, page) in changes {
            self.keys.push(Some(&page_key(root, number)));
            self.pages.push(page.as_deref());
        }
    }

    /// Makes them part of the batch.
    pub async fn store(self, batch: &BatchCells) -> Result<()> {
        if self.keys.len() == 0 {
            return Ok(());
        }
        // One entry may be of any size, as a session that has bridged very many others is.
        let mut cells = SpillingValues::new(batch.load(self.keys).await?, batch).await?;
        for index in 0..self.pages.len() {
            cells.set(index, self.pages.get(index), Spill::Early)?;
        }
        cells.store(batch).await
    }
}
