//! The first half of an aggregate: folds a partition's rows into one partial result a key, before the repartition.

use super::{Operator, Output, Totals};
use crate::{
    aggregate::Groups,
    data::{CHUNK_ROWS, Chunk, Column, ColumnBuilder, Result, Type, Value},
};
use async_trait::async_trait;

/// Emits two columns of bytes: the encoded key, and its saved accumulators.
pub(crate) struct Combine {
    key_columns: Vec<usize>,
    totals: Totals,
    groups: Groups,
    group_of_row: Vec<u32>,
    reserved: usize,
}

impl Combine {
    pub fn new(key_columns: Vec<usize>, totals: Totals) -> Self {
        Self { key_columns, totals, groups: Groups::default(), group_of_row: Vec::new(), reserved: 0 }
    }
}

#[async_trait]
impl Operator for Combine {
    fn push(&mut self, mut chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        // Each argument joins the chunk, so that a row which fails in one is left out of all.
        let (def, mut arguments) = (self.totals.def.clone(), Vec::new());
        for field in &def.aggregates {
            arguments.push(field.argument.as_ref().map(|_| chunk.columns.len()));
            if let Some(argument) = &field.argument {
                let values;
                (chunk, values) = out.evaluate(argument, chunk)?;
                chunk.columns.push(values);
            }
        }
        let keys = self.key_columns.iter().zip(def.key.iter());
        let keys: Vec<_> = keys.map(|(&index, field)| Column::new(&chunk.columns[index], &field.ty)).collect();
        self.groups.assign(&keys, chunk.len(), &mut self.group_of_row);
        self.totals.resize(self.groups.len());
        for (index, argument) in arguments.into_iter().enumerate() {
            let updated =
                self.totals.accumulators[index].update(&self.group_of_row, &chunk.select(argument.as_slice()));
            updated.map_err(|error| self.totals.blame(index, error))?;
        }
        let memory = self.groups.memory() + self.totals.accumulators.iter().map(|each| each.memory()).sum::<usize>();
        let grown = memory.saturating_sub(self.reserved);
        self.reserved += grown;
        out.task.batch.memory.grow(grown)
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let mut saved = Vec::new();
        for start in (0..self.groups.len()).step_by(CHUNK_ROWS) {
            let rows = CHUNK_ROWS.min(self.groups.len() - start);
            let [mut keys, mut partials] = [(); 2].map(|()| ColumnBuilder::new(&Type::Bytes, rows));
            for group in start..start + rows {
                saved.clear();
                self.totals.save(group, &mut saved);
                keys.push(&Value::Bytes(self.groups.key(group).into()))?;
                partials.push(&Value::Bytes(saved[..].into()))?;
            }
            out.emit(Chunk::new(vec![keys.finish()?, partials.finish()?], rows))?;
        }
        out.task.batch.memory.shrink(self.reserved);
        Ok(())
    }
}
