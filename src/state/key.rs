//! Keys: a state's id, then the key's fields in an encoding that sorts as the values do.
//!
//! Equal values have equal bytes, and no encoded value is the start of another. So keys can be compared, hashed and
//! scanned by prefix without being decoded. The encoding and both hashes are part of the stored format.

use super::{
    cell::Bytes,
    codec::{Reader, sortable},
};
use crate::{
    base::Result,
    data::{Column, Decimal, Fields, Type, Value},
};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

/// A key of the store: a [`StateId`], and then bytes that the state lays out.
pub(crate) type Key = Bytes;

/// The number that starts every key of one state. The manifest assigns it.
///
/// An id is never reused, so that the cells of a dropped state can't turn up in a new one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct StateId(pub u32);

impl StateId {
    /// Checkpoints and the other entries that are not cells.
    pub const JOURNAL: Self = Self(0);
    /// The output that waits for targets outside Kafka.
    pub const OUTBOX: Self = Self(1);
    /// The failing rows of views that are yet to be judged.
    pub const HELD_FAILURES: Self = Self(2);
    /// The id of a job's first state. Lower ids are kept for Tine's own use.
    pub const FIRST_USER: Self = Self(16);
    /// How many bytes of a key the id takes.
    pub const LEN: usize = 4;

    /// A key that sorts after the journal and before every cell.
    pub fn before_cells() -> Key {
        Self::OUTBOX.key(&[])
    }

    /// This state's key for some encoded fields.
    pub fn key(self, fields: &[u8]) -> Key {
        self.key_of(&[fields])
    }

    /// This state's key for the parts, laid end to end.
    #[inline]
    pub fn key_of(self, parts: &[&[u8]]) -> Key {
        let mut key = Key::with_capacity(Self::LEN + parts.iter().map(|part| part.len()).sum::<usize>());
        key.extend_from_slice(&self.0.to_be_bytes());
        for part in parts {
            key.extend_from_slice(part);
        }
        key
    }

    pub fn owns(self, key: &[u8]) -> bool {
        key.starts_with(&self.0.to_be_bytes())
    }
}

/// The whole encoding of a null, which sorts first.
const NULL: u8 = 0;
/// Precedes every other value.
const PRESENT: u8 = 1;
/// Stands for a null in an `ORDER BY` that wants nulls last.
const NULL_LAST: u8 = 2;
/// Precedes each item of a list.
const LIST_ITEM: u8 = 1;
const LIST_END: u8 = 0;
/// Inside text and bytes, a zero byte is followed by this. Two zero bytes are the end.
const ESCAPED_ZERO: u8 = 0xFF;
const FLOAT_SIGN: u64 = 1 << 63;
/// The bits that stand for every NaN.
const CANONICAL_NAN: u64 = 0x7FF8 << 48;

/// Appends one field of a key. An integer has its sign bit flipped, so that negative ones sort first.
#[inline(always)]
pub(crate) fn encode(out: &mut Vec<u8>, value: &Value<'_>) {
    out.push(if matches!(value, Value::Null) { NULL } else { PRESENT });
    match value {
        Value::Null => {}
        Value::Bool(value) => out.push((*value).into()),
        Value::Int(number) | Value::Timestamp(number) => out.extend_from_slice(&sortable(*number)),
        Value::Date(days) => out.extend_from_slice(&(days ^ i32::MIN).to_be_bytes()),
        Value::Decimal(number) => out.extend_from_slice(&(number.units ^ i128::MIN).to_be_bytes()),
        Value::Float(number) => {
            // Adding zero turns -0.0 into 0.0, so both zeros are one key.
            let bits = if number.is_nan() { CANONICAL_NAN } else { (number + 0.0).to_bits() };
            // Negative floats sort first, and in the reverse order of their bits.
            let sortable = if bits & FLOAT_SIGN == 0 { bits | FLOAT_SIGN } else { !bits };
            out.extend_from_slice(&sortable.to_be_bytes());
        }
        Value::String(text) | Value::Json(text) => encode_bytes(out, text.as_bytes()),
        Value::Bytes(bytes) => encode_bytes(out, bytes),
        Value::List(items) => encode_list(out, items),
    }
}

