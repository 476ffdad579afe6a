//! The loop over one run of records, which makes rows of the good ones and sets the bad ones aside.

use super::{
    avro::SchemaCache,
    decoded::{Decoded, Metadata, Rejected},
    fault::{Fault, FaultKind},
    headers::headers_to_json,
    hints,
    json::array_items,
    record_reader::{RecordReader, RunCache},
    records::{Header, Record, Records},
    row::Row,
    table::PrimaryKey,
};
use crate::{
    base::{Error, Result},
    data::{Chunk, ColumnBuilder, Type, check_event_time},
};

/// The most bytes that the rows of one array may take. Each has its own copy of the record's key and headers.
const MAX_ITEM_BYTES: usize = 64 << 20;
/// About what a value takes besides its text.
const VALUE_BYTES: usize = 16;

pub(super) struct RunDecoder<'a> {
    /// Bad records keep their key, headers and timestamp.
    pub keeps_metadata: bool,
    /// A record that is an array of JSON gives a row for each item.
    pub splits_arrays: bool,
    reader: &'a RecordReader,
    run: &'a Records,
    /// For a table, its key and the column of each record's change.
    table: Option<(&'a PrimaryKey, ColumnBuilder)>,
    time_check: Option<EventTimeCheck>,
    columns: Vec<ColumnBuilder>,
    /// The offset of each row's record.
    offsets: Vec<i64>,
    cache: RunCache,
}

impl<'a> RunDecoder<'a> {
    pub fn new(
        reader: &'a RecordReader,
        primary_key: Option<&'a PrimaryKey>,
        run: &'a Records,
        time_check: Option<EventTimeCheck>,
    ) -> Self {
        let mut cache = RunCache::default();
        if let Header::Avro(schema) = &run.header {
            cache.of_values.avro = SchemaCache::of_file(schema.clone());
        }
        Self {
            keeps_metadata: false,
            splits_arrays: false,
            reader,
            run,
            table: primary_key.map(|key| (key, ColumnBuilder::new(&Type::Bytes, run.len()))),
            time_check,
            columns: reader.sources.slots.iter().map(|slot| ColumnBuilder::new(&slot.ty, run.len())).collect(),
            offsets: Vec::with_capacity(run.len()),
            cache,
        }
    }

    pub fn decode(mut self) -> Result<Decoded> {
        let run = self.run;
        let skips_tombstones = self.reader.format.skips_tombstones();
        let mut tombstones = 0;
        let mut kept_tombstones = 0;
        let mut rejected = Vec::new();
        for index in 0..run.len() {
            let payload = run.payloads.get(index);
            if payload.is_none() && skips_tombstones {
                tombstones += 1;
                continue;
            }
            let content = payload.map(|payload| self.reader.payload_reader.content(payload, run.is_of_file()));
            let record = Record { run, index, payload, content };
            let rows_before = self.offsets.len();
            let outcome = if self.splits_arrays { self.add_items(record) } else { self.add_row(record) };
            if let Err(fault) = outcome {
                self.truncate(rows_before);
                rejected.push(self.reject(fault, record)?);
            } else if payload.is_none() {
                kept_tombstones += 1;
            }
        }

        let (primary_key, changes) = self.table.unzip();
        let columns = self.columns.into_iter().chain(changes).map(ColumnBuilder::finish).collect::<Result<_>>()?;
        let chunk = Chunk::new(columns, self.offsets.len()).placed(run.origin.clone(), self.offsets);
        if let Some(key) = primary_key {
            self.reader.compare_first_key(key, run, &chunk, &mut self.cache.of_keys);
        }
        let is_early = self.time_check.is_some_and(|check| check.saw_early);
        Ok(Decoded { chunk, records: run.len(), tombstones, kept_tombstones, rejected, is_early })
    }

