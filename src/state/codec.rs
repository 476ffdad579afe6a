//! Variable-length integers and byte strings: the pieces of every stored value.

use crate::base::{Error, Result, take_unsigned, unzigzag};

pub(crate) use crate::base::{put_signed, put_unsigned};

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
        let number: u128 = take_unsigned(&mut self.0).ok_or_else(Self::damaged)?;
        T::try_from(number).map_err(|_| Self::damaged())
    }

    pub fn signed(&mut self) -> Result<i128> {
        self.unsigned().map(unzigzag)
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