/// Encodes the text in the first `length` bytes of `block` as [`encode`] does, but within a register.
///
/// Gives the encoding as a little-endian number, padded with zeros, and its length. Gives `None` if the encoding would
/// not fit in 16 bytes, or if the text has a zero byte.
#[inline(always)]
pub(crate) fn encode_short_text(block: &[u8; 16], length: usize) -> Option<(u128, usize)> {
    /// `PRESENT` before the text, and two zero bytes after it.
    const FRAME_BYTES: usize = 3;
    /// 0x01 in every byte.
    const ONES: u128 = u128::MAX / 255;
    /// `MASKS[n]` keeps the lowest `n` bytes.
    const MASKS: [u128; 16 - FRAME_BYTES + 1] = {
        let mut masks = [0; 16 - FRAME_BYTES + 1];
        let mut length = 1;
        while length < masks.len() {
            masks[length] = (1 << (8 * length)) - 1;
            length += 1;
        }
        masks
    };
    let block = u128::from_le_bytes(*block);
    let mask = *MASKS.get(length)?;
    // This sets the top bit of the first zero byte, and of no byte before it.
    let zeros = block.wrapping_sub(ONES) & !block & (ONES << 7);
    if zeros & mask != 0 {
        return None;
    }
    let encoded = ((block & mask) << 8) | u128::from(PRESENT);
    Some((encoded, length + FRAME_BYTES))
}

#[inline]
fn encode_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    if memchr::memchr(0, bytes).is_some() {
        for &byte in bytes {
            out.push(byte);
            if byte == 0 {
                out.push(ESCAPED_ZERO);
            }
        }
    } else {
        out.extend_from_slice(bytes);
    }
    out.extend_from_slice(&[0, 0]);
}

fn encode_list(out: &mut Vec<u8>, items: &[Value<'_>]) {
    for item in items {
        out.push(LIST_ITEM);
        encode(out, item);
    }
    out.push(LIST_END);
}

/// Which way one value of an `ORDER BY` sorts.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Direction {
    pub descending: bool,
    pub nulls_first: bool,
}

/// Like [`encode`], but the bytes sort in the given direction.
pub(crate) fn encode_ordered(out: &mut Vec<u8>, value: &Value<'_>, direction: Direction) {
    let start = out.len();
    encode(out, value);
    if matches!(value, Value::Null) && !direction.nulls_first {
        out[start] = NULL_LAST;
    }
    turn(&mut out[start..], direction);
}

/// Like [`encode_ordered`], and a null in a list is greater than any item, as it is in Postgres.
#[inline]
pub(crate) fn encode_as_postgres(out: &mut Vec<u8>, value: &Value<'_>, direction: Direction) {
    let Value::List(items) = value else { return encode_ordered(out, value, direction) };
    let start = out.len();
    out.push(PRESENT);
    for item in items {
        out.push(LIST_ITEM);
        encode_as_postgres(out, item, Direction::default());
    }
    out.push(LIST_END);
    turn(&mut out[start..], direction);
}

fn turn(encoded: &mut [u8], direction: Direction) {
    if direction.descending {
        // The first byte places nulls, which the direction does not move.
        for byte in &mut encoded[1..] {
            *byte = !*byte;
        }
    }
}

/// Reads one value that [`encode_ordered`] or [`encode_as_postgres`] wrote.
#[inline]
pub(crate) fn decode_ordered<'a>(reader: &mut Reader<'a>, ty: &Type, direction: Direction) -> Result<Value<'a>> {
    if direction.descending { decode_descending(reader, ty) } else { decode_borrowed(reader, ty) }
}

