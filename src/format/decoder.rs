//! Turns a run of records into a chunk, setting the bad ones aside.
//!
//! A record's row depends only on the record, its schema and the batch's time. So runs may be decoded in any order, on
//! any thread, and again after a failure.

use super::{
    avro::{AvroReader, SchemaCache},
    csv::{Columns, CsvReader},
    debezium::{self, ConnectSchema},
    decoded::{Decoded, Rejected},
    fault::{Fault, FaultKind},
    field::InputField,
    input::{Format, Syntax},
    json::{self, FastPath},
    key::{KeyCache, KeyReader},
    protobuf::ProtobufReader,
    raw::Raw,
    records::{Extras, Header, Records},
    row::Row,
    sources::{OutsideField, Sources},
    table::{PrimaryKey, RecordChange},
    text::without_byte_order_mark,
    wanted::Wanted,
};
use crate::{
    base::{Error, Result},
    data::{Chunk, ColumnBuilder, Field, Fields, Type, check_event_time},
};
use std::path::Path;

/// The reader of a format's payloads.
#[derive(Debug)]
enum PayloadReader {
    Json,
    Text,
    Csv {
        reader: Box<CsvReader>,
        /// The columns, if the input has no header to name them.
        by_position: Option<Columns>,
    },
    Avro(Box<AvroReader>),
    Protobuf(Box<ProtobufReader>),
}

impl PayloadReader {
    fn new(format: &Format, sources: &Sources, base: &Path, is_file: bool) -> Result<Self> {
        // An envelope is read whole, as a tree, so its reader is asked for no field.
        let nothing = Wanted::default();
        let wanted = if format.is_debezium { &nothing } else { &sources.wanted };
        Ok(match &format.syntax {
            Syntax::Text | Syntax::Csv(_) if format.is_debezium => {
                return Err(Error::invalid("Debezium's envelope comes as JSON, Avro or Protobuf").about("debezium"));
            }
            Syntax::Json => Self::Json,
            Syntax::Text => Self::Text,
            Syntax::Csv(options) => {
                let reader = Box::new(CsvReader::new(options, sources.csv_columns.clone())?);
                let by_position = if reader.has_header(is_file) { None } else { Some(reader.by_position()?) };
                Self::Csv { reader, by_position }
            }
            Syntax::Avro(options) => Self::Avro(Box::new(AvroReader::new(options, wanted, base, is_file)?)),
            Syntax::Protobuf(options) => Self::Protobuf(Box::new(ProtobufReader::new(options, wanted, base)?)),
        })
    }
}

/// How a file is cut into records.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Framing {
    /// Each line is a record. A blank line is one only with `reads_blank`.
    Lines { reads_blank: bool },
    /// Each record follows its length, which is a varint.
    Lengths,
    /// The file is an Avro container.
    AvroFile,
}

/// What the readers remember from one record of a run to the next, so as not to work it out again.
#[derive(Default)]
struct RunCache {
    fast_path: FastPath,
    avro: SchemaCache,
    connect: ConnectSchema,
    key: KeyCache,
}

/// Decodes the records of one spout.
#[derive(Debug)]
pub(crate) struct Decoder {
    pub fields: Fields,
    /// The index of the event time's field, and `max_future` in microseconds.
    pub event_time: Option<(usize, i64)>,
    reader: PayloadReader,
    key_reader: KeyReader,
    sources: Sources,
    /// Set if the records are a table's. Chunks then have one more column, with each record's [`RecordChange`].
    primary_key: Option<PrimaryKey>,
    format: Format,
}

