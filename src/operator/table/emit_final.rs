//! `emit: final`: emits nothing until finite input has ended, then the whole state, a page a batch.

use crate::{
    base::Result,
    data::{CHUNK_ROWS, Chunk, ChunkBuilder},
    operator::aggregate::Totals,
    runtime::{Operator, Output},
    state::{Cell, Key, StateId},
};
use async_trait::async_trait;

pub(crate) struct EmitFinal(pub (StateId, Totals));

#[async_trait]
impl Operator for EmitFinal {
    fn push(&mut self, _new_values: Chunk, _out: &mut Output<'_>) -> Result<()> {
        Ok(())
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let (batch, (id, totals)) = (out.task.batch.clone(), &mut self.0);
        let Some(page) = batch.final_page.as_ref().filter(|page| page.state == *id && out.task.partition == 0) else {
            return Ok(());
        };
        // Such a batch has no input, so it changes no cell of this state.
        let snapshot = batch.cells.before().await?;
        let (mut cursor, mut left) = (page.after.as_deref().map(Key::from_slice), batch.page_len);
        while left > 0 {
            let entries = snapshot.scan(&id.key(&[]), cursor.as_deref(), left.min(CHUNK_ROWS)).await?;
            let Some((last, _)) = entries.last() else { return Ok(()) };
            let mut rows = ChunkBuilder::new(&totals.aggregation.fields, entries.len());
            for (key, stored) in &entries {
                if let Some(value) = Cell::decode(stored)?.value {
                    rows.push(&totals.read(key, &value)?)?;
                }
            }
            out.emit(rows.finish()?)?;
            (cursor, left) = (Some(last.clone()), left - entries.len());
        }
        out.task.effects.final_cursor = cursor;
        Ok(())
    }
}
