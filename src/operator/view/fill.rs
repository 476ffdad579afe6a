//! Gives a new view the rows that a table or another view has stored, a page for each batch, while their changes go on.
//!
//! A fill goes through the state in the order of its cells. A batch reads its page as the batch before left it, and then
//! passes on the changes of all rows up to the end of that page. It drops those of later rows, which a later page will have.
//!
//! Rows that restate their key do no harm if they come twice, but must never come stale. So their page is read as the batch
//! itself leaves it, and all of them are passed on.

use super::emitter::ChangeEmitter;
use crate::{
    base::{HeldMemory, Result, planted},
    data::{CHUNK_ROWS, Chunk, Fields},
    runtime::{Batch, Operator, Output, RowReader, SpillingValues, StateDef, is_piece},
    state::{Cell, Entry, Key, Snapshot, key},
};
use async_trait::async_trait;
use std::sync::Arc;

pub(super) struct FillPlan {
    /// Its name in the checkpoint.
    pub name: String,
    pub state: String,
    /// The input's fields. The state has the same, with its key first.
    pub fields: Fields,
    /// The input's rows have no weights, and each replaces that of its key.
    pub restates: bool,
}

pub(super) struct Fill {
    plan: Arc<FillPlan>,
    /// The last cell that an earlier batch has read. `None` once the fill has ended.
    cursor: Option<Key>,
    changes: Vec<Chunk>,
    held: HeldMemory,
}

fn cursor_of(fill: &str, batch: &Batch) -> Option<Key> {
    batch.stream().fills.lock().get(fill).map(|cell| Key::from_slice(cell))
}

impl Fill {
    pub fn new(plan: &Arc<FillPlan>, batch: &Batch) -> Self {
        let cursor = cursor_of(&plan.name, batch);
        Self { plan: plan.clone(), cursor, changes: Vec::new(), held: HeldMemory::new(&batch.memory) }
    }

    /// Emits this partition's share of the next page. Gives the page's last cell, or `None` if the state ends in it.
    ///
    /// Every partition goes through the whole page, so that all know where it ends.
    async fn emit_page(&self, state: &StateDef, mut cursor: Key, out: &mut Output<'_>) -> Result<Option<Key>> {
        let batch = out.task.batch.clone();
        let mut reader = state.reader(&batch.manifest)?;
        let (_, columns) = state.fields.select(&Vec::from_iter(self.plan.fields.names().map(str::to_owned)))?;
        let snapshot = batch.cells.before().await?;
        let prefix = reader.cells.prefix();
        let mut left = batch.stream().page_len;
        while left > 0 {
            let after = if cursor.is_empty() { None } else { Some(&cursor[..]) };
            let mut entries = snapshot.scan(&prefix, after, left.min(CHUNK_ROWS)).await?;
            let Some((last, _)) = entries.last() else { return Ok(None) };
            cursor = last.clone();
            left -= entries.len();
            entries
                .retain(|(cell, _)| key::route(reader.cells.key_of(cell), out.task.partitions) == out.task.partition);
            let mut rows = ChangeEmitter::new(&state.fields);
            if self.plan.restates {
                read_as_changed(&entries, &mut reader, &batch, &mut rows).await?;
            } else {
                read_as_stored(&entries, &mut reader, &*snapshot, &mut rows).await?;
            }
            let rows = rows.take()?.select(&columns);
            out.emit(if self.plan.restates { rows.split_off_weights().0 } else { rows })?;
        }
        Ok(Some(cursor))
    }

    /// The changes of the rows whose cells are not after `last`.
    fn up_to(&self, last: &[u8], changes: Chunk, state: &StateDef, batch: &Batch) -> Result<Chunk> {
        let cells = state.reader(&batch.manifest)?.cells;
        let (_, key_columns) = self.plan.fields.select(&Vec::from_iter(state.key.names().map(str::to_owned)))?;
        let keys = changes.select(&key_columns);
        let columns = keys.views(&state.key);
        let mut encoded = Vec::new();
        let mut are_read = Vec::new();
        for row in 0..changes.len() {
            encoded.clear();
            key::encode_row(&mut encoded, &columns, row);
            are_read.push(cells.cell(&encoded[..])[..] <= *last || planted!(FillPassesAll));
        }
        changes.filter(&are_read.into())
    }
}

async fn read_as_stored(
    entries: &[Entry],
    reader: &mut RowReader,
    snapshot: &dyn Snapshot,
    rows: &mut ChangeEmitter,
) -> Result<()> {
    for (cell, stored) in entries {
        if let Some(value) = Cell::decode(stored)?.value
            && let Some((row, copies)) = reader.read_scanned(snapshot, cell, value).await?
        {
            rows.push(&row, copies as i64)?;
        }
    }
    Ok(())
}

async fn read_as_changed(
    entries: &[Entry],
    reader: &mut RowReader,
    batch: &Batch,
    rows: &mut ChangeEmitter,
) -> Result<()> {
    let cells = SpillingValues::new(batch.cells.load_scanned(entries)?, &batch.cells).await?.cells;
    for index in 0..cells.len() {
        if let Some(value) = cells.value(index)
            && !is_piece(value)
        {
            rows.push(&reader.read(cells.key(index), value)?, 1)?;
        }
    }
    Ok(())
}

#[async_trait]
impl Operator for Fill {
    fn push(&mut self, changes: Chunk, out: &mut Output<'_>) -> Result<()> {
        if self.cursor.is_none() || self.plan.restates {
            return out.emit(changes);
        }
        self.held.add(changes.memory())?;
        self.changes.push(changes);
        Ok(())
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let Some(cursor) = self.cursor.take() else { return Ok(()) };
        let batch = out.task.batch.clone();
        let state = batch.state(&self.plan.state)?;
        let last = self.emit_page(&state, cursor, out).await?;
        for mut changes in std::mem::take(&mut self.changes) {
            if let Some(last) = &last {
                changes = self.up_to(last, changes, &state, &batch)?;
            }
            out.emit(changes)?;
        }
        out.task.effects.fills.insert(self.plan.name.clone(), last);
        Ok(())
    }
}

/// Gives a new view, once, the row of no columns that a `SELECT` with no `FROM` reads.
#[derive(Clone)]
pub(super) struct FirstRow {
    /// The name of its fill.
    pub name: String,
}

#[async_trait]
impl Operator for FirstRow {
    fn push(&mut self, _chunk: Chunk, _out: &mut Output<'_>) -> Result<()> {
        unreachable!("it has no input")
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        if out.task.partition > 0 || cursor_of(&self.name, &out.task.batch).is_none() {
            return Ok(());
        }
        out.task.effects.fills.insert(self.name.clone(), None);
        out.emit(Chunk::new(Vec::new(), 1))
    }
}
