//! The index of one key in an interval join: the time of each of its rows that may still match.

use crate::{
    base::{Result, put_signed, put_unsigned},
    state::Reader,
};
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
    pub sides: [Vec<IndexEntry>; 2],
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

    pub fn is_empty(&self) -> bool {
        self.sides.iter().all(Vec::is_empty)
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        put_unsigned(&mut out, self.serials);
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
                put_unsigned(&mut out, flags);
                put_signed(&mut out, (entry.time - earlier).into());
                earlier = entry.time;
            }
        }
        out
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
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
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Golden: users' stores hold these.
    #[test]
    fn stored_bytes() {
        let entry = |time, serial, is_matched| vec![IndexEntry { time, serial, is_matched, source: None }];
        let index = JoinIndex { serials: 2, sides: [entry(5, 0, true), entry(4, 1, false)] };
        assert_eq!(index.encode(), [2, 10, 10, 5, 1]);
        assert_eq!(JoinIndex::decode(&index.encode()).unwrap(), index);
    }

    #[test]
    fn fuzz_join() {
        crate::base::fuzz(&[&[2, 10, 10, 5, 1]], |bytes| JoinIndex::decode(bytes).is_ok());
    }
}
