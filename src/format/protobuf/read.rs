//! Reads the wanted fields of a Protobuf message straight into columns, and passes over the rest.

use super::{
    descriptor::{Coding, Kind, Meaning, Member, Messages},
    options::Protobuf,
};
use crate::{
    base::{Error, unzigzag_64},
    data::{Decimal, Value},
    format::{
        fault::Fault,
        raw::{Allowance, Raw},
        row::Row,
        scalar::utf8,
        text::write_plain,
        wanted::Wanted,
        wire::{Input, widen},
    },
};
use smallvec::SmallVec;
use std::path::Path;

/// A field's value as the bytes have it.
#[derive(Clone, Copy)]
enum Wire<'a> {
    Varint(u64),
    Fixed32([u8; 4]),
    Fixed64([u8; 8]),
    Bytes(&'a [u8]),
}

#[inline(always)]
fn wire<'a>(input: &mut Input<'a>, kind: u64) -> Result<Wire<'a>, String> {
    Ok(match kind {
        0 => Wire::Varint(input.varint()?),
        1 => Wire::Fixed64(input.array()?),
        2 => Wire::Bytes(input.varint().and_then(|length| input.take(length as usize))?),
        5 => Wire::Fixed32(input.array()?),
        _ => return Err("it is not Protobuf, or has a group of proto2".to_owned()),
    })
}

#[inline(always)]
fn each_field<'a>(bytes: &'a [u8], mut each: impl FnMut(u64, Wire<'a>)) -> Result<(), String> {
    let mut input = Input(bytes);
    while !input.0.is_empty() {
        let tag = input.varint()?;
        each(tag >> 3, wire(&mut input, if tag < 8 { 7 } else { tag & 7 })?);
    }
    Ok(())
}

#[cold]
fn mismatch() -> String {
    "it is not written as the descriptor says. Check `message`".to_owned()
}