impl Decoder {
    /// Checks a format, and reads its schema. A schema's relative path starts at `base`.
    pub fn new(format: &Format, base: &Path, is_file: bool) -> Result<Self> {
        let mut inputs = format.fields.clone();
        if format.is_text() && inputs.iter().all(|field| field.name != "line") {
            inputs.insert(0, InputField::new("line", Type::String));
        }
        if inputs.is_empty() {
            return Err(Error::invalid("the spout needs `fields`: the name and type of each value to read"));
        }
        let fields = Fields::new(inputs.iter().map(|field| Field::new(&field.name, field.ty.clone())))?;
        let mut sources = Sources::default();
        for field in &inputs {
            let name = &field.name;
            sources.add(field, format).map_err(|error| error.within(format!("field `{name}`")).about(name))?;
        }
        let reader = PayloadReader::new(format, &sources, base, is_file)?;
        if is_file && format.key_format.is_some() {
            return Err(Error::invalid("the lines of a file have no keys. Remove `key_format`").about("key_format"));
        }
        let key_reader = KeyReader::new(&format.format_of_keys(), base).map_err(|error| error.within("key_format"))?;
        let primary_key = format.table.as_ref().map(|table| PrimaryKey::new(table, &fields, &sources)).transpose()?;
        sources.extras.key |= primary_key.is_some() && !is_file && !format.skips_tombstones();
        Ok(Self { fields, event_time: None, reader, key_reader, sources, primary_key, format: format.clone() })
    }

    /// A decoder of the same fields from records that are written as JSON, as those of a test are. Text stays text.
    pub fn for_test_records(&self) -> Result<Self> {
        let mut decoder = Self::new(&self.format.as_json(), Path::new(""), false)?;
        decoder.event_time = self.event_time;
        Ok(decoder)
    }

    /// Whether each record restates a row of a database.
    pub fn reads_change_events(&self) -> bool {
        self.format.is_debezium
    }

    pub fn format(&self) -> &Format {
        &self.format
    }

    pub fn extras(&self) -> &Extras {
        &self.sources.extras
    }

    pub fn framing(&self) -> Framing {
        match self.reader {
            PayloadReader::Json | PayloadReader::Csv { .. } => Framing::Lines { reads_blank: false },
            PayloadReader::Text => Framing::Lines { reads_blank: true },
            PayloadReader::Avro(_) => Framing::AvroFile,
            PayloadReader::Protobuf(_) => Framing::Lengths,
        }
    }

    pub fn csv(&self) -> Option<&CsvReader> {
        if let PayloadReader::Csv { reader, .. } = &self.reader { Some(reader) } else { None }
    }

    pub fn avro(&self) -> Option<&AvroReader> {
        if let PayloadReader::Avro(reader) = &self.reader { Some(reader) } else { None }
    }

