//! `emit: final`: emits nothing until finite input has ended, and then the whole state, a page for each batch.

use crate::{
    base::{Error, Result},
    data::{CHUNK_ROWS, Chunk, ChunkBuilder, Fields},
    logical::{ChangeKind, Context, Derived, Digest, Lowering, Meaning, Operation},
    runtime::{Access, Operator, Output, RowReader, Wait},
    state::{Cell, Key},
    topology::{Stream, TridentState},
};
use async_trait::async_trait;

impl TridentState {
    /// Nothing until finite input has ended, and then a row for every key, in key order.
    pub fn final_values_stream(&self) -> Stream {
        self.new_values_stream().continue_step(FinalValuesNode { state: self.name.clone() })
    }
}

/// Its input is the stream of the state's new values, so that it runs after the state's writer.
struct FinalValuesNode {
    state: String,
}

impl Operation for FinalValuesNode {
    fn name(&self) -> &'static str {
        "final"
    }

    fn arguments(&self) -> String {
        self.state.clone()
    }

    fn derive(&self, context: &Context<'_>) -> Result<Derived> {
        let new_values = context.input();
        if !new_values.is_finite {
            let message = "`emit: final` waits for the end of its input, and a Kafka spout has none. Remove it";
            return Err(Error::invalid(message).about("final"));
        }
        let mut output = new_values.losing_time(context.label).partitioned_by(&Fields::default());
        output.changes = ChangeKind::Appends;
        // The last values are the same wherever batches ended, if the rows that made them are.
        if let Some(written) = context.catalog.written(&self.state) {
            output.depends_on_batches = written.input.depends_on_batches.clone();
        }
        Ok(output.into())
    }

    fn meaning(&self, _context: &Context<'_>, inputs: &[&Meaning]) -> Result<Meaning> {
        Ok(inputs[0].clone().choosing_by(Digest::of(self.name())))
    }

    fn lower(&self, _context: &Context<'_>, lowering: &mut Lowering<'_>) -> Result<()> {
        lowering.close_at_end(&self.state);
        let name = self.state.clone();
        let access = Access { waits: Wait::Written, has_own_timing: true, ..Access::default() };
        lowering.step(access, move |batch| {
            let state = batch.state(&name)?;
            Ok(EmitFinal { reader: state.reader(&batch.manifest)?, fields: state.fields.clone() })
        });
        Ok(())
    }
}

struct EmitFinal {
    reader: RowReader,
    fields: Fields,
}

#[async_trait]
impl Operator for EmitFinal {
    fn push(&mut self, _new_values: Chunk, _out: &mut Output<'_>) -> Result<()> {
        Ok(())
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let batch = out.task.batch.clone();
        let Some(page) = &batch.stream().final_page else { return Ok(()) };
        if page.state != self.reader.cells.id() || out.task.partition != 0 {
            return Ok(());
        }
        // Such a batch has no input, so it changes no cell of this state.
        let snapshot = batch.cells.before().await?;
        let prefix = self.reader.cells.prefix();
        let mut cursor = page.after.as_deref().map(Key::from_slice);
        let mut left = batch.stream().page_len;
        while left > 0 {
            let entries = snapshot.scan(&prefix, cursor.as_deref(), left.min(CHUNK_ROWS)).await?;
            let Some((last, _)) = entries.last() else { return Ok(()) };
            let mut rows = ChunkBuilder::new(&self.fields, entries.len());
            for (key, stored) in &entries {
                if let Some(value) = Cell::decode(stored)?.value
                    && let Some((row, _)) = self.reader.read_scanned(&*snapshot, key, value).await?
                {
                    rows.push(&row)?;
                }
            }
            out.emit(rows.finish()?)?;
            cursor = Some(last.clone());
            left -= entries.len();
        }
        out.task.effects.final_cursor = cursor;
        Ok(())
    }
}
