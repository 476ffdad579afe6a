//! The pieces of every stored value: varints, and byte strings that follow their length.
//!
//! These bytes are in users' stores and changelogs, so their layout must never change.

use crate::base::{Error, Result, take_unsigned, unzigzag};

pub(crate) use crate::base::{put_signed, put_unsigned};

/// Appends a byte string, after its length.
#[inline]
pub(crate) fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_unsigned(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

/// A number, such as a time, as bytes that sort as it does.
#[inline]
pub(crate) fn sortable(number: i64) -> [u8; 8] {
    (number ^ i64::MIN).to_be_bytes()
}

/// A cursor over stored bytes, which holds those not yet read. Each method takes its value off the front.
///
/// Bytes that end early or make no sense give a `Damaged` error, and never a panic.
pub(crate) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    /// The error for bytes that no writer can have made.
    #[cold]
    pub fn damaged() -> Error {
        Error::damaged("a stored value can't be read")
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).ok_or_else(Self::damaged)
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.take(N)?.try_into().map_err(|_| Self::damaged())
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8> {
        self.0.split_off_first().copied().ok_or_else(Self::damaged)
    }

    /// Reads what [`put_unsigned`] wrote. A number that does not fit a `T` is damage.
    #[inline]
    pub fn unsigned<T: TryFrom<u128>>(&mut self) -> Result<T> {
        let number: u128 = match *self.0 {
            // Most numbers are lengths of one byte, which need no arithmetic of 128 bits.
            [byte @ ..0x80, ref rest @ ..] => {
                self.0 = rest;
                byte.into()
            }
            _ => take_unsigned(&mut self.0).ok_or_else(Self::damaged)?,
        };
        T::try_from(number).map_err(|_| Self::damaged())
    }

    /// Reads what [`put_signed`] wrote.
    pub fn signed(&mut self) -> Result<i128> {
        self.unsigned().map(unzigzag)
    }

    /// Reads a signed number that fits 64 bits, such as a time.
    pub fn time(&mut self) -> Result<i64> {
        self.signed()?.try_into().map_err(|_| Self::damaged())
    }

    /// Reads what [`sortable`] gave.
    pub fn sortable(&mut self) -> Result<i64> {
        Ok(i64::from_be_bytes(self.array()?) ^ i64::MIN)
    }

    /// Reads what [`put_bytes`] wrote.
    #[inline]
    pub fn bytes(&mut self) -> Result<&'a [u8]> {
        let length = self.unsigned()?;
        self.take(length)
    }

    /// Reads all the byte strings that are left, such as the parts of an aggregate's value.
    pub fn parts(mut self) -> Result<Vec<&'a [u8]>> {
        let mut parts = Vec::new();
        while !self.is_empty() {
            parts.push(self.bytes()?);
        }
        Ok(parts)
    }
}