impl Messages {
    #[inline]
    fn value<'a>(
        &'a self,
        kind: &'a Kind,
        wire: Wire<'a>,
        allowance: &Allowance,
        depth: usize,
    ) -> Result<Raw<'a>, String> {
        Ok(Raw::Value(match (kind, wire) {
            (Kind::String, Wire::Bytes(bytes)) => utf8(bytes)?.into(),
            (Kind::Bytes, Wire::Bytes(bytes)) => Value::Bytes(bytes.into()),
            (Kind::Bool, Wire::Varint(number)) => Value::Bool(number != 0),
            (Kind::Float, Wire::Fixed32(bytes)) => Value::Float(widen(f32::from_le_bytes(bytes))),
            (Kind::Double, Wire::Fixed64(bytes)) => Value::Float(f64::from_le_bytes(bytes)),
            (Kind::Int(_, _, Coding::Zigzag), Wire::Varint(number)) => Value::Int(unzigzag_64(number)),
            (Kind::Int(bits, is_signed, Coding::Varint), Wire::Varint(number)) => integer(number, *bits, *is_signed),
            (Kind::Int(32, is_signed, Coding::Fixed), Wire::Fixed32(bytes)) => {
                integer(u32::from_le_bytes(bytes).into(), 32, *is_signed)
            }
            (Kind::Int(64, is_signed, Coding::Fixed), Wire::Fixed64(bytes)) => {
                integer(u64::from_le_bytes(bytes), 64, *is_signed)
            }
            (Kind::Enum(choices), Wire::Varint(number)) => {
                let known = choices.iter().find(|(known, _)| *known == number as i32);
                known.map_or(Value::Int((number as i32).into()), |(_, name)| name.as_str().into())
            }
            (Kind::Message(message), Wire::Bytes(bytes)) => {
                return self.message(*message, &[bytes], allowance, depth + 1);
            }
            _ => return Err(mismatch()),
        }))
    }

    /// A message may come in several parts, which read as one.
    fn message<'a>(
        &'a self,
        index: usize,
        parts: &[&'a [u8]],
        allowance: &Allowance,
        depth: usize,
    ) -> Result<Raw<'a>, String> {
        let (message, mut numbers) = (&self.all[index], [0_i64; 3]);
        if matches!(message.meaning, Meaning::Timestamp | Meaning::Date) {
            let mut note = |number, wire| {
                if let (1..=3, Wire::Varint(value)) = (number, wire) {
                    numbers[number as usize - 1] = value.cast_signed();
                }
            };
            parts.iter().try_for_each(|part| each_field(part, &mut note))?;
        }
        match (message.meaning, numbers) {
            (Meaning::Timestamp, [seconds, nanos, _]) => {
                Ok(Raw::Value(Value::Timestamp(seconds.saturating_mul(1_000_000).saturating_add(nanos / 1000))))
            }
            (Meaning::Date, [year, month, day]) => {
                chrono::NaiveDate::from_ymd_opt(year as i32, month as u32, day as u32)
                    .map(|day| Raw::Value(Value::Date(day.to_epoch_days())))
                    .ok_or_else(|| format!("{year}-{month}-{day} is not a whole date"))
            }
            (Meaning::Wrapper, _) => {
                message.members.first().map_or(Ok(Raw::NULL), |only| self.member(only, parts, allowance, depth))
            }
            (Meaning::Record, _) => {
                let members = message
                    .members
                    .iter()
                    .map(|member| Ok((member.name.as_str().into(), self.member(member, parts, allowance, depth)?)));
                members.collect::<Result<_, _>>().map(Raw::Map)
            }
        }
    }

    fn member<'a>(
        &'a self,
        member: &'a Member,
        parts: &[&'a [u8]],
        allowance: &Allowance,
        depth: usize,
    ) -> Result<Raw<'a>, String> {
        let mut wires = SmallVec::<[Wire<'a>; 1]>::new();
        allowance.spend(depth)?;
        for part in parts {
            each_field(part, |number, wire| wires.extend((number == u64::from(member.number)).then_some(wire)))?;
        }
        if member.is_list || member.is_map {
            return self.repeated(member, &wires, allowance, depth);
        }
        match (&member.kind, wires.last()) {
            (_, None) => Ok(Raw::Value(member.absent.clone())),
            (Kind::Message(inner), _) => {
                let parts =
                    wires.iter().map(|wire| if let Wire::Bytes(bytes) = wire { Ok(*bytes) } else { Err(mismatch()) });
                self.message(*inner, &parts.collect::<Result<SmallVec<[_; 1]>, _>>()?, allowance, depth + 1)
            }
            (kind, Some(last)) => self.value(kind, *last, allowance, depth),
        }
    }

    fn repeated<'a>(
        &'a self,
        member: &'a Member,
        wires: &[Wire<'a>],
        allowance: &Allowance,
        depth: usize,
    ) -> Result<Raw<'a>, String> {
        let (mut items, packed) = (Vec::new(), super::write::wire_kind(&member.kind));
        let mut add = |wire| {
            allowance
                .spend(depth)
                .and_then(|()| self.value(&member.kind, wire, allowance, depth))
                .map(|raw| items.push(raw))
        };
        for &each in wires {
            let (Wire::Bytes(bytes), 0 | 1 | 5) = (each, packed) else {
                add(each)?;
                continue;
            };
            let mut input = Input(bytes);
            while !input.0.is_empty() {
                add(wire(&mut input, packed)?)?;
            }
        }
        let entry = |entry: Raw<'a>| {
            let (mut key, [(_, Raw::Value(name)), (_, value)]) = (Vec::new(), entry.members()) else { return None };
            write_plain(&mut key, name);
            Some((String::from_utf8(key).ok()?.into(), value.clone()))
        };
        Ok(if member.is_map { Raw::Map(items.into_iter().filter_map(entry).collect()) } else { Raw::List(items) })
    }
}

fn integer(number: u64, bits: u32, is_signed: bool) -> Value<'static> {
    match (bits, is_signed, i64::try_from(number)) {
        (32, true, _) => Value::Int((number as i32).into()),
        (_, false, Err(_)) => Value::Decimal(Decimal { units: number.into(), scale: 0 }),
        _ => Value::Int(number.cast_signed()),
    }
}

/// What to do with one member of a message.
#[derive(Debug)]
enum Step {
    Take(usize),
    Inside(Vec<(Member, Step)>),
    Pick,
}

