//! Writes rows as Protobuf messages. A null is a member that is left out.
//!
//! Types are checked once, when the writer is made. A row can then fail only by a value, such as a number out of range.

use super::{
    descriptor::{
        Cardinality, IntCoding, Kind, Meaning, Member, Message, Messages, ROOT, check_oneofs, message_indexes,
        wire_type,
    },
    options::Protobuf,
    registered::messages_of,
    tags::{put_length_delimited, put_tag},
};
use crate::{
    base::{Error, Result, excerpt, put_signed_64, put_unsigned},
    data::{Decimal, Field, Fields, Type, Value},
    format::{
        content::Content,
        registry::SchemaText,
        text::{write_json, write_plain},
        wire::unscaled_bytes,
    },
};
use chrono::{Datelike, NaiveDate};
use std::{path::Path, sync::OnceLock};

pub(crate) struct ProtobufWriter {
    /// The message's full name. With none, it is the first of the registry's schema.
    name: Option<String>,
    fields: Fields,
    is_whole: bool,
    spare: Vec<String>,
    /// With no descriptor, it is set once the registry has given the schema.
    fitted: OnceLock<Fitted>,
}

struct Fitted {
    messages: Messages,
    /// The member that each field is written as, if any is.
    members: Vec<Option<Member>>,
}

impl ProtobufWriter {
    pub fn new(options: &Protobuf, content: Content<'_>, base: &Path) -> Result<Self> {
        let mut writer = Self {
            name: options.message_name().map(str::to_owned),
            fields: content.fields.clone(),
            is_whole: content.is_whole,
            spare: content.spare.to_vec(),
            fitted: OnceLock::new(),
        };
        if writer.is_whole && writer.fields[0].ty != Type::Json {
            return Err(Error::invalid("only JSON can be a whole message. Make it with json_build_object"));
        }
        if let Some(messages) = Messages::load(options, base)? {
            writer.fitted = writer.fit(messages)?.into();
        }
        Ok(writer)
    }

    fn fit(&self, messages: Messages) -> Result<Fitted> {
        let mut members = Vec::new();
        if !self.is_whole {
            for field in self.fields.iter() {
                members.push(match messages.find(ROOT, &field.name) {
                    Ok(member) => Some(messages.check_fit(member, field)?.clone()),
                    Err(_) if self.spare.contains(&field.name) => None,
                    Err(error) => return Err(error.advise("`project` leaves a field out")),
                });
            }
        }
        Ok(Fitted { messages, members })
    }

    /// Finds the message in a registry's schema. Gives what follows that schema's id in each record.
    pub(in crate::format) fn fit_to(&self, schemas: &[SchemaText]) -> Result<Vec<u8>> {
        let all = messages_of(schemas).map_err(|cause| Error::failed(format!("its schema can't be read: {cause}")))?;
        let found = all.into_iter().find(|message| match &self.name {
            Some(name) => message.full_name() == name,
            None => message_indexes(message) == [0],
        });
        let Some(message) = found else {
            let name = self.name.as_deref().unwrap_or("at all");
            return Err(Error::failed(format!("its latest schema has no message {name}. Register the schema of that")));
        };
        let indexes = message_indexes(&message);
        if self.fitted.get().is_none() {
            let fitted = self.fit(Messages::of(message))?;
            self.fitted.get_or_init(|| fitted);
        }
        // The file's first message is no indexes at all.
        let indexes: &[i64] = if indexes == [0] { &[] } else { &indexes };
        let mut bytes = Vec::new();
        put_signed_64(&mut bytes, indexes.len() as i64);
        for &index in indexes {
            put_signed_64(&mut bytes, index);
        }
        Ok(bytes)
    }

