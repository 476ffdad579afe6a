//! `partition_persist`: a table, which keeps each key's last row.

use super::{
    by_origin::ByOriginNode,
    history::{History, HistoryPlan, HistoryState},
    stored_row::{LAST_VALUE, RowCodec, TableColumns, is_true},
    version_scan::history_scan,
};
use crate::{
    base::Result,
    data::{Chunk, Fields, micros},
    expr::Expression,
    logical::{
        ChangeKind, Context, Derived, Doubt, Lowering, Meaning, Operation, OrderNeed, Repeats, RowOrder, RowSchema,
        StateKind, StateUse,
    },
    operator::stateless::{Each, Project},
    runtime::{
        Expiry, GroupStamps, GroupedChunk, KeyedInput, KeyspaceId, Layout, MakeDecoder, Operator, Output, PlainRows,
        Routing, RowEmitter, RowLimit, StateDef, Time, TtlSegments, TtlSince, ValueDecoder, ValueState,
    },
    state::key,
    topology::{StateOption, StateOptions, Stream, TridentState, owned},
};
use async_trait::async_trait;
use std::sync::Arc;

/// The kinds that format 1 records for a table. They must never be reworded.
const KIND: &str = "a table";
const KIND_WITH_HISTORY: &str = "a table with history";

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
    TableNode { state, key, delete_when: delete_when.map(str::to_owned) }
}

#[derive(Clone)]
pub(super) struct TableNode {
    state: StateOptions,
    key: Vec<String>,
    delete_when: Option<String>,
}

/// Where a table's fields stand in its input.
pub(super) struct InputColumns {
    key: Vec<usize>,
    values: Vec<usize>,
}

impl TableNode {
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

impl Operation for TableNode {
    fn name(&self) -> &'static str {
        "partition_persist"
    }

    fn arguments(&self) -> String {
        let text = format!("by [{}], into {}", self.key.join(", "), self.state.describe());
        match &self.delete_when {
            Some(condition) => format!("{text}, delete when {condition}"),
            None => text,
        }
    }

    fn state(&self) -> Option<StateUse<'_>> {
        Some(StateUse::Writes(&self.state.name))
    }

    fn derive(&self, context: &Context<'_>) -> Result<Derived> {
        self.state.allow(&[StateOption::Ttl, StateOption::History])?;
        let (TableColumns { key, fields, .. }, _) = self.bind(context.fields())?;
        let input = context.input();
        self.state.ttl_time(&input)?;
        if let Some(condition) = &self.delete_when
            && !context.may_lack_fields()
        {
            Expression::condition(condition, &context.scope())?;
        }
        let schema = RowSchema { key: key.clone(), fields: fields.clone() };
        let kind = if self.state.history.is_some() {
            input.time.choose(Some(Time::Event)).map_err(|error| error.within("`history`").about("history"))?;
            StateKind::RowsWithHistory(schema)
        } else {
            StateKind::Rows(schema)
        };
        let has_history = self.state.history.is_some();
        let lacks_versions = has_history && input.changes == ChangeKind::RestatesLast;
        // Only a key's last row of each batch comes out.
        let keeps_every_key = self.delete_when.is_none() && self.state.ttl.is_none();
        let reads_as_table = input.depends_on_batches.is_none() && keeps_every_key;
        let mut output = input.summed_up(fields).restating(&key).per_batch(context.label);
        output.reads_as_table = reads_as_table;
        output.restated_from = keeps_every_key.then(|| self.state.name.clone());
        let derived =
            Derived::writing(output, &self.state.name, kind).doubting(lacks_versions.then(Doubt::of_skipped_values));
        // A history is in the order of event time, however its rows arrive.
        let need = OrderNeed::new(&self.key, if has_history { Repeats::Unlikely } else { Repeats::Likely });
        Ok(Derived { order: RowOrder::MadeBy(self.key.clone()), needs_order: Some(need), ..derived })
    }

    fn meaning(&self, context: &Context<'_>, inputs: &[&Meaning]) -> Result<Meaning> {
        let mut meaning = inputs[0].clone();
        let mut choice = meaning.of_fields(self.key.iter().map(String::as_str)).with(self.name());
        if let Some(condition) = &self.delete_when {
            choice = choice.and(meaning.evaluate(&Expression::condition(condition, &context.scope())?));
        }
        if let Some(kept) = self.state.history {
            choice = choice.and(meaning.time).with(&micros(kept).to_string());
        }
        self.state.with_ttl(meaning.choosing_by(choice), &context.input())
    }

    fn lower(&self, context: &Context<'_>, lowering: &mut Lowering<'_>) -> Result<()> {
        let (columns, input) = self.bind(context.fields())?;

        let (mut state, rows) = TableRows::declare(&self.state.name, self.state.history.is_some(), columns.clone());
        self.state.apply_ttl(&mut state, &rows.cells, TtlSince::LastRow, lowering)?;
        let mut history_access = None;
        if let Some(kept) = self.state.history {
            history_access = Some(HistoryState::declare(&mut state, micros(kept), &lowering.step_time(Time::Event)));
        }
        let state = lowering.declare(state);

        self.arrange(&columns, input, lowering)?;
        if let Some((access, kept)) = history_access.zip(self.state.history) {
            let history = Arc::new(HistoryPlan { table: state.clone(), columns: columns.clone() });
            lowering.scan_inner_rows_by(&state, history_scan(&history, micros(kept)));
            lowering.step(access, move |batch| Ok(History::new(&history, batch)));
        }
        rows.add_writer(state, lowering);
        Ok(())
    }

    fn by_origin(&self, state: &str) -> Option<Arc<dyn Operation>> {
        self.state.history?;
        Some(Arc::new(ByOriginNode { table: self.clone(), state: state.to_owned() }))
    }
}

