//! A *block* is one record of the ledger that holds many cells. `migrations/README.md` describes its bytes.

use crate::{
    base::{Result, Txid},
    state::{
        cell::Versioned,
        codec::{Reader, put_bytes, put_unsigned},
        key::Key,
        sort::shared_length,
    },
};

/// What the key of a block starts with. It has the journal's id, which no cell has.
const PREFIX: &[u8] = b"\0\0\0\0block";

/// In place of a value's length plus one, this stands for a delete.
const DELETE: u64 = 0;

pub(super) fn key(number: u64) -> Key {
    [PREFIX, &number.to_be_bytes()].concat().into()
}

/// The number of the block that has this key, if one has.
pub(super) fn number(key: &[u8]) -> Option<u64> {
    Some(u64::from_be_bytes(key.strip_prefix(PREFIX)?.try_into().ok()?))
}

/// A block that is being written. Sorted keys take the least room, since each leaves out what it shares with the last.
pub(super) struct BlockBuilder {
    /// The batch that writes the block. No cell is of a later one.
    txid: Txid,
    pub bytes: Vec<u8>,
    /// What the keys and values take in full.
    pub unpacked_bytes: usize,
    last_key: Vec<u8>,
}

impl BlockBuilder {
    pub fn new(txid: Txid) -> Self {
        Self { txid, bytes: Vec::new(), unpacked_bytes: 0, last_key: Vec::new() }
    }

    /// Adds a key with its value, or with `None` for a delete.
    #[inline]
    pub fn push(&mut self, key: &[u8], current: Option<Versioned<'_>>) {
        let out = &mut self.bytes;
        if out.is_empty() {
            put_unsigned(out, self.txid.0);
        }
        let shared = shared_length(&self.last_key, key);
        put_unsigned(out, shared as u64);
        put_bytes(out, &key[shared..]);
        self.last_key.truncate(shared);
        self.last_key.extend_from_slice(&key[shared..]);
        self.unpacked_bytes += key.len();
        let Some(Versioned { txid, value }) = current else {
            put_unsigned(out, DELETE);
            return;
        };
        put_unsigned(out, value.len() as u64 + 1);
        out.extend_from_slice(value);
        put_unsigned(out, self.txid.0 - txid.0);
        self.unpacked_bytes += value.len();
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.unpacked_bytes = 0;
        self.last_key.clear();
    }
}

/// Calls `each` with every key of a block and its value, or with `None` for a delete.
pub(super) fn decode(block: &[u8], mut each: impl FnMut(&[u8], Option<Versioned<'_>>)) -> Result<()> {
    let mut reader = Reader(block);
    let block_txid: u64 = reader.unsigned()?;
    let mut key = Vec::new();
    while !reader.is_empty() {
        let shared = reader.unsigned()?;
        if shared > key.len() {
            return Err(Reader::damaged());
        }
        key.truncate(shared);
        key.extend_from_slice(reader.bytes()?);
        let Some(length) = reader.unsigned::<usize>()?.checked_sub(1) else {
            each(&key, None);
            continue;
        };
        let value = reader.take(length)?;
        let txid = block_txid.checked_sub(reader.unsigned()?).ok_or_else(Reader::damaged)?;
        each(&key, Some(Versioned { txid: Txid(txid), value }));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const GOLDEN_BLOCK: &[u8] = b"\x09\0\x02ab\x02v\0\x01\x01c\0\x02\x01d\x01\x02";

    /// Golden: users' ledgers hold these.
    #[test]
    fn stored_bytes() {
        assert_eq!(&key(258)[..], b"\0\0\0\0block\0\0\0\0\0\0\x01\x02");
        assert_eq!(number(&key(258)), Some(258));
        let cells: [(&[u8], _); 3] = [
            (b"ab", Some(Versioned { txid: Txid(9), value: b"v" })),
            (b"ac", None),
            (b"acd", Some(Versioned { txid: Txid(7), value: b"" })),
        ];
        let mut block = BlockBuilder::new(Txid(9));
        for (key, current) in cells {
            block.push(key, current);
        }
        assert_eq!(block.bytes, GOLDEN_BLOCK);
        let mut expected = cells.into_iter();
        decode(GOLDEN_BLOCK, |key, current| assert_eq!(Some((key, current)), expected.next())).unwrap();
        assert_eq!(expected.next(), None);
    }

    #[test]
    fn fuzz_blocks() {
        crate::base::fuzz(&[GOLDEN_BLOCK], |block| decode(block, |_, _| {}).is_ok());
    }
}
