//! The index of one key in an interval join: the time of each of its rows that may still match.
//!
//! Most keys only ever have a row or two. If those are short, the index has their fields too, and they need no cells.

use crate::{
    base::{Result, put_signed_64, put_unsigned},
    runtime::{MapEntry, Timeline},
    state::{Bytes, Reader, put_bytes, sortable},
};
use smallvec::SmallVec;
use std::ops::Range;

pub(super) const LEFT: usize = 0;
pub(super) const RIGHT: usize = 1;

/// The low bits of a stored entry. The rest says how many rows of the key have come since.
const IS_RIGHT: u64 = 1;
const IS_MATCHED: u64 = 2;
const FLAG_BITS: u32 = 2;
/// In place of an entry, this brings the fields of the one before. No entry is 0, since `serials - serial` is not.
const FIELDS: u64 = 0;

/// Only so many of a key's first rows may be in its index, which each new row rewrites.
const MAX_INLINE_ROWS: u64 = 4;
const MAX_INLINE_BYTES: usize = 96;

#[derive(Debug, Default, PartialEq)]
pub(super) struct JoinIndex {
    /// How many rows the key has had, which is the serial of the next.
    pub serials: u64,
    /// Each side's rows in order of time, and then of arrival.
    pub sides: [SmallVec<[IndexEntry; 1]>; 2],
}

#[derive(Debug, PartialEq)]
pub(super) struct IndexEntry {
    pub time: i64,
    /// Numbers the key's rows as they arrive, and so names the row's cell.
    pub serial: u64,
    pub is_matched: bool,
    /// The row's encoded fields, unless a cell of its own has them.
    pub inline: Option<Bytes>,
    /// Where this batch has the row's fields, if it needs them. It is not stored.
    pub source: Option<RowSource>,
}

impl IndexEntry {
    /// Whether the index may hold these fields of the row.
    pub fn can_hold(&self, fields: &[u8]) -> bool {
        self.serial < MAX_INLINE_ROWS && fields.len() <= MAX_INLINE_BYTES
    }
}

/// Where a batch has the fields of a row, other than its key's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum RowSource {
    /// An index into the batch's own rows.
    Fresh(usize),
    /// An index into the cells that the batch loads.
    Stored(usize),
    /// An index into the rows that the batch has taken out of indexes.
    Inline(usize),
}

impl JoinIndex {
    /// The rows of a side whose times are at most `within` from a time.
    pub fn near(&self, side: usize, time: i64, within: i64) -> Range<usize> {
        let entries = &self.sides[side];
        let start = entries.partition_point(|entry| entry.time < time - within);
        let end = entries.partition_point(|entry| entry.time <= time + within);
        start..end
    }
}

impl Timeline for JoinIndex {
    fn empty() -> Self {
        Self::default()
    }

    fn is_empty(&self) -> bool {
        self.sides.iter().all(|entries| entries.is_empty())
    }

    fn encode(&self, out: &mut Vec<u8>) {
        put_unsigned(out, self.serials);
        let mut earlier = 0;
        for (side, entries) in self.sides.iter().enumerate() {
            for entry in entries {
                let mut flags = (self.serials - entry.serial) << FLAG_BITS;
                if side == RIGHT {
                    flags |= IS_RIGHT;
                }
                if entry.is_matched {
                    flags |= IS_MATCHED;
                }
                put_unsigned(out, flags);
                put_signed_64(out, entry.time - earlier);
                earlier = entry.time;
                if let Some(fields) = &entry.inline {
                    put_unsigned(out, FIELDS);
                    put_bytes(out, fields);
                }
            }
        }
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        let mut reader = Reader(bytes);
        let mut index = Self { serials: reader.unsigned()?, ..Self::default() };
        let mut time = 0_i64;
        let mut side = LEFT;
        while !reader.is_empty() {
            let flags: u64 = reader.unsigned()?;
            if flags == FIELDS {
                let entry = index.sides[side].last_mut().ok_or_else(Reader::damaged)?;
                entry.inline = Some(Bytes::from_slice(reader.bytes()?));
                continue;
            }
            let serial = index.serials.checked_sub(flags >> FLAG_BITS).ok_or_else(Reader::damaged)?;
            time = time.wrapping_add(reader.time()?);
            side = if flags & IS_RIGHT == 0 { LEFT } else { RIGHT };
            let is_matched = flags & IS_MATCHED != 0;
            index.sides[side].push(IndexEntry { time, serial, is_matched, inline: None, source: None });
        }
        Ok(index)
    }

