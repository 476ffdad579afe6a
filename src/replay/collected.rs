//! Reads back the rows that a replay has collected for one key.

use super::{listing::Listing, table::States, workspace::Workspace};
use crate::{
    base::Result,
    data::{Chunk, ChunkBuilder, Fields, Value},
    logical::KeySource,
    operator::trace::{RowSource, TRACED},
    plan::KeptAs,
    runtime::values_as_json,
    state::{Cell, Key, Reader, Snapshot, rows},
};
use std::collections::VecDeque;

const CELLS_AT_ONCE: usize = 1024;

pub(super) struct Collected {
    pub states: States,
    pub fields: Fields,
    pub kept_as: KeptAs,
}

#[derive(Clone)]
pub(super) struct TracedRow {
    pub sources: Vec<RowSource>,
    /// The row alone, with its stamp and whatever else its step reads.
    pub chunk: Chunk,
    pub json: Vec<u8>,
}

pub(super) enum TracedRows<'a> {
    Chunks(Chunks<'a>),
    OfView(Box<ViewRows<'a>>),
}

impl Collected {
    pub async fn rows(&self, workspace: &Workspace) -> Result<TracedRows<'_>> {
        let fields = &self.fields;
        Ok(match &self.kept_as {
            KeptAs::Chunks(state) => {
                let cells = &self.states.shards[0];
                TracedRows::Chunks(Chunks {
                    fields,
                    state: state.as_ref(),
                    cells: &*cells.snapshot,
                    prefix: cells.manifest.state(TRACED)?.id.key(&[]),
                    after: None,
                    in_hand: VecDeque::new(),
                })
            }
            KeptAs::ViewRows => {
                let listing = Listing::new(&self.states.shown(TRACED)?, workspace).await?;
                TracedRows::OfView(Box::new(ViewRows { fields, listing, in_hand: None }))
            }
        })
    }
}

impl TracedRows<'_> {
    pub async fn next(&mut self) -> Result<Option<TracedRow>> {
        match self {
            Self::Chunks(chunks) => chunks.next().await,
            Self::OfView(rows) => rows.next().await,
        }
    }
}

pub(super) struct Chunks<'a> {
    fields: &'a Fields,
    state: Option<&'a KeySource>,
    cells: &'a dyn Snapshot,
    prefix: Key,
    /// The last cell that was read.
    after: Option<Key>,
    in_hand: VecDeque<Vec<u8>>,
}

impl Chunks<'_> {
    async fn next(&mut self) -> Result<Option<TracedRow>> {
        if self.in_hand.is_empty() {
            for (key, stored) in self.cells.scan(&self.prefix, self.after.as_deref(), CELLS_AT_ONCE).await? {
                self.after = Some(key);
                self.in_hand.push_back(stored);
            }
        }
        let Some(stored) = self.in_hand.pop_front() else { return Ok(None) };
        let chunk = rows::decode(&mut Reader(Cell::decode(&stored)?.value.unwrap_or_default()))?;
        let json =
            values_as_json(self.fields, &Vec::from_iter(chunk.views(self.fields).iter().map(|column| column.get(0))));
        Ok(Some(TracedRow { sources: Vec::from_iter(RowSource::of(&chunk, self.fields, 0, self.state)), chunk, json }))
    }
}

pub(super) struct ViewRows<'a> {
    fields: &'a Fields,
    listing: Listing,
    /// A row, and how many more copies of it there are.
    in_hand: Option<(TracedRow, i64)>,
}

impl ViewRows<'_> {
    async fn next(&mut self) -> Result<Option<TracedRow>> {
        if let Some((row, copies @ 1..)) = &mut self.in_hand {
            *copies -= 1;
            return Ok(Some(row.clone()));
        }
        let Some(stored) = self.listing.next().await? else { return Ok(None) };
        let (sources, values) = stored.values.split_at(stored.values.len() - self.fields.len());
        let source =
            |value: &Value<'_>| if let Value::String(text) = value { RowSource::from_text(text) } else { None };
        let mut chunk = ChunkBuilder::new(self.fields, 1);
        chunk.push(values)?;
        let row = TracedRow {
            sources: sources.iter().filter_map(source).collect(),
            chunk: chunk.finish()?,
            json: values_as_json(self.fields, values),
        };
        self.in_hand = Some((row.clone(), stored.copies - 1));
        Ok(Some(row))
    }
}
