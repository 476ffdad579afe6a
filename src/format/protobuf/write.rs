//! Writes rows as Protobuf messages. A null is a member that is left out.
//!
//! Types are checked once, when the writer is made. A row can then fail only by a value, such as a number out of range.

use super::{
    descriptor::{Cardinality, IntCoding, Kind, Meaning, Member, Message, Messages, ROOT, wire_type},
    options::Protobuf,
};
use crate::{
    base::{Error, Result, excerpt, put_signed_64, put_unsigned},
    data::{Fields, Type, Value},
    format::text::{write_json, write_plain},
};
use chrono::{Datelike, NaiveDate};
use std::path::Path;

pub(crate) struct ProtobufWriter {
    messages: Messages,
    /// The member that each field is written as.
    members: Vec<Member>,
}

impl ProtobufWriter {
    pub fn new(options: &Protobuf, fields: &Fields, base: &Path) -> Result<Self> {
        let messages = Messages::load(options, base)?;
        let mut members = Vec::new();
        for field in fields.iter() {
            let member =
                messages.find(ROOT, &field.name).map_err(|error| error.advise("`project` leaves a field out"))?;
            let fits = match (member.cardinality, &field.ty) {
                (Cardinality::Single, ty) => messages.takes(&member.kind, ty),
                (Cardinality::List, Type::List(item_type)) => messages.takes(&member.kind, item_type),
                (Cardinality::List | Cardinality::Map, _) => false,
            };
            if !fits {
                return Err(Error::invalid(format!(
                    "`{field}` can't be written as the message's field. Cast it, or make that a string"
                )));
            }
            members.push(member.clone());
        }
        Ok(Self { messages, members })
    }

    /// Appends what follows the schema's id in Confluent's wire format. The file's first message is no indexes at all.
    pub fn put_message_indexes(&self, out: &mut Vec<u8>) {
        let indexes: &[i64] = match &self.messages.message_indexes[..] {
            [0] => &[],
            others => others,
        };
        put_signed_64(out, indexes.len() as i64);
        for &index in indexes {
            put_signed_64(out, index);
        }
    }

    pub fn write(&self, out: &mut Vec<u8>, row: &[Value<'_>]) -> Result<(), String> {
        for (member, value) in self.members.iter().zip(row) {
            // A list is not packed: each item is an occurrence of its member.
            let occurrences = match value {
                Value::Null => continue,
                Value::List(items) if member.cardinality == Cardinality::List => &items[..],
                single => std::slice::from_ref(single),
            };
            for occurrence in occurrences {
                self.messages.write(member, occurrence, out).ok_or_else(|| misfit(member, value))?;
            }
        }
        Ok(())
    }
}

impl Messages {
    /// Whether a member of this kind can hold values of the type `ty`. A string takes the text of any but bytes.
    fn takes(&self, kind: &Kind, ty: &Type) -> bool {
        match kind {
            Kind::Bool => *ty == Type::Bool,
            Kind::Int { .. } => *ty == Type::Int,
            Kind::Float | Kind::Double => *ty == Type::Float,
            Kind::String => *ty != Type::Bytes,
            Kind::Bytes => *ty == Type::Bytes,
            Kind::Enum(_) => *ty == Type::String,
            Kind::Message(index) => {
                let message = &self.all[*index];
                match message.meaning {
                    Meaning::Timestamp => *ty == Type::Timestamp,
                    Meaning::Date => *ty == Type::Date,
                    Meaning::Wrapper => message.members.first().is_some_and(|wrapped| self.takes(&wrapped.kind, ty)),
                    Meaning::Record => false,
                }
            }
        }
    }

    /// Appends one occurrence of a member, with its tag. Gives `None` if the value does not fit.
    fn write(&self, member: &Member, value: &Value<'_>, out: &mut Vec<u8>) -> Option<()> {
        put_tag(out, member.number, member.kind.wire_type());
        match (&member.kind, value) {
            // A list has no way to hold a null.
            (_, Value::Null) => return None,
            (Kind::Bool, Value::Bool(value)) => out.push((*value).into()),
            (Kind::Int { bits, is_signed, coding }, Value::Int(number)) => {
                let least = if *is_signed { -1_i128 << (bits - 1) } else { 0 };
                let range = least..least + (1 << bits);
                if !range.contains(&i128::from(*number)) {
                    return None;
                }
                match coding {
                    IntCoding::Varint => put_unsigned(out, number.cast_unsigned()),
                    IntCoding::Zigzag => put_signed_64(out, *number),
                    IntCoding::Fixed => out.extend_from_slice(&number.to_le_bytes()[..*bits as usize / 8]),
                }
            }
            (Kind::Float, Value::Float(number)) => out.extend((*number as f32).to_le_bytes()),
            (Kind::Double, Value::Float(number)) => out.extend(number.to_le_bytes()),
            (Kind::Enum(values), Value::String(text)) => {
                let named = values.iter().find(|value| value.name == *text)?;
                put_unsigned(out, i64::from(named.number).cast_unsigned());
            }
            (Kind::String | Kind::Bytes, _) => {
                let mut bytes = Vec::new();
                write_plain(&mut bytes, value);
                put_length_delimited(out, &bytes);
            }
            (Kind::Message(index), _) => put_length_delimited(out, &self.well_known(&self.all[*index], value)?),
            _ => return None,
        }
        Some(())
    }

    /// The bytes of a well-known message that stands for one value.
    fn well_known(&self, message: &Message, value: &Value<'_>) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        match (message.meaning, value) {
            (Meaning::Wrapper, _) => self.write(message.members.first()?, value, &mut bytes)?,
            (Meaning::Timestamp, Value::Timestamp(micros)) => {
                let seconds = micros.div_euclid(1_000_000);
                let nanos = micros.rem_euclid(1_000_000) * 1000;
                put_varint_members(&mut bytes, &[seconds, nanos]);
            }
            (Meaning::Date, Value::Date(days)) => {
                let date = NaiveDate::from_epoch_days(*days)?;
                put_varint_members(&mut bytes, &[date.year().into(), date.month().into(), date.day().into()]);
            }
            _ => return None,
        }
        Some(bytes)
    }
}

#[inline]
fn put_tag(out: &mut Vec<u8>, number: u32, wire_type: u64) {
    put_unsigned(out, u64::from(number) << 3 | wire_type);
}

#[inline]
fn put_length_delimited(out: &mut Vec<u8>, bytes: &[u8]) {
    put_unsigned(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

/// Appends these numbers as the members 1, 2 and so on.
#[inline]
fn put_varint_members(out: &mut Vec<u8>, values: &[i64]) {
    for (number, value) in (1..).zip(values) {
        put_tag(out, number, wire_type::VARINT);
        put_unsigned(out, value.cast_unsigned());
    }
}

#[cold]
fn misfit(member: &Member, value: &Value<'_>) -> String {
    let mut text = Vec::new();
    write_json(&mut text, value, false);
    format!("field `{}`: {} does not fit the message's field", member.name, excerpt(text))
}
