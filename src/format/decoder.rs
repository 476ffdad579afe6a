//! Turns a run of records into a chunk, setting the bad ones aside.
//!
//! A record's row depends only on the record, its schema and the batch's time. So runs may be decoded in any order, on
//! any thread, and again after a failure.

use super::{
    avro::AvroReader,
    csv::CsvReader,
    decoded::Decoded,
    field::InputField,
    input::Format,
    key::KeyReader,
    payload::PayloadReader,
    record_reader::RecordReader,
    records::{Extras, Records},
    registry::Side,
    run::{EventTimeCheck, RunDecoder},
    table::PrimaryKey,
};
use crate::{
    base::{Error, Result},
    data::{Field, Fields, Type},
};
use std::path::Path;
use xxhash_rust::xxh3::Xxh3;

/// How a file is cut into records.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Framing {
    /// Each line is a record. A blank line is one only with `reads_blank`.
    Lines { reads_blank: bool },
    /// Each value of JSON is a record, or each of its items if it is an array.
    Documents,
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
    /// Bad records keep their key, headers and timestamp, for their dead letters.
    pub keeps_metadata: bool,
    /// A hash of the format's schema files, whose edits the topology does not show.
    pub schemas_hash: u64,
    is_file: bool,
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
        let schemas_hash = hash_schema_files(format, base)?;
        Ok(Self { fields, event_time: None, keeps_metadata: false, schemas_hash, is_file, reader, primary_key })
    }

    /// A decoder of the same fields from records that are written as JSON, as those of a test are. Text stays text.
    pub fn for_test_records(&self) -> Result<Self> {
        let mut decoder = Self::new(&self.reader.format.as_json(), Path::new(""), false)?;
        decoder.event_time = self.event_time;
        Ok(decoder)
    }

    /// Whether each record restates a row of a database.
    pub fn reads_change_events(&self) -> bool {
        self.reader.format.is_debezium()
    }

    pub fn format(&self) -> &Format {
        &self.reader.format
    }

    /// What a spout must copy from each Kafka record.
    pub fn extras(&self) -> Extras {
        if self.keeps_metadata {
            Extras::ALL
        } else if self.is_file {
            self.reader.sources.extras
        } else {
            self.reader.extras()
        }
    }

    /// Whether each line of a file must be a value of JSON.
    pub fn parses_json_lines(&self) -> bool {
        let is_json = matches!(self.reader.payload_reader, PayloadReader::Json);
        is_json && !self.reader.format.has_documents && !self.reader.is_opaque
    }

    pub fn framing(&self) -> Framing {
        match self.reader.payload_reader {
            PayloadReader::Json if self.reader.format.has_documents => Framing::Documents,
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
        let all = |side| runs.iter().flat_map(move |run| run.all_encoded(side));
        self.reader.payload_reader.fetch_schemas(all(Side::Value))?;
        if self.reader.sources.extras.key {
            self.reader.key_reader.fetch_schemas(all(Side::Key))?;
        }
        Ok(())
    }

    /// Warnings about likely mistakes that the first records show. Each is given once: when enough records have been
    /// seen, or with `is_last` however few they were.
    pub fn warnings(&self, is_last: bool) -> Vec<String> {
        let sources = &self.reader.sources;
        for (field, slot) in self.fields.iter().zip(&sources.slots) {
            if let Some(&scale) = slot.guessed_scale.get() {
                sources.survey.note_guessed_scale(&field.name, scale);
            }
        }
        let surveys = [&sources.survey, &sources.key_survey, &sources.header_survey, &sources.source_survey];
        let mut warnings = Vec::from_iter(surveys.iter().flat_map(|survey| survey.warnings(is_last)));
        if let PayloadReader::Protobuf(reader) = &self.reader.payload_reader {
            warnings.extend(reader.notices.take());
        }
        if let KeyReader::Protobuf(reader) = &self.reader.key_reader {
            warnings.extend(reader.notices.take());
        }
        warnings
    }

    /// Decodes a run of the batch whose time is `time_ms`.
    ///
    /// A bad record is no error. It is one if a record needs a schema that [`Self::prepare`] has not fetched.
    pub fn decode(&self, records: &Records, time_ms: i64) -> Result<Decoded> {
        let time_check = self.event_time.map(|(field, max_future)| EventTimeCheck::new(field, time_ms, max_future));
        let mut run = RunDecoder::new(&self.reader, self.primary_key.as_ref(), records, time_check);
        run.keeps_metadata = self.keeps_metadata;
        // A file's framing has taken its arrays apart already.
        run.splits_arrays = self.reader.format.has_documents && !self.is_file;
        run.decode()
    }
}

fn hash_schema_files(format: &Format, base: &Path) -> Result<u64> {
    let mut hash = Xxh3::new();
    for file in format.schema_files() {
        let path = base.join(file);
        hash.update(&std::fs::read(&path).map_err(|cause| Error::io("read", &path, cause))?);
    }
    Ok(hash.digest())
}
