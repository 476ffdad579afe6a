//! Lists the rows that wait in an interval join, for an audit. Each is a joined row that lacks its other side.

use super::{
    index::{IndexEntry, JoinIndex},
    interval::{IntervalJoinPlan, row_cell},
};
use crate::{
    base::Result,
    data::{Chunk, ChunkBuilder, Fields, Type, Value},
    runtime::{Batch, InnerScan, RowScan, Timelines, ValueCells},
    state::{Key, RangePages, Reader, key},
};
use async_trait::async_trait;
use std::sync::Arc;

/// So many keys are read at a time, and then so many of their rows.
const KEYS_AT_ONCE: usize = 256;
const ROWS_AT_ONCE: usize = 256;

const SIDES: [&str; 2] = ["left", "right"];

struct WaitingRows {
    plan: Arc<IntervalJoinPlan>,
    fields: Fields,
    indexes: ValueCells,
    pages: RangePages,
    /// The rows whose fields have yet to be read.
    pending: Vec<WaitingRow>,
}

struct WaitingRow {
    key: Key,
    side: usize,
    entry: IndexEntry,
}

pub(super) fn waiting_scan(plan: &Arc<IntervalJoinPlan>) -> InnerScan {
    let own = [("side", Type::String), ("time", Type::Timestamp), ("matched", Type::Bool)];
    let fields = plan.join.output.with_own(own);
    let plan = plan.clone();
    InnerScan {
        fields: fields.clone(),
        key: (0..fields.len()).collect(),
        start: Arc::new(move |manifest, wanted, _| {
            let indexes = plan.indexes.open(manifest)?;
            let pages = RangePages::new(indexes.prefix(), wanted.keys);
            Ok(Box::new(WaitingRows {
                plan: plan.clone(),
                fields: fields.clone(),
                indexes,
                pages,
                pending: Vec::new(),
            }))
        }),
    }
}

impl WaitingRows {
    /// Lists the rows of some more keys. Gives `false` at the end.
    async fn list_more(&mut self, batch: &Batch) -> Result<bool> {
        let Some(page) = self.pages.next(&*batch.cells.before().await?, KEYS_AT_ONCE).await? else { return Ok(false) };
        let keys = self.indexes.keys_among(&page, &self.plan.state.key)?;
        let mut stored = Timelines::new(self.indexes.look_up(&keys, &batch.cells).await?, batch).await?;
        for side in 0..SIDES.len() {
            stored.want_of_all(&[side as u8], i64::MIN..=i64::MAX);
        }
        for (key, index) in keys.keys().zip(stored.read_all::<JoinIndex>(batch).await?) {
            for (side, entries) in index.sides.into_iter().enumerate() {
                self.pending.extend(entries.into_iter().map(|entry| WaitingRow { key: key.into(), side, entry }));
            }
        }
        Ok(true)
    }
}

#[async_trait]
impl RowScan for WaitingRows {
    async fn next(&mut self, batch: &Batch) -> Result<Option<Chunk>> {
        if self.pending.is_empty() && !self.list_more(batch).await? {
            return Ok(None);
        }
        let waiting = self.pending.split_off(self.pending.len().saturating_sub(ROWS_AT_ONCE));
        let map = self.plan.rows.open(&batch.manifest)?;
        let row_cells = waiting.iter().map(|row| row_cell(map, &row.key, row.entry.serial));
        let cells = batch.cells.look_up(row_cells.collect()).await?;
        let stored_fields = self.plan.stored_fields();
        let mut rows = ChunkBuilder::new(&self.fields, waiting.len());
        for (index, WaitingRow { key, side, entry }) in waiting.iter().enumerate() {
            let stored = entry.inline.as_deref().or(cells.value(index)).ok_or_else(Reader::damaged)?;
            let mut row = Vec::new();
            key::decode_row(key, &self.plan.state.key, &mut row)?;
            for (other, fields) in stored_fields.iter().enumerate() {
                if other == *side {
                    key::decode_row(stored, fields, &mut row)?;
                } else {
                    row.resize(row.len() + fields.len(), Value::Null);
                }
            }
            row.extend([SIDES[*side].into(), Value::Timestamp(entry.time), entry.is_matched.into()]);
            rows.push(&row)?;
        }
        rows.finish().map(Some)
    }
}
