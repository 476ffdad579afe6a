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
        // A small state is read once. Of a large one, each row reads the further pages again, so that none is held.
        let first_page = self.own_rows(None, out.task).await?;
        self.held.add(first_page.0.memory())?;
        for chunk in &self.input {
            for row in 0..chunk.len() as u32 {
                let (mut stored, mut last) = first_page.clone();
                loop {
                    let parents = vec![row; stored.len()];
                    out.emit_appended(chunk, stored, &parents)?;
                    let Some(after) = last else { break };
                    (stored, last) = self.own_rows(Some(&after), out.task).await?;
                }
            }
        }
        Ok(())
    }
}
