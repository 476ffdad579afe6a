//! Stores and emits the last row of each of a table's keys.

use super::stored_row::{RowCodec, TableColumns};
use crate::{
    base::Result,
    data::Chunk,
    logical::Lowering,
    runtime::{
        Expiry, GroupStamps, GroupedChunk, KeyedInput, KeyspaceId, Layout, MakeDecoder, Operator, Output, RowEmitter,
        StateDef, TtlSegments, ValueDecoder, ValueState,
    },
    state::key,
};
use async_trait::async_trait;
use std::sync::Arc;

/// The kinds that format 1 records for a table. They must never be reworded.
const KIND: &str = "a table";
const KIND_WITH_HISTORY: &str = "a table with history";

/// The cells that have a table's last rows.
pub(super) struct TableRows {
    pub cells: ValueState,
    columns: TableColumns,
}

impl TableRows {
    /// Begins to declare a table's state.
    pub fn declare(name: &str, has_history: bool, columns: TableColumns) -> (StateDef, Self) {
        let kind = if has_history { KIND_WITH_HISTORY } else { KIND };
        let mut state = StateDef::new(name, columns.key.clone(), kind.to_owned(), columns.parts());
        let cells = state.value(KeyspaceId::OWN, Layout::PLAIN);
        state.show_rows(&cells, columns.fields.clone(), Some(row_decoder(&columns)));
        (state, Self { cells, columns })
    }

    pub fn add_writer(self, state: Arc<StateDef>, lowering: &mut Lowering<'_>) {
        let plan = Arc::new(TablePlan { state: state.clone(), rows: self.cells, columns: self.columns });
        lowering.writer(&state, move |batch| Ok(TableWriter { plan: plan.clone(), input: KeyedInput::new(batch) }));
    }
}

fn row_decoder(columns: &TableColumns) -> MakeDecoder {
    let columns = columns.clone();
    Arc::new(move |shape| Ok(Box::new(RowCodec::new(&columns, shape)?)))
}

struct TablePlan {
    state: Arc<StateDef>,
    rows: ValueState,
    columns: TableColumns,
}

/// Stores and emits the last row of each key, and of each segment that a key has within the batch.
struct TableWriter {
    plan: Arc<TablePlan>,
    input: KeyedInput,
}

#[derive(Clone, Copy)]
struct RowPlace {
    chunk: usize,
    row: usize,
}

/// For each segment, its last row and its latest stamp.
fn last_rows(chunks: &[GroupedChunk], segments: &TtlSegments) -> (Vec<Option<RowPlace>>, GroupStamps) {
    let mut last = vec![None; segments.len()];
    let mut stamps = GroupStamps::default();
    for (index, GroupedChunk { chunk, groups }) in chunks.iter().enumerate() {
        stamps.add(chunk, groups);
        for (row, &segment) in groups.iter().enumerate() {
            last[segment as usize] = Some(RowPlace { chunk: index, row });
        }
    }
    (last, stamps)
}

#[async_trait]
impl Operator for TableWriter {
    fn push(&mut self, chunk: Chunk, _out: &mut Output<'_>) -> Result<()> {
        let key = &self.plan.columns.key;
        self.input.push(chunk, key, &(0..key.len()).collect::<Vec<_>>())
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let batch = out.task.batch.clone();
        let TablePlan { state, rows, columns } = &*self.plan;
        let KeyedInput { keys, chunks, .. } = &mut self.input;
        let (expiry, segments) = Expiry::load(state, keys, chunks, out.task).await?;
        segments.assign(chunks)?;
        let mut cells = rows.open(&batch.manifest)?.load(keys, &batch.cells).await?;
        let (last_rows, stamps) = last_rows(chunks, &segments);

        let views: Vec<_> = chunks.iter().map(|input| input.chunk.views(&columns.fields)).collect();
        let mut codec = RowCodec::new(columns, &batch.manifest.state(&state.name)?.shape)?;
        let mut emitter = RowEmitter::new(&columns.fields);
        let mut values = Vec::new();
        let mut stored = Vec::new();
        for (group, key) in keys.keys().enumerate() {
            let mut last = None;
            for segment in segments.of(group) {
                let Some(place) = last_rows[segment] else { continue };
                stored.clear();
                codec.encode(&views[place.chunk], place.row, &mut stored);
                // The row is read back from its bytes, so that it comes out just as a lookup will give it.
                values.clear();
                key::decode_row(key, &columns.key, &mut values)?;
                codec.decode(&stored, &mut values)?;
                emitter.push(&values, stamps.get(segment), out)?;
                last = Some(place);
            }
            let is_deleted = last.is_some_and(|place| columns.is_delete(&chunks[place.chunk].chunk, place.row));
            if is_deleted || expiry.has_expired(group) {
                state.set(&mut cells, group, key, None)?;
            } else if last.is_some() {
                state.set(&mut cells, group, key, Some(&stored))?;
            }
        }
        expiry.store(state, keys, &cells, out.task)?;
        batch.cells.store(cells)?;
        emitter.flush(out)
    }
}
