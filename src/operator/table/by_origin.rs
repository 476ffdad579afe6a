//! The step by which an audit learns each key's last row from each origin of a table's input.
//!
//! An origin's rows come in one order, and those of several in any. So the table's own last row must be one of these.

use super::{arrangement::DeclaredTable, last_rows::TableRows, stored_row::TableColumns};
use crate::{
    base::Result,
    data::{Chunk, Type},
    logical::{Context, Derived, Lowering, Operation, RowSchema, StateKind, StateUse},
    runtime::{Operator, Output},
};
use arrow::array::{BooleanArray, StringArray};
use std::sync::Arc;

/// Its state has the table's key, the origin, the table's values, and whether the row is a delete.
pub(super) struct ByOriginNode {
    pub table: DeclaredTable,
    pub state: String,
}

/// The columns of the step's state, for a table that has these.
fn with_origin(table: &TableColumns) -> Result<TableColumns> {
    let all = table.fields.with_own([("origin", Type::String), ("deleted", Type::Bool)]);
    let own = &all[table.fields.len()..];
    let key = table.key.with([own[0].clone()])?;
    let fields = key.with(table.values().iter().chain(&own[1..]).cloned())?;
    Ok(TableColumns { key, fields, has_deletes: false })
}

impl Operation for ByOriginNode {
    fn name(&self) -> &'static str {
        "by_origin"
    }

    fn arguments(&self) -> String {
        String::new()
    }

    fn state(&self) -> Option<StateUse<'_>> {
        Some(StateUse::Writes(&self.state))
    }

    fn derive(&self, context: &Context<'_>) -> Result<Derived> {
        let TableColumns { key, fields, .. } = with_origin(&self.table.bind(context.fields())?.0)?;
        let output = context.input().summed_up(fields.clone());
        Ok(Derived::writing(output, &self.state, StateKind::Rows(RowSchema { key, fields })))
    }

    fn lower(&self, context: &Context<'_>, lowering: &mut Lowering<'_>) -> Result<()> {
        let (table, input) = self.table.bind(context.fields())?;
        let (state, rows) = TableRows::declare(&self.state, false, with_origin(&table)?);
        let state = lowering.declare(state);
        self.table.arrange(&table, input, lowering)?;
        lowering.stateless(AddOrigin { table });
        rows.add_writer(state, lowering);
        Ok(())
    }
}

#[derive(Clone)]
struct AddOrigin {
    table: TableColumns,
}

impl Operator for AddOrigin {
    fn push(&mut self, mut chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        let rows = 0..chunk.len();
        let origins: StringArray = rows.clone().map(|row| Some(chunk.place(row)?.origin.to_string())).collect();
        let deletes: BooleanArray = rows.map(|row| Some(self.table.is_delete(&chunk, row))).collect();
        chunk.columns.truncate(self.table.fields.len());
        chunk.columns.insert(self.table.key.len(), Arc::new(origins));
        chunk.columns.push(Arc::new(deletes));
        out.emit(chunk)
    }
}
