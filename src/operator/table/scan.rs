//! `state_scan`: pairs each row with all the rows of a state that belong to its partition.

use crate::{
    base::{HeldMemory, Result},
    data::{Arena, Chunk, ChunkBuilder},
    logical::{Context, Derived, Lowering, Operation, StateUse},
    runtime::{Access, Operator, Output, SpillingValues, StateDef, Task, Wait, has_spilled, is_piece},
    state::{Key, key},
    topology::{Stream, TridentState},
};
use async_trait::async_trait;
use std::sync::Arc;

impl Stream {
    /// Appends to each row every row of a state whose key hashes to its partition. After [`Self::broadcast`], that is
    /// each row of the state once.
    pub fn state_scan(&self, state: &TridentState) -> Self {
        self.scan_by_name(&state.name)
    }

    pub(crate) fn scan_by_name(&self, state: &str) -> Self {
        self.step(ScanNode { state: state.to_owned() })
    }
}

struct ScanNode {
    state: String,
}

impl Operation for ScanNode {
    fn name(&self) -> &'static str {
        "state_scan"
    }

    fn arguments(&self) -> String {
        self.state.clone()
    }

    fn state(&self) -> Option<StateUse<'_>> {
        Some(StateUse::Reads(&self.state))
    }

    fn derive(&self, context: &Context<'_>) -> Result<Derived> {
        let schema = context.catalog.schema(&self.state)?;
        Ok(context.input().appending(schema.fields.iter().cloned())?.multiplied().per_batch(context.label).into())
    }

    fn lower(&self, _context: &Context<'_>, lowering: &mut Lowering<'_>) -> Result<()> {
        let name = self.state.clone();
        lowering.step(Access::reading(&self.state, Wait::Written), move |batch| {
            Ok(StateScan { state: batch.state(&name)?, input: Vec::new(), held: HeldMemory::new(&batch.memory) })
        });
        Ok(())
    }
}

struct StateScan {
    state: Arc<StateDef>,
    input: Vec<Chunk>,
    held: HeldMemory,
}

impl StateScan {
    /// The partition's rows in the page that follows a cell, and the cell that the next page follows, if there is one.
    async fn own_rows(&self, after: Option<&[u8]>, task: &Task) -> Result<(Chunk, Option<Key>)> {
        let mut reader = self.state.reader(&task.batch.manifest)?;
        let mut rows = ChunkBuilder::new(&self.state.fields, 0);
        let page = task.batch.cells.scan(&reader.cells.prefix(), after).await?;
        let mut held = HeldMemory::new(&task.batch.memory);
        for (cell, stored) in page.values {
            if is_piece(&stored) || key::route(reader.cells.key_of(&cell), task.partitions) != task.partition {
                continue;
            }
            let mut stored = &stored[..];
            let whole;
            if has_spilled(stored) {
                let cells = task.batch.cells.look_up(Arena::from_iter([&cell])).await?;
                whole = SpillingValues::new(cells, &task.batch.cells).await?.cells;
                stored = whole.value(0).unwrap_or_default();
            }
            for _ in 0..reader.copies(stored)? {
                rows.push(&reader.read(&cell, stored)?)?;
                held.add(cell.len() + stored.len())?;
            }
        }
        Ok((rows.finish()?, page.last))
    }
}

#[async_trait]
impl Operator for StateScan {
    fn push(&mut self, chunk: Chunk, _out: &mut Output<'_>) -> Result<()> {
        self.held.add(chunk.memory())?;
        self.input.push(chunk);
        Ok(())
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        if self.input.is_empty() {
            return Ok(());
        }
        let has_many_rows = self.input.iter().map(Chunk::len).sum::<usize>() > 1;
        let mut room = if has_many_rows { out.task.batch.memory.limit() / 4 / out.task.partitions } else { 0 };
        // The pages that fit are read once. Each row reads the further ones again, so a state of any size will do.
        let mut kept = Vec::new();
        let mut last_kept = None;
        loop {
            let (rows, last) = self.own_rows(last_kept.as_deref(), out.task).await?;
            self.held.add(rows.memory())?;
            room = room.saturating_sub(rows.memory());
            kept.push(rows);
            last_kept = last;
            if room == 0 || last_kept.is_none() {
                break;
            }
        }
        for chunk in &self.input {
            for row in 0..chunk.len() as u32 {
                for stored in &kept {
                    out.emit_appended(chunk, stored.clone(), &vec![row; stored.len()])?;
                }
                let mut after = last_kept.clone();
                while let Some(cell) = after {
                    let (stored, last) = self.own_rows(Some(&cell), out.task).await?;
                    let parents = vec![row; stored.len()];
                    out.emit_appended(chunk, stored, &parents)?;
                    after = last;
                }
            }
        }
        Ok(())
    }
}
