//! `state_scan`: pairs each row with all the rows of a state that belong to its partition.

use crate::{
    base::{HeldMemory, Result},
    data::{Arena, Chunk, ChunkBuilder},
    logical::{Context, Derived, Lowering, Operation, StateUse},
    runtime::{Access, Operator, Output, SpillingValues, StateDef, Task, Wait, has_spilled, is_piece},
    state::key,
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
    async fn own_rows(&self, task: &Task) -> Result<Chunk> {
        let mut reader = self.state.reader(&task.batch.manifest)?;
        let mut rows = ChunkBuilder::new(&self.state.fields, 0);
        for (cell, stored) in task.batch.cells.scan(&reader.cells.prefix()).await? {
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
            }
        }
        rows.finish()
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
        let stored = self.own_rows(out.task).await?;
        for chunk in &self.input {
            for row in 0..chunk.len() as u32 {
                out.emit_appended(chunk, stored.clone(), &vec![row; stored.len()])?;
            }
        }
        Ok(())
    }
}
