//! Lists the versions in a table's history, for an audit.

use super::{
    history::{HistoryPlan, HistoryState, Validity, Versions},
    stored_row::RowCodec,
};
use crate::{
    base::Result,
    data::{Chunk, ChunkBuilder, Fields, Type, Value},
    runtime::{Batch, InnerScan, RowScan, Timelines, Wanted},
    state::{Key, Manifest, RangePages, key},
};
use async_trait::async_trait;
use std::sync::Arc;

/// So many keys are read at a time, and then so many of their rows.
const KEYS_AT_ONCE: usize = 256;
const ROWS_AT_ONCE: usize = 256;

struct VersionScan {
    plan: Arc<HistoryPlan>,
    fields: Fields,
    history: HistoryState,
    codec: RowCodec,
    pages: RangePages,
    /// Versions that had ended by this time are left out.
    reach: i64,
    /// The versions whose rows have yet to be read.
    pending: Vec<(Key, Validity)>,
}

/// Its rows have the table's fields, the version's time, and whether it is a delete. A version is kept for `kept`
/// microseconds after it ends.
pub(super) fn history_scan(plan: &Arc<HistoryPlan>, kept: i64) -> InnerScan {
    let fields = plan.columns.fields.with_own([("since", Type::Timestamp), ("deleted", Type::Bool)]);
    let since = plan.columns.fields.len();
    let plan = plan.clone();
    InnerScan {
        fields: fields.clone(),
        key: (0..plan.columns.key.len()).chain([since]).collect(),
        start: Arc::new(move |manifest, wanted, watermark| {
            Ok(Box::new(VersionScan::new(&plan, &fields, manifest, wanted, watermark.saturating_sub(kept))?))
        }),
    }
}

impl VersionScan {
    fn new(plan: &Arc<HistoryPlan>, fields: &Fields, manifest: &Manifest, wanted: Wanted, reach: i64) -> Result<Self> {
        let history = HistoryState::open(&plan.table, manifest)?;
        Ok(Self {
            plan: plan.clone(),
            fields: fields.clone(),
            codec: RowCodec::new(&plan.columns, &manifest.state(&plan.table.name)?.shape)?,
            pages: RangePages::new(history.versions.prefix(), wanted.keys),
            history,
            reach,
            pending: Vec::new(),
        })
    }

    /// Lists the versions of some more keys. Gives `false` at the end.
    async fn list_more(&mut self, batch: &Batch) -> Result<bool> {
        let Some(page) = self.pages.next(&*batch.cells.before().await?, KEYS_AT_ONCE).await? else { return Ok(false) };
        let timelines = &self.history.versions;
        let keys = timelines.keys_among(&page, &self.plan.columns.key)?;
        let mut stored = Timelines::new(timelines.look_up(&keys, &batch.cells).await?, batch).await?;
        stored.want_of_all(&[], i64::MIN..=i64::MAX);
        for (key, versions) in keys.keys().zip(stored.read_all::<Versions>(batch).await?) {
            let validities = versions.validities(self.history.ttl).filter(|validity| validity.until > self.reach);
            self.pending.extend(validities.map(|validity| (key.into(), validity)));
        }
        Ok(true)
    }
}

#[async_trait]
impl RowScan for VersionScan {
    async fn next(&mut self, batch: &Batch) -> Result<Option<Chunk>> {
        if self.pending.is_empty() && !self.list_more(batch).await? {
            return Ok(None);
        }
        let versions = self.pending.split_off(self.pending.len().saturating_sub(ROWS_AT_ONCE));
        let row_cells = versions.iter().map(|(key, validity)| self.history.row_cell(key, validity.since));
        let cells = batch.cells.look_up(row_cells.collect()).await?;
        let mut rows = ChunkBuilder::new(&self.fields, versions.len());
        for (index, (key, validity)) in versions.iter().enumerate() {
            let mut row = Vec::new();
            match cells.value(index) {
                Some(stored) => row = self.codec.read(key, stored)?,
                None => key::decode_row(key, &self.plan.columns.key, &mut row)?,
            }
            row.resize(self.plan.columns.fields.len(), Value::Null);
            row.extend([Value::Timestamp(validity.since), validity.is_delete.into()]);
            rows.push(&row)?;
        }
        rows.finish().map(Some)
    }
}
