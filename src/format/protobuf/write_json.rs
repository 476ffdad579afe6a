//! Writes JSON as a Protobuf message: an object as a message or a map, and an array as a repeated member.
//!
//! JSON that has been parsed nests only so deep, which bounds these functions' recursion.

use super::{
    descriptor::{Cardinality, Kind, Meaning, Member, MessageIndex, Messages, ROOT, check_oneofs, wire_type},
    tags::{put_length_delimited, put_tag},
};
use crate::{
    data::{Type, Value},
    format::{
        nested::{self, inside, misfit, single_value},
        raw::Raw,
    },
};

impl Messages {
    /// Appends the members of a whole record.
    pub(super) fn write_whole_json(&self, json: &str, out: &mut Vec<u8>) -> Result<(), String> {
        self.write_object(ROOT, &nested::parse(json)?, out)
    }

    /// Appends all occurrences of a member.
    pub(super) fn write_json(&self, member: &Member, json: &str, out: &mut Vec<u8>) -> Result<(), String> {
        self.write_occurrences(member, &nested::parse(json)?, out)
    }

    /// Appends one occurrence of a member that is a message.
    pub(super) fn write_json_record(&self, member: &Member, json: &str, out: &mut Vec<u8>) -> Result<(), String> {
        match nested::parse(json)? {
            null if null.is_null() && member.cardinality == Cardinality::Single => Ok(()),
            object => self.write_occurrence(member, &object, out),
        }
    }

    fn write_object(&self, message: MessageIndex, object: &Raw<'_>, out: &mut Vec<u8>) -> Result<(), String> {
        let Raw::Map(values) = object else { return Err(misfit(object)) };
        let mut given = Vec::new();
        for (name, value) in values {
            let member = self.find(message, name).map_err(|error| error.to_string())?;
            self.write_occurrences(member, value, out).map_err(inside(name))?;
            if member.oneof.is_some() && !value.is_null() {
                given.push(member);
            }
        }
        check_oneofs(given.into_iter())
    }

    fn write_occurrences(&self, member: &Member, json: &Raw<'_>, out: &mut Vec<u8>) -> Result<(), String> {
        match (member.cardinality, json) {
            (_, Raw::Value(Value::Null)) => {}
            (Cardinality::Single, _) => self.write_occurrence(member, json, out)?,
            (Cardinality::List, Raw::List(items)) => {
                for item in items {
                    self.write_occurrence(member, item, out)?;
                }
            }
            (Cardinality::Map, Raw::Map(entries)) => {
                for (key, value) in entries {
                    self.write_entry(member, key, value, out).map_err(inside(key))?;
                }
            }
            (Cardinality::List | Cardinality::Map, _) => return Err(misfit(json)),
        }
        Ok(())
    }

    /// Appends the message that is one entry of a map.
    fn write_entry(&self, map: &Member, key: &str, value: &Raw<'_>, out: &mut Vec<u8>) -> Result<(), String> {
        let Kind::Message(entry) = map.kind else { return Err(misfit(value)) };
        let [of_key, of_value] = &self.all[entry].members[..] else { return Err(misfit(value)) };
        // JSON has a key that is a number or a boolean as a text.
        let key = if of_key.kind == Kind::String { Raw::Value(key.into()) } else { nested::parse(key)? };
        let mut bytes = Vec::new();
        self.write_occurrence(of_key, &key, &mut bytes)?;
        self.write_occurrence(of_value, value, &mut bytes)?;
        put_tag(out, map.number, wire_type::LENGTH_DELIMITED);
        put_length_delimited(out, &bytes);
        Ok(())
    }

    fn write_occurrence(&self, member: &Member, json: &Raw<'_>, out: &mut Vec<u8>) -> Result<(), String> {
        if let Kind::Message(message) = member.kind
            && self.is_record(&member.kind)
        {
            let mut bytes = Vec::new();
            self.write_object(message, json, &mut bytes)?;
            put_tag(out, member.number, wire_type::LENGTH_DELIMITED);
            put_length_delimited(out, &bytes);
            return Ok(());
        }
        let written = self
            .value_for(&member.kind, json)
            .and_then(|value| self.write(member, &value, out).ok_or_else(|| misfit(json)));
        written.map_err(|cause| format!("{cause}. It takes {}", self.describe(&member.kind)))
    }

    /// A single value of JSON, as one that a member of this kind takes.
    fn value_for(&self, kind: &Kind, json: &Raw<'_>) -> Result<Value<'static>, String> {
        let ty = match kind {
            Kind::String if !json.is_null() => return Ok(nested::text(json).into()),
            Kind::String | Kind::Enum(_) => Type::String,
            Kind::Bool => Type::Bool,
            Kind::Int { bits: 64, is_signed: false, .. } => Type::Decimal(20, 0),
            Kind::Int { .. } => Type::Int,
            Kind::Float | Kind::Double => Type::Float,
            Kind::Bytes => Type::Bytes,
            Kind::Message(index) => {
                let message = &self.all[*index];
                match (message.meaning, message.members.first()) {
                    (Meaning::Timestamp, _) => Type::Timestamp,
                    (Meaning::Date, _) => Type::Date,
                    (Meaning::Decimal, _) => Type::Decimal(Type::MAX_DIGITS, places(json)),
                    (Meaning::Wrapper, Some(wrapped)) => return self.value_for(&wrapped.kind, json),
                    (Meaning::Wrapper | Meaning::Record, _) => return Err(misfit(json)),
                }
            }
        };
        single_value(json, &ty)
    }
}

/// How many digits follow a number's point.
fn places(number: &Raw<'_>) -> u8 {
    let Raw::Value(Value::Json(digits) | Value::String(digits)) = number else { return 0 };
    digits.split_once('.').map_or(0, |(_, fraction)| fraction.len().min(Type::MAX_DIGITS.into()) as u8)
}
