//! Deletes the cells of states that were reset, a page a batch.
//!
//! Nothing reads those cells meanwhile, since state ids are never reused.

use crate::{
    base::Result,
    runtime::Batch,
    state::{Checkpoint, Key, StateId},
};

/// Cells are read only this many at a time, since one may be large.
const SCAN_CELLS: usize = 32;

pub(super) struct Sweeper {
    /// The states that still have cells after the batch in hand. The first is being swept.
    pub dropped: Vec<StateId>,
    /// The last key that was deleted of that state.
    after: Option<Key>,
    /// How much memory a batch may spend on sweeping.
    page_bytes: usize,
}

impl Sweeper {
    /// `memory` is what all pending batches may hold.
    pub fn new(last: &Checkpoint, memory: usize) -> Self {
        Self { dropped: last.dropped.clone(), after: None, page_bytes: memory / 32 }
    }

    /// Makes the batch delete the next page of cells. The batch before it must have been written.
    pub async fn sweep(&mut self, batch: &Batch) -> Result<()> {
        let Some(state) = self.dropped.first() else { return Ok(()) };
        let snapshot = batch.cells.before().await?;
        let prefix = state.key(&[]);
        let mut keys = Vec::new();
        let mut bytes = 0;
        while keys.len() < batch.stream().page_len && bytes < self.page_bytes {
            let page = snapshot.scan(&prefix, self.after.as_deref(), SCAN_CELLS.min(batch.stream().page_len)).await?;
            if page.is_empty() {
                self.after = None;
                self.dropped.remove(0);
                break;
            }
            for (key, value) in page {
                if bytes < self.page_bytes {
                    bytes += 4 * size_of::<Key>() + key.len() + value.len();
                    self.after = Some(key.clone());
                    keys.push(key);
                }
            }
        }
        batch
            .cells
            .delete(keys.iter().collect())
            .await
            .map_err(|error| error.in_step("deleting a state that was reset"))
    }
}
