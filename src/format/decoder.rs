//! Turns a run of records into a chunk, setting the bad ones aside.

use super::{
    Columns, CsvReader, Extras, Format, InputField, Records, Scalar,
    flat::Layout,
    input::Syntax,
    json::{Row, Wanted},
    path::{self, Segment},
    scalar::utf8,
};
use crate::data::{
    Chunk, ColumnBuilder, Error, Field, Fields, Place, Result, Type, Value, WRITABLE_MICROS, excerpt, show_time,
    suggest,
};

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

/// Why an event time can't be used, if it can't. `latest` is the batch's time plus `max_future`.
#[inline]
pub(crate) fn check_event_time(time: Option<i64>, latest: i64) -> Result<(), String> {
    match time {
        None => Err("it is the event time, but null or missing".to_owned()),
        Some(time) if time > latest => {
            Err(format!("{} is more than `event_time.max_future` ahead of this machine's clock", show_time(time)))
        }
        Some(time) if !WRITABLE_MICROS.contains(&time) => Err("it is outside the years 0 to 9999".to_owned()),
        Some(_) => Ok(()),
    }
}

/// Why a record is bad, and in which field. Boxed, to keep the results of the hot loop small.
pub(super) struct Fault(Box<(Option<usize>, String)>);

impl Fault {
    pub fn of(mut self, field: Option<usize>) -> Self {
        self.0.0 = field;
        self
    }
}

impl From<String> for Fault {
    #[cold]
    fn from(cause: String) -> Self {
        Self(Box::new((None, cause)))
    }
}

impl From<Error> for Fault {
    #[cold]
    fn from(error: Error) -> Self {
        error.to_string().into()
    }
}

/// One field, ready to be read.
#[derive(Debug)]
pub(super) struct Slot {
    pub ty: Type,
    pub scalar: Scalar,
    required: bool,
}

/// Where a field comes from, if not from inside a JSON payload.
#[derive(Clone, Copy, Debug)]
enum Outside {
    Line,
    Key,
    Topic,
    Partition,
    Offset,
    Timestamp,
    Header(usize),
}

/// The layout of recent records, and how well it has served.
#[derive(Default)]
struct ShortCut {
    layout: Option<Layout>,
    /// Since it last served.
    misses: u32,
}

impl ShortCut {
    #[inline]
    fn read(&mut self, payload: &[u8], wanted: &Wanted, row: &mut Row<'_>) -> Result<(), Fault> {
        if let Some(layout) = &self.layout {
            if layout.read(payload, row.slots, row.columns).is_some() {
                self.misses = 0;
                return Ok(());
            }
            row.columns.iter_mut().for_each(|column| column.truncate(row.index));
        }
        row.read(payload, wanted)?;
        // One odd record does not replace a layout, and records that never share one are seldom learnt from.
        self.misses += 1;
        if self.misses.is_power_of_two() && self.misses.ilog2() % 3 == 1 {
            self.layout = Layout::learn(payload, wanted);
        } else if self.misses > 32 {
            self.layout = None;
        }
        Ok(())
    }
}

/// How a payload is read.
#[derive(Debug)]
enum Body {
    Json,
    Text,
    /// With the columns of records that have no header.
    Csv(Box<CsvReader>, Option<Columns>),
}

#[derive(Debug)]
pub(crate) struct Decoder {
    pub fields: Fields,
    pub extras: Extras,
    /// The field of the event time, and `max_future`.
    pub event_time: Option<(usize, i64)>,
    body: Body,
    keep_tombstones: bool,
    slots: Vec<Slot>,
    wanted: Wanted,
    outside: Vec<(usize, Outside)>,
}

impl Decoder {
    pub fn new(format: &Format, is_file: bool) -> Result<Self> {
        let mut inputs = format.fields.clone();
        if matches!(format.syntax, Syntax::Text) && inputs.iter().all(|field| field.name != "line") {
            inputs.insert(0, InputField::new("line", Type::String));
        }
        if inputs.is_empty() {
            return Err(Error::invalid("the spout needs `fields`: the name and type of each value to read"));
        }
        let mut decoder = Self {
            fields: Fields::new(inputs.iter().map(|field| Field::new(&field.name, field.ty.clone())))?,
            extras: Extras::default(),
            event_time: None,
            body: match &format.syntax {
                Syntax::Json => Body::Json,
                Syntax::Text => Body::Text,
                Syntax::Csv(options) => Body::Csv(Box::new(CsvReader::new(options)?), None),
            },
            keep_tombstones: format.keep_tombstones,
            slots: Vec::new(),
            wanted: Wanted::default(),
            outside: Vec::new(),
        };
        for field in &inputs {
            decoder.add(field).map_err(|error| error.within(format!("field `{}`", field.name)).about(&field.name))?;
        }
        if let Body::Csv(reader, columns) = &mut decoder.body {
            *columns = (!reader.has_header(is_file)).then(|| reader.by_position()).transpose()?;
        }
        Ok(decoder)
    }

