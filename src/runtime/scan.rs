//! Reads a state's rows for a query, a chunk at a time.

use super::{
    batch::Batch,
    spill::{has_spilled, is_piece, read_spilled},
    state::{RowReader, StateDef},
};
use crate::{
    base::Result,
    data::{CHUNK_ROWS, Chunk, ChunkBuilder, Fields, Value},
    state::{Cell, KeyRange, KeySet, Manifest, RangePages, Reader, key},
};
use async_trait::async_trait;
use std::sync::Arc;

/// The rows of one state, as one committed batch has left them.
#[async_trait]
pub(crate) trait RowScan: Send {
    /// The next rows, of which there may be none. `None` at the end. Each call's batch must read the same snapshot.
    async fn next(&mut self, batch: &Batch) -> Result<Option<Chunk>>;
}

pub(crate) type StartScan = Arc<dyn Fn(&Manifest, Wanted) -> Result<Box<dyn RowScan>> + Send + Sync>;

/// How to read rows that only an audit sees: a table's versions, or the rows that wait in a join.
#[derive(Clone)]
pub(crate) struct InnerScan {
    /// The scan gives them all, and its rows in no order.
    pub fields: Fields,
    /// The positions of the fields that tell a row from the others.
    pub key: Vec<usize>,
    pub start: StartInnerScan,
}

/// Its last argument is a watermark. What the state may have forgotten by then is left out.
type StartInnerScan = Arc<dyn Fn(&Manifest, Wanted, i64) -> Result<Box<dyn RowScan>> + Send + Sync>;

pub(super) fn scan_of_stored_rows(state: Arc<StateDef>) -> StartScan {
    Arc::new(move |manifest, wanted| Ok(Box::new(StoredRows::new(state.reader(manifest)?, &state.fields, wanted))))
}

/// What a query wants of a state.
#[derive(Clone)]
pub(crate) struct Wanted {
    pub keys: Arc<KeySet>,
    /// Positions among the state's fields.
    pub columns: Vec<usize>,
}

impl Wanted {
    /// Every row, with all these fields.
    pub fn all(fields: &Fields) -> Self {
        let keys = KeySet::Ranges(vec![KeyRange { prefix: Vec::new(), from: Vec::new(), to: None }]);
        Self { keys: Arc::new(keys), columns: (0..fields.len()).collect() }
    }
}

/// The rows of a state that has a cell for each, in the order of their keys.
struct StoredRows {
    reader: RowReader,
    pages: RangePages,
    columns: Vec<usize>,
    /// One for each of `columns`.
    fields: Fields,
    /// The values of the row in hand.
    values: Vec<Value<'static>>,
}

impl StoredRows {
    /// `fields` has all of the state's.
    fn new(reader: RowReader, fields: &Fields, Wanted { keys, columns }: Wanted) -> Self {
        Self {
            pages: RangePages::new(reader.cells.prefix(), keys),
            reader,
            fields: Fields::unnamed(columns.iter().map(|&column| fields[column].ty.clone())),
            columns,
            values: Vec::new(),
        }
    }

    /// Adds the row of a cell, unless it has none. Gives how many copies of it there are.
    fn add_row(&mut self, cell: &[u8], stored: &[u8], rows: &mut ChunkBuilder) -> Result<u64> {
        let key_len = self.reader.key.len();
        self.values.clear();
        let copies = if self.columns.iter().any(|&column| column >= key_len) {
            self.reader.read_copies(stored, &mut self.values)?
        } else {
            self.reader.copies(stored)?
        };
        if copies == 0 {
            return Ok(0);
        }
        let mut key = smallvec::SmallVec::<[Value<'_>; 4]>::new();
        if self.columns.iter().any(|&column| column < key_len) {
            let mut encoded = Reader(self.reader.cells.key_of(cell));
            for field in self.reader.key.iter() {
                key.push(key::decode_borrowed(&mut encoded, &field.ty)?);
            }
        }
        let value_at = |&column: &usize| if column < key_len { &key[column] } else { &self.values[column - key_len] };
        rows.push_values(self.columns.iter().map(value_at))?;
        Ok(copies)
    }
}

#[async_trait]
impl RowScan for StoredRows {
    async fn next(&mut self, batch: &Batch) -> Result<Option<Chunk>> {
        let snapshot = batch.cells.before().await?;
        let Some(page) = self.pages.next(&*snapshot, CHUNK_ROWS).await? else { return Ok(None) };
        let mut rows = ChunkBuilder::new(&self.fields, page.len());
        let mut weights = Vec::with_capacity(page.len());
        for (cell, stored) in &page {
            let Some(mut value) = Cell::decode(stored)?.value.filter(|value| !is_piece(value)) else { continue };
            let whole;
            if has_spilled(value) {
                whole = read_spilled(&*snapshot, cell, value).await?.unwrap_or_default();
                batch.memory.grow(whole.len())?;
                value = &whole;
            }
            let copies = self.add_row(cell, value, &mut rows)?;
            if copies > 0 {
                weights.push(copies as i64);
            }
        }
        let rows = rows.finish()?;
        Ok(Some(if weights.iter().all(|&weight| weight == 1) { rows } else { rows.weighted(weights) }))
    }
}
