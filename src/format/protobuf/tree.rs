//! Reads values in Protobuf's wire format, from a single one up to a whole message as a tree.
//!
//! A member may occur any number of times. The last occurrence of a single value counts, those of a list add up, and
//! those of a message are its *parts*, which read as if they were joined.

use super::descriptor::{Cardinality, IntCoding, Kind, Meaning, Member, MessageIndex, Messages, wire_type};
use crate::{
    base::unzigzag_64,
    data::{Decimal, Value},
    format::{
        raw::{Allowance, Raw},
        scalar::utf8,
        text::write_plain,
        wire::{Input, widen},
    },
};
use chrono::NaiveDate;
use smallvec::SmallVec;
use std::borrow::Cow;

/// A value as the bytes have it, before the descriptor says what it means.
#[derive(Clone, Copy)]
pub(super) enum WireValue<'a> {
    Varint(u64),
    Fixed32([u8; 4]),
    Fixed64([u8; 8]),
    Bytes(&'a [u8]),
}

/// Takes the next value of a message off `input`, and gives it after its member's number.
#[inline(always)]
pub(super) fn read_tagged<'a>(input: &mut Input<'a>) -> Result<(u64, WireValue<'a>), String> {
    let tag = input.varint()?;
    let number = tag >> 3;
    if number == 0 {
        return Err(not_protobuf());
    }
    Ok((number, read_untagged(input, tag & 7)?))
}

#[inline(always)]
fn read_untagged<'a>(input: &mut Input<'a>, wire_type: u64) -> Result<WireValue<'a>, String> {
    Ok(match wire_type {
        wire_type::VARINT => WireValue::Varint(input.varint()?),
        wire_type::FIXED_64 => WireValue::Fixed64(input.array()?),
        wire_type::LENGTH_DELIMITED => {
            let length = input.varint()?;
            WireValue::Bytes(input.take(length as usize)?)
        }
        wire_type::FIXED_32 => WireValue::Fixed32(input.array()?),
        _ => return Err(not_protobuf()),
    })
}

#[cold]
fn not_protobuf() -> String {
    "it is not Protobuf, or has a group of proto2".to_owned()
}

#[cold]
fn mismatch() -> String {
    "it is not written as the descriptor says. Check `message`".to_owned()
}

