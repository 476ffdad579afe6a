//! A hash table of cells that lie end to end in one buffer. It is emptied all at once, so no cell is ever freed.

use crate::{
    base::{Txid, spread},
    state::cell::Versioned,
};
use hashbrown::HashTable;

const HEADER_BYTES: usize = 16;
/// In place of a value's length, this says that the store lacks the key.
const ABSENT: u32 = u32::MAX;
/// What an entry takes of the table at most: that may be less than half full.
const TABLE_BYTES: usize = 20;
/// Entries are found by offsets of 32 bits.
const MAX_BYTES: usize = 1 << 31;

/// What the cache knows of a key: its value, or that it has none.
pub(super) type Known<'a> = Option<Versioned<'a>>;

pub(super) struct Generation {
    table: HashTable<Pointer>,
    entries: Vec<u8>,
    /// The most bytes that the table and the entries may take together.
    limit: usize,
}

/// With part of its key's hash at hand, the table can grow without a look at any entry.
#[derive(Clone, Copy)]
struct Pointer {
    offset: u32,
    hash: u32,
}

/// The start of an entry. Its key and its value follow.
struct Header {
    key_length: u32,
    value_length: u32,
    txid: Txid,
}

impl Header {
    #[inline]
    fn of(key: &[u8], known: Known<'_>) -> Self {
        let key_length = key.len() as u32;
        match known {
            Some(Versioned { txid, value }) => Self { key_length, value_length: value.len() as u32, txid },
            None => Self { key_length, value_length: ABSENT, txid: Txid(0) },
        }
    }

    #[inline]
    fn encode(&self) -> [u8; HEADER_BYTES] {
        let mut bytes = [0; HEADER_BYTES];
        bytes[..4].copy_from_slice(&self.key_length.to_le_bytes());
        bytes[4..8].copy_from_slice(&self.value_length.to_le_bytes());
        bytes[8..].copy_from_slice(&self.txid.0.to_le_bytes());
        bytes
    }

    #[inline]
    fn decode(bytes: &[u8; HEADER_BYTES]) -> Self {
        let (lengths, _) = bytes.as_chunks();
        let (words, _) = bytes.as_chunks();
        Self {
            key_length: u32::from_le_bytes(lengths[0]),
            value_length: u32::from_le_bytes(lengths[1]),
            txid: Txid(u64::from_le_bytes(words[1])),
        }
    }
}

/// The key of the entry at an offset, and what is known of it.
#[inline]
fn entry_at(entries: &[u8], offset: u32) -> (&[u8], Known<'_>) {
    let (header, rest) = entries[offset as usize..].split_first_chunk().expect("an entry has a header");
    let Header { key_length, value_length, txid } = Header::decode(header);
    let (key, rest) = rest.split_at(key_length as usize);
    if value_length == ABSENT {
        return (key, None);
    }
    (key, Some(Versioned { txid, value: &rest[..value_length as usize] }))
}

#[inline]
fn value_bytes(known: Known<'_>) -> &[u8] {
    known.map_or(&[], |known| known.value)
}

impl Generation {
    pub fn new(limit: usize) -> Self {
        Self { table: HashTable::new(), entries: Vec::new(), limit: limit.min(MAX_BYTES) }
    }

    #[inline]
    pub fn get(&self, hash: u32, key: &[u8]) -> Option<Known<'_>> {
        let pointer = self.table.find(spread(hash), |pointer| is_of(&self.entries, pointer, hash, key))?;
        Some(entry_at(&self.entries, pointer.offset).1)
    }

    /// Whether a cell is small enough to be kept. A large one would push out many busy keys.
    #[inline]
    pub fn suits(&self, key: &[u8], known: Known<'_>) -> bool {
        key.len() + value_bytes(known).len() <= self.limit / 16
    }

    /// Whether one more cell that [suits](Self::suits) it would take it past its limit.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.entries.len() + self.table.len() * TABLE_BYTES >= self.limit - self.limit / 16
    }

    #[inline]
    pub fn insert(&mut self, hash: u32, key: &[u8], known: Known<'_>) {
        let Self { table, entries, limit } = self;
        let value = value_bytes(known);
        let offset = entries.len() as u32;
        match table.find_mut(spread(hash), |pointer| is_of(entries, pointer, hash, key)) {
            // A busy key's value seldom grows, and is then replaced where it lies.
            Some(pointer) if value.len() <= value_bytes(entry_at(entries, pointer.offset).1).len() => {
                let entry = &mut entries[pointer.offset as usize..];
                entry[..HEADER_BYTES].copy_from_slice(&Header::of(key, known).encode());
                entry[HEADER_BYTES + key.len()..][..value.len()].copy_from_slice(value);
                return;
            }
            Some(pointer) => pointer.offset = offset,
            None => {
                table.insert_unique(spread(hash), Pointer { offset, hash }, |pointer| spread(pointer.hash));
            }
        }
        // A buffer that grew would be copied. Room that is never filled takes no memory.
        if entries.capacity() == 0 {
            entries.reserve_exact(*limit);
        }
        entries.extend_from_slice(&Header::of(key, known).encode());
        entries.extend_from_slice(key);
        entries.extend_from_slice(value);
    }

    #[inline]
    pub fn remove(&mut self, hash: u32, key: &[u8]) {
        if let Ok(found) = self.table.find_entry(spread(hash), |pointer| is_of(&self.entries, pointer, hash, key)) {
            found.remove();
        }
    }

    pub fn clear(&mut self) {
        self.table.clear();
        self.entries.clear();
    }
}

#[inline]
fn is_of(entries: &[u8], pointer: &Pointer, hash: u32, key: &[u8]) -> bool {
    pointer.hash == hash && entry_at(entries, pointer.offset).0 == key
}
