//! Turns a run of records into a chunk, setting the bad ones aside.
//!
//! A record's row depends only on the record, its schema and the batch's time. So runs may be decoded in any order, on
//! any thread, and again after a failure.

use super::{
    avro::{AvroReader, SchemaCache},
    csv::CsvReader,
    decoded::{Decoded, Rejected},
    fault::{Fault, FaultKind},
    field::InputField,
    input::Format,
    key::KeyReader,
    record_reader::{PayloadReader, RecordReader, RunCache},
    records::{Extras, Header, Records},
    row::Row,
    table::PrimaryKey,
};
use crate::{
    base::{Error, Result},
    data::{Chunk, ColumnBuilder, Field, Fields, Type, check_event_time},
};
use std::path::Path;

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

/// Decodes the records of one spout.
#[derive(Debug)]
pub(crate) struct Decoder {
    pub fields: Fields,
    /// The index of the event time's field, and `max_future` in microseconds.
    pub event_time: Option<(usize, i64)>,
    reader: RecordReader,
    /// Set if the records are a table's. Chunks then have one more column, with each record's [`RecordChange`].
    primary_key: Option<PrimaryKey>,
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
        let mut reader = RecordReader::new(format, &inputs, &fields, base, is_file)?;
        let sources = &mut reader.sources;
        let primary_key = format.table.as_ref().map(|table| PrimaryKey::new(table, &fields, sources)).transpose()?;
        sources.extras.key |= primary_key.is_some() && !is_file && !format.skips_tombstones();
        Ok(Self { fields, event_time: None, reader, primary_key })
    }

    /// A decoder of the same fields from records that are written as JSON, as those of a test are. Text stays text.
    pub fn for_test_records(&self) -> Result<Self> {
        let mut decoder = Self::new(&self.reader.format.as_json(), Path::new(""), false)?;
        decoder.event_time = self.event_time;
        Ok(decoder)
    }

    /// Whether each record restates a row of a database.
    pub fn reads_change_events(&self) -> bool {
        self.reader.format.is_debezium
    }

    pub fn format(&self) -> &Format {
        &self.reader.format
    }

    pub fn extras(&self) -> &Extras {
        &self.reader.sources.extras
    }

    pub fn framing(&self) -> Framing {
        match self.reader.payload_reader {
            PayloadReader::Json | PayloadReader::Csv { .. } => Framing::Lines { reads_blank: false },
            PayloadReader::Text => Framing::Lines { reads_blank: true },
            PayloadReader::Avro(_) => Framing::AvroFile,
            PayloadReader::Protobuf(_) => Framing::Lengths,
        }
    }

    pub fn csv(&self) -> Option<&CsvReader> {
        if let PayloadReader::Csv { reader, .. } = &self.reader.payload_reader { Some(reader) } else { None }
    }

    pub fn avro(&self) -> Option<&AvroReader> {
        if let PayloadReader::Avro(reader) = &self.reader.payload_reader { Some(reader) } else { None }
    }

    /// Fetches the schemas that these records name from the registry, if there is one. It blocks.
    pub fn prepare<'a>(&self, runs: impl Iterator<Item = &'a Records>) -> Result<()> {
        let runs: Vec<&Records> = runs.collect();
        if let Some(avro) = self.avro() {
            avro.fetch_schemas(runs.iter().flat_map(|run| run.present_payloads()))?;
        }
        if let KeyReader::Avro(avro) = &self.reader.key_reader
            && self.reader.sources.extras.key
        {
            avro.fetch_schemas(runs.iter().flat_map(|run| run.present_keys()))?;
        }
        Ok(())
    }

    /// Warnings about likely mistakes that the first records show. Each is given once: when enough records have been
    /// seen, or with `is_last` however few they were.
    pub fn warnings(&self, is_last: bool) -> Vec<String> {
        self.reader.sources.survey.warnings(is_last)
    }

    /// Decodes a run of the batch whose time is `time_ms`.
    ///
    /// A bad record is no error. It is one if a record needs a schema that [`Self::prepare`] has not fetched.
    pub fn decode(&self, records: &Records, time_ms: i64) -> Result<Decoded> {
        let slots = &self.reader.sources.slots;
        let mut columns: Vec<_> = slots.iter().map(|slot| ColumnBuilder::new(&slot.ty, records.len())).collect();
        let mut changes = self.primary_key.as_ref().map(|_| ColumnBuilder::new(&Type::Bytes, records.len()));
        let skips_tombstones = self.reader.format.skips_tombstones();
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
                None => self.reader.read_record(records, index, payload, &mut row, &mut cache),
                Some((key, changes)) => self
                    .reader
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
            self.reader.compare_first_key(key, records, &chunk, &mut cache.key);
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
