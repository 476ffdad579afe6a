//! `state_query` on Tine's own states: by key, or over all of a partition's keys.

use crate::{
    aggregate::Groups,
    base::{Error, Result, excerpt},
    data::{Chunk, ChunkBuilder, Field, Fields, Type, Value},
    format::Scalar,
    operator::{aggregate::Totals, user::append},
    runtime::{Batch, HeldMemory, Operator, Output, StateDef},
    state::{Key, Loaded, StateId, key},
};
use async_trait::async_trait;
use std::sync::Arc;

/// What becomes of a row whose key the state lacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnMiss {
    /// It goes on with nulls. The default.
    #[default]
    Keep,
    /// It is left out.
    Drop,
    /// It follows the stream's `on_error`.
    Error,
}

pub(crate) struct LookupPlan {
    pub state: String,
    pub input: Fields,
    pub key_columns: Vec<usize>,
    /// The fields to append, and where each stands in the state's rows.
    pub appended: (Fields, Vec<usize>),
    pub on_miss: OnMiss,
}

/// The group of a row whose text can't be a key, or the row of nulls for one whose key is missing.
pub(super) const MISS: u32 = u32::MAX;

impl LookupPlan {
    /// The group of each row's key.
    pub fn assign(&self, chunk: &Chunk, key: &Fields, groups: &mut Groups) -> Result<Vec<u32>> {
        let (keys, mut assigned) = (chunk.select(&self.key_columns), Vec::new());
        let given = Fields::unnamed(self.key_columns.iter().map(|&column| self.input[column].ty.clone()));
        // A query's `args` is text, whatever the key's type.
        let reader = |(given, wanted): (&Field, &Field)| {
            (given.ty == Type::String && wanted.ty != Type::String).then(|| Scalar::of(&wanted.ty)).transpose()
        };
        let (readers, columns) =
            (given.iter().zip(&**key).map(reader).collect::<Result<Vec<_>>>()?, keys.views(&given));
        if readers.iter().all(Option::is_none) {
            groups.assign(&columns, chunk.len(), &mut assigned);
            return Ok(assigned);
        }
        let mut encoded = Vec::new();
        let mut group = |row| {
            encoded.clear();
            for (column, reader) in columns.iter().zip(&readers) {
                match (column.get(row), reader) {
                    (Value::String(text), Some(reader)) => key::encode(&mut encoded, &reader.read(&text).ok()?),
                    (value, _) => key::encode(&mut encoded, &value),
                }
            }
            Some(groups.intern(&encoded))
        };
        Ok((0..chunk.len()).map(|row| group(row).unwrap_or(MISS)).collect())
    }

    /// Emits each row with the fields of its cell, which `input` gives as an index into `cells`.
    pub(super) fn answer(
        &self,
        input: Vec<(Chunk, Vec<u32>)>,
        cells: &Loaded,
        totals: &mut Totals,
        out: &mut Output<'_>,
    ) -> Result<()> {
        // A row for each cell, and one more of nulls.
        let ((fields, indices), count) = (&self.appended, cells.len());
        let (mut found, mut values, mut row) = (ChunkBuilder::new(fields, count + 1), Vec::new(), Vec::new());
        let key_len = totals.aggregation.key.len();
        for cell in 0..=count {
            values.clear();
            if let Some(saved) = (cell < count).then(|| cells.value(cell)).flatten() {
                if indices.iter().any(|&index| index < key_len) {
                    key::decode_row(&cells.key(cell)[StateId::LEN..], &totals.aggregation.key, &mut values)?;
                }
                values.resize(key_len, Value::Null);
                totals.read_values(saved, &mut values)?;
            }
            row.clear();
            row.extend(indices.iter().map(|&index| values.get(index).cloned().unwrap_or(Value::Null)));
            found.push(&row)?;
        }
        let (found, is_there): (_, Vec<bool>) =
            (found.finish()?, (0..count).map(|cell| cells.value(cell).is_some()).collect());
        for (mut chunk, mut picks) in input {
            let is_hit = |cell: &u32| is_there.get(*cell as usize) == Some(&true);
            if self.on_miss != OnMiss::Keep {
                for row in (0..chunk.len()).filter(|&row| self.on_miss == OnMiss::Error && !is_hit(&picks[row])) {
                    let key: Vec<_> = self.key_columns.iter().map(|&column| self.input[column].name.as_str()).collect();
                    let cause = format!("the state {} has no key for its {}", excerpt(&self.state), key.join(", "));
                    out.reject_because(&chunk, &self.input, row, cause)?;
                }
                chunk = chunk.filter(&picks.iter().map(is_hit).collect::<Vec<_>>().into())?;
                picks.retain(is_hit);
            }
            picks.iter_mut().for_each(|cell| *cell = (*cell).min(count as u32));
            chunk.columns.extend(found.take(&picks.into())?.columns);
            out.emit(chunk)?;
        }
        Ok(())
    }
}

/// Holds its input until `finish`, so that each key is read once.
pub(crate) struct Lookup {
    plan: Arc<LookupPlan>,
    def: Arc<StateDef>,
    groups: Groups,
    input: Vec<(Chunk, Vec<u32>)>,
    held: HeldMemory,
}

impl Lookup {
    pub fn new(plan: &Arc<LookupPlan>, batch: &Batch) -> Result<Self> {
        let (groups, input, held) = Default::default();
        Ok(Self { plan: plan.clone(), def: batch.state(&plan.state)?, groups, input, held })
    }
}

#[async_trait]
impl Operator for Lookup {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        let before = self.groups.len();
        let assigned = self.plan.assign(&chunk, &self.def.key, &mut self.groups)?;
        let cells = (self.groups.len() - before) * 8 * size_of::<Key>();
        self.held.add(chunk.memory() + size_of_val(&*assigned) + cells, out)?;
        self.input.push((chunk, assigned));
        Ok(())
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let (id, mut totals) = Totals::stored(&self.def, &out.task.batch.manifest)?;
        let cells = out.task.batch.cells.load(self.groups.keys().map(|key| id.key(key)).collect()).await?;
        self.plan.answer(std::mem::take(&mut self.input), &cells, &mut totals, out)
    }
}

/// Appends to each row every row of a state whose key belongs to this partition.
pub(crate) struct Scan {
    def: Arc<StateDef>,
    input: Vec<Chunk>,
    held: HeldMemory,
}

impl Scan {
    pub fn new(def: Arc<StateDef>) -> Self {
        Self { def, input: Vec::new(), held: HeldMemory::default() }
    }
}

#[async_trait]
impl Operator for Scan {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        self.held.add(chunk.memory(), out).map(|()| self.input.push(chunk))
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        if self.input.is_empty() {
            return Ok(());
        }
        let (id, mut totals) = Totals::stored(&self.def, &out.task.batch.manifest)?;
        let mut rows = ChunkBuilder::new(&self.def.fields, 0);
        for (key, saved) in out.task.batch.cells.scan(&id.key(&[])).await? {
            let encoded = key.get(StateId::LEN..).ok_or_else(|| Error::damaged("a key is too short"))?;
            if key::route(encoded, out.task.partitions) == out.task.partition {
                rows.push(&totals.read(&key, &saved)?)?;
            }
        }
        let rows = rows.finish()?;
        for chunk in &self.input {
            (0..chunk.len() as u32).try_for_each(|row| append(chunk, rows.clone(), &vec![row; rows.len()], out))?;
        }
        Ok(())
    }
}