#[derive(Debug)]
pub(crate) struct ProtobufReader {
    messages: Messages,
    steps: Vec<(Member, Step)>,
    wanted: Wanted,
}

fn plan(messages: &Messages, message: usize, wanted: &mut Wanted) -> Result<Vec<(Member, Step)>, Error> {
    let step = |(name, child): &mut (Box<[u8]>, Wanted)| {
        let member = messages.find(message, &String::from_utf8_lossy(name))?;
        *name = member.name.as_bytes().into();
        let step = match (&member.kind, child.only_field()) {
            _ if member.is_list || member.is_map => Step::Pick,
            (_, Some(field)) => Step::Take(field),
            (Kind::Message(inner), _) if child.fields.is_empty() && child.items.is_empty() => {
                Step::Inside(plan(messages, *inner, child)?)
            }
            _ => Step::Pick,
        };
        Ok((member.clone(), step))
    };
    wanted.keys.iter_mut().map(step).collect()
}

impl ProtobufReader {
    pub fn new(options: &Protobuf, wanted: &Wanted, base: &Path) -> Result<Self, Error> {
        let (messages, mut wanted) = (Messages::load(options, base)?, wanted.clone());
        Ok(Self { steps: plan(&messages, 0, &mut wanted)?, messages, wanted })
    }

    /// No message starts with a zero byte, so one that does has a registry's framing.
    #[inline]
    fn unframed<'a>(&self, payload: &'a [u8]) -> Result<&'a [u8], String> {
        let [0, _, _, _, _, rest @ ..] = payload else { return Ok(payload) };
        let (mut input, mut indices) = (Input(rest), SmallVec::<[i64; 4]>::new());
        for _ in 0..input.zigzag()?.min(100) {
            indices.push(input.zigzag()?);
        }
        indices.extend(indices.is_empty().then_some(0));
        if indices[..] != self.messages.indices[..] {
            let own = &self.messages.indices;
            return Err(format!(
                "it is message {indices:?} of its .proto file, and `message` is {own:?}. Use the producer's file"
            ));
        }
        Ok(input.0)
    }

    pub fn read(&self, payload: &[u8], row: &mut Row<'_>) -> Result<(), Fault> {
        self.walk(&self.steps, &self.wanted, &[self.unframed(payload)?], &Allowance::new(), row)
    }

    pub fn tree<'a>(&'a self, payload: &'a [u8]) -> Result<Raw<'a>, Fault> {
        Ok(self.messages.message(0, &[self.unframed(payload)?], &Allowance::new(), 0)?)
    }

    fn walk(
        &self,
        steps: &[(Member, Step)],
        wanted: &Wanted,
        parts: &[&[u8]],
        allowance: &Allowance,
        row: &mut Row<'_>,
    ) -> Result<(), Fault> {
        // Each wanted member's last value, and whether it had several.
        let mut found: SmallVec<[(Option<Wire<'_>>, bool); 8]> = SmallVec::from_elem((None, false), steps.len());
        for part in parts {
            each_field(part, |number, wire| {
                if let Some(index) = steps.iter().position(|(member, _)| u64::from(member.number) == number) {
                    found[index] = (Some(wire), found[index].0.is_some());
                }
            })?;
        }
        for (((member, step), (_, child)), &(last, has_several)) in steps.iter().zip(&wanted.keys).zip(&found) {
            let blame = |cause| Fault::from(cause).of(child.fields.first().copied().or(child.first_field_inside()));
            match (step, last.filter(|_| !has_several)) {
                (Step::Take(field), Some(wire)) => {
                    row.put(*field, &self.messages.value(&member.kind, wire, allowance, 0).map_err(blame)?)?
                }
                (Step::Take(field), None) if !has_several => row.put(*field, &Raw::Value(member.absent.clone()))?,
                (Step::Inside(inner), Some(Wire::Bytes(bytes))) => self.walk(inner, child, &[bytes], allowance, row)?,
                _ => row.pick(child, &self.messages.member(member, parts, allowance, 0).map_err(blame)?)?,
            }
        }
        Ok(())
    }
}
