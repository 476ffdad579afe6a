//! Where in a record each field comes from.

use super::{
    field::InputField,
    input::{Format, Syntax},
    path::{self, Segment},
    records::{Extras, Records},
    row::Slot,
    scalar::{Scalar, utf8},
    survey::Survey,
    wanted::Wanted,
};
use crate::{
    base::{Error, Result, excerpt, suggest},
    data::{Type, Value},
};

/// Where a field comes from, if not from inside the payload.
#[derive(Clone, Copy, Debug)]
pub(super) enum Outside {
    Line,
    Key,
    Topic,
    Partition,
    Offset,
    Timestamp,
    Header(usize),
}

#[derive(Debug, Default)]
pub(super) struct Sources {
    pub slots: Vec<Slot>,
    pub extras: Extras,
    /// Of the payload, or of the row in its envelope.
    pub wanted: Wanted,
    /// Of the envelope itself.
    pub outer: Wanted,
    /// The fields that are columns of CSV, and the columns' names.
    pub columns: Vec<(usize, String)>,
    pub outside: Vec<(usize, Outside)>,
    pub survey: Survey,
}

impl Sources {
    pub fn add(&mut self, field: &InputField, format: &Format) -> Result<()> {
        let (index, parse) =
            (self.slots.len(), |from: &str| path::parse(from).map_err(|cause| Error::invalid(cause).about(from)));
        self.slots.push(Slot { ty: field.ty.clone(), scalar: Scalar::new(field)?, required: field.required });
        let special =
            field.from.as_deref().and_then(|from| from.strip_prefix('$')).filter(|name| !name.starts_with(['.', '[']));
        let is_of_envelope = |name: &str| {
            ["op", "ts_ms", "source", "before", "after", "transaction"]
                .contains(&name.split('.').next().unwrap_or(name))
        };
        let outside = match (special, &format.syntax, &field.from) {
            (Some(name), ..) if is_of_envelope(name) && format.is_debezium => {
                return parse(name).map(|path| self.outer.add(&path, index));
            }
            (Some(name), ..) if is_of_envelope(name) => {
                return Err(Error::invalid(format!("${name} needs `envelope: debezium`")));
            }
            (Some(_), _, from) => self.metadata(from.as_deref().unwrap_or_default())?,
            (_, Syntax::Text, None) if field.name == "line" => Outside::Line,
            (_, Syntax::Text, _) => {
                return Err(Error::invalid("the text format has one field, `line`. Others need a `from` such as $key"));
            }
            (_, Syntax::Csv(_), from) => {
                self.columns.push((index, from.as_ref().unwrap_or(&field.name).clone()));
                return Ok(());
            }
            (.., from) => {
                let path = from.as_deref().map_or_else(|| Ok(vec![Segment::Key(field.name.clone())]), parse)?;
                let may_be_seconds = field.ty == Type::Timestamp && field.unit.is_none() && field.format.is_none();
                self.survey.watch(&field.name, &path, may_be_seconds && !format.is_debezium);
                self.wanted.add(&path, index);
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

    pub fn outside_value<'a>(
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
