//! Writes rows as Protobuf messages. A null is a field that is left out.

use super::{
    descriptor::{Coding, Kind, Meaning, Member, Messages},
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
    /// For each field.
    members: Vec<Member>,
}

pub(super) fn wire_kind(kind: &Kind) -> u64 {
    match kind {
        Kind::Double | Kind::Int(64, _, Coding::Fixed) => 1,
        Kind::Float | Kind::Int(_, _, Coding::Fixed) => 5,
        Kind::Bool | Kind::Int(..) | Kind::Enum(_) => 0,
        Kind::String | Kind::Bytes | Kind::Message(_) => 2,
    }
}

impl Messages {
    fn takes(&self, kind: &Kind, ty: &Type) -> bool {
        match (kind, ty) {
            (Kind::Message(inner), _) => match self.all[*inner].meaning {
                Meaning::Timestamp => *ty == Type::Timestamp,
                Meaning::Date => *ty == Type::Date,
                Meaning::Wrapper => self.all[*inner].members.first().is_some_and(|only| self.takes(&only.kind, ty)),
                Meaning::Record => false,
            },
            (Kind::String, _) => *ty != Type::Bytes,
            (Kind::Bool, Type::Bool) | (Kind::Int(..), Type::Int) | (Kind::Float | Kind::Double, Type::Float) => true,
            (Kind::Bytes, Type::Bytes) | (Kind::Enum(_), Type::String) => true,
            _ => false,
        }
    }

    /// `None` if it does not fit.
    fn write(&self, member: &Member, value: &Value<'_>, out: &mut Vec<u8>) -> Option<()> {
        put_unsigned(out, u64::from(member.number) << 3 | wire_kind(&member.kind));
        let mut inner = Vec::new();
        let mut put_numbers = |numbers: &[i64]| {
            for (field, number) in (1..).zip(numbers) {
                inner.push(field << 3);
                put_unsigned(&mut inner, number.cast_unsigned());
            }
        };
        match (&member.kind, value) {
            (_, Value::Null) => return None,
            (Kind::Bool, Value::Bool(value)) => out.push((*value).into()),
            (Kind::Int(bits, is_signed, coding), Value::Int(number)) => {
                let least = if *is_signed { -1_i128 << (bits - 1) } else { 0 };
                (least..least + (1 << bits)).contains(&(*number).into()).then_some(())?;
                match coding {
                    Coding::Varint => put_unsigned(out, number.cast_unsigned()),
                    Coding::Zigzag => put_signed_64(out, *number),
                    Coding::Fixed => out.extend_from_slice(&number.to_le_bytes()[..*bits as usize / 8]),
                }
            }
            (Kind::Float, Value::Float(number)) => out.extend((*number as f32).to_le_bytes()),
            (Kind::Double, Value::Float(number)) => out.extend(number.to_le_bytes()),
            (Kind::Enum(choices), Value::String(text)) => {
                put_unsigned(out, i64::from(choices.iter().find(|(_, name)| name == text)?.0).cast_unsigned())
            }
            (Kind::Message(message), _) if self.all[*message].meaning == Meaning::Wrapper => {
                self.write(self.all[*message].members.first()?, value, &mut inner)?;
            }
            (Kind::Message(_), Value::Timestamp(micros)) => {
                put_numbers(&[micros.div_euclid(1_000_000), micros.rem_euclid(1_000_000) * 1000])
            }
            (Kind::Message(_), Value::Date(days)) => {
                let day = NaiveDate::from_epoch_days(*days)?;
                put_numbers(&[day.year().into(), day.month().into(), day.day().into()]);
            }
            _ => write_plain(&mut inner, value),
        }
        if wire_kind(&member.kind) == 2 {
            put_unsigned(out, inner.len() as u64);
            out.extend(inner);
        }
        Some(())
    }
}

impl ProtobufWriter {
    pub fn new(options: &Protobuf, fields: &Fields, base: &Path) -> Result<Self> {
        let (messages, mut members) = (Messages::load(options, base)?, Vec::new());
        for field in fields.iter() {
            let member = messages.find(0, &field.name).map_err(|error| error.advise("`project` leaves a field out"))?;
            let fits = match &field.ty {
                Type::List(item) if member.is_list => messages.takes(&member.kind, item),
                ty => !member.is_list && !member.is_map && messages.takes(&member.kind, ty),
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

    /// What follows the schema's id in a registry's framing.
    pub fn put_indices(&self, out: &mut Vec<u8>) {
        let indices = if self.messages.indices == [0] { &[][..] } else { &self.messages.indices };
        [indices.len() as i64].iter().chain(indices).for_each(|&number| put_signed_64(out, number));
    }

    pub fn write(&self, out: &mut Vec<u8>, row: &[Value<'_>]) -> Result<(), String> {
        for (member, value) in self.members.iter().zip(row).filter(|(_, value)| !value.is_null()) {
            let items = if let (Value::List(items), true) = (value, member.is_list) {
                &items[..]
            } else {
                std::slice::from_ref(value)
            };
            if items.iter().try_for_each(|item| self.messages.write(member, item, out)).is_none() {
                let mut text = Vec::new();
                write_json(&mut text, value, false);
                return Err(format!("field `{}`: {} does not fit the message's field", member.name, excerpt(text)));
            }
        }
        Ok(())
    }
}
