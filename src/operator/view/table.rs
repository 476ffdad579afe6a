//! A table: keeps each key's row, and turns records into changes. What is deleted is always the row that was stored.

use super::emitter::ChangeEmitter;
use crate::{
    base::{Result, planted},
    data::{Chunk, ChunkBuilder, Column, Field, Fields, Type, Value},
    expr::Expression,
    format::RecordChange,
    logical::Lowering,
    operator::table::{RowCodec, TableColumns, is_true},
    runtime::{
        Access, Batch, Counter, Example, KeyedInput, KeyspaceId, Layout, Operator, Output, PlainRows, Routing,
        StateDef, ValueDecoder, ValueState, too_large,
    },
    state::{Loaded, MAX_ROW_BYTES, VERSIONS_KIND, key, stored_form},
};
use arrow::array::AsArray;
use async_trait::async_trait;
use std::sync::Arc;

/// The kind that the manifest records. It must never be reworded.
const KIND: &str = "a table of changes";
/// The stored part that has the Kafka partition of a row's record.
const PARTITION: &str = "$partition";

/// What a table's step is given: its fields with the key's first, and then those of these columns that it has.
pub(super) struct TableInput {
    pub key: Fields,
    pub fields: Fields,
    /// The column that says what a record [changes](RecordChange).
    pub change: Option<usize>,
    pub deletes: Option<Deletes>,
    /// The field whose greatest value wins.
    pub version: Option<usize>,
    /// The rows come straight from Kafka, and only their order there says which is the later.
    pub watches_partitions: bool,
}

/// A table's `delete_when`.
pub(super) struct Deletes {
    /// The column of its value, which is null where that depends on the stored row.
    pub column: usize,
    pub condition: Expression,
}

impl Deletes {
    /// Works the condition out for one row of the table's `fields`. An inner `Err` is why that fails.
    fn judge(&self, row: &[Value<'_>], fields: &Fields, time_ms: i64) -> Result<Result<bool, String>> {
        let mut rows = ChunkBuilder::new(fields, 1);
        rows.push(&row[..fields.len()])?;
        let columns: Vec<usize> =
            self.condition.input.names().map(|name| fields.index_of(name)).collect::<Result<_>>()?;
        let mut failure = None;
        let (_, values) = self.condition.evaluate(rows.finish()?.select(&columns), time_ms, |_, _, cause| {
            failure = Some(cause);
            Ok(())
        })?;
        Ok(failure.map_or_else(|| Ok(values.as_boolean().true_count() > 0), Err))
    }
}

struct TablePlan {
    input: TableInput,
    /// The fields, and then the partition if that is watched.
    stored: TableColumns,
    state: Arc<StateDef>,
    rows: ValueState,
    deleted_versions: Option<ValueState>,
}

/// Reads a stored row without its partition.
struct RowDecoder {
    codec: RowCodec,
    has_partition: bool,
}

impl ValueDecoder for RowDecoder {
    fn decode(&mut self, stored: &[u8], row: &mut Vec<Value<'static>>) -> Result<()> {
        self.codec.decode(stored, row)?;
        row.truncate(row.len() - usize::from(self.has_partition));
        Ok(())
    }
}

/// Declares a table's state, and adds the steps that bring each key's rows to it. It emits the input's fields.
pub(super) fn lower_table(name: &str, input: TableInput, lowering: &mut Lowering<'_>) -> Result<()> {
    let partition = input.watches_partitions.then(|| Field::new(PARTITION, Type::Int));
    let stored = TableColumns { key: input.key.clone(), fields: input.fields.with(partition)?, has_deletes: false };
    let mut state = StateDef::new(name, input.key.clone(), KIND.to_owned(), stored.parts());
    let rows = state.value(KeyspaceId::OWN, Layout::PLAIN);
    let columns = stored.clone();
    let has_partition = input.watches_partitions;
    state.show_rows(
        &rows,
        input.fields.clone(),
        Some(Arc::new(move |shape| Ok(Box::new(RowDecoder { codec: RowCodec::new(&columns, shape)?, has_partition })))),
    );
    let mut deleted_versions = None;
    if let Some(Field { name, ty }) = input.version.map(|version| &input.fields[version]) {
        let keyspace =
            state.hidden_keyspace("deleted versions", &format!("{VERSIONS_KIND} {name}: {}", stored_form(ty)));
        deleted_versions = Some(state.value(keyspace, Layout::PLAIN));
    }
    let state = lowering.declare(state);

    // The exchange knows these rows by the hash of this text.
    let description = format!("[{}] {} {}", input.fields, input.change.is_some(), input.deletes.is_some());
    lowering.repartition_as(Routing::by_leading(&input.key), PlainRows { fields: input.fields.clone(), description });
    let plan = Arc::new(TablePlan { input, stored, state, rows, deleted_versions });
    lowering.step(Access::writing(name, None), move |batch| {
        Ok(Table { plan: plan.clone(), input: KeyedInput::new(batch) })
    });
    Ok(())
}

struct Table {
    plan: Arc<TablePlan>,
    input: KeyedInput,
}

/// One record of the batch.
#[derive(Clone, Copy)]
struct Record<'a> {
    chunk: &'a Chunk,
    columns: &'a [Column<'a>],
    row: usize,
}

