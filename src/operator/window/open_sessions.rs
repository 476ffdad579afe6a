//! The open sessions of one key. A row that bridges two joins their lists of buckets, so no totals move.
//!
//! Most keys have one session at a time, with one bucket. So the totals of one bucket are **inline**: the head that lists
//! the sessions holds them, and they need no cell.

use super::shape::SessionLimits;
use crate::{
    base::{Result, put_signed_64, put_unsigned},
    data::{NO_WATERMARK, Stamp},
    runtime::{MapEntry, Timeline},
    state::{Bytes, Reader, put_bytes, sortable},
};
use smallvec::{SmallVec, smallvec};
use std::collections::{BTreeMap, btree_map::Entry};

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Session {
    /// The time of its first row.
    pub start: i64,
    /// The time of its last row.
    last: i64,
    /// The time of its timer, which is set again if it finds the session longer.
    pub timer: Option<i64>,
    /// The numbers of its buckets.
    pub buckets: SmallVec<[i64; 2]>,
}

impl Session {
    pub fn end(&self, limits: SessionLimits) -> i64 {
        let after_gap = self.last + limits.gap;
        match limits.max_length {
            Some(most) => after_gap.min(self.start.saturating_add(most)),
            None => after_gap,
        }
    }

    /// Appends all but the start, with each time as its distance from the one before. `number` maps a bucket's.
    fn encode(&self, out: &mut Vec<u8>, number: impl Fn(i64) -> u64) {
        put_signed_64(out, self.last - self.start);
        put_signed_64(out, self.timer.unwrap_or(self.last) - self.last);
        put_unsigned(out, self.buckets.len() as u64);
        for &bucket in &self.buckets {
            put_unsigned(out, number(bucket));
        }
    }