    #[inline(always)]
    fn add_row(&mut self, record: Record<'_>) -> Result<(), Fault> {
        let mut row = Row { slots: &self.reader.sources.slots, columns: &mut self.columns, index: self.offsets.len() };
        match &mut self.table {
            None => self.reader.read_record(record, &mut row, &mut self.cache)?,
            Some((key, changes)) => {
                self.reader.read_table_record(key, record, &mut row, &mut self.cache)?.push_to(changes)?;
            }
        }
        if let Some(time_check) = &mut self.time_check {
            time_check.check(&row)?;
        }
        self.offsets.push(record.run.offsets[record.index]);
        Ok(())
    }

    /// One bad item makes the whole record bad, so that its dead letter can be sent again as it is.
    #[inline(never)]
    fn add_items(&mut self, record: Record<'_>) -> Result<(), Fault> {
        let Some(items) = array_items(record.content.unwrap_or_default())? else { return self.add_row(record) };
        let bytes_before = self.bytes();
        for (item, number) in items.into_iter().zip(1..) {
            let outcome = self.add_row(Record { payload: Some(item), content: Some(item), ..record });
            outcome.map_err(|fault| fault.reworded(|cause| format!("{cause}. That is item {number} of its array")))?;
            if self.bytes() - bytes_before > MAX_ITEM_BYTES {
                return Err("the rows of its array take more than 64 MiB. Send fewer items in a record"
                    .to_owned()
                    .into());
            }
        }
        Ok(())
    }

    /// About how many bytes the rows so far take.
    fn bytes(&self) -> usize {
        self.columns.iter().map(|column| column.variable_bytes() + column.len() * VALUE_BYTES).sum()
    }

    /// Takes back all but the first so many rows.
    fn truncate(&mut self, rows: usize) {
        self.offsets.truncate(rows);
        let changes = self.table.as_mut().map(|(_, changes)| changes);
        for column in self.columns.iter_mut().chain(changes) {
            column.truncate(rows);
        }
    }

    /// Sets a record aside. A fault that is not the record's own fails the whole run instead.
    fn reject(&self, fault: Fault, Record { run, index, payload, .. }: Record<'_>) -> Result<Rejected> {
        let mut cause = match fault.into_kind() {
            FaultKind::BadRecord { field: Some(field), cause } => {
                format!("field `{}`: {cause}", self.reader.fields[field].name)
            }
            FaultKind::BadRecord { field: None, cause } => cause,
            FaultKind::SchemaNotFetched => return Err(Error::unavailable("a schema has not been fetched")),
        };
        if !self.reader.is_opaque
            && let Some(hint) = payload.and_then(|payload| hints::of_payload(payload, &self.reader.format))
        {
            cause = format!("{cause}. {hint}");
        }
        let metadata = self.keeps_metadata.then(|| Metadata {
            key: run.keys.get(index).map(<[u8]>::to_vec),
            headers: headers_to_json(run.headers_of(index)),
            timestamp_ms: run.timestamps_ms[index],
            is_tombstone: payload.is_none(),
        });
        Ok(Rejected { offset: run.offsets[index], cause, payload: payload.unwrap_or_default().to_vec(), metadata })
    }
}

/// Checks the event time of each row of a run.
pub(super) struct EventTimeCheck {
    field: usize,
    /// The batch's time plus `max_future`, in microseconds.
    latest: i64,
    /// Whether some row's time was past `latest`.
    saw_early: bool,
}

impl EventTimeCheck {
    pub fn new(field: usize, batch_time_ms: i64, max_future: i64) -> Self {
        Self { field, latest: (batch_time_ms * 1000).saturating_add(max_future), saw_early: false }
    }

    #[inline(always)]
    fn check(&mut self, row: &Row<'_>) -> Result<(), Fault> {
        let column = &row.columns[self.field];
        let time = if column.ends_with_null() { None } else { column.last_int() };
        self.saw_early |= time.is_some_and(|time| time > self.latest);
        check_event_time(time, self.latest).map_err(|cause| Fault::in_field(self.field, cause))
    }
}