/// The cells that have a table's last rows.
pub(super) struct TableRows {
    cells: ValueState,
    columns: TableColumns,
}

impl TableRows {
    /// Begins to declare a table's state.
    pub fn declare(name: &str, has_history: bool, columns: TableColumns) -> (StateDef, Self) {
        let kind = if has_history { KIND_WITH_HISTORY } else { KIND };
        let mut state = StateDef::new(name, columns.key.clone(), kind.to_owned(), columns.parts());
        let cells = state.value(KeyspaceId::OWN, Layout::PLAIN);
        state.show_rows(&cells, columns.fields.clone(), Some(row_decoder(&columns)));
        (state, Self { cells, columns })
    }

    pub fn add_writer(self, state: Arc<StateDef>, lowering: &mut Lowering<'_>) {
        let plan = Arc::new(TablePlan { state: state.clone(), rows: self.cells, columns: self.columns });
        lowering.writer(&state, move |batch| Ok(TableWriter { plan: plan.clone(), input: KeyedInput::new(batch) }));
    }
}

fn row_decoder(columns: &TableColumns) -> MakeDecoder {
    let columns = columns.clone();
    Arc::new(move |shape| Ok(Box::new(RowCodec::new(&columns, shape)?)))
}

struct TablePlan {
    state: Arc<StateDef>,
    rows: ValueState,
    columns: TableColumns,
}

/// Stores and emits the last row of each key, and of each segment that a key has within the batch.
struct TableWriter {
    plan: Arc<TablePlan>,
    input: KeyedInput,
}

#[derive(Clone, Copy)]
struct RowPlace {
    chunk: usize,
    row: usize,
}

/// For each segment, its last row and its latest stamp.
fn last_rows(chunks: &[GroupedChunk], segments: &TtlSegments) -> (Vec<Option<RowPlace>>, GroupStamps) {
    let mut last = vec![None; segments.len()];
    let mut stamps = GroupStamps::default();
    for (index, GroupedChunk { chunk, groups }) in chunks.iter().enumerate() {
        stamps.add(chunk, groups);
        for (row, &segment) in groups.iter().enumerate() {
            last[segment as usize] = Some(RowPlace { chunk: index, row });
        }
    }
    (last, stamps)
}

#[async_trait]
impl Operator for TableWriter {
    fn push(&mut self, chunk: Chunk, _out: &mut Output<'_>) -> Result<()> {
        let key = &self.plan.columns.key;
        self.input.push(chunk, key, &(0..key.len()).collect::<Vec<_>>())
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let batch = out.task.batch.clone();
        let TablePlan { state, rows, columns } = &*self.plan;
        let KeyedInput { keys, chunks, .. } = &mut self.input;
        let (expiry, segments) = Expiry::load(state, keys, chunks, out.task).await?;
        segments.assign(chunks)?;
        let mut cells = rows.open(&batch.manifest)?.load(keys, &batch.cells).await?;
        let (last_rows, stamps) = last_rows(chunks, &segments);

        let views: Vec<_> = chunks.iter().map(|input| input.chunk.views(&columns.fields)).collect();
        let mut codec = RowCodec::new(columns, &batch.manifest.state(&state.name)?.shape)?;
        let mut emitter = RowEmitter::new(&columns.fields);
        let mut values = Vec::new();
        let mut stored = Vec::new();
        for (group, key) in keys.keys().enumerate() {
            let mut last = None;
            for segment in segments.of(group) {
                let Some(place) = last_rows[segment] else { continue };
                stored.clear();
                codec.encode(&views[place.chunk], place.row, &mut stored);
                // The row is read back from its bytes, so that it comes out just as a lookup will give it.
                values.clear();
                key::decode_row(key, &columns.key, &mut values)?;
                codec.decode(&stored, &mut values)?;
                emitter.push(&values, stamps.get(segment), out)?;
                last = Some(place);
            }
            let is_deleted = last.is_some_and(|place| columns.is_delete(&chunks[place.chunk].chunk, place.row));
            if is_deleted || expiry.has_expired(group) {
                state.set(&mut cells, group, key, None)?;
            } else if last.is_some() {
                state.set(&mut cells, group, key, Some(&stored))?;
            }
        }
        expiry.store(state, keys, &cells, out.task)?;
        batch.cells.store(cells)?;
        emitter.flush(out)
    }
}
