//! Deletes the cells of states that were reset, a page a batch.
//!
//! Nothing reads those cells meanwhile, since state ids are never reused.

use crate::{
    base::Result,
    runtime::Batch,
    state::{Checkpoint, Key, StateId},
};

pub(super) struct Purger {
    /// The states that still have cells after the batch in hand. The first is being purged.
    pub dropped: Vec<StateId>,
    /// The last key that was deleted of that state.
    after: Option<Key>,
    /// How much memory a batch may spend on purging.
    page_bytes: usize,
}

impl Purger {
    /// `memory` is what all pending batches may hold.
    pub fn new(last: &Checkpoint, memory: usize) -> Self {
        Self { dropped: last.dropped.clone(), after: None, page_bytes: memory / 32 }
    }

    /// Makes the batch delete the next page of cells. The batch before it must have been written.
    pub async fn purge(&mut self, batch: &Batch) -> Result<()> {
        let Some(state) = self.dropped.first() else { return Ok(()) };
        let snapshot = batch.cells.before().await?;
        let prefix = state.key(&[]);
        let mut cells_left = batch.stream().page_len;
        let mut bytes = 0;
        while cells_left > 0 && bytes < self.page_bytes {
            let mut page = snapshot.scan(&prefix, self.after.as_deref(), cells_left).await?;
            if page.is_empty() {
                self.after = None;
                self.dropped.remove(0);
                break;
            }
            let mut taken = 0;
            while taken < page.len() && bytes < self.page_bytes {
                let (key, value) = &page[taken];
                bytes += 4 * size_of::<Key>() + key.len() + value.len();
                taken += 1;
            }
            page.truncate(taken);
            cells_left -= page.len();
            self.after = page.last().map(|(key, _)| key.clone());
            batch.cells.delete_scanned(&page).map_err(|error| error.in_step("deleting a state that was reset"))?;
        }
        Ok(())
    }
}
