//! `state_query` on Tine's own states: by key, or over all of a partition's keys.

use super::{Batch, Held, Operator, Output, StateDef, Totals, function::append};
use crate::{
    aggregate::Groups,
    data::{Chunk, ChunkBuilder, Error, Fields, Result, Type, Value, excerpt},
    format::Scalar,
    state::{StateId, key},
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

/// Holds its input until `finish`, so that each key is read once.
pub(crate) struct Lookup {
    plan: Arc<LookupPlan>,
    def: Arc<StateDef>,
    id: StateId,
    totals: Totals,
    groups: Groups,
    /// With each row's group. It has none if its text can't be a key.
    input: Vec<(Chunk, Vec<Option<u32>>)>,
    held: Held,
}

impl Lookup {
    pub fn new(plan: &Arc<LookupPlan>, batch: &Batch) -> Result<Self> {
        let def = batch.state(&plan.state)?;
        let ((id, totals), (groups, input, held)) = (Totals::stored(&def, &batch.manifest)?, Default::default());
        Ok(Self { plan: plan.clone(), def, id, totals, groups, input, held })
    }
}

#[async_trait]
impl Operator for Lookup {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        let (columns, mut encoded) = (chunk.views(&self.plan.input), Vec::new());
        // A query's `args` is text, whatever the key's type.
        let readers =
            self.def.key.iter().map(|field| (field.ty != Type::String).then(|| Scalar::of(&field.ty)).transpose());
        let readers = readers.collect::<Result<Vec<_>>>()?;
        let group = |row| {
            encoded.clear();
            for (&column, reader) in self.plan.key_columns.iter().zip(&readers) {
                match (columns[column].get(row), reader) {
                    (Value::String(text), Some(reader)) => key::encode(&mut encoded, &reader.read(&text).ok()?),
                    (value, _) => key::encode(&mut encoded, &value),
                }
            }
            Some(self.groups.intern(&encoded))
        };
        let assigned: Vec<_> = (0..chunk.len()).map(group).collect();
        drop(columns);
        self.held.add(chunk.memory() + 4 * size_of_val(&*assigned), out)?;
        self.input.push((chunk, assigned));
        Ok(())
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let ((fields, indices), count) = (&self.plan.appended, self.groups.len());
        let cells =
            out.task.batch.cells.load((0..count).map(|group| self.id.key(self.groups.key(group))).collect()).await?;
        // A row for each key, and one more of nulls.
        let mut found = ChunkBuilder::new(fields, count + 1);
        for group in 0..=count {
            let saved = (group < count).then(|| cells.value(group)).flatten();
            let row = saved.map(|saved| self.totals.read(cells.key(group), saved)).transpose()?;
            found.push(
                &indices
                    .iter()
                    .map(|&index| row.as_ref().map_or(Value::Null, |row| row[index].clone()))
                    .collect::<Vec<_>>(),
            )?;
        }
        let found = found.finish()?;
        for (chunk, assigned) in std::mem::take(&mut self.input) {
            let (mut rows, mut picks) = (Vec::new(), Vec::new());
            for (row, group) in assigned.into_iter().enumerate() {
                let hit = group.filter(|&group| cells.value(group as usize).is_some());
                if hit.is_some() || self.plan.on_miss == OnMiss::Keep {
                    rows.push(row as u32);
                    picks.push(hit.unwrap_or(count as u32));
                } else if self.plan.on_miss == OnMiss::Error {
                    let key: Vec<_> =
                        self.plan.key_columns.iter().map(|&column| self.plan.input[column].name.as_str()).collect();
                    let cause = format!("the state {} has no key for its {}", excerpt(&self.def.name), key.join(", "));
                    out.reject_because(&chunk, &self.plan.input, row, cause)?;
                }
            }
            append(&chunk, found.take(&picks.into())?, &rows, out)?;
        }
        Ok(())
    }
}

/// Appends to each row every row of a state whose key belongs to this partition.
pub(crate) struct Scan {
    def: Arc<StateDef>,
    input: Vec<Chunk>,
    held: Held,
}

impl Scan {
    pub fn new(def: Arc<StateDef>) -> Self {
        Self { def, input: Vec::new(), held: Held::default() }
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
