//! One stored value, stamped as Trident's opaque state stamps it.

use super::codec::{Reader, put_bytes, put_unsigned};
use crate::base::{Error, Result, Txid};

/// Most keys and values are short enough to need no allocation.
pub(crate) type Bytes = smallvec::SmallVec<[u8; 24]>;

/// A value and the batch that wrote it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Versioned {
    pub txid: Txid,
    pub value: Bytes,
}

impl Versioned {
    /// The form that a changelog record has.
    pub fn encode(out: &mut Vec<u8>, txid: Txid, value: &[u8]) {
        put_unsigned(out, txid.0);
        out.extend_from_slice(value);
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let mut reader = Reader(bytes);
        Ok(Self { txid: Txid(reader.unsigned()?), value: Bytes::from_slice(reader.0) })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Cell {
    pub txid: Txid,
    /// `None` for a delete, which stays in the store until its batch has committed.
    pub value: Option<Bytes>,
    /// What the key held before `txid`. A cell that was undone or read from the changelog has lost it.
    pub previous: Option<Versioned>,
}

const HAS_VALUE: u8 = 1;
const HAS_PREVIOUS: u8 = 2;

impl Cell {
    /// Trident's opaque rule: what batch `txid` starts from, given what is stored.
    pub fn base(stored: Option<Self>, txid: Txid) -> Result<Option<Versioned>> {
        match stored {
            None => Ok(None),
            Some(cell) if cell.txid < txid => Ok(cell.value.map(|value| Versioned { txid: cell.txid, value })),
            Some(cell) if cell.txid == txid => Ok(cell.previous),
            Some(cell) => Err(Error::damaged(format!("batch {txid} met a cell of the later batch {}", cell.txid))),
        }
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        out.push(self.value.as_ref().map_or(0, |_| HAS_VALUE) | self.previous.as_ref().map_or(0, |_| HAS_PREVIOUS));
        put_unsigned(out, self.txid.0);
        if let Some(value) = &self.value {
            put_bytes(out, value);
        }
        if let Some(previous) = &self.previous {
            Versioned::encode(out, previous.txid, &previous.value);
        }
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let mut reader = Reader(bytes);
        let (flags, txid) = (reader.byte()?, Txid(reader.unsigned()?));
        let value = (flags & HAS_VALUE != 0).then(|| reader.bytes().map(Bytes::from_slice)).transpose()?;
        let previous = (flags & HAS_PREVIOUS != 0).then(|| Versioned::decode(reader.0)).transpose()?;
        Ok(Self { txid, value, previous })
    }

    pub fn memory(&self, key: &[u8]) -> usize {
        let previous = self.previous.as_ref().map_or(0, |previous| previous.value.len());
        size_of::<(Bytes, Self)>() + key.len() + self.value.as_ref().map_or(0, Bytes::len) + previous
    }
}

impl From<Versioned> for Cell {
    fn from(Versioned { txid, value }: Versioned) -> Self {
        Self { txid, value: Some(value), previous: None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_opaque_rule() {
        let stamped = |txid, value: &[u8]| Versioned { txid: Txid(txid), value: value.into() };
        let stored = Cell { previous: Some(stamped(3, b"v0")), ..stamped(8, b"v1").into() };
        let base = |txid| Cell::base(Some(stored.clone()), Txid(txid));
        assert_eq!(base(9).unwrap(), Some(stamped(8, b"v1")));
        assert_eq!(base(8).unwrap(), Some(stamped(3, b"v0")));
        assert!(base(7).is_err());
    }
}