    /// Fetches the schemas that these records name from the registry, if there is one. It blocks.
    pub fn prepare<'a>(&self, runs: impl Iterator<Item = &'a Records>) -> Result<()> {
        let runs: Vec<&Records> = runs.collect();
        if let Some(avro) = self.avro() {
            avro.fetch_schemas(runs.iter().flat_map(|run| run.present_payloads()))?;
        }
        if let KeyReader::Avro(avro) = &self.key_reader
            && self.sources.extras.key
        {
            avro.fetch_schemas(runs.iter().flat_map(|run| run.present_keys()))?;
        }
        Ok(())
    }

    /// Warnings about likely mistakes that the first records show. Each is given once: when enough records have been
    /// seen, or with `is_last` however few they were.
    pub fn warnings(&self, is_last: bool) -> Vec<String> {
        self.sources.survey.warnings(is_last)
    }

    /// Decodes a run of the batch whose time is `time_ms`.
    ///
    /// A bad record is no error. It is one if a record needs a schema that [`Self::prepare`] has not fetched.
    pub fn decode(&self, records: &Records, time_ms: i64) -> Result<Decoded> {
        let slots = &self.sources.slots;
        let mut columns: Vec<_> = slots.iter().map(|slot| ColumnBuilder::new(&slot.ty, records.len())).collect();
        let mut changes = self.primary_key.as_ref().map(|_| ColumnBuilder::new(&Type::Bytes, records.len()));
        let skips_tombstones = self.format.skips_tombstones();
        let mut offsets = Vec::with_capacity(records.len());
        let mut tombstones = 0;
        let mut rejected = Vec::new();
        let mut cache = RunCache::default();
        if let Header::Avro(schema) = &records.header {
            cache.avro = SchemaCache::of_file(schema.clone());
        }
        let mut time_check = self.event_time.map(|(field, max_future)| EventTimeCheck {
            field,
            latest: (time_ms * 1000).saturating_add(max_future),
            saw_early: false,
        });

        for index in 0..records.len() {
            let payload = records.payloads.get(index);
            if payload.is_none() && skips_tombstones {
                tombstones += 1;
                continue;
            }
            let mut row = Row { slots, columns: &mut columns, index: offsets.len() };
            let mut outcome = match self.primary_key.as_ref().zip(changes.as_mut()) {
                None => self.read_record(records, index, payload, &mut row, &mut cache),
                Some((key, changes)) => self
                    .read_table_record(key, records, index, &mut row, &mut cache)
                    .and_then(|change| Ok(change.push_to(changes)?)),
            };
            if let (Ok(()), Some(time_check)) = (&outcome, &mut time_check) {
                outcome = time_check.check(&row);
            }
            match outcome {
                Ok(()) => offsets.push(records.offsets[index]),
                Err(fault) => {
                    row.clear();
                    rejected.push(self.reject(fault, records.offsets[index], payload)?);
                }
            }
        }

        assert_eq!(
            offsets.len() + tombstones as usize + rejected.len(),
            records.len(),
            "each record must become a row, a tombstone or a rejected record"
        );
        let columns = columns.into_iter().chain(changes).map(ColumnBuilder::finish).collect::<Result<_>>()?;
        let chunk = Chunk::new(columns, offsets.len()).placed(records.origin.clone(), offsets);
        if let Some(key) = &self.primary_key {
            self.compare_first_key(key, records, &chunk, &mut cache.key);
        }
        let is_early = time_check.is_some_and(|check| check.saw_early);
        Ok(Decoded { chunk, tombstones, rejected, is_early })
    }

    /// Sets a record aside. A fault that is not the record's own fails the whole run instead.
    fn reject(&self, fault: Fault, offset: i64, payload: Option<&[u8]>) -> Result<Rejected> {
        let cause = match fault.into_kind() {
            FaultKind::BadRecord { field: Some(field), cause } => {
                format!("field `{}`: {cause}", self.fields[field].name)
            }
            FaultKind::BadRecord { field: None, cause } => cause,
            FaultKind::SchemaNotFetched => return Err(Error::unavailable("a schema has not been fetched")),
        };
        Ok(Rejected { offset, cause, payload: payload.unwrap_or_default().to_vec() })
    }

    /// Fills the whole row of the record at `index`. A tombstone has no `payload`.
    #[inline]
    fn read_record(
        &self,
        records: &Records,
        index: usize,
        mut payload: Option<&[u8]>,
        row: &mut Row<'_>,
        cache: &mut RunCache,
    ) -> Result<(), Fault> {
        if let Some(payload) = &mut payload {
            *payload = self.without_mark(payload);
            self.read_payload(records, payload, row, cache)?;
        }
        self.read_outside(records, index, payload, |_| true, row)?;
        if !self.sources.key.is_empty() {
            self.read_key(records, index, &self.sources.key, None, row, &mut cache.key)?;
        }
        row.finish()
    }

    #[inline]
    fn without_mark<'p>(&self, payload: &'p [u8]) -> &'p [u8] {
        if matches!(self.reader, PayloadReader::Json | PayloadReader::Text) {
            without_byte_order_mark(payload)
        } else {
            payload
        }
    }

    /// As [`Self::read_record`], for a table. Of a delete it reads only the primary key.
    fn read_table_record(
        &self,
        key: &PrimaryKey,
        records: &Records,
        index: usize,
        row: &mut Row<'_>,
        cache: &mut RunCache,
    ) -> Result<RecordChange, Fault> {
        let payload = records.payloads.get(index).map(|payload| self.without_mark(payload));
        let mut unchanged = Vec::new();
        let is_delete = match payload {
            None => true,
            Some(payload) if self.format.is_debezium => {
                self.read_table_event(key, payload, &mut unchanged, row, cache)?
            }
            Some(payload) => self.read_payload(records, payload, row, cache).map(|()| false)?,
        };
        let mut finish = || {
            self.read_outside(records, index, payload, |field| !is_delete || key.fields.contains(&field), row)?;
            let wanted = if is_delete { &key.in_key } else { &self.sources.key };
            let of_tombstone = (payload.is_none() && key.is_in_payload()).then_some(key);
            if !wanted.is_empty() || of_tombstone.is_some() {
                self.read_key(records, index, wanted, of_tombstone, row, &mut cache.key)?;
            }
            key.finish(row, is_delete, &unchanged)
        };
        finish().map_err(|fault| if payload.is_none() { as_tombstone(fault) } else { fault })?;
        Ok(match (is_delete, &unchanged[..]) {
            (true, _) => RecordChange::Delete,
            (false, []) => RecordChange::Whole,
            (false, fields) => {
                RecordChange::Partial(fields.iter().map(|&field| self.fields[field].name.clone()).collect())
            }
        })
    }

    /// Notes if the key of a run's first record would give a tombstone another primary key than the record has.
    fn compare_first_key(&self, key: &PrimaryKey, records: &Records, rows: &Chunk, cache: &mut KeyCache) {
        let is_first_a_row = rows.len() > 0 && rows.place(0).is_some_and(|place| place.offset == records.offsets[0]);
        if !is_first_a_row || !key.is_in_payload() || !self.sources.extras.key || self.format.skips_tombstones() {
            return;
        }
        let slots = &self.sources.slots;
        let mut columns: Vec<_> = slots.iter().map(|slot| ColumnBuilder::new(&slot.ty, 1)).collect();
        let mut row = Row { slots, columns: &mut columns, index: 0 };
        // A tombstone whose key can't be read is a bad record, which needs no warning.
        if self.read_key(records, 0, &Wanted::default(), Some(key), &mut row, cache).is_err() {
            return;
        }
        for (field, column) in columns.into_iter().enumerate().filter(|(_, column)| column.len() > 0) {
            if column.finish().is_ok_and(|of_key| *of_key != *rows.columns[field].slice(0, 1)) {
                self.sources.survey.note_foreign_key(&self.fields[field].name);
            }
        }
    }

    /// As [`Self::read_change_event`], for a table. Gives whether the event is a delete.
    fn read_table_event(
        &self,
        key: &PrimaryKey,
        payload: &[u8],
        unchanged: &mut Vec<usize>,
        row: &mut Row<'_>,
        cache: &mut RunCache,
    ) -> Result<bool, Fault> {
        let envelope = self.tree(payload, &mut cache.avro, &mut cache.connect)?;
        let changed_row = debezium::changed_row(&envelope)?;
        if debezium::is_delete(&envelope) {
            debezium::read_columns(changed_row, &cache.connect, &key.in_row, row, None)?;
            debezium::read_envelope(&envelope, &cache.connect, &key.in_envelope, row)?;
            return Ok(true);
        }
        let Sources { wanted, envelope: wanted_of_envelope, survey, .. } = &self.sources;
        if survey.is_open() {
            survey.note(changed_row);
        }
        debezium::check_key_is_kept(&envelope, &key.in_row)?;
        debezium::read_columns(changed_row, &cache.connect, wanted, row, Some(unchanged))?;
        debezium::read_envelope(&envelope, &cache.connect, wanted_of_envelope, row)?;
        Ok(false)
    }

    /// Sets the fields that are the record's metadata, or its whole line.
    #[inline]
    fn read_outside(
        &self,
        records: &Records,
        index: usize,
        payload: Option<&[u8]>,
        is_wanted: impl Fn(usize) -> bool,
        row: &mut Row<'_>,
    ) -> Result<(), Fault> {
        // A tombstone of a table has no line, and may have that field in its key.
        let is_given = |outside: &&OutsideField| payload.is_some() || outside.is_metadata();
        for outside in self.sources.outside.iter().filter(|outside| is_wanted(outside.field)).filter(is_given) {
            let value = self.sources.outside_value(outside, records, index, payload);
            let value = value.map_err(|cause| Fault::in_field(outside.field, cause))?;
            row.columns[outside.field].push(&value)?;
        }
        Ok(())
    }

    /// Sets the fields that come from the record's key, and for a tombstone the rest of its primary key.
    fn read_key(
        &self,
        records: &Records,
        index: usize,
        wanted: &Wanted,
        of_tombstone: Option<&PrimaryKey>,
        row: &mut Row<'_>,
        cache: &mut KeyCache,
    ) -> Result<(), Fault> {
        let Some(bytes) = records.keys.get(index) else { return Ok(()) };
        let key = self.key_reader.read(bytes, &mut cache.avro, &mut cache.connect)?;
        let schema = self.format.is_debezium.then_some(&cache.connect);
        match schema {
            Some(schema) if wanted.fields.is_empty() => debezium::read_columns(&key, schema, wanted, row, None)?,
            _ => row.pick(wanted, &key)?,
        }
        of_tombstone.map_or(Ok(()), |primary_key| primary_key.read_from_key(&key, schema, &self.fields, row))
    }

    /// Sets the fields that come from inside the payload.
    #[inline]
    fn read_payload(
        &self,
        records: &Records,
        payload: &[u8],
        row: &mut Row<'_>,
        cache: &mut RunCache,
    ) -> Result<(), Fault> {
        if self.format.is_debezium {
            return self.read_change_event(payload, row, cache);
        }
        // Only JSON and Avro are surveyed. CSV's header and Protobuf's descriptor already show a field that is missing.
        match &self.reader {
            PayloadReader::Text => Ok(()),
            PayloadReader::Csv { reader, by_position } => {
                let columns = match &records.header {
                    Header::Csv(of_file) => Some(&**of_file),
                    Header::None | Header::Avro(_) => by_position.as_ref(),
                };
                let is_file = records.origin.partition.is_none();
                reader.read(payload, columns, is_file, row)
            }
            PayloadReader::Protobuf(reader) => reader.read(payload, row),
            PayloadReader::Json => {
                cache.fast_path.read(payload, &self.sources.wanted, row)?;
                if self.sources.survey.is_open() {
                    self.survey(payload, cache);
                }
                Ok(())
            }
            PayloadReader::Avro(reader) => {
                reader.read(payload, &mut cache.avro, row)?;
                // A field that records lack is no mistake where a reader's schema may give it a default.
                if self.sources.survey.is_open() && !reader.has_defaults() {
                    self.survey(payload, cache);
                }
                Ok(())
            }
        }
    }

    /// Sets the fields that come from Debezium's envelope, and from the row in it.
    fn read_change_event(&self, payload: &[u8], row: &mut Row<'_>, cache: &mut RunCache) -> Result<(), Fault> {
        let Sources { wanted, envelope: wanted_of_envelope, survey, .. } = &self.sources;
        let envelope = self.tree(payload, &mut cache.avro, &mut cache.connect)?;
        let changed_row = debezium::changed_row(&envelope)?;
        if survey.is_open() {
            survey.note(changed_row);
        }
        debezium::read_columns(changed_row, &cache.connect, wanted, row, None)?;
        debezium::read_envelope(&envelope, &cache.connect, wanted_of_envelope, row)
    }

    /// Shows a good record to the survey.
    fn survey(&self, payload: &[u8], cache: &mut RunCache) {
        if let Ok(record) = self.tree(payload, &mut cache.avro, &mut cache.connect) {
            self.sources.survey.note(&record);
        }
    }

    /// The whole payload as a tree, which is far slower than reading the wanted fields alone.
    fn tree<'a>(
        &'a self,
        payload: &'a [u8],
        avro: &'a mut SchemaCache,
        connect: &mut ConnectSchema,
    ) -> Result<Raw<'a>, Fault> {
        match &self.reader {
            PayloadReader::Avro(reader) => reader.tree(payload, avro),
            PayloadReader::Protobuf(reader) => reader.tree(payload),
            PayloadReader::Json if self.format.is_debezium => connect.read_json(payload),
            PayloadReader::Json => json::parse_tree(payload),
            PayloadReader::Text | PayloadReader::Csv { .. } => {
                unreachable!("text and CSV have no envelope, and are not surveyed")
            }
        }
    }
}

fn as_tombstone(fault: Fault) -> Fault {
    fault.reworded(|cause| {
        format!("{cause}. The record is a tombstone, whose key must give the primary key: set `key_format`, or `tombstones: skip`")
    })
}

/// Checks the event time of each row of a run.
struct EventTimeCheck {
    field: usize,
    /// The batch's time plus `max_future`, in microseconds.
    latest: i64,
    /// Whether some row's time was past `latest`.
    saw_early: bool,
}

impl EventTimeCheck {
    #[inline(always)]
    fn check(&mut self, row: &Row<'_>) -> Result<(), Fault> {
        let column = &row.columns[self.field];
        let time = if column.ends_with_null() { None } else { column.last_int() };
        self.saw_early |= time.is_some_and(|time| time > self.latest);
        check_event_time(time, self.latest).map_err(|cause| Fault::in_field(self.field, cause))
    }
}