impl Messages {
    /// Reads one occurrence of a member of this kind, which lies `depth` levels inside its record.
    #[inline]
    pub fn read_value<'a>(
        &'a self,
        kind: &'a Kind,
        wire: WireValue<'a>,
        allowance: &Allowance,
        depth: usize,
    ) -> Result<Raw<'a>, String> {
        let value = match (kind, wire) {
            (Kind::String, WireValue::Bytes(bytes)) => utf8(bytes)?.into(),
            (Kind::Bytes, WireValue::Bytes(bytes)) => Value::Bytes(bytes.into()),
            (Kind::Bool, WireValue::Varint(number)) => Value::Bool(number != 0),
            (Kind::Float, WireValue::Fixed32(bytes)) => Value::Float(widen(f32::from_le_bytes(bytes))),
            (Kind::Double, WireValue::Fixed64(bytes)) => Value::Float(f64::from_le_bytes(bytes)),
            (Kind::Int { coding: IntCoding::Zigzag, .. }, WireValue::Varint(number)) => Value::Int(unzigzag_64(number)),
            (Kind::Int { bits, is_signed, coding: IntCoding::Varint }, WireValue::Varint(number)) => {
                integer(number, *bits, *is_signed)
            }
            (Kind::Int { bits: 32, is_signed, coding: IntCoding::Fixed }, WireValue::Fixed32(bytes)) => {
                integer(u32::from_le_bytes(bytes).into(), 32, *is_signed)
            }
            (Kind::Int { bits: 64, is_signed, coding: IntCoding::Fixed }, WireValue::Fixed64(bytes)) => {
                integer(u64::from_le_bytes(bytes), 64, *is_signed)
            }
            (Kind::Enum(values), WireValue::Varint(number)) => {
                let number = number as i32;
                match values.iter().find(|value| value.number == number) {
                    Some(value) => value.name.as_str().into(),
                    // A newer producer may know values that this descriptor lacks.
                    None => Value::Int(number.into()),
                }
            }
            (Kind::Message(message), WireValue::Bytes(bytes)) => {
                return self.read_message(*message, &[bytes], allowance, depth + 1);
            }
            _ => return Err(mismatch()),
        };
        Ok(Raw::Value(value))
    }

    /// Reads a whole message from its parts.
    pub fn read_message<'a>(
        &'a self,
        index: MessageIndex,
        parts: &[&'a [u8]],
        allowance: &Allowance,
        depth: usize,
    ) -> Result<Raw<'a>, String> {
        let message = &self.all[index];
        match message.meaning {
            Meaning::Timestamp => {
                let [seconds, nanos, _] = first_three_varints(parts)?;
                let micros = seconds.saturating_mul(1_000_000).saturating_add(nanos / 1000);
                Ok(Raw::Value(Value::Timestamp(micros)))
            }
            Meaning::Date => {
                let [year, month, day] = first_three_varints(parts)?;
                let date = NaiveDate::from_ymd_opt(year as i32, month as u32, day as u32);
                let date = date.ok_or_else(|| format!("{year}-{month}-{day} is not a whole date"))?;
                Ok(Raw::Value(Value::Date(date.to_epoch_days())))
            }
            Meaning::Wrapper => match message.members.first() {
                Some(wrapped) => self.read_member(wrapped, parts, allowance, depth),
                None => Ok(Raw::NULL),
            },
            Meaning::Record | Meaning::Decimal => {
                let mut values = Vec::new();
                for member in &message.members {
                    values.push((member.name.as_str().into(), self.read_member(member, parts, allowance, depth)?));
                }
                Ok(Raw::Map(values))
            }
        }
    }

    /// Reads one member, from all its occurrences in the parts of its message.
    pub fn read_member<'a>(
        &'a self,
        member: &'a Member,
        parts: &[&'a [u8]],
        allowance: &Allowance,
        depth: usize,
    ) -> Result<Raw<'a>, String> {
        allowance.spend(depth)?;
        let mut occurrences = SmallVec::<[WireValue<'a>; 1]>::new();
        for part in parts {
            let mut input = Input::new(part);
            while !input.rest.is_empty() {
                let (number, wire) = read_tagged(&mut input)?;
                if number == u64::from(member.number) {
                    occurrences.push(wire);
                }
            }
        }
        match member.cardinality {
            Cardinality::Single => self.read_single(member, &occurrences, allowance, depth),
            Cardinality::List => Ok(Raw::List(self.read_items(&member.kind, &occurrences, allowance, depth)?)),
            Cardinality::Map => {
                let entries = self.read_items(&member.kind, &occurrences, allowance, depth)?;
                Ok(Raw::Map(entries.iter().filter_map(map_entry).collect()))
            }
        }
    }

    #[inline]
    fn read_single<'a>(
        &'a self,
        member: &'a Member,
        occurrences: &[WireValue<'a>],
        allowance: &Allowance,
        depth: usize,
    ) -> Result<Raw<'a>, String> {
        let Some(&last) = occurrences.last() else { return Ok(Raw::Value(member.absent.clone())) };
        let Kind::Message(message) = member.kind else { return self.read_value(&member.kind, last, allowance, depth) };
        let mut parts = SmallVec::<[&[u8]; 1]>::new();
        for &occurrence in occurrences {
            let WireValue::Bytes(part) = occurrence else { return Err(mismatch()) };
            parts.push(part);
        }
        self.read_message(message, &parts, allowance, depth + 1)
    }

    /// Reads the items of a repeated member. Numbers may be *packed*: many of them, with no tags, in one occurrence.
    fn read_items<'a>(
        &'a self,
        kind: &'a Kind,
        occurrences: &[WireValue<'a>],
        allowance: &Allowance,
        depth: usize,
    ) -> Result<Vec<Raw<'a>>, String> {
        let read_item = |wire| {
            allowance.spend(depth)?;
            self.read_value(kind, wire, allowance, depth)
        };
        let item_wire_type = kind.wire_type();
        let mut items = Vec::new();
        for &occurrence in occurrences {
            match occurrence {
                WireValue::Bytes(packed) if item_wire_type != wire_type::LENGTH_DELIMITED => {
                    let mut input = Input::new(packed);
                    while !input.rest.is_empty() {
                        items.push(read_item(read_untagged(&mut input, item_wire_type)?)?);
                    }
                }
                _ => items.push(read_item(occurrence)?),
            }
        }
        Ok(items)
    }
}

/// The varints of a message's members 1 to 3, each of which is 0 where it is absent.
#[inline]
fn first_three_varints(parts: &[&[u8]]) -> Result<[i64; 3], String> {
    let mut values = [0; 3];
    for part in parts {
        let mut input = Input::new(part);
        while !input.rest.is_empty() {
            if let (number @ 1..=3, WireValue::Varint(value)) = read_tagged(&mut input)? {
                values[number as usize - 1] = value.cast_signed();
            }
        }
    }
    Ok(values)
}

/// The key, as text, and the value of the message that is one entry of a map.
fn map_entry<'a>(entry: &Raw<'a>) -> Option<(Cow<'a, str>, Raw<'a>)> {
    let [(_, Raw::Value(key)), (_, value)] = entry.members() else { return None };
    let mut text = Vec::new();
    write_plain(&mut text, key);
    Some((String::from_utf8(text).ok()?.into(), value.clone()))
}

/// The integer that these bits stand for. An unsigned one that is too large for an `int` is a decimal.
fn integer(number: u64, bits: u32, is_signed: bool) -> Value<'static> {
    if is_signed && bits == 32 {
        Value::Int((number as i32).into())
    } else if !is_signed && i64::try_from(number).is_err() {
        Value::Decimal(Decimal { units: number.into(), scale: 0 })
    } else {
        Value::Int(number.cast_signed())
    }
}