/// One key, as its records are applied in turn.
struct KeyState<'a> {
    /// The values of [`TablePlan::stored`].
    row: Option<Vec<Value<'a>>>,
    /// Encoded, and empty if the key has had none.
    version: Vec<u8>,
}

impl TablePlan {
    fn apply<'a>(&self, record: Record<'a>, state: &mut KeyState<'a>, out: &mut Output<'_>) -> Result<()> {
        let TableInput { fields, change, deletes, version, .. } = &self.input;
        let Record { chunk, columns, row } = record;
        let change = change.map_or(Ok(RecordChange::Whole), |column| RecordChange::of(chunk, column, row))?;
        let kept_fields = match change {
            RecordChange::Delete => {
                state.row = None;
                return Ok(());
            }
            RecordChange::Whole => Vec::new(),
            RecordChange::Partial(kept_fields) => kept_fields,
        };
        let mut new_version = Vec::new();
        if let Some(version) = version {
            key::encode(&mut new_version, &columns[*version].get(row));
            if new_version < state.version && !planted!(VersionIgnored) {
                return Ok(());
            }
        }
        let mut values = None;
        if !deletes.as_ref().is_some_and(|deletes| is_true(chunk, deletes.column, row)) {
            match self.new_row(record, &kept_fields, state.row.as_deref(), out) {
                Ok(new) => values = Some(new),
                Err(cause) => return out.reject(chunk, fields, row, cause),
            }
        }
        if let Some((deletes, new)) = deletes.as_ref().zip(values.as_ref())
            && chunk.columns[deletes.column].is_null(row)
        {
            match deletes.judge(new, fields, out.task.batch.time_ms)? {
                Ok(true) => values = None,
                Ok(false) => {}
                Err(cause) => return out.reject(chunk, fields, row, cause),
            }
        }
        *state = KeyState { row: values, version: new_version };
        Ok(())
    }

    /// The row that a record leaves. `kept_fields` has the names of those that it leaves as they were.
    fn new_row<'a>(
        &self,
        Record { chunk, columns, row }: Record<'a>,
        kept_fields: &[String],
        old: Option<&[Value<'a>]>,
        out: &mut Output<'_>,
    ) -> Result<Vec<Value<'a>>, String> {
        let mut values: Vec<Value<'a>> = columns.iter().map(|column| column.get(row)).collect();
        for name in kept_fields {
            let index = self.input.fields.index_of(name).map_err(|error| error.to_string())?;
            let Some(old) = old else {
                return Err(format!(
                    "field `{name}`: the change leaves this large value out, and the table has no row of its key. If the \
                     row has been deleted since, and the event comes a second time, it may be skipped. Otherwise skip it, \
                     and take a snapshot. REPLICA IDENTITY FULL prevents this"
                ));
            };
            values[index] = old[index].clone();
        }
        let bytes: usize = values.iter().map(most_bytes).sum();
        if bytes > MAX_ROW_BYTES {
            return Err(too_large("row", bytes, &self.state.name));
        }
        if self.input.watches_partitions {
            let partition = Value::from(chunk.origin().and_then(|origin| origin.partition).map(i64::from));
            if old.and_then(<[_]>::last).is_some_and(|old| !old.is_null() && *old != partition) {
                note_moved_key(chunk, row, out);
            }
            values.push(partition);
        }
        Ok(values)
    }

    fn stored_version(&self, row: Option<&[Value<'_>]>, deleted: Option<&[u8]>) -> Vec<u8> {
        let mut encoded = deleted.unwrap_or_default().to_vec();
        if let Some((version, row)) = self.input.version.zip(row) {
            key::encode(&mut encoded, &row[version]);
        }
        encoded
    }
}

/// The size of a value as a part of a stored row.
fn most_bytes(value: &Value<'_>) -> usize {
    const FRAME_BYTES: usize = 20;
    let escaped = |bytes: &[u8]| bytes.len() + memchr::memchr_iter(0, bytes).count();
    match value {
        Value::String(text) | Value::Json(text) => FRAME_BYTES + escaped(text.as_bytes()),
        Value::Bytes(bytes) => FRAME_BYTES + escaped(bytes),
        Value::List(_) => {
            let mut encoded = Vec::new();
            key::encode(&mut encoded, value);
            FRAME_BYTES + encoded.len()
        }
        _ => FRAME_BYTES,
    }
}

