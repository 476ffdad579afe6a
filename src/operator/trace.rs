//! The steps by which a replay for `tine explain` keeps the rows behind one key, and says where each came from.

use crate::{
    base::{Error, HeldMemory, Result},
    data::{Arena, Chunk, Column, Field, Fields, Origin, Value},
    format::write_json,
    logical::{Context, Derived, KeySource, Lowering, Operation, StateKind, StateUse},
    runtime::{KeyspaceId, Layout, Operator, Output, Routing, StateDef, ValueState, encode_key_field},
    state::{key, rows, sortable},
};
use arrow::array::{BooleanArray, StringArray};
use async_trait::async_trait;
use std::sync::Arc;

/// The state in which the rows are kept.
pub(crate) const TRACED: &str = "tine_traced";

/// Where a row came from.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum RowSource {
    Record(Origin, i64),
    /// The values of a state's key, as a JSON array.
    Key {
        state: String,
        values: String,
    },
}

impl RowSource {
    /// A row that has been in a state is of that state's key, since its delete will have no record.
    pub fn of(chunk: &Chunk, fields: &Fields, row: usize, state: Option<&KeySource>) -> Option<Self> {
        if let Some(place) = chunk.place(row)
            && chunk.weights().is_none()
        {
            return Some(Self::Record(place.origin.clone(), place.offset));
        }
        let KeySource { state, columns } = state?;
        let value = |&column: &usize| Column::new(&chunk.columns[column], &fields[column].ty).get(row).into_owned();
        let mut json = Vec::new();
        write_json(&mut json, &Value::List(columns.iter().map(value).collect()), false);
        Some(Self::Key { state: state.clone(), values: String::from_utf8_lossy(&json).into_owned() })
    }

    /// A text that sorts as the records of one partition do.
    fn to_text(&self) -> String {
        match self {
            Self::Record(Origin { source, partition }, offset) => {
                format!("R{source}\t{:010}\t{offset:019}", partition.unwrap_or(-1))
            }
            Self::Key { state, values } => format!("K{state}\t{values}"),
        }
    }

    pub fn from_text(text: &str) -> Option<Self> {
        if let Some(key) = text.strip_prefix('K') {
            let (state, values) = key.split_once('\t')?;
            return Some(Self::Key { state: state.to_owned(), values: values.to_owned() });
        }
        let (rest, offset) = text.strip_prefix('R')?.rsplit_once('\t')?;
        let (source, partition) = rest.rsplit_once('\t')?;
        let partition = partition.parse().ok().filter(|&number| number >= 0);
        Some(Self::Record(Origin { source: source.into(), partition }, offset.parse().ok()?))
    }
}

/// Gives each row one column after its fields, which has its [`RowSource`] as text.
#[derive(Clone)]
pub(super) struct AddSource {
    pub fields: Fields,
    pub state: Option<KeySource>,
}

impl Operator for AddSource {
    fn push(&mut self, mut chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        let source = |row| RowSource::of(&chunk, &self.fields, row, self.state.as_ref()).map(|source| source.to_text());
        let sources: StringArray = (0..chunk.len()).map(source).collect();
        chunk.columns.truncate(self.fields.len());
        chunk.columns.push(Arc::new(sources));
        out.emit(chunk)
    }
}

/// Passes the rows that have given values in some columns.
#[derive(Clone, Default)]
pub(super) struct KeyFilter {
    /// Each column's position and field, and its value as part of a key.
    pub wanted: Vec<(usize, Field, Vec<u8>)>,
}

impl KeyFilter {
    /// `texts` has a value for each of the key's fields, and `columns` says where the rows have those.
    pub fn new(state: &str, key: &Fields, columns: &[usize], texts: &[String]) -> Result<Self> {
        if texts.len() != key.len() {
            return Err(Error::invalid(format!("the key of `{state}` is [{key}]. Give a value for each field")));
        }
        let mut wanted = Vec::new();
        for ((field, &column), text) in key.iter().zip(columns).zip(texts) {
            let mut encoded = Vec::new();
            encode_key_field(&mut encoded, field, text)?;
            wanted.push((column, field.clone(), encoded));
        }
        Ok(Self { wanted })
    }
}

