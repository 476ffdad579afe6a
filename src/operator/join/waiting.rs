//! Lists the rows that wait in an interval join, for an audit: each by its key, its side and its time.

use super::index::JoinIndex;
use crate::{
    base::Result,
    data::{Chunk, ChunkBuilder, Fields, Type, Value},
    runtime::{Batch, InnerScan, RowScan, StateDef, Timelines, ValueCells, ValueState},
    state::{RangePages, key},
};
use async_trait::async_trait;
use std::sync::Arc;

/// So many keys are read at a time. Each may have many rows.
const KEYS_AT_ONCE: usize = 256;

const SIDES: [&str; 2] = ["left", "right"];

struct WaitingRows {
    key: Fields,
    fields: Fields,
    indexes: ValueCells,
    pages: RangePages,
}

pub(super) fn waiting_scan(state: &StateDef, indexes: &ValueState) -> InnerScan {
    let fields = state.key.with_own([("side", Type::String), ("time", Type::Timestamp), ("matched", Type::Bool)]);
    let key = state.key.clone();
    let indexes = indexes.clone();
    InnerScan {
        fields: fields.clone(),
        key: (0..fields.len()).collect(),
        start: Arc::new(move |manifest, wanted, _| {
            let indexes = indexes.open(manifest)?;
            let pages = RangePages::new(indexes.prefix(), wanted.keys);
            Ok(Box::new(WaitingRows { key: key.clone(), fields: fields.clone(), indexes, pages }))
        }),
    }
}

#[async_trait]
impl RowScan for WaitingRows {
    async fn next(&mut self, batch: &Batch) -> Result<Option<Chunk>> {
        let Some(page) = self.pages.next(&*batch.cells.before().await?, KEYS_AT_ONCE).await? else { return Ok(None) };
        let keys = self.indexes.keys_among(&page, &self.key)?;
        let mut stored = Timelines::new(self.indexes.look_up(&keys, &batch.cells).await?, batch).await?;
        for side in 0..SIDES.len() {
            stored.want_of_all(&[side as u8], i64::MIN..=i64::MAX);
        }
        let mut rows = ChunkBuilder::new(&self.fields, keys.len());
        for (key, index) in keys.keys().zip(stored.read_all::<JoinIndex>(batch).await?) {
            let mut row = Vec::new();
            key::decode_row(key, &self.key, &mut row)?;
            for (side, entries) in SIDES.into_iter().zip(&index.sides) {
                for entry in entries {
                    row.truncate(self.key.len());
                    row.extend([side.into(), Value::Timestamp(entry.time), entry.is_matched.into()]);
                    rows.push(&row)?;
                }
            }
        }
        rows.finish().map(Some)
    }
}