fn decode_descending(reader: &mut Reader<'_>, ty: &Type) -> Result<Value<'static>> {
    let Some((&first, rest)) = reader.0.split_first() else { return decode(reader, ty) };
    let has_any_length = matches!(ty, Type::String | Type::Json | Type::Bytes | Type::List(_));
    let most_bytes = if has_any_length { rest.len() } else { size_of::<i128>() };
    let ascending: Bytes = [first].into_iter().chain(rest.iter().take(most_bytes).map(|byte| !byte)).collect();
    let mut copy = Reader(&ascending);
    let value = decode(&mut copy, ty)?;
    reader.take(ascending.len() - copy.0.len())?;
    Ok(value)
}

/// Reads one value that [`encode`] wrote.
pub(crate) fn decode(reader: &mut Reader<'_>, ty: &Type) -> Result<Value<'static>> {
    decode_borrowed(reader, ty).map(Value::into_owned)
}

/// As [`decode`], but text and bytes are not copied unless they have a zero.
#[inline]
pub(crate) fn decode_borrowed<'a>(reader: &mut Reader<'a>, ty: &Type) -> Result<Value<'a>> {
    if matches!(reader.byte()?, NULL | NULL_LAST) {
        return Ok(Value::Null);
    }
    Ok(match ty {
        Type::Bool => Value::Bool(reader.byte()? != 0),
        Type::Int => Value::Int(reader.sortable()?),
        Type::Timestamp => Value::Timestamp(reader.sortable()?),
        Type::Date => Value::Date(i32::from_be_bytes(reader.array()?) ^ i32::MIN),
        Type::Decimal(_, scale) => {
            Value::Decimal(Decimal { units: i128::from_be_bytes(reader.array()?) ^ i128::MIN, scale: *scale })
        }
        Type::Float => {
            let sortable = u64::from_be_bytes(reader.array()?);
            let bits = if sortable & FLOAT_SIGN != 0 { sortable ^ FLOAT_SIGN } else { !sortable };
            Value::Float(f64::from_bits(bits))
        }
        Type::String => Value::String(decode_text(reader)?),
        Type::Json => Value::Json(decode_text(reader)?),
        Type::Bytes => Value::Bytes(decode_bytes(reader)?),
        Type::List(item) => {
            let mut items = Vec::new();
            while reader.byte()? == LIST_ITEM {
                items.push(decode(reader, item)?);
            }
            Value::List(items)
        }
    })
}

fn decode_text<'a>(reader: &mut Reader<'a>) -> Result<Cow<'a, str>> {
    let text = match decode_bytes(reader)? {
        Cow::Borrowed(bytes) => str::from_utf8(bytes).ok().map(Cow::Borrowed),
        Cow::Owned(bytes) => String::from_utf8(bytes).ok().map(Cow::Owned),
    };
    text.ok_or_else(Reader::damaged)
}

fn decode_bytes<'a>(reader: &mut Reader<'a>) -> Result<Cow<'a, [u8]>> {
    let mut bytes = Cow::Borrowed(take_until_zero(reader)?);
    while reader.array()? == [0, ESCAPED_ZERO] {
        bytes.to_mut().push(0);
        bytes.to_mut().extend_from_slice(take_until_zero(reader)?);
    }
    Ok(bytes)
}

fn take_until_zero<'a>(reader: &mut Reader<'a>) -> Result<&'a [u8]> {
    reader.take(memchr::memchr(0, reader.0).ok_or_else(Reader::damaged)?)
}

/// Appends each column's value of one row.
pub(crate) fn encode_row(out: &mut Vec<u8>, columns: &[Column<'_>], row: usize) {
    for column in columns {
        encode(out, &column.get(row));
    }
}

/// Appends to `row` the values of an encoded key, given without its state's id.
pub(crate) fn decode_row(encoded: &[u8], fields: &Fields, row: &mut Vec<Value<'static>>) -> Result<()> {
    let mut reader = Reader(encoded);
    for field in fields.iter() {
        row.push(decode(&mut reader, &field.ty)?);
    }
    Ok(())
}

/// The shard that stores a key. The answer is pinned like stored bytes, since it says where users' cells are.
pub(crate) fn shard_of(encoded: &[u8], shards: usize) -> usize {
    // The key of no fields must be on the shard that `global` sends rows to.
    if encoded.is_empty() {
        return 0;
    }
    // These are other bits than `route` looks at, so that a shard's keys spread over all its partitions.
    let high_bits = xxhash_rust::xxh3::xxh3_64(encoded) >> 32;
    (high_bits % shards as u64) as usize
}

/// The partition of a stage that a key belongs to.
pub(crate) fn route(encoded: &[u8], partitions: usize) -> usize {
    (xxhash_rust::xxh3::xxh3_64(encoded) % partitions as u64) as usize
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::{prelude::*, test_runner::RngSeed};

    type Row = (Option<String>, i64, f64, Vec<i64>);

    fn values(row: &Row) -> Vec<Value<'_>> {
        let (text, int, float, list) = row;
        let list = Value::List(list.iter().copied().map(Value::Int).collect());
        vec![Value::from(text.as_deref()), Value::Int(*int), Value::Float(*float), list]
    }

    fn encoded(row: &Row) -> Vec<u8> {
        let mut out = Vec::new();
        for value in values(row) {
            encode(&mut out, &value);
        }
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
