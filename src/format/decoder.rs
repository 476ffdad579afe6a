//! Turns a run of records into a chunk, setting the bad ones aside.

use super::{
    avro::{AvroReader, WriterSchema},
    csv::{Columns, CsvReader},
    debezium::{self, ConnectSchema},
    fault::Fault,
    field::InputField,
    input::{Format, Syntax},
    json::FastPath,
    protobuf::ProtobufReader,
    raw::Raw,
    records::{Extras, Header, Records},
    row::Row,
    sources::Sources,
    wanted::Wanted,
};
use crate::{
    base::{Error, Result},
    data::{Chunk, ColumnBuilder, Field, Fields, Place, Type, check_event_time},
};
use std::{path::Path, sync::Arc};

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// A record or row that a step can't take, on its way to `on_error`.
pub(crate) struct BadRecord<'a> {
    pub place: Option<Place<'a>>,
    pub cause: String,
    pub payload: &'a [u8],
}

/// A bad record, kept until its batch's stage hands it to `on_error`.
pub(crate) struct Rejected {
    pub offset: i64,
    pub cause: String,
    pub payload: Vec<u8>,
}

/// What became of a run of records.
pub(crate) struct Decoded {
    pub chunk: Chunk,
    pub tombstones: u64,
    pub rejected: Vec<Rejected>,
    /// A record was too far past the time that was given, so a later time might take it.
    pub is_early: bool,
}

impl Decoded {
    pub fn memory(&self) -> usize {
        let rejected = self.rejected.iter().map(|bad| size_of::<Rejected>() + bad.cause.len() + bad.payload.len());
        self.chunk.memory() + rejected.sum::<usize>()
    }

    pub fn bad_records(&self) -> impl Iterator<Item = BadRecord<'_>> {
        self.rejected.iter().map(|Rejected { offset, cause, payload }| BadRecord {
            place: self.chunk.origin().map(|origin| Place { origin, offset: *offset }),
            cause: cause.clone(),
            payload,
        })
    }
}

/// How a payload is read.
#[derive(Debug)]
enum Body {
    Json,
    Text,
    /// With the columns of records that have no header.
    Csv(Box<CsvReader>, Option<Columns>),
    Avro(Box<AvroReader>),
    Protobuf(Box<ProtobufReader>),
}

/// How a file is cut into records.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Framing {
    Lines {
        reads_blank: bool,
    },
    /// Each record follows its length.
    Lengths,
    AvroFile,
}

/// What the records of one run have taught.
#[derive(Default)]
struct Recent {
    short_cut: FastPath,
    schema: Option<(u32, Arc<WriterSchema>)>,
    wrapper: ConnectSchema,
}

#[derive(Debug)]
pub(crate) struct Decoder {
    pub fields: Fields,
    /// The field of the event time, and `max_future`.
    pub event_time: Option<(usize, i64)>,
    body: Body,
    sources: Sources,
    format: Format,
}

impl Decoder {
    /// A schema's relative path starts at `base`.
    pub fn new(format: &Format, base: &Path, is_file: bool) -> Result<Self> {
        let (mut inputs, mut sources) = (format.fields.clone(), Sources::default());
        if matches!(format.syntax, Syntax::Text) && inputs.iter().all(|field| field.name != "line") {
            inputs.insert(0, InputField::new("line", Type::String));
        }
        if inputs.is_empty() {
            return Err(Error::invalid("the spout needs `fields`: the name and type of each value to read"));
        }
        let fields = Fields::new(inputs.iter().map(|field| Field::new(&field.name, field.ty.clone())))?;
        for field in &inputs {
            sources
                .add(field, format)
                .map_err(|error| error.within(format!("field `{}`", field.name)).about(&field.name))?;
        }
        let wanted = Arc::new(if format.is_debezium { Wanted::default() } else { sources.wanted.clone() });
        let body = match &format.syntax {
            Syntax::Text | Syntax::Csv(_) if format.is_debezium => {
                return Err(Error::invalid("Debezium's envelope comes as JSON, Avro or Protobuf").about("debezium"));
            }
            Syntax::Json => Body::Json,
            Syntax::Text => Body::Text,
            Syntax::Csv(options) => {
                let reader = Box::new(CsvReader::new(options, sources.columns.clone())?);
                let columns = (!reader.has_header(is_file)).then(|| reader.by_position()).transpose()?;
                Body::Csv(reader, columns)
            }
            Syntax::Avro(options) => Body::Avro(Box::new(AvroReader::new(options, &wanted, base, is_file)?)),
            Syntax::Protobuf(options) => Body::Protobuf(Box::new(ProtobufReader::new(options, &wanted, base)?)),
        };
        Ok(Self { fields, event_time: None, body, sources, format: format.clone() })
    }

