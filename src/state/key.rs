//! Keys: a state's id, then the key's fields in an encoding that sorts as the values do.

use super::{cell::Bytes, codec::Reader};
use crate::{
    base::Result,
    data::{Column, Decimal, Fields, Type, Value},
};
use serde::{Deserialize, Serialize};

pub(crate) type Key = Bytes;

/// Never reused, so that the cells of a dropped state can't turn up in a new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct StateId(pub u32);

impl StateId {
    /// Checkpoints and the other entries that are not cells.
    pub const JOURNAL: Self = Self(0);
    pub const OUTBOX: Self = Self(1);
    /// Lower ids are kept for Tine's own use.
    pub const FIRST_USER: Self = Self(16);
    pub const LEN: usize = 4;

    pub fn key(self, fields: &[u8]) -> Key {
        self.key_of(&[fields])
    }

    #[inline]
    pub fn key_of(self, parts: &[&[u8]]) -> Key {
        let mut key = Key::with_capacity(Self::LEN + parts.iter().map(|part| part.len()).sum::<usize>());
        key.extend_from_slice(&self.0.to_be_bytes());
        parts.iter().for_each(|part| key.extend_from_slice(part));
        key
    }

    pub fn owns(self, key: &[u8]) -> bool {
        key.starts_with(&self.0.to_be_bytes())
    }
}

/// A number that sorts as a key's first 16 bytes do, and is much faster to compare.
#[inline]
pub(super) fn sort_prefix(key: &[u8]) -> u128 {
    let (mut first, length) = ([0; 16], key.len().min(16));
    first[..length].copy_from_slice(&key[..length]);
    u128::from_be_bytes(first)
}

const NULL: u8 = 0;
const PRESENT: u8 = 1;
/// Inside text and bytes, a zero byte is followed by this. Two zero bytes are the end.
const ESCAPED_ZERO: u8 = 0xFF;

#[inline(always)]
pub(crate) fn encode(out: &mut Vec<u8>, value: &Value<'_>) {
    out.push(if matches!(value, Value::Null) { NULL } else { PRESENT });
    match value {
        Value::Null => {}
        Value::Bool(value) => out.push((*value).into()),
        Value::Int(number) | Value::Timestamp(number) => out.extend_from_slice(&(number ^ i64::MIN).to_be_bytes()),
        Value::Date(days) => out.extend_from_slice(&(days ^ i32::MIN).to_be_bytes()),
        Value::Decimal(number) => out.extend_from_slice(&(number.units ^ i128::MIN).to_be_bytes()),
        Value::Float(number) => {
            // One key for both zeros, and one for every NaN.
            let bits = if number.is_nan() { 0x7FF8 << 48 } else { (number + 0.0).to_bits() };
            out.extend_from_slice(&(if bits >> 63 == 0 { bits | 1 << 63 } else { !bits }).to_be_bytes());
        }
        Value::String(text) | Value::Json(text) => encode_bytes(out, text.as_bytes()),
        Value::Bytes(bytes) => encode_bytes(out, bytes),
        Value::List(items) => encode_list(out, items),
    }
}

/// What [`encode`] makes of the text at the start of `block`, padded with zeros, and its length. `None` if that would
/// not fit, or the text has a zero byte.
#[inline(always)]
pub(crate) fn encode_short_text(block: &[u8; 16], length: usize) -> Option<(u128, usize)> {
    const ONES: u128 = u128::MAX / 255;
    const MASKS: [u128; 14] = {
        let (mut masks, mut length) = ([0; 14], 1);
        while length < masks.len() {
            masks[length] = (1 << (8 * length)) - 1;
            length += 1;
        }
        masks
    };
    let (block, mask) = (u128::from_le_bytes(*block), *MASKS.get(length)?);
    let zeros = block.wrapping_sub(ONES) & !block & (ONES << 7);
    (zeros & mask == 0).then_some(((block & mask) << 8 | u128::from(PRESENT), length + 3))
}

#[inline]
fn encode_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    if bytes.contains(&0) {
        for &byte in bytes {
            out.push(byte);
            out.extend((byte == 0).then_some(ESCAPED_ZERO));
        }
    } else {
        out.extend_from_slice(bytes);
    }
    out.extend_from_slice(&[0, 0]);
}

fn encode_list(out: &mut Vec<u8>, items: &[Value<'_>]) {
    for item in items {
        out.push(PRESENT);
        encode(out, item);
    }
    out.push(NULL);
}

/// Which way one value of an `ORDER BY` sorts.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Direction {
    pub descending: bool,
    pub nulls_first: bool,
}

