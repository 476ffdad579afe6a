//! The variable-length integers that Avro and Protobuf share, over bytes that may be anything.

use crate::base::{take_unsigned, unzigzag_64};

/// A record, as far as it has not been read. An `Err` is the cause, in words.
#[derive(Clone, Copy)]
pub(super) struct Input<'a>(pub &'a [u8]);

#[cold]
fn too_short() -> String {
    "it ends in the middle of a value. Check that the schema is the one that it was written with".to_owned()
}

impl<'a> Input<'a> {
    #[inline]
    pub fn take(&mut self, length: usize) -> Result<&'a [u8], String> {
        self.0.split_off(..length).ok_or_else(too_short)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], String> {
        self.take(N)?.try_into().map_err(|_| too_short())
    }

    #[inline(always)]
    pub fn varint(&mut self) -> Result<u64, String> {
        take_unsigned(&mut self.0).ok_or_else(too_short)
    }

    #[inline(always)]
    pub fn zigzag(&mut self) -> Result<i64, String> {
        self.varint().map(unzigzag_64)
    }
}

/// A float of 32 bits, as the number that its shortest digits say.
pub(super) fn widen(number: f32) -> f64 {
    number.to_string().parse().unwrap_or(number.into())
}

/// Big-endian two's complement, in as few bytes as hold it.
pub(super) fn unscaled_bytes(units: i128) -> Vec<u8> {
    let spare = if units < 0 { units.leading_ones() } else { units.leading_zeros() };
    units.to_be_bytes()[(spare as usize - 1) / 8..].to_vec()
}
