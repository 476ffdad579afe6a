//! Reads or skips one value in Avro's binary encoding.
//!
//! Single values are handled in functions that are inlined, and nested ones in functions that recurse. Only nested
//! values spend the record's allowance.

use super::schema::{AvroSchema, AvroType, TypeIndex, Zone};
use crate::{
    data::Value,
    format::{
        counted::Counting,
        raw::{Allowance, Raw},
        scalar::utf8,
        wire::{Input, decimal_from_bytes, too_short, widen},
    },
};
use uuid::Uuid;

impl AvroSchema {
    /// Reads a value of the type `ty`, which lies `depth` levels inside its record.
    #[inline]
    pub fn read<'a>(
        &'a self,
        ty: TypeIndex,
        input: &mut Input<'a>,
        allowance: &Allowance,
        depth: usize,
    ) -> Result<Raw<'a>, String> {
        let value = match &self[ty] {
            AvroType::Null => Value::Null,
            AvroType::Bool => Value::Bool(read_bool(input)?),
            AvroType::Int { counting: None, .. } => Value::Int(input.zigzag()?),
            AvroType::Int { counting: Some(counting), .. } => return Ok(Raw::Counted(input.zigzag()?, *counting)),
            AvroType::Float => Value::Float(widen(f32::from_le_bytes(input.array()?))),
            AvroType::Double => Value::Float(f64::from_le_bytes(input.array()?)),
            AvroType::String => utf8(read_bytes(input, None)?)?.into(),
            AvroType::Bytes { size } => Value::Bytes(read_bytes(input, *size)?.into()),
            AvroType::Uuid { size } => {
                let uuid = Uuid::from_slice(read_bytes(input, *size)?).map_err(|cause| cause.to_string())?;
                uuid.to_string().into()
            }
            AvroType::Decimal { size, scale, .. } => {
                Value::Decimal(decimal_from_bytes(read_bytes(input, *size)?, *scale as i64)?)
            }
            AvroType::BigDecimal => {
                let mut inner = Input::new(read_bytes(input, None)?);
                let unscaled = read_bytes(&mut inner, None)?;
                let scale = inner.zigzag()?;
                Value::Decimal(decimal_from_bytes(unscaled, scale)?)
            }
            AvroType::Date => Value::Date(input.zigzag()?.try_into().map_err(|_| "its date is out of range")?),
            AvroType::Timestamp { unit, zone } => match zone {
                Zone::Utc => Value::Timestamp(unit.to_micros(input.zigzag()?)),
                Zone::Local => return Ok(Raw::LocalTime(unit.to_micros(input.zigzag()?))),
                Zone::Either => return Ok(Raw::Counted(input.zigzag()?, Counting::Time(*unit))),
            },
            AvroType::Enum(symbols) => read_choice(input, symbols)?.as_str().into(),
            AvroType::Array(_) | AvroType::Map(_) | AvroType::Union(_) | AvroType::Record(_) => {
                return self.read_nested(ty, input, allowance, depth);
            }
        };
        Ok(Raw::Value(value))
    }

    fn read_nested<'a>(
        &'a self,
        ty: TypeIndex,
        input: &mut Input<'a>,
        allowance: &Allowance,
        depth: usize,
    ) -> Result<Raw<'a>, String> {
        let read_child = |child: TypeIndex, input: &mut Input<'a>| {
            allowance.spend(depth)?;
            self.read(child, input, allowance, depth + 1)
        };
        match &self[ty] {
            AvroType::Union(branches) => read_child(*read_choice(input, branches)?, input),
            AvroType::Array(item_type) => {
                let mut items = Vec::new();
                while let Some(count) = next_block(input)? {
                    for _ in 0..count {
                        items.push(read_child(*item_type, input)?);
                    }
                }
                Ok(Raw::List(items))
            }
            AvroType::Map(value_type) => {
                let mut entries = Vec::new();
                while let Some(count) = next_block(input)? {
                    for _ in 0..count {
                        let key = utf8(read_bytes(input, None)?)?;
                        entries.push((key.into(), read_child(*value_type, input)?));
                    }
                }
                Ok(Raw::Map(entries))
            }
            AvroType::Record(members) => {
                let mut values = Vec::new();
                for member in members {
                    values.push((member.name.as_str().into(), read_child(member.ty, input)?));
                }
                Ok(Raw::Map(values))
            }
            _ => unreachable!("`read` handles single values itself"),
        }
    }

    /// Passes over a value of the type `ty`, and checks no more of it than it takes to find its end.
    #[inline]
    pub fn skip(
        &self,
        ty: TypeIndex,
        input: &mut Input<'_>,
        allowance: &Allowance,
        depth: usize,
    ) -> Result<(), String> {
        match &self[ty] {
            AvroType::Null => {}
            AvroType::Bool => {
                input.take(1)?;
            }
            AvroType::Int { .. } | AvroType::Date | AvroType::Timestamp { .. } | AvroType::Enum(_) => {
                input.varint()?;
            }
            AvroType::Float => {
                input.take(4)?;
            }
            AvroType::Double => {
                input.take(8)?;
            }
            AvroType::String | AvroType::BigDecimal => {
                read_bytes(input, None)?;
            }
            AvroType::Bytes { size } | AvroType::Uuid { size } | AvroType::Decimal { size, .. } => {
                read_bytes(input, *size)?;
            }
            AvroType::Array(_) | AvroType::Map(_) | AvroType::Union(_) | AvroType::Record(_) => {
                return self.skip_nested(ty, input, allowance, depth);
            }
        }
        Ok(())
    }

    fn skip_nested(
        &self,
        ty: TypeIndex,
        input: &mut Input<'_>,
        allowance: &Allowance,
        depth: usize,
    ) -> Result<(), String> {
        let skip_child = |child: TypeIndex, input: &mut Input<'_>| {
            allowance.spend(depth)?;
            self.skip(child, input, allowance, depth + 1)
        };
        match &self[ty] {
            AvroType::Union(branches) => return skip_child(*read_choice(input, branches)?, input),
            AvroType::Array(item_type) => {
                while let Some(count) = next_block(input)? {
                    for _ in 0..count {
                        skip_child(*item_type, input)?;
                    }
                }
            }
            AvroType::Map(value_type) => {
                while let Some(count) = next_block(input)? {
                    for _ in 0..count {
                        read_bytes(input, None)?;
                        skip_child(*value_type, input)?;
                    }
                }
            }
            AvroType::Record(members) => {
                for member in members {
                    skip_child(member.ty, input)?;
                }
            }
            _ => unreachable!("`skip` handles single values itself"),
        }
        Ok(())
    }
}

