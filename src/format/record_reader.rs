//! Reads one record into one row: from its payload, its key and its metadata.

use super::{
    avro::{AvroReader, SchemaCache},
    csv::{Columns, CsvReader},
    debezium::{self, ConnectSchema},
    fault::Fault,
    field::InputField,
    input::{Format, Syntax},
    json::{self, FastPath},
    key::{KeyCache, KeyReader},
    protobuf::ProtobufReader,
    raw::Raw,
    records::{Header, Records},
    row::Row,
    sources::{OutsideField, Sources},
    table::{PrimaryKey, RecordChange},
    text::without_byte_order_mark,
    wanted::Wanted,
};
use crate::{
    base::{Error, Result},
    data::{Chunk, ColumnBuilder, Fields},
};
use std::path::Path;

/// The reader of a format's payloads.
#[derive(Debug)]
pub(super) enum PayloadReader {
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

/// What the readers remember from one record of a run to the next, so as not to work it out again.
#[derive(Default)]
pub(super) struct RunCache {
    fast_path: FastPath,
    pub avro: SchemaCache,
    connect: ConnectSchema,
    pub key: KeyCache,
}

/// Reads the records of one spout, one at a time.
#[derive(Debug)]
pub(super) struct RecordReader {
    pub format: Format,
    pub sources: Sources,
    pub payload_reader: PayloadReader,
    pub key_reader: KeyReader,
    fields: Fields,
}

impl RecordReader {
    /// `inputs` says where each of `fields` comes from.
    pub fn new(format: &Format, inputs: &[InputField], fields: &Fields, base: &Path, is_file: bool) -> Result<Self> {
        let mut sources = Sources::default();
        for field in inputs {
            let name = &field.name;
            sources.add(field, format).map_err(|error| error.within(format!("field `{name}`")).about(name))?;
        }
        let payload_reader = PayloadReader::new(format, &sources, base, is_file)?;
        if is_file && format.key_format.is_some() {
            return Err(Error::invalid("the lines of a file have no keys. Remove `key_format`").about("key_format"));
        }
        let key_reader = KeyReader::new(&format.format_of_keys(), base).map_err(|error| error.within("key_format"))?;
        Ok(Self { format: format.clone(), sources, payload_reader, key_reader, fields: fields.clone() })
    }

    /// Fills the whole row of the record at `index`. A tombstone has no `payload`.
    #[inline]
    pub fn read_record(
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
        if matches!(self.payload_reader, PayloadReader::Json | PayloadReader::Text) {
            without_byte_order_mark(payload)
        } else {
            payload
        }
    }

    /// As [`Self::read_record`], for a table. Of a delete it reads only the primary key.
    pub fn read_table_record(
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
    pub fn compare_first_key(&self, key: &PrimaryKey, records: &Records, rows: &Chunk, cache: &mut KeyCache) {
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
        of_tombstone.map_or(Ok(()), |primary_key| primary_key.read_from_key(&key, schema, row))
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
        match &self.payload_reader {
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
        match &self.payload_reader {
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