impl Operator for KeyFilter {
    fn push(&mut self, mut chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        let mut encoded = Vec::new();
        for (index, field, wanted) in &self.wanted {
            let column = Column::new(&chunk.columns[*index], &field.ty);
            let is_wanted = |row| {
                encoded.clear();
                key::encode(&mut encoded, &column.get(row));
                encoded == *wanted
            };
            let keep: BooleanArray = (0..chunk.len()).map(is_wanted).collect();
            chunk = chunk.filter(&keep)?;
        }
        out.emit(chunk)
    }
}

/// The step that keeps the rows which reach one key of a step's state. Each is a cell, which holds it as a chunk.
pub(crate) fn collector(state: &StateDef, input: &Fields, key: &[String]) -> Result<Arc<dyn Operation>> {
    let columns = state.key.names().map(|name| input.index_of(name)).collect::<Result<Vec<_>>>()?;
    let filter = KeyFilter::new(&state.name, &state.key, &columns, key)?;
    Ok(Arc::new(CollectNode { filter, sorts_by_watermark: state.open_windows.is_some() }))
}

struct CollectNode {
    filter: KeyFilter,
    /// The rows must be gone through in an order in which no window fires before all its rows have come.
    sorts_by_watermark: bool,
}

impl Operation for CollectNode {
    fn name(&self) -> &'static str {
        "collect"
    }

    fn arguments(&self) -> String {
        String::new()
    }

    fn state(&self) -> Option<StateUse<'_>> {
        Some(StateUse::Writes(TRACED))
    }

    fn derive(&self, context: &Context<'_>) -> Result<Derived> {
        Ok(Derived::writing(context.input(), TRACED, StateKind::Hidden("the rows of one key")))
    }

    fn lower(&self, _context: &Context<'_>, lowering: &mut Lowering<'_>) -> Result<()> {
        let mut state = StateDef::new(TRACED, Fields::unnamed([]), "the rows of one key".to_owned(), Vec::new());
        let cells = state.value(KeyspaceId::OWN, Layout::PLAIN);
        let state = lowering.declare(state);
        let sorts_by_watermark = self.sorts_by_watermark;
        lowering.stateless(self.filter.clone());
        lowering.repartition(Routing::Global);
        lowering.writer(&state, move |batch| {
            Ok(Collect {
                cells: cells.clone(),
                sorts_by_watermark,
                chunks: Vec::new(),
                held: HeldMemory::new(&batch.memory),
            })
        });
        Ok(())
    }
}

struct Collect {
    cells: ValueState,
    sorts_by_watermark: bool,
    chunks: Vec<Chunk>,
    held: HeldMemory,
}

#[async_trait]
impl Operator for Collect {
    fn push(&mut self, chunk: Chunk, _out: &mut Output<'_>) -> Result<()> {
        self.held.add(chunk.memory())?;
        self.chunks.push(chunk);
        Ok(())
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let batch = out.task.batch.clone();
        let id = self.cells.open(&batch.manifest)?.id();
        let mut serial = 0_u64;
        for chunk in std::mem::take(&mut self.chunks) {
            let mut keys = Arena::default();
            let mut values = Vec::new();
            for row in chunk.split(1)? {
                let stamps = if self.sorts_by_watermark { row.stamps() } else { None };
                let watermark = stamps.map_or(0, |stamps| stamps.get(0).watermark);
                keys.push(Some(&id.key_of(&[
                    &sortable(watermark),
                    &batch.txid.0.to_be_bytes(),
                    &serial.to_be_bytes(),
                ])));
                rows::encode(values.push_mut(Vec::new()), &row)?;
                serial += 1;
            }
            batch.cells.put(keys, &Vec::from_iter(values.iter().map(Vec::as_slice))).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sources_sort_by_offset_and_read_back() {
        let record =
            |source: &str, partition, offset| RowSource::Record(Origin { source: source.into(), partition }, offset);
        assert!(record("t", Some(0), 9).to_text() < record("t", Some(0), 10).to_text());
        let key = RowSource::Key { state: "s".to_owned(), values: r#"["a\t"]"#.to_owned() };
        for source in [record("t", Some(3), 7), record("a\tb.csv", None, 1), key] {
            assert_eq!(RowSource::from_text(&source.to_text()), Some(source));
        }
    }
}