/// Reads `size` bytes, or with no size a length and then so many bytes.
#[inline]
fn read_bytes<'a>(input: &mut Input<'a>, size: Option<usize>) -> Result<&'a [u8], String> {
    let length = match size {
        Some(size) => size,
        // A negative length is refused as one that is too long.
        None => input.zigzag()?.try_into().unwrap_or(usize::MAX),
    };
    input.take(length)
}

/// Reads the index of a union's branch or of an enum's symbol, and gives that one of `choices`.
#[inline]
pub(super) fn read_choice<'a, T>(input: &mut Input<'_>, choices: &'a [T]) -> Result<&'a T, String> {
    let index = input.zigzag()?;
    let chosen = usize::try_from(index).ok().and_then(|index| choices.get(index));
    chosen.ok_or_else(|| no_such_choice(index, choices.len()))
}

#[cold]
fn no_such_choice(index: i64, choices: usize) -> String {
    format!("it picks number {index} of {choices} choices. Check the schema")
}

/// A byte that is neither 0 nor 1 is refused in the words for a bad index, which is cut short if it needs two bytes.
#[inline]
fn read_bool(input: &mut Input<'_>) -> Result<bool, String> {
    let [byte] = input.array()?;
    match byte {
        0 => Ok(false),
        1 => Ok(true),
        2..64 => Err(no_such_choice(byte.into(), 2)),
        64.. => Err(too_short()),
    }
}

/// Starts the next block of an array or a map. Gives how many items it has, or `None` after the last block.
#[inline]
fn next_block(input: &mut Input<'_>) -> Result<Option<u64>, String> {
    let count = input.zigzag()?;
    if count == 0 {
        return Ok(None);
    }
    if count < 0 {
        // A negative count is followed by the block's size in bytes.
        input.zigzag()?;
    }
    Ok(Some(count.unsigned_abs()))
}