    fn add(&mut self, field: &InputField) -> Result<()> {
        let index = self.slots.len();
        self.slots.push(Slot { ty: field.ty.clone(), scalar: Scalar::new(field)?, required: field.required });
        let outside = match field.from.as_deref() {
            Some(from) if from.starts_with('$') && !from[1..].starts_with(['.', '[']) => self.metadata(from)?,
            from if let Body::Csv(reader, _) = &mut self.body => {
                reader.want(index, from.unwrap_or(&field.name));
                return Ok(());
            }
            None if matches!(self.body, Body::Text) && field.name == "line" => Outside::Line,
            _ if matches!(self.body, Body::Text) => {
                return Err(Error::invalid("the text format has one field, `line`. Others need a `from` such as $key"));
            }
            Some(from) => {
                self.wanted.add(&path::parse(from).map_err(|cause| Error::invalid(cause).about(from))?, index);
                return Ok(());
            }
            None => {
                self.wanted.add(&[Segment::Key(field.name.clone())], index);
                return Ok(());
            }
        };
        let fits = match outside {
            Outside::Timestamp => matches!(field.ty, Type::Timestamp | Type::Int),
            Outside::Partition | Outside::Offset => matches!(field.ty, Type::Int | Type::String),
            Outside::Topic => field.ty == Type::String,
            Outside::Line | Outside::Key | Outside::Header(_) => !matches!(field.ty, Type::List(_)),
        };
        if !fits {
            let from = field.from.as_deref().unwrap_or("a line");
            return Err(Error::invalid(format!("{from} can't be read as {}. Change the type", field.ty)));
        }
        self.outside.push((index, outside));
        Ok(())
    }

    fn metadata(&mut self, from: &str) -> Result<Outside> {
        if let Some(name) = from.strip_prefix("$headers.").filter(|name| !name.is_empty() && !name.contains('\0')) {
            self.extras.headers.push(name.to_owned());
            return Ok(Outside::Header(self.extras.headers.len() - 1));
        }
        self.extras.key |= from == "$key";
        self.extras.timestamp |= from == "$timestamp";
        Ok(match from {
            "$key" => Outside::Key,
            "$topic" => Outside::Topic,
            "$partition" => Outside::Partition,
            "$offset" => Outside::Offset,
            "$timestamp" => Outside::Timestamp,
            _ => {
                let nearest = suggest(from, ["$key", "$topic", "$partition", "$offset", "$timestamp", "$headers.NAME"]);
                return Err(Error::invalid(format!("unknown source {}. {nearest}", excerpt(from))).about(from));
            }
        })
    }

    /// Whether a blank line of a file is a record.
    pub fn reads_blank_lines(&self) -> bool {
        matches!(self.body, Body::Text)
    }

    pub fn csv(&self) -> Option<&CsvReader> {
        if let Body::Csv(reader, _) = &self.body { Some(reader) } else { None }
    }

    /// `time_ms` is that of the records' batch.
    pub fn decode(&self, records: &Records, time_ms: i64) -> Result<Decoded> {
        let mut columns: Vec<_> = self.slots.iter().map(|slot| ColumnBuilder::new(&slot.ty, records.len())).collect();
        let (mut offsets, mut tombstones, mut rejected) = (Vec::with_capacity(records.len()), 0, Vec::new());
        let (mut short_cut, mut is_early) = (ShortCut::default(), false);
        let event_time = self.event_time.map(|(field, ahead)| (field, (time_ms * 1000).saturating_add(ahead)));
        for index in 0..records.len() {
            let payload = records.payloads.get(index);
            if payload.is_none() && !self.keep_tombstones {
                tombstones += 1;
                continue;
            }
            let mut row = Row { slots: &self.slots, columns: &mut columns, index: offsets.len() };
            let mut outcome = self.read(records, index, payload, &mut row, &mut short_cut);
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

    #[inline]
    fn read(
        &self,
        records: &Records,
        index: usize,
        payload: Option<&[u8]>,
        row: &mut Row<'_>,
        short_cut: &mut ShortCut,
    ) -> Result<(), Fault> {
        let payload = payload.map(|payload| payload.strip_prefix(BYTE_ORDER_MARK).unwrap_or(payload));
        match (&self.body, payload) {
            (Body::Json, Some(payload)) => short_cut.read(payload, &self.wanted, row)?,
            (Body::Csv(reader, columns), Some(payload)) => {
                let columns = records.columns.as_deref().or(columns.as_ref());
                reader.read(payload, columns, records.origin.partition.is_none(), row)?;
            }
            (Body::Text, _) | (_, None) => {}
        }
        for &(field, outside) in &self.outside {
            let value = self.outside_value(records, index, payload, &self.slots[field], outside);
            row.columns[field].push(&value.map_err(|cause| Fault::from(cause).of(Some(field)))?)?;
        }
        for (field, (slot, column)) in self.slots.iter().zip(row.columns.iter_mut()).enumerate() {
            if column.len() == row.index {
                column.push_null();
            }
            if slot.required && column.ends_with_null() {
                return Err(Fault::from("it is required, but null or missing".to_owned()).of(Some(field)));
            }
        }
        Ok(())
    }

    fn outside_value<'a>(
        &self,
        records: &'a Records,
        index: usize,
        payload: Option<&'a [u8]>,
        slot: &Slot,
        outside: Outside,
    ) -> Result<Value<'a>, String> {
        let number = |number: Option<i64>| match (number, &slot.ty) {
            (None, _) => Value::Null,
            (Some(number), Type::String) => Value::String(number.to_string().into()),
            (Some(millis), Type::Timestamp) => Value::Timestamp(millis.saturating_mul(1000)),
            (Some(number), _) => Value::Int(number),
        };
        let bytes = match outside {
            Outside::Line => payload,
            Outside::Topic => Some(records.origin.source.as_bytes()),
            Outside::Partition => return Ok(number(records.origin.partition.map(i64::from))),
            Outside::Offset => return Ok(number(Some(records.offsets[index]))),
            Outside::Timestamp => return Ok(number(records.timestamps_ms[index])),
            Outside::Key => records.keys.get(index),
            Outside::Header(header) => records.headers.get(index * self.extras.headers.len() + header),
        };
        match bytes {
            None => Ok(Value::Null),
            Some(bytes) if slot.ty == Type::Bytes => Ok(Value::Bytes(bytes.into())),
            Some(bytes) => slot.scalar.read(utf8(bytes)?),
        }
    }
}