fn note_moved_key(chunk: &Chunk, row: usize, out: &mut Output<'_>) {
    let step = out.step();
    out.task.effects.complain(Counter::MovedKeys, &step, "moved", 1, || {
        let place = chunk.place(row).map(|place| place.to_string()).unwrap_or_default();
        let cure = "Partitions have no order among them, so an older record may win. Give the spout a `version`";
        Example { text: format!("{place}. {cure}"), payload: None }
    });
}

impl Table {
    async fn load_versions(&self, batch: &Batch) -> Result<Option<Loaded>> {
        let Some(versions) = &self.plan.deleted_versions else { return Ok(None) };
        versions.open(&batch.manifest)?.load(&self.input.keys, &batch.cells).await.map(Some)
    }

    /// Each record as its group, its chunk and its row there, sorted so.
    fn records_by_key(&self) -> Vec<[u32; 3]> {
        let mut records = Vec::new();
        for (chunk, input) in (0..).zip(&self.input.chunks) {
            records.extend((0..).zip(&input.groups).map(|(row, &group)| [group, chunk, row]));
        }
        records.sort_unstable();
        records
    }
}

#[async_trait]
impl Operator for Table {
    fn push(&mut self, chunk: Chunk, _out: &mut Output<'_>) -> Result<()> {
        let key = &self.plan.input.key;
        self.input.push(chunk, key, &Vec::from_iter(0..key.len()))
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        let batch = out.task.batch.clone();
        let plan = &*self.plan;
        let TableInput { key: key_fields, fields, .. } = &plan.input;
        let mut cells = plan.rows.open(&batch.manifest)?.load(&self.input.keys, &batch.cells).await?;
        let mut versions = self.load_versions(&batch).await?;
        let mut codec = RowCodec::new(&plan.stored, &batch.manifest.state(&plan.state.name)?.shape)?;
        let views: Vec<_> = self.input.chunks.iter().map(|input| input.chunk.views(fields)).collect();
        let mut changes = ChangeEmitter::new(fields);
        let mut stored = Vec::new();
        for records in self.records_by_key().chunk_by(|one, next| one[0] == next[0]) {
            let group = records[0][0] as usize;
            let key = self.input.keys.key(group);
            let old = cells.value(group).map(|stored| codec.read(key, stored)).transpose()?;
            let deleted_version = versions.as_ref().and_then(|versions| versions.value(group));
            let mut state =
                KeyState { version: plan.stored_version(old.as_deref(), deleted_version), row: old.clone() };
            for &[_, chunk, row] in records {
                let chunk = chunk as usize;
                let record =
                    Record { chunk: &self.input.chunks[chunk].chunk, columns: &views[chunk], row: row as usize };
                plan.apply(record, &mut state, out)?;
            }

            if let Some(versions) = &mut versions {
                let version =
                    if state.row.is_none() && !state.version.is_empty() { Some(&state.version[..]) } else { None };
                if version != versions.value(group) {
                    plan.state.set(versions, group, key, version)?;
                }
            }
            stored.clear();
            if let Some(row) = &state.row {
                codec.encode_with(|field| row[key_fields.len() + field].clone(), &mut stored);
            }
            let value = state.row.is_some().then_some(&stored[..]);
            if value == cells.value(group) {
                continue;
            }
            let new = value.map(|stored| codec.read(key, stored)).transpose()?;
            plan.state.set(&mut cells, group, key, value)?;
            emit_change(old, new, fields.len(), &mut changes)?;
            changes.flush_if_full(out)?;
        }
        batch.cells.store(cells)?;
        if let Some(versions) = versions {
            batch.cells.store(versions)?;
        }
        changes.flush(out)
    }
}

/// Only the first `width` values are the table's fields.
fn emit_change(
    old: Option<Vec<Value<'_>>>,
    new: Option<Vec<Value<'_>>>,
    width: usize,
    changes: &mut ChangeEmitter,
) -> Result<()> {
    let old = old.as_ref().map(|row| &row[..width]);
    let new = new.as_ref().map(|row| &row[..width]);
    if old == new {
        return Ok(());
    }
    if let Some(old) = old
        && !(planted!(NoRetraction) && new.is_some())
    {
        changes.push(old, -1)?;
    }
    if let Some(new) = new {
        changes.push(new, 1)?;
    }
    Ok(())
}
