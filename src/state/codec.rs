//! Variable-length integers and byte strings: the pieces of every stored value.

use crate::base::{Error, Result};

/// Seven bits a byte, lowest first. The top bit says that more follow.
pub(crate) fn put_unsigned(out: &mut Vec<u8>, number: impl Into<u128>) {
    let mut number = number.into();
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

/// Zigzag, so that small negative numbers stay short.
pub(crate) fn put_signed(out: &mut Vec<u8>, number: i128) {
    put_unsigned(out, ((number << 1) ^ (number >> 127)).cast_unsigned());
}

pub(crate) fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_unsigned(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

/// Reads stored bytes, and calls them damaged where they end early or make no sense.
pub(crate) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn damaged() -> Error {
        Error::damaged("a stored value can't be read")
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).ok_or_else(Self::damaged)
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.take(N)?.try_into().map_err(|_| Self::damaged())
    }

    pub fn byte(&mut self) -> Result<u8> {
        self.0.split_off_first().copied().ok_or_else(Self::damaged)
    }

    pub fn unsigned<T: TryFrom<u128>>(&mut self) -> Result<T> {
        let mut number = 0;
        for shift in (0..128).step_by(7) {
            let byte = self.byte()?;
            number |= u128::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return T::try_from(number).map_err(|_| Self::damaged());
            }
        }
        Err(Self::damaged())
    }

    pub fn signed(&mut self) -> Result<i128> {
        let zigzag: u128 = self.unsigned()?;
        Ok((zigzag >> 1).cast_signed() ^ -(zigzag & 1).cast_signed())
    }

    /// A signed number that fits 64 bits, such as a time.
    pub fn time(&mut self) -> Result<i64> {
        self.signed()?.try_into().map_err(|_| Self::damaged())
    }

    pub fn bytes(&mut self) -> Result<&'a [u8]> {
        let length = self.unsigned()?;
        self.take(length)
    }

    /// All the byte strings that are left, such as the parts of an aggregate's value.
    pub fn parts(mut self) -> Result<Vec<&'a [u8]>> {
        let mut parts = Vec::new();
        while !self.is_empty() {
            parts.push(self.bytes()?);
        }
        Ok(parts)
    }
}
