//! One stored value, versioned by txid as Trident's opaque state is.

use super::codec::{Reader, put_bytes, put_unsigned};
use crate::base::{Error, Result, Txid};
use std::cmp::Ordering;

/// Most keys and values are short enough to need no allocation.
pub(crate) type Bytes = smallvec::SmallVec<[u8; 24]>;

/// A value and the batch that wrote it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Versioned<'a> {
    pub txid: Txid,
    pub value: &'a [u8],
}

impl<'a> Versioned<'a> {
    /// Appends the txid, and then the value with no length. So it must be the last thing in its record.
    #[inline]
    pub fn encode(self, out: &mut Vec<u8>) {
        put_unsigned(out, self.txid.0);
        out.extend_from_slice(self.value);
    }

    #[inline]
    pub fn decode(bytes: &'a [u8]) -> Result<Self> {
        let mut reader = Reader(bytes);
        let txid = Txid(reader.unsigned()?);
        Ok(Self { txid, value: reader.0 })
    }
}

/// A *cell* is what the store holds under one key: a value, the batch that wrote it, and the value before.
///
/// A batch is written to the store before it is known to have committed. The value before is what lets recovery take
/// such a batch back, and what lets a second attempt of it start where the first did. One value is enough, since at
/// most one batch is ever in doubt.
///
/// The txid of `previous` is always lower than the cell's own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Cell<'a> {
    /// The batch that last changed the key.
    pub txid: Txid,
    /// `None` for a delete. The journal keeps such a cell while its batch is in doubt, and format 1 kept it in place.
    pub value: Option<&'a [u8]>,
    /// What the key held before `txid`. A cell that was undone or read from the changelog has lost it.
    pub previous: Option<Versioned<'a>>,
}

const HAS_VALUE: u8 = 1;
const HAS_PREVIOUS: u8 = 2;

impl<'a> Cell<'a> {
    /// Trident's *opaque rule*: the value that batch `txid` starts from, which is called its *base*.
    ///
    /// | the stored cell is of | the base is |
    /// | --- | --- |
    /// | an earlier batch | the cell's value |
    /// | the same batch, so of an attempt that failed | the cell's previous value |
    /// | a later batch | none, and the store is damaged |
    pub fn base(self, txid: Txid) -> Result<Option<Versioned<'a>>> {
        match self.txid.cmp(&txid) {
            Ordering::Less => Ok(self.current()),
            Ordering::Equal => Ok(self.previous),
            Ordering::Greater => {
                Err(Error::damaged(format!("batch {txid} met a cell of the later batch {}", self.txid)))
            }
        }
    }

    /// Whether an encoded cell is a delete of a key that had no value, and so changes nothing.
    #[inline]
    pub fn is_void(encoded: &[u8]) -> bool {
        encoded.first().is_some_and(|flags| flags & (HAS_VALUE | HAS_PREVIOUS) == 0)
    }

    /// Whether an encoded cell is of a key that had no value.
    #[inline]
    pub fn is_new(encoded: &[u8]) -> bool {
        encoded.first().is_some_and(|flags| flags & HAS_PREVIOUS == 0)
    }

    /// The value with its txid, unless the cell is a delete.
    #[inline]
    pub fn current(self) -> Option<Versioned<'a>> {
        Some(Versioned { txid: self.txid, value: self.value? })
    }

    #[inline]
    pub fn encode(self, out: &mut Vec<u8>) {
        let mut flags = 0;
        if self.value.is_some() {
            flags |= HAS_VALUE;
        }
        if self.previous.is_some() {
            flags |= HAS_PREVIOUS;
        }
        out.push(flags);
        put_unsigned(out, self.txid.0);
        if let Some(value) = self.value {
            put_bytes(out, value);
        }
        if let Some(previous) = self.previous {
            previous.encode(out);
        }
    }

    #[inline(always)]
    pub fn decode(bytes: &'a [u8]) -> Result<Self> {
        let mut reader = Reader(bytes);
        let flags = reader.byte()?;
        let txid = Txid(reader.unsigned()?);
        let value = if flags & HAS_VALUE != 0 { Some(reader.bytes()?) } else { None };
        let previous = if flags & HAS_PREVIOUS != 0 { Some(Versioned::decode(reader.0)?) } else { None };
        Ok(Self { txid, value, previous })
    }
}

impl<'a> From<Versioned<'a>> for Cell<'a> {
    fn from(Versioned { txid, value }: Versioned<'a>) -> Self {
        Self { txid, value: Some(value), previous: None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_opaque_rule() {
        let versioned = |txid, value: &'static [u8]| Versioned { txid: Txid(txid), value };
        let stored = Cell { previous: Some(versioned(3, b"v0")), ..versioned(8, b"v1").into() };
        let base = |txid| stored.base(Txid(txid));
        assert_eq!(base(9).unwrap(), Some(versioned(8, b"v1")));
        assert_eq!(base(8).unwrap(), Some(versioned(3, b"v0")));
        assert!(base(7).is_err());
    }
}
