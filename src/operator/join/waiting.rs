//! Lists the rows that wait in an interval join, for an audit: each by its key, its side and its time.

use super::index::JoinIndex;
use crate::{
    base::Result,
    data::{Chunk, ChunkBuilder, Field, Fields, Type, Value},
    runtime::{Batch, RowScan, StartScan, StateDef, Timelines, ValueCells, ValueState},
    state::{RangePages, key},
};
use async_trait::async_trait;
use std::sync::Arc;

/// So many keys are read at a time. Each may have many rows.
const KEYS_AT_ONCE: usize = 256;

const SIDES: [&str; 2] = ["left", "right"];

pub(super) struct WaitingRows {
    key: Fields,
    indexes: ValueCells,
    pages: RangePages,
    columns: Vec<usize>,
}

impl WaitingRows {
    pub fn fields(key: &Fields) -> Fields {
        let own = [("$side", Type::String), ("$time", Type::Timestamp), ("$matched", Type::Bool)];
        key.with(own.map(|(name, ty)| Field::new(name, ty))).unwrap_or_else(|_| key.clone())
    }

    pub fn start(state: &StateDef, indexes: &ValueState) -> StartScan {
        let key = state.key.clone();
        let indexes = indexes.clone();
        Arc::new(move |manifest, wanted| {
            let indexes = indexes.open(manifest)?;
            let pages = RangePages::new(indexes.prefix(), wanted.keys);
            Ok(Box::new(Self { key: key.clone(), indexes, pages, columns: wanted.columns }))
        })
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
        let mut rows = ChunkBuilder::new(&Self::fields(&self.key), keys.len());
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
        Ok(Some(rows.finish()?.select(&self.columns)))
    }
}
