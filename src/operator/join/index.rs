//! The index of one key in an interval join: the time of each of its rows that may still match.

use crate::{
    base::{Result, put_signed_64, put_unsigned},
    runtime::{MapEntry, Timeline},
    state::{Bytes, Reader, sortable},
};
use smallvec::SmallVec;
use std::ops::Range;

pub(super) const LEFT: usize = 0;
pub(super) const RIGHT: usize = 1;

/// The low bits of a stored entry. The rest says how many rows of the key have come since.
const IS_RIGHT: u64 = 1;
const IS_MATCHED: u64 = 2;
const FLAG_BITS: u32 = 2;

#[derive(Debug, Default, PartialEq)]
pub(super) struct JoinIndex {
    /// How many rows the key has had, which is the serial of the next.
    pub serials: u64,
    /// Each side's rows in order of time, and then of arrival.
    pub sides: [SmallVec<[IndexEntry; 1]>; 2],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct IndexEntry {
    pub time: i64,
    /// Numbers the key's rows as they arrive, and so names the row's cell.
    pub serial: u64,
    pub is_matched: bool,
    /// Where this batch has the row's fields, if it needs them. It is not stored.
    pub source: Option<RowSource>,
}

/// Where a batch has the fields of a row, other than its key's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum RowSource {
    /// An index into the batch's own rows.
    Fresh(usize),
    /// An index into the cells that the batch loads.
    Stored(usize),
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
            }
        }
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        let mut reader = Reader(bytes);
        let mut index = Self { serials: reader.unsigned()?, ..Self::default() };
        let mut time = 0_i64;
        while !reader.is_empty() {
            let flags: u64 = reader.unsigned()?;
            let serial = index.serials.checked_sub(flags >> FLAG_BITS).ok_or_else(Reader::damaged)?;
            time = time.wrapping_add(reader.time()?);
            let side = if flags & IS_RIGHT == 0 { LEFT } else { RIGHT };
            index.sides[side].push(IndexEntry { time, serial, is_matched: flags & IS_MATCHED != 0, source: None });
        }
        Ok(index)
    }

    /// A key is the side, the time and the serial. The value says whether the row has matched.
    fn to_entries(&self, header: &mut Vec<u8>) -> Vec<MapEntry> {
        put_unsigned(header, self.serials);
        let mut all = Vec::new();
        for (side, entries) in (0..).zip(&self.sides) {
            for entry in entries {
                let key = [side].into_iter().chain(sortable(entry.time)).chain(entry.serial.to_be_bytes());
                all.push(MapEntry { key: key.collect(), value: Bytes::from_slice(&[entry.is_matched.into()]) });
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
            index.sides[side].push(IndexEntry { time, serial, is_matched: Reader(value).byte()? != 0, source: None });
        }
        Ok(index)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Golden: users' stores hold these.
    #[test]
    fn stored_bytes() {
        let entry =
            |time, serial, is_matched| smallvec::smallvec![IndexEntry { time, serial, is_matched, source: None }];
        let index = JoinIndex { serials: 2, sides: [entry(5, 0, true), entry(4, 1, false)] };
        let mut compact = Vec::new();
        index.encode(&mut compact);
        assert_eq!(compact, [2, 10, 10, 5, 1]);
        assert_eq!(JoinIndex::decode(&compact).unwrap(), index);
        let mut header = Vec::new();
        let entries = index.to_entries(&mut header);
        assert_eq!(&entries[1].key[..], b"\x01\x80\0\0\0\0\0\0\x04\0\0\0\0\0\0\0\x01");
        assert_eq!(JoinIndex::from_entries(&header, &entries).unwrap(), index);
    }

    #[test]
    fn fuzz_join() {
        crate::base::fuzz(&[&[2, 10, 10, 5, 1]], |bytes| JoinIndex::decode(bytes).is_ok());
    }
}
