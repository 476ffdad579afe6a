//! Reads the wanted fields of an Avro record straight into columns, and passes over the rest.

use super::schema::{AvroSchema, AvroType, Member};
use crate::{
    data::Value,
    format::{
        raw::{Allowance, Raw, unscaled},
        scalar::utf8,
        wire::{Input, widen},
    },
};

#[inline]
fn sized<'a>(input: &mut Input<'a>, size: Option<usize>) -> Result<&'a [u8], String> {
    let length = size.map_or_else(|| input.zigzag().map(|length| length.try_into().unwrap_or(usize::MAX)), Ok)?;
    input.take(length)
}

#[inline]
pub(super) fn choice<'a, T>(input: &mut Input<'_>, choices: &'a [T]) -> Result<&'a T, String> {
    let index = input.zigzag()?;
    let chosen = usize::try_from(index).ok().and_then(|index| choices.get(index));
    chosen.ok_or_else(|| format!("it picks number {index} of {} choices. Check the schema", choices.len()))
}

/// Calls `each` for every item of an array or a map.
fn blocks<'a>(input: &mut Input<'a>, mut each: impl FnMut(&mut Input<'a>) -> Result<(), String>) -> Result<(), String> {
    loop {
        let count = input.zigzag()?;
        if count == 0 {
            return Ok(());
        } else if count < 0 {
            input.zigzag()?;
        }
        (0..count.unsigned_abs()).try_for_each(|_| each(input))?;
    }
}

impl AvroSchema {
    #[inline]
    pub fn read<'a>(
        &'a self,
        shape: usize,
        input: &mut Input<'a>,
        allowance: &Allowance,
        depth: usize,
    ) -> Result<Raw<'a>, String> {
        Ok(Raw::Value(match &self.0[shape] {
            AvroType::Null => Value::Null,
            AvroType::Bool => {
                Value::Bool(*choice(&mut Input(&[input.array::<1>()?[0].saturating_mul(2)]), &[false, true])?)
            }
            AvroType::Int { .. } => Value::Int(input.zigzag()?),
            AvroType::Float => Value::Float(widen(f32::from_le_bytes(input.array()?))),
            AvroType::Double => Value::Float(f64::from_le_bytes(input.array()?)),
            AvroType::String => utf8(sized(input, None)?)?.into(),
            AvroType::Bytes(size) => Value::Bytes(sized(input, *size)?.into()),
            AvroType::Uuid(size) => apache_avro::Uuid::from_slice(sized(input, *size)?)
                .map_err(|cause| cause.to_string())?
                .to_string()
                .into(),
            AvroType::Decimal { size, scale, .. } => Value::Decimal(unscaled(sized(input, *size)?, *scale as i64)?),
            AvroType::BigDecimal => {
                let mut inner = Input(sized(input, None)?);
                Value::Decimal(unscaled(sized(&mut inner, None)?, inner.zigzag()?)?)
            }
            AvroType::Date => Value::Date(input.zigzag()?.try_into().map_err(|_| "its date is out of range")?),
            AvroType::Timestamp { per_second, is_local } => {
                let micros = match (input.zigzag()?, per_second) {
                    (millis, 1000) => millis.saturating_mul(1000),
                    (micros, 1_000_000) => micros,
                    (nanos, _) => nanos.div_euclid(1000),
                };
                return Ok(if *is_local { Raw::LocalTime(micros) } else { Raw::Value(Value::Timestamp(micros)) });
            }
            AvroType::Enum(symbols) => choice(input, symbols)?.as_str().into(),
            _ => return self.read_nested(shape, input, allowance, depth),
        }))
    }

    fn read_nested<'a>(
        &'a self,
        shape: usize,
        input: &mut Input<'a>,
        allowance: &Allowance,
        depth: usize,
    ) -> Result<Raw<'a>, String> {
        let inner = |shape, input: &mut Input<'a>| {
            allowance.spend(depth).and_then(|()| self.read(shape, input, allowance, depth + 1))
        };
        let (mut items, mut members) = (Vec::new(), Vec::new());
        match &self.0[shape] {
            AvroType::Union(branches) => return inner(*choice(input, branches)?, input),
            AvroType::Array(item) => {
                return blocks(input, |input| inner(*item, input).map(|raw| items.push(raw)))
                    .map(|()| Raw::List(items));
            }
            AvroType::Map(value) => blocks(input, |input| {
                members.push((utf8(sized(input, None)?)?.into(), inner(*value, input)?));
                Ok(())
            })?,
            _ => {
                for Member { name, shape, .. } in self.members(shape) {
                    members.push((name.into(), inner(*shape, input)?));
                }
            }
        }
        Ok(Raw::Map(members))
    }

    #[inline]
    pub fn skip(&self, shape: usize, input: &mut Input<'_>, allowance: &Allowance, depth: usize) -> Result<(), String> {
        match &self.0[shape] {
            AvroType::Null => Ok(()),
            AvroType::Bool => input.take(1).map(drop),
            AvroType::Int { .. } | AvroType::Date | AvroType::Timestamp { .. } | AvroType::Enum(_) => {
                input.varint().map(drop)
            }
            AvroType::Float => input.take(4).map(drop),
            AvroType::Double => input.take(8).map(drop),
            AvroType::String | AvroType::BigDecimal => sized(input, None).map(drop),
            AvroType::Bytes(size) | AvroType::Uuid(size) | AvroType::Decimal { size, .. } => {
                sized(input, *size).map(drop)
            }
            _ => self.skip_nested(shape, input, allowance, depth),
        }
    }

    fn skip_nested(
        &self,
        shape: usize,
        input: &mut Input<'_>,
        allowance: &Allowance,
        depth: usize,
    ) -> Result<(), String> {
        let inner = |shape, input: &mut Input<'_>| {
            allowance.spend(depth).and_then(|()| self.skip(shape, input, allowance, depth + 1))
        };
        match &self.0[shape] {
            AvroType::Union(branches) => inner(*choice(input, branches)?, input),
            AvroType::Array(item) => blocks(input, |input| inner(*item, input)),
            AvroType::Map(value) => blocks(input, |input| sized(input, None).and_then(|_| inner(*value, input))),
            _ => self.members(shape).iter().try_for_each(|member| inner(member.shape, input)),
        }
    }
}

impl AvroSchema {
    /// As JSON that a field of the matching type reads. Avro writes bytes as the characters of the same numbers.
    pub(super) fn default_of(&self, member: &Member) -> Option<String> {
        let (default, mut json) = (member.default.as_ref()?, Vec::new());
        let shape =
            if let AvroType::Union(branches) = &self.0[member.shape] { *branches.first()? } else { member.shape };
        let bytes = || default.as_str().map(|text| text.chars().map(|character| character as u8).collect::<Vec<_>>());
        let value = match self.0[shape] {
            AvroType::Decimal { scale, .. } => Value::Decimal(unscaled(&bytes()?, scale as i64).ok()?),
            AvroType::Bytes(_) => Value::Bytes(bytes()?.into()),
            AvroType::Date => Value::Date(default.as_i64()?.try_into().ok()?),
            AvroType::Timestamp { per_second, .. } => {
                Value::Timestamp((i128::from(default.as_i64()?) * 1_000_000 / i128::from(per_second)) as i64)
            }
            _ => return Some(default.to_string()),
        };
        crate::format::text::write_json(&mut json, &value, false);
        String::from_utf8(json).ok()
    }
}