    /// Reads the same fields from records that are written as JSON, as those of a test are. Text stays text.
    pub fn for_rehearsal(&self) -> Result<Self> {
        Ok(Self { event_time: self.event_time, ..Self::new(&self.format.as_json(), Path::new(""), false)? })
    }

    pub fn format(&self) -> &Format {
        &self.format
    }

    pub fn extras(&self) -> &Extras {
        &self.sources.extras
    }

    pub fn framing(&self) -> Framing {
        match self.body {
            Body::Json | Body::Text | Body::Csv(..) => Framing::Lines { reads_blank: matches!(self.body, Body::Text) },
            Body::Avro(_) => Framing::AvroFile,
            Body::Protobuf(_) => Framing::Lengths,
        }
    }

    pub fn csv(&self) -> Option<&CsvReader> {
        if let Body::Csv(reader, _) = &self.body { Some(reader) } else { None }
    }

    pub fn avro(&self) -> Option<&AvroReader> {
        if let Body::Avro(reader) = &self.body { Some(reader) } else { None }
    }

    /// Fetches what decoding these records needs. It blocks.
    pub fn prepare<'a>(&self, runs: impl Iterator<Item = &'a Records>) -> Result<()> {
        let payloads = runs.flat_map(|records| (0..records.len()).filter_map(|index| records.payloads.get(index)));
        self.avro().map_or(Ok(()), |avro| avro.prepare(payloads))
    }

    /// What the first records gave cause to doubt. Each is given once, and with `is_last` however few they were.
    pub fn warnings(&self, is_last: bool) -> Vec<String> {
        self.sources.survey.warnings(is_last)
    }

    /// `time_ms` is that of the records' batch.
    pub fn decode(&self, records: &Records, time_ms: i64) -> Result<Decoded> {
        let mut columns: Vec<_> =
            self.sources.slots.iter().map(|slot| ColumnBuilder::new(&slot.ty, records.len())).collect();
        let (mut offsets, mut tombstones, mut rejected) = (Vec::with_capacity(records.len()), 0, Vec::new());
        let (mut recent, mut is_early) = (Recent::default(), false);
        if let Header::Avro(written) = &records.header {
            recent.schema = Some((0, written.clone()));
        }
        let event_time = self.event_time.map(|(field, ahead)| (field, (time_ms * 1000).saturating_add(ahead)));
        for index in 0..records.len() {
            let payload = records.payloads.get(index);
            if payload.is_none() && !self.format.keep_tombstones {
                tombstones += 1;
                continue;
            }
            let mut row = Row { slots: &self.sources.slots, columns: &mut columns, index: offsets.len() };
            let mut outcome = self.read(records, index, payload, &mut row, &mut recent);
            if let (Ok(()), Some((field, latest))) = (&outcome, event_time) {
                let time = columns[field].last_int().filter(|_| !columns[field].ends_with_null());
                is_early |= time > Some(latest);
                outcome = check_event_time(time, latest).map_err(|cause| Fault::from(cause).of(Some(field)));
            }
            match outcome {
                Ok(()) => offsets.push(records.offsets[index]),
                Err(Fault(fault)) => {
                    columns.iter_mut().for_each(|column| column.truncate(offsets.len()));
                    let cause = match *fault {
                        (Some(field), cause) => format!("field `{}`: {cause}", self.fields[field].name),
                        (None, cause) if cause.is_empty() => {
                            return Err(Error::unavailable("a schema has not been fetched"));
                        }
                        (None, cause) => cause,
                    };
                    rejected.push(Rejected {
                        offset: records.offsets[index],
                        cause,
                        payload: payload.unwrap_or_default().to_vec(),
                    });
                }
            }
        }
        let columns = columns.into_iter().map(ColumnBuilder::finish).collect::<Result<_>>()?;
        let chunk = Chunk::new(columns, offsets.len()).placed(records.origin.clone(), offsets);
        Ok(Decoded { chunk, tombstones, rejected, is_early })
    }

    /// The whole payload, for what has no faster way.
    fn tree<'a>(
        &'a self,
        payload: &'a [u8],
        schema: &'a mut Option<(u32, Arc<WriterSchema>)>,
        wrapper: &mut ConnectSchema,
    ) -> Result<Raw<'a>, Fault> {
        match &self.body {
            Body::Avro(reader) => reader.tree(payload, schema),
            Body::Protobuf(reader) => reader.tree(payload),
            _ if self.format.is_debezium => wrapper.unwrap(payload),
            _ => Raw::from_json(payload),
        }
    }

    #[inline]
    fn read_payload(
        &self,
        records: &Records,
        payload: &[u8],
        row: &mut Row<'_>,
        recent: &mut Recent,
    ) -> Result<(), Fault> {
        let Sources { wanted, outer, survey, .. } = &self.sources;
        match &self.body {
            _ if self.format.is_debezium => {
                let envelope = self.tree(payload, &mut recent.schema, &mut recent.wrapper)?;
                debezium::row_of(&envelope)
                    .into_iter()
                    .filter(|_| survey.is_open())
                    .for_each(|values| survey.note(values));
                return debezium::read(&envelope, &recent.wrapper, wanted, outer, row);
            }
            Body::Text => return Ok(()),
            Body::Csv(reader, columns) => {
                let columns = if let Header::Csv(own) = &records.header { Some(&**own) } else { columns.as_ref() };
                return reader.read(payload, columns, records.origin.partition.is_none(), row);
            }
            Body::Protobuf(reader) => return reader.read(payload, row),
            Body::Json => recent.short_cut.read(payload, wanted, row)?,
            Body::Avro(reader) => reader.read(payload, &mut recent.schema, row)?,
        }
        if survey.is_open() && !self.avro().is_some_and(AvroReader::has_defaults) {
            self.tree(payload, &mut recent.schema, &mut recent.wrapper).iter().for_each(|record| survey.note(record));
        }
        Ok(())
    }

    #[inline]
    fn read(
        &self,
        records: &Records,
        index: usize,
        payload: Option<&[u8]>,
        row: &mut Row<'_>,
        recent: &mut Recent,
    ) -> Result<(), Fault> {
        let is_text = matches!(self.body, Body::Json | Body::Text);
        let payload =
            payload.map(|payload| payload.strip_prefix(BYTE_ORDER_MARK).filter(|_| is_text).unwrap_or(payload));
        payload.map_or(Ok(()), |payload| self.read_payload(records, payload, row, recent))?;
        for &(field, outside) in &self.sources.outside {
            let value = self.sources.outside_value(records, index, payload, &self.sources.slots[field], outside);
            row.columns[field].push(&value.map_err(|cause| Fault::from(cause).of(Some(field)))?)?;
        }
        for (field, (slot, column)) in self.sources.slots.iter().zip(row.columns.iter_mut()).enumerate() {
            if column.len() == row.index {
                column.push_null();
            }
            if slot.required && column.ends_with_null() {
                return Err(Fault::from("it is required, but null or missing".to_owned()).of(Some(field)));
            }
        }
        Ok(())
    }
}
