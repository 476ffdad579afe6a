//! Gives a stream's rows the columns of a table, and brings each key's to one partition.

use super::stored_row::{LAST_VALUE, TableColumns, is_true};
use crate::{
    base::Result,
    data::Fields,
    logical::Lowering,
    operator::stateless::{Each, Project},
    runtime::{PlainRows, Routing, RowLimit},
    topology::StateOptions,
};

/// A table of steps, as a topology declares it.
#[derive(Clone)]
pub(super) struct DeclaredTable {
    pub state: StateOptions,
    pub key: Vec<String>,
    pub delete_when: Option<String>,
}

/// Where a table's fields stand in its input.
pub(super) struct InputColumns {
    key: Vec<usize>,
    values: Vec<usize>,
}

impl DeclaredTable {
    pub fn bind(&self, input: &Fields) -> Result<(TableColumns, InputColumns)> {
        let (key, key_columns) = input.select(&self.key)?;
        let values: Vec<usize> = (0..input.len()).filter(|column| !key_columns.contains(column)).collect();
        let fields = key.with(values.iter().map(|&column| input[column].clone()))?;
        let columns = TableColumns { key, fields, has_deletes: self.delete_when.is_some() };
        Ok((columns, InputColumns { key: key_columns, values }))
    }

    /// Adds the steps that give rows a table's columns, and bring each key's to one partition.
    pub fn arrange(&self, table: &TableColumns, input: InputColumns, lowering: &mut Lowering<'_>) -> Result<()> {
        let context = lowering.context;
        let mut columns = [&input.key[..], &input.values].concat();
        let mut limit = RowLimit::new(&self.state.name, context.fields(), input.key, input.values);
        if let Some(condition) = &self.delete_when {
            lowering.stateless(Each::new(condition, &context.scope())?);
            let deletes = context.fields().len();
            columns.push(deletes);
            limit = limit.sparing(move |chunk, row| is_true(chunk, deletes, row));
        }
        lowering.limit_rows(limit);
        lowering.stateless(Project { columns });
        lowering.repartition_as(Routing::by_leading(&table.key), exchanged_rows(table));
        Ok(())
    }
}

/// Format 1 identifies a table's rows in the exchange by the hash of this description, so it must never be reworded.
fn exchanged_rows(table: &TableColumns) -> PlainRows {
    let types = Fields::unnamed(table.fields.iter().map(|field| field.ty.clone()));
    let calls: String = table.values().iter().map(|field| format!("{}: {LAST_VALUE}", field.name)).collect();
    PlainRows { fields: table.fields.clone(), description: format!("[{types}]{calls}{}", table.fields) }
}
