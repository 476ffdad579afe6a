//! Deletes the cells of states that were reset, a page a batch. Nothing reads them meanwhile: no state has their id.

use crate::{
    base::Result,
    runtime::Batch,
    state::{Checkpoint, Key, StateId},
};

/// The keys are read this many at a time, since one cell may be large.
const STEP: usize = 32;

pub(super) struct Sweeper {
    /// As of the batch in hand.
    pub dropped: Vec<StateId>,
    /// The last key of the first state that was looked at.
    after: Option<Key>,
    page_bytes: usize,
}

impl Sweeper {
    /// `memory` is the batches' share.
    pub fn new(last: &Checkpoint, memory: usize) -> Self {
        Self { dropped: last.dropped.clone(), after: None, page_bytes: memory / 32 }
    }

    /// The batch before must have been written.
    pub async fn sweep(&mut self, batch: &Batch) -> Result<()> {
        let Some(state) = self.dropped.first() else { return Ok(()) };
        let (snapshot, prefix) = (batch.cells.before().await?, state.key(&[]));
        let (mut keys, mut bytes) = (Vec::new(), 0);
        while keys.len() < batch.page_len && bytes < self.page_bytes {
            let page = snapshot.scan(&prefix, self.after.as_deref(), STEP.min(batch.page_len)).await?;
            if page.is_empty() {
                self.after = None;
                self.dropped.remove(0);
                break;
            }
            for (key, value) in page {
                if bytes < self.page_bytes {
                    bytes += 4 * size_of::<Key>() + key.len() + value.len();
                    keys.push(self.after.insert(key).clone());
                }
            }
        }
        batch.cells.delete(keys).await.map_err(|error| error.in_step("deleting a state that was reset"))
    }
}
