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
    protobuf::ProtobufReader,
    raw::Raw,
    records::{Extras, Header, Records},
    row::Row,
    sources::Sources,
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
}

/// Decodes the records of one spout.
#[derive(Debug)]
pub(crate) struct Decoder {
    pub fields: Fields,
    /// The index of the event time's field, and `max_future` in microseconds.
    pub event_time: Option<(usize, i64)>,
    reader: PayloadReader,
    sources: Sources,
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
        Ok(Self { fields, event_time: None, reader, sources, format: format.clone() })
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
        match self.avro() {
            Some(avro) => avro.fetch_schemas(runs.flat_map(Records::present_payloads)),
            None => Ok(()),
        }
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
            if payload.is_none() && !self.format.keep_tombstones {
                tombstones += 1;
                continue;
            }
            let mut row = Row { slots, columns: &mut columns, index: offsets.len() };
            let mut outcome = self.read_record(records, index, payload, &mut row, &mut cache);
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
        let columns = columns.into_iter().map(ColumnBuilder::finish).collect::<Result<_>>()?;
        let chunk = Chunk::new(columns, offsets.len()).placed(records.origin.clone(), offsets);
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
            if matches!(self.reader, PayloadReader::Json | PayloadReader::Text) {
                *payload = without_byte_order_mark(payload);
            }
            self.read_payload(records, payload, row, cache)?;
        }
        for outside in &self.sources.outside {
            let value = self.sources.outside_value(outside, records, index, payload);
            let value = value.map_err(|cause| Fault::in_field(outside.field, cause))?;
            row.columns[outside.field].push(&value)?;
        }
        row.finish()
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
        debezium::read_columns(changed_row, &cache.connect, wanted, row)?;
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
