//! Variable-length integers, as stored values, Avro and Protobuf all write them.
//!
//! A *varint* holds seven bits in each byte, lowest first, and a byte's top bit says that another byte follows. A
//! signed number is first mapped by *zigzag* (0, -1, 1, -2 become 0, 1, 2, 3), so that small negative numbers stay
//! short. A number's bytes do not depend on the width of the type that held it.

use std::ops::{BitOrAssign, Shl, ShrAssign};

/// An unsigned integer of any width. The loops are generic over it, so that 64 bits never pay for 128.
pub(crate) trait Unsigned:
    Copy + PartialOrd + From<u8> + Into<u128> + BitOrAssign + Shl<usize, Output = Self> + ShrAssign<usize>
{
}

impl Unsigned for u8 {}
impl Unsigned for u16 {}
impl Unsigned for u32 {}
impl Unsigned for u64 {}
impl Unsigned for u128 {}

/// Appends a varint.
pub(crate) fn put_unsigned<T: Unsigned>(out: &mut impl Extend<u8>, mut number: T) {
    while number >= T::from(0x80) {
        out.extend([number.into() as u8 | 0x80]);
        number >>= 7;
    }
    out.extend([number.into() as u8]);
}

/// Appends the varint of a number's zigzag.
pub(crate) fn put_signed(out: &mut impl Extend<u8>, number: i128) {
    put_unsigned(out, zigzag(number));
}

/// Appends the same bytes as [`put_signed`], with arithmetic of 64 bits.
pub(crate) fn put_signed_64(out: &mut impl Extend<u8>, number: i64) {
    // The zigzag of an `i64` always fits a `u64`.
    put_unsigned(out, zigzag(number.into()) as u64);
}

/// Takes a varint off the front of `bytes`.
///
/// Gives `None`, and takes nothing, if the varint is cut short or has more bytes than a `T` can need. Bits of its last
/// byte that lie beyond a `T` are dropped.
#[inline(always)]
pub(crate) fn take_unsigned<T: Unsigned>(bytes: &mut &[u8]) -> Option<T> {
    let max_length = const { (8 * size_of::<T>()).div_ceil(7) };
    let mut number = T::from(0);
    for (index, &byte) in bytes.iter().enumerate().take(max_length) {
        number |= T::from(byte & 0x7F) << (7 * index);
        if byte < 0x80 {
            *bytes = &bytes[index + 1..];
            return Some(number);
        }
    }
    None
}

#[inline(always)]
fn zigzag(number: i128) -> u128 {
    ((number << 1) ^ (number >> 127)).cast_unsigned()
}

/// The signed number that a zigzag stands for.
#[inline(always)]
pub(crate) fn unzigzag(number: u128) -> i128 {
    (number >> 1).cast_signed() ^ -(number & 1).cast_signed()
}

/// As [`unzigzag`], for a number of 64 bits.
#[inline(always)]
pub(crate) fn unzigzag_64(number: u64) -> i64 {
    unzigzag(number.into()) as i64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_widths_write_the_same_bytes_and_read_them_back() {
        for number in [0, -1, 1, -64, 64, 150, i64::MIN, i64::MAX] {
            let mut narrow = Vec::new();
            let mut wide = Vec::new();
            put_signed_64(&mut narrow, number);
            put_signed(&mut wide, number.into());
            assert_eq!(narrow, wide);
            assert_eq!(take_unsigned(&mut &narrow[..]).map(unzigzag_64), Some(number));
            assert_eq!(take_unsigned(&mut &wide[..]).map(unzigzag), Some(number.into()));
        }
    }

    #[test]
    fn a_varint_that_is_cut_short_or_too_long_is_refused() {
        let of_length = |length: usize| [vec![0xFF; length - 1], vec![0x7F]].concat();
        assert_eq!(take_unsigned::<u64>(&mut &[0x80][..]), None);
        assert_eq!(take_unsigned(&mut &of_length(10)[..]), Some(u64::MAX));
        assert_eq!(take_unsigned::<u64>(&mut &of_length(11)[..]), None);
        assert_eq!(take_unsigned(&mut &of_length(19)[..]), Some(u128::MAX));
        assert_eq!(take_unsigned::<u128>(&mut &of_length(20)[..]), None);
    }
}