    fn decode(start: i64, reader: &mut Reader<'_>, bucket: impl Fn(i64) -> i64) -> Result<Self> {
        let last = start.wrapping_add(reader.time()?);
        let timer = Some(last.wrapping_add(reader.time()?));
        let mut buckets = SmallVec::new();
        for _ in 0..reader.unsigned::<usize>()? {
            buckets.push(bucket(reader.unsigned()?));
        }
        Ok(Self { start, last, timer, buckets })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct InlineBucket {
    pub number: i64,
    /// Empty until the bucket's first rows are folded in.
    pub totals: Bytes,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct OpenSessions {
    /// How many buckets the key has had, which is the number of the next.
    buckets: i64,
    /// The end of the key's last session that fired. A row before that is late.
    pub fired: i64,
    /// By their start. In a backfill there may be very many, and rows come between them.
    pub sessions: BTreeMap<i64, Session>,
    pub inline: Option<InlineBucket>,
    /// The key is stored even with no session, for the sake of `fired`. This is not stored itself.
    pub is_remembered: bool,
}

impl OpenSessions {
    /// Puts a row in its session. Gives the number of its bucket, or `None` if the row is late.
    ///
    /// With `keeps_order`, a row goes only into the key's newest bucket, so that buckets have their rows in order of arrival.
    pub fn add(&mut self, Stamp { time, watermark }: Stamp, limits: SessionLimits, keeps_order: bool) -> Option<i64> {
        let before = self.sessions.range(..=time).next_back().map(|(_, session)| session);
        let around = before.filter(|session| time < session.end(limits));
        let has_ended =
            time + limits.gap <= watermark || around.is_some_and(|session| session.end(limits) <= watermark);
        if has_ended || time < self.fired {
            return None;
        }
        let start = around.map_or(time, |session| session.start);
        let bridged = self.take_next_if_reached(time, start, limits);
        let session = match (self.sessions.entry(start), bridged) {
            (Entry::Occupied(entry), bridged) => {
                let session = entry.into_mut();
                session.last = session.last.max(time);
                if let Some(next) = bridged {
                    session.last = session.last.max(next.last);
                    session.buckets.extend(next.buckets);
                    if keeps_order {
                        session.buckets.sort_unstable();
                    }
                }
                session
            }
            (Entry::Vacant(entry), Some(next)) => entry.insert(Session { start, ..next }),
            (Entry::Vacant(entry), None) => {
                let buckets = smallvec![self.buckets];
                self.buckets += 1;
                entry.insert(Session { start, last: time, timer: None, buckets })
            }
        };
        if keeps_order && session.buckets.last() != Some(&(self.buckets - 1)) {
            session.buckets.push(self.buckets);
            self.buckets += 1;
        }
        session.buckets.last().copied()
    }

    /// The number that the key's next bucket will have.
    pub fn next_bucket(&self) -> i64 {
        self.buckets
    }

    /// Takes out the session after a row, if the row's own session, which begins at `start`, now runs into it.
    fn take_next_if_reached(&mut self, time: i64, start: i64, limits: SessionLimits) -> Option<Session> {
        let (&next_start, next) = self.sessions.range(time + 1..).next()?;
        let is_near = time + limits.gap > next_start;
        let stays_short = limits.max_length.is_none_or(|most| next.last - start < most);
        if is_near && stays_short { self.sessions.remove(&next_start) } else { None }
    }

    /// Where an inline bucket follows, the number of buckets is stored with its bits flipped, and so is negative.
    fn encode_header(&self, out: &mut Vec<u8>) {
        put_signed_64(out, if self.inline.is_some() { !self.buckets } else { self.buckets });
        put_signed_64(out, self.fired);
        if let Some(InlineBucket { number, totals }) = &self.inline {
            put_unsigned(out, self.buckets.abs_diff(*number));
            put_bytes(out, totals);
        }
    }

    fn decode_header(reader: &mut Reader<'_>) -> Result<Self> {
        let mut open = Self { buckets: reader.time()?, fired: reader.time()?, ..Self::empty() };
        if open.buckets < 0 {
            open.buckets = !open.buckets;
            let number = open.buckets.wrapping_sub(reader.unsigned()?);
            open.inline = Some(InlineBucket { number, totals: Bytes::from_slice(reader.bytes()?) });
        }
        Ok(open)
    }
}

impl Timeline for OpenSessions {
    fn empty() -> Self {
        Self { buckets: 0, fired: NO_WATERMARK, sessions: BTreeMap::new(), inline: None, is_remembered: false }
    }

    fn is_empty(&self) -> bool {
        self.sessions.is_empty() && !self.is_remembered
    }

    /// Each start is stored as its distance from the one before, and each bucket as that from the next number.
    fn encode(&self, out: &mut Vec<u8>) {
        self.encode_header(out);
        let mut earlier_start = 0;
        for session in self.sessions.values() {
            put_signed_64(out, session.start - earlier_start);
            session.encode(out, |bucket| self.buckets.abs_diff(bucket));
            earlier_start = session.start;
        }
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        let mut reader = Reader(bytes);
        let mut open = Self::decode_header(&mut reader)?;
        let mut start = 0_i64;
        while !reader.is_empty() {
            start = start.wrapping_add(reader.time()?);
            let session = Session::decode(start, &mut reader, |distance| open.buckets.wrapping_sub(distance))?;
            open.sessions.insert(start, session);
        }
        Ok(open)
    }

    /// A key is the session's start. Its buckets keep their own numbers, so that no other session changes its bytes.
    fn to_entries(&self, header: &mut Vec<u8>) -> Vec<MapEntry> {
        self.encode_header(header);
        let mut entries = Vec::new();
        for session in self.sessions.values() {
            let mut value = Vec::new();
            session.encode(&mut value, i64::cast_unsigned);
            entries.push(MapEntry { key: sortable(session.start)[..].into(), value: value.into() });
        }
        entries
    }

    fn from_entries(header: &[u8], entries: &[MapEntry]) -> Result<Self> {
        let mut open = Self::decode_header(&mut Reader(header))?;
        for MapEntry { key, value } in entries {
            let start = Reader(key).sortable()?;
            open.sessions.insert(start, Session::decode(start, &mut Reader(value), |number| number)?);
        }
        Ok(open)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WITH_TOTALS: &[u8] = &[7, 8, 1, 2, 1, 9, 10, 4, 1, 2, 3, 1];

    /// Golden: users' stores hold these.
    #[test]
    fn stored_bytes() {
        let session = Session { start: 5, last: 7, timer: Some(6), buckets: smallvec![0, 2] };
        let mut open = OpenSessions { buckets: 3, fired: 4, sessions: [(5, session)].into(), ..OpenSessions::empty() };
        let mut compact = Vec::new();
        open.encode(&mut compact);
        assert_eq!(compact, [6, 8, 10, 4, 1, 2, 3, 1]);
        assert_eq!(OpenSessions::decode(&compact).unwrap(), open);
        let mut header = Vec::new();
        let entries = open.to_entries(&mut header);
        assert_eq!(entries[0].value[..], [4, 1, 2, 0, 2]);
        assert_eq!(OpenSessions::from_entries(&header, &entries).unwrap(), open);

        open.inline = Some(InlineBucket { number: 2, totals: Bytes::from_slice(&[1, 9]) });
        compact.clear();
        open.encode(&mut compact);
        assert_eq!(compact, WITH_TOTALS);
        assert_eq!(OpenSessions::decode(&compact).unwrap(), open);
    }

    #[test]
    fn fuzz_sessions() {
        crate::base::fuzz(&[&[6, 8, 10, 4, 1, 2, 3, 1], WITH_TOTALS], |bytes| OpenSessions::decode(bytes).is_ok());
    }
}
