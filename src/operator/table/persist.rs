//! `partition_persist`: a table, which keeps each key's last row.

use super::{
    arrangement::DeclaredTable,
    by_origin::ByOriginNode,
    history::{History, HistoryPlan, HistoryState},
    last_rows::TableRows,
    stored_row::TableColumns,
    version_scan::history_scan,
};
use crate::{
    base::Result,
    data::micros,
    expr::Expression,
    logical::{
        ChangeKind, Context, Derived, Doubt, Lowering, Meaning, Operation, OrderNeed, Repeats, RowOrder, RowSchema,
        StateKind, StateUse,
    },
    runtime::{Time, TtlSince},
    topology::{StateOption, StateOptions, Stream, TridentState, owned},
};
use std::sync::Arc;

impl Stream {
    /// Keeps each key's last row in Tine's own state: a table. A row that meets `delete_when`, a SQL condition, deletes
    /// its key.
    pub fn partition_persist(
        &self,
        state: impl Into<StateOptions>,
        key: &[&str],
        delete_when: Option<&str>,
    ) -> TridentState {
        let state: StateOptions = state.into();
        let name = state.name.clone();
        TridentState::written(&name, self.step(table_node(state, owned(key), delete_when)))
    }
}

pub(in crate::operator) fn table_node(
    state: StateOptions,
    key: Vec<String>,
    delete_when: Option<&str>,
) -> impl Operation + use<> {
    TableNode { table: DeclaredTable { state, key, delete_when: delete_when.map(str::to_owned) } }
}

struct TableNode {
    table: DeclaredTable,
}

impl Operation for TableNode {
    fn name(&self) -> &'static str {
        "partition_persist"
    }

    fn arguments(&self) -> String {
        let text = format!("by [{}], into {}", self.table.key.join(", "), self.table.state.describe());
        match &self.table.delete_when {
            Some(condition) => format!("{text}, delete when {condition}"),
            None => text,
        }
    }

    fn state(&self) -> Option<StateUse<'_>> {
        Some(StateUse::Writes(&self.table.state.name))
    }

    fn derive(&self, context: &Context<'_>) -> Result<Derived> {
        self.table.state.allow(&[StateOption::Ttl, StateOption::History])?;
        let (TableColumns { key, fields, .. }, _) = self.table.bind(context.fields())?;
        let input = context.input();
        self.table.state.ttl_time(&input)?;
        if let Some(condition) = &self.table.delete_when
            && !context.may_lack_fields()
        {
            Expression::condition(condition, &context.scope())?;
        }
        let schema = RowSchema { key: key.clone(), fields: fields.clone() };
        let kind = if self.table.state.history.is_some() {
            input.time.choose(Some(Time::Event)).map_err(|error| error.within("`history`").about("history"))?;
            StateKind::RowsWithHistory(schema)
        } else {
            StateKind::Rows(schema)
        };
        let has_history = self.table.state.history.is_some();
        let lacks_versions = has_history && input.changes == ChangeKind::RestatesLast;
        // Only a key's last row of each batch comes out.
        let keeps_every_key = self.table.delete_when.is_none() && self.table.state.ttl.is_none();
        let reads_as_table = input.depends_on_batches.is_none() && keeps_every_key;
        let mut output = input.summed_up(fields).restating(&key).per_batch(context.label);
        output.reads_as_table = reads_as_table;
        output.restated_from = keeps_every_key.then(|| self.table.state.name.clone());
        let derived = Derived::writing(output, &self.table.state.name, kind)
            .doubting(lacks_versions.then(Doubt::of_skipped_values));
        // A history is in the order of event time, however its rows arrive.
        let need = OrderNeed::new(&self.table.key, if has_history { Repeats::Unlikely } else { Repeats::Likely });
        Ok(Derived { order: RowOrder::MadeBy(self.table.key.clone()), needs_order: Some(need), ..derived })
    }

    fn meaning(&self, context: &Context<'_>, inputs: &[&Meaning]) -> Result<Meaning> {
        let mut meaning = inputs[0].clone();
        let mut choice = meaning.of_fields(self.table.key.iter().map(String::as_str)).with(self.name());
        if let Some(condition) = &self.table.delete_when {
            choice = choice.and(meaning.evaluate(&Expression::condition(condition, &context.scope())?));
        }
        if let Some(kept) = self.table.state.history {
            choice = choice.and(meaning.time).with(&micros(kept).to_string());
        }
        self.table.state.with_ttl(meaning.choosing_by(choice), &context.input())
    }

    fn lower(&self, context: &Context<'_>, lowering: &mut Lowering<'_>) -> Result<()> {
        let (columns, input) = self.table.bind(context.fields())?;

        let (mut state, rows) =
            TableRows::declare(&self.table.state.name, self.table.state.history.is_some(), columns.clone());
        self.table.state.apply_ttl(&mut state, &rows.cells, TtlSince::LastRow, lowering)?;
        let mut history_access = None;
        if let Some(kept) = self.table.state.history {
            history_access = Some(HistoryState::declare(&mut state, micros(kept), &lowering.step_time(Time::Event)));
        }
        let state = lowering.declare(state);

        self.table.arrange(&columns, input, lowering)?;
        if let Some((access, kept)) = history_access.zip(self.table.state.history) {
            let history = Arc::new(HistoryPlan { table: state.clone(), columns: columns.clone() });
            lowering.scan_inner_rows_by(&state, history_scan(&history, micros(kept)));
            lowering.step(access, move |batch| Ok(History::new(&history, batch)));
        }
        rows.add_writer(state, lowering);
        Ok(())
    }

    fn by_origin(&self, state: &str) -> Option<Arc<dyn Operation>> {
        self.table.state.history?;
        Some(Arc::new(ByOriginNode { table: self.table.clone(), state: state.to_owned() }))
    }
}
