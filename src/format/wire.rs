//! The pieces of binary encodings that Avro, Protobuf and Debezium share.

use crate::{
    base::{take_unsigned, unzigzag_64},
    data::Decimal,
};

/// A cursor over a record's bytes, which may be anything. Each method takes its value off the front.
#[derive(Clone, Copy)]
pub(super) struct Input<'a> {
    /// The bytes that have not been read.
    pub rest: &'a [u8],
}

#[cold]
pub(super) fn too_short() -> String {
    "it ends in the middle of a value. Check that the schema is the one that it was written with".to_owned()
}

impl<'a> Input<'a> {
    #[inline(always)]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes }
    }

    #[inline]
    pub fn take(&mut self, length: usize) -> Result<&'a [u8], String> {
        self.rest.split_off(..length).ok_or_else(too_short)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], String> {
        self.take(N)?.try_into().map_err(|_| too_short())
    }

    #[inline(always)]
    pub fn varint(&mut self) -> Result<u64, String> {
        take_unsigned(&mut self.rest).ok_or_else(too_short)
    }

    #[inline(always)]
    pub fn zigzag(&mut self) -> Result<i64, String> {
        self.varint().map(unzigzag_64)
    }
}

/// A float of 32 bits, as the number that its shortest digits say: 0.1 stays 0.1, and is not 0.10000000149.
pub(super) fn widen(number: f32) -> f64 {
    number.to_string().parse().unwrap_or(number.into())
}

/// A decimal from its unscaled value in big-endian two's complement, as Avro, Debezium and Confluent write it.
pub(super) fn decimal_from_bytes(bytes: &[u8], scale: i64) -> Result<Decimal, String> {
    let too_long = || "its decimal has more than 38 digits".to_owned();
    let is_negative = bytes.first().is_some_and(|first| *first >= 0x80);
    let mut units: i128 = if is_negative { -1 } else { 0 };
    for &byte in bytes {
        units = units.checked_mul(256).ok_or_else(too_long)? | i128::from(byte);
    }
    if scale >= 0 {
        return Ok(Decimal { units, scale: scale.try_into().map_err(|_| too_long())? });
    }
    // A negative scale counts the zeros that follow the digits.
    let zeros = u32::try_from(scale.unsigned_abs()).map_err(|_| too_long())?;
    let factor = 10_i128.checked_pow(zeros).ok_or_else(too_long)?;
    Ok(Decimal { units: units.checked_mul(factor).ok_or_else(too_long)?, scale: 0 })
}

/// A decimal's unscaled value in big-endian two's complement, in as few bytes as hold it.
pub(super) fn unscaled_bytes(units: i128) -> Vec<u8> {
    let sign_bits = if units < 0 { units.leading_ones() } else { units.leading_zeros() };
    // One bit of the sign must stay.
    let spare_bytes = (sign_bits as usize - 1) / 8;
    units.to_be_bytes()[spare_bytes..].to_vec()
}