/// Like [`encode`], but the bytes sort in the given direction. They can't be decoded.
pub(crate) fn encode_ordered(out: &mut Vec<u8>, value: &Value<'_>, direction: Direction) {
    let start = out.len();
    encode(out, value);
    if matches!(value, Value::Null) && !direction.nulls_first {
        out[start] = PRESENT + 1;
    }
    if direction.descending {
        out[start + 1..].iter_mut().for_each(|byte| *byte = !*byte);
    }
}

pub(crate) fn decode(reader: &mut Reader<'_>, ty: &Type) -> Result<Value<'static>> {
    if reader.byte()? == NULL {
        return Ok(Value::Null);
    }
    let text = |reader| String::from_utf8(decode_bytes(reader)?).map_err(|_| Reader::damaged());
    Ok(match ty {
        Type::Bool => Value::Bool(reader.byte()? != 0),
        Type::Int => Value::Int(i64::from_be_bytes(reader.array()?) ^ i64::MIN),
        Type::Timestamp => Value::Timestamp(i64::from_be_bytes(reader.array()?) ^ i64::MIN),
        Type::Date => Value::Date(i32::from_be_bytes(reader.array()?) ^ i32::MIN),
        Type::Decimal(_, scale) => {
            Value::Decimal(Decimal { units: i128::from_be_bytes(reader.array()?) ^ i128::MIN, scale: *scale })
        }
        Type::Float => {
            let bits = u64::from_be_bytes(reader.array()?);
            Value::Float(f64::from_bits(if bits >> 63 == 1 { bits ^ 1 << 63 } else { !bits }))
        }
        Type::String => Value::String(text(reader)?.into()),
        Type::Json => Value::Json(text(reader)?.into()),
        Type::Bytes => Value::Bytes(decode_bytes(reader)?.into()),
        Type::List(item) => {
            let mut items = Vec::new();
            while reader.byte()? == PRESENT {
                items.push(decode(reader, item)?);
            }
            Value::List(items)
        }
    })
}

fn decode_bytes(reader: &mut Reader<'_>) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    loop {
        let length = memchr::memchr(0, reader.0).ok_or_else(Reader::damaged)?;
        bytes.extend_from_slice(reader.take(length)?);
        match reader.array()? {
            [0, ESCAPED_ZERO] => bytes.push(0),
            _ => return Ok(bytes),
        }
    }
}

pub(crate) fn encode_row(out: &mut Vec<u8>, columns: &[Column<'_>], row: usize) {
    columns.iter().for_each(|column| encode(out, &column.get(row)));
}

/// Appends to `row` the values of an encoded key, given without its state's id.
pub(crate) fn decode_row(encoded: &[u8], fields: &Fields, row: &mut Vec<Value<'static>>) -> Result<()> {
    let mut reader = Reader(encoded);
    fields.iter().try_for_each(|field| decode(&mut reader, &field.ty).map(|value| row.push(value)))
}

/// The shard that stores a key, so it is pinned like stored bytes. The key of no fields is where `global` sends rows.
pub(crate) fn shard_of(encoded: &[u8], shards: usize) -> usize {
    // Other bits than a partition's, so that a shard's keys spread over all its partitions.
    if encoded.is_empty() { 0 } else { ((xxhash_rust::xxh3::xxh3_64(encoded) >> 32) % shards as u64) as usize }
}

/// The partition that a key belongs to.
pub(crate) fn route(encoded: &[u8], partitions: usize) -> usize {
    (xxhash_rust::xxh3::xxh3_64(encoded) % partitions as u64) as usize
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{prelude::*, test_runner::RngSeed};

    type Row = (Option<String>, i64, f64, Vec<i64>);

    fn values(row: &Row) -> Vec<Value<'_>> {
        let list = Value::List(row.3.iter().copied().map(Value::Int).collect());
        vec![row.0.as_deref().map_or(Value::Null, Value::from), Value::Int(row.1), Value::Float(row.2), list]
    }

    fn encoded(row: &Row) -> Vec<u8> {
        let mut out = Vec::new();
        values(row).iter().for_each(|value| encode(&mut out, value));
        out
    }

    fn rows() -> impl Strategy<Value = Row> {
        let int = || prop_oneof![-1..1_i64, any::<i64>()];
        let float = prop_oneof![Just(0.0), Just(-0.0), any::<f64>()];
        (proptest::option::of("[\\x00aé]{0,2}"), int(), float, proptest::collection::vec(int(), 0..3))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(2000) })]

        #[test]
        fn keys_sort_as_their_values_and_read_back(a in rows(), b in rows()) {
            prop_assert_eq!(encoded(&a).partial_cmp(&encoded(&b)), a.partial_cmp(&b));
            let bytes = encoded(&a);
            let mut reader = Reader(&bytes);
            let types = [Type::String, Type::Int, Type::Float, Type::List(Box::new(Type::Int))];
            prop_assert_eq!(types.map(|ty| decode(&mut reader, &ty).unwrap()).to_vec(), values(&a));
        }
    }
}