    pub fn write(&self, out: &mut Vec<u8>, row: &[Value<'_>]) -> Result<(), String> {
        // Only `tine test` writes with no schema, since it asks no registry and keeps no record.
        let Some(Fitted { messages, members }) = self.fitted.get() else { return Ok(()) };
        let in_field = |field: &Field, cause: String| format!("field `{}`: {cause}", field.name);
        if self.is_whole {
            let Value::Json(json) = &row[0] else { return Err(in_field(&self.fields[0], "it is null".to_owned())) };
            return messages.write_whole_json(json, out).map_err(|cause| in_field(&self.fields[0], cause));
        }
        check_oneofs(
            members.iter().zip(row).filter(|(_, value)| !is_left_out(value)).filter_map(|(member, _)| member.as_ref()),
        )?;
        for ((member, value), field) in members.iter().zip(row).zip(self.fields.iter()) {
            if let Some(member) = member {
                messages.write_member(member, value, out).map_err(|cause| in_field(field, cause))?;
            }
        }
        Ok(())
    }
}

impl Messages {
    fn check_fit<'m>(&self, member: &'m Member, field: &Field) -> Result<&'m Member> {
        let fits = match (member.cardinality, &field.ty) {
            (Cardinality::Single, ty) => self.takes(&member.kind, ty),
            (Cardinality::List, Type::List(item_type)) => self.takes(&member.kind, item_type),
            (Cardinality::List | Cardinality::Map, ty) => *ty == Type::Json,
        };
        if fits {
            return Ok(member);
        }
        let wanted = match member.cardinality {
            Cardinality::Single => self.describe(&member.kind),
            Cardinality::List => format!("a list, of which each item is {}", self.describe(&member.kind)),
            Cardinality::Map => "a JSON object, which json_build_object makes".to_owned(),
        };
        Err(Error::invalid(format!(
            "`{field}` can't be written as the message's field, which takes {wanted}. Cast it to that"
        )))
    }

    /// Appends all occurrences of a member. A list is not packed: each item is one.
    fn write_member(&self, member: &Member, value: &Value<'_>, out: &mut Vec<u8>) -> Result<(), String> {
        let occurrences = match value {
            Value::Null => return Ok(()),
            Value::Json(json) if member.cardinality != Cardinality::Single => {
                return self.write_json(member, json, out);
            }
            Value::List(items) if member.cardinality == Cardinality::List => &items[..],
            single => std::slice::from_ref(single),
        };
        for occurrence in occurrences {
            match occurrence {
                Value::Json(json) if self.is_record(&member.kind) => self.write_json_record(member, json, out)?,
                _ => self.write(member, occurrence, out).ok_or_else(|| misfit(value, &self.describe(&member.kind)))?,
            }
        }
        Ok(())
    }

    pub(super) fn is_record(&self, kind: &Kind) -> bool {
        matches!(kind, Kind::Message(index) if self.all[*index].meaning == Meaning::Record)
    }

    /// Whether a member of this kind can hold values of the type `ty`. A string takes the text of any but bytes.
    fn takes(&self, kind: &Kind, ty: &Type) -> bool {
        match kind {
            Kind::Bool => *ty == Type::Bool,
            Kind::Int { .. } => matches!(ty, Type::Int | Type::Decimal(_, 0)),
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
                    Meaning::Decimal => matches!(ty, Type::Decimal(..)),
                    Meaning::Record => *ty == Type::Json,
                }
            }
        }
    }

    /// Appends one occurrence of a member, with its tag. Gives `None` if the value does not fit.
    pub(super) fn write(&self, member: &Member, value: &Value<'_>, out: &mut Vec<u8>) -> Option<()> {
        put_tag(out, member.number, member.kind.wire_type());
        match (&member.kind, value) {
            // A list has no way to hold a null.
            (_, Value::Null) => return None,
            (Kind::Bool, Value::Bool(value)) => out.push((*value).into()),
            (Kind::Int { .. }, Value::Int(number)) => put_int(out, &member.kind, (*number).into())?,
            (Kind::Int { .. }, Value::Decimal(Decimal { units, scale: 0 })) => put_int(out, &member.kind, *units)?,
            // A number may lose digits as 32 bits, but must not become infinite.
            (Kind::Float, Value::Float(number)) if (*number as f32).is_finite() == number.is_finite() => {
                out.extend((*number as f32).to_le_bytes());
            }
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
            (Meaning::Decimal, Value::Decimal(number)) => {
                put_tag(&mut bytes, 1, wire_type::LENGTH_DELIMITED);
                put_length_delimited(&mut bytes, &unscaled_bytes(number.units));
                // A precision that is left out sets no limit.
                put_tag(&mut bytes, 3, wire_type::VARINT);
                put_unsigned(&mut bytes, u64::from(number.scale));
            }
            _ => return None,
        }
        Some(bytes)
    }
}

fn is_left_out(value: &Value<'_>) -> bool {
    value.is_null() || matches!(value, Value::Json(json) if json == "null")
}

/// Gives `None` unless the kind is of ints, and holds the number.
#[inline]
fn put_int(out: &mut Vec<u8>, kind: &Kind, number: i128) -> Option<()> {
    let &Kind::Int { bits, is_signed, coding } = kind else { return None };
    let least = if is_signed { -1_i128 << (bits - 1) } else { 0 };
    if !(least..least + (1 << bits)).contains(&number) {
        return None;
    }
    match coding {
        IntCoding::Varint => put_unsigned(out, number as u64),
        IntCoding::Zigzag => put_signed_64(out, number as i64),
        IntCoding::Fixed => out.extend_from_slice(&number.to_le_bytes()[..bits as usize / 8]),
    }
    Some(())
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
fn misfit(value: &Value<'_>, wanted: &str) -> String {
    let mut text = Vec::new();
    write_json(&mut text, value, false);
    format!("{} does not fit the message's field, which takes {wanted}", excerpt(text))
}