    /// A key is the side, the time and the serial. The value says whether the row has matched, and may have its fields.
    fn to_entries(&self, header: &mut Vec<u8>) -> Vec<MapEntry> {
        put_unsigned(header, self.serials);
        let mut all = Vec::new();
        for (side, entries) in (0..).zip(&self.sides) {
            for entry in entries {
                let key = [side].into_iter().chain(sortable(entry.time)).chain(entry.serial.to_be_bytes());
                let mut value = vec![entry.is_matched.into()];
                if let Some(fields) = &entry.inline {
                    put_bytes(&mut value, fields);
                }
                all.push(MapEntry { key: key.collect(), value: Bytes::from_slice(&value) });
            }
        }
        all
    }

    fn from_entries(header: &[u8], entries: &[MapEntry]) -> Result<Self> {
        let mut index = Self { serials: Reader(header).unsigned()?, ..Self::default() };
        for MapEntry { key, value } in entries {
            let mut key = Reader(key);
            let side = if key.byte()? == 0 { LEFT } else { RIGHT };
            let time = key.sortable()?;
            let serial = u64::from_be_bytes(key.array()?);
            let mut value = Reader(value);
            let is_matched = value.byte()? != 0;
            let inline = if value.is_empty() { None } else { Some(Bytes::from_slice(value.bytes()?)) };
            index.sides[side].push(IndexEntry { time, serial, is_matched, inline, source: None });
        }
        Ok(index)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WITH_FIELDS: &[u8] = &[2, 10, 10, 0, 2, 7, 8, 5, 1, 0, 0];

    /// Golden: users' stores hold these.
    #[test]
    fn stored_bytes() {
        let entry = |time, serial, is_matched| {
            smallvec::smallvec![IndexEntry { time, serial, is_matched, inline: None, source: None }]
        };
        let mut index = JoinIndex { serials: 2, sides: [entry(5, 0, true), entry(4, 1, false)] };
        let mut compact = Vec::new();
        index.encode(&mut compact);
        assert_eq!(compact, [2, 10, 10, 5, 1]);
        assert_eq!(JoinIndex::decode(&compact).unwrap(), index);
        let mut header = Vec::new();
        let entries = index.to_entries(&mut header);
        assert_eq!(&entries[1].key[..], b"\x01\x80\0\0\0\0\0\0\x04\0\0\0\0\0\0\0\x01");
        assert_eq!(JoinIndex::from_entries(&header, &entries).unwrap(), index);

        index.sides[LEFT][0].inline = Some(Bytes::from_slice(&[7, 8]));
        index.sides[RIGHT][0].inline = Some(Bytes::new());
        compact.clear();
        index.encode(&mut compact);
        assert_eq!(compact, WITH_FIELDS);
        assert_eq!(JoinIndex::decode(&compact).unwrap(), index);
        let entries = index.to_entries(&mut Vec::new());
        assert_eq!(entries[0].value[..], [1, 2, 7, 8]);
        assert_eq!(JoinIndex::from_entries(&header, &entries).unwrap(), index);
    }

    #[test]
    fn fuzz_join() {
        crate::base::fuzz(&[&[2, 10, 10, 5, 1], WITH_FIELDS], |bytes| JoinIndex::decode(bytes).is_ok());
    }
}
