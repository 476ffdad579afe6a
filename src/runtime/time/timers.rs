//! Timers, which ask a step to look at a key once a time has come. They are cells, so a replay fires the same ones.
//!
//! A cell is a page of timers in order of time, under its first one's. So a timer costs a few bytes and no record of its
//! own. None is ever cancelled: a step that is woken for nothing does nothing.

use crate::{
    base::Result,
    state::{Bytes, Cell, Key, Reader, Snapshot, StateId, put_bytes, put_unsigned},
};
use parking_lot::Mutex;
use std::collections::BTreeMap;

/// What follows the id in the keys of pages, and of the cursor of [`TimerSpec::adopts`].
pub(super) const PAGE: u8 = 2;
pub(super) const CURSOR: u8 = 3;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Timer {
    pub time: i64,
    /// The encoded key, which also says which partition is woken.
    pub key: Bytes,
    pub note: Bytes,
    /// `key` is a cell's, which is deleted with no step woken.
    pub deletes: bool,
}

impl Timer {
    pub fn new(time: i64, key: &[u8]) -> Self {
        Self::with_note(time, key, &[])
    }

    pub fn with_note(time: i64, key: &[u8], note: &[u8]) -> Self {
        Self { time, key: Bytes::from_slice(key), note: Bytes::from_slice(note), deletes: false }
    }

    pub fn deleting(time: i64, cell: Key) -> Self {
        Self { time, key: cell, note: Bytes::new(), deletes: true }
    }

    pub(super) fn memory(&self) -> usize {
        size_of::<Self>() + self.key.len() + self.note.len()
    }

    pub(super) fn encode(&self, out: &mut Vec<u8>, earlier: i64) {
        put_unsigned(out, self.time.abs_diff(earlier));
        put_unsigned(
            out,
            (self.key.len() as u64) << 2 | u64::from(!self.note.is_empty()) << 1 | u64::from(self.deletes),
        );
        out.extend_from_slice(&self.key);
        if !self.note.is_empty() {
            put_bytes(out, &self.note);
        }
    }
}

pub(super) fn decode_page(mut time: i64, page: &[u8], timers: &mut Vec<Timer>) -> Result<()> {
    let mut reader = Reader(page);
    while !reader.is_empty() {
        time = time.checked_add_unsigned(reader.unsigned()?).ok_or_else(Reader::damaged)?;
        let flags: usize = reader.unsigned()?;
        let (key, note) = (reader.take(flags >> 2)?, if flags & 2 == 0 { &[] } else { reader.bytes()? });
        timers.push(Timer { deletes: flags & 1 != 0, ..Timer::with_note(time, key, note) });
    }
    Ok(())
}

pub(super) fn page_key(id: StateId, time: i64, rest: &[u8]) -> Key {
    id.key_of(&[&[PAGE], &(time ^ i64::MIN).to_be_bytes(), rest])
}

/// What a state with timers holds beside its keys' cells.
#[derive(Debug, PartialEq)]
pub(crate) enum TimerCell {
    Page,
    Cursor,
}

impl TimerCell {
    /// `rest` is a key without its id.
    pub fn of(rest: &[u8]) -> Option<Self> {
        [(PAGE, Self::Page), (CURSOR, Self::Cursor)]
            .into_iter()
            .find(|(tag, _)| rest.first() == Some(tag))
            .map(|(_, cell)| cell)
    }
}

/// Deals a page's timers to shards, by `place`. Gives a page for each that got any, in the state `id` and under a new name.
pub(crate) fn split_page(
    (rest, page): (&[u8], &[u8]),
    (id, name): (StateId, &[u8]),
    mut place: impl FnMut(&mut Timer) -> Result<Option<u32>>,
) -> Result<BTreeMap<u32, (Key, Vec<u8>)>> {
    let (mut timers, mut pages) = (Vec::new(), BTreeMap::new());
    decode_page(page_time(rest)?, page, &mut timers)?;
    for mut timer in timers {
        let Some(shard) = place(&mut timer)? else { continue };
        let (_, page, earlier) =
            pages.entry(shard).or_insert_with(|| (page_key(id, timer.time, name), Vec::new(), timer.time));
        timer.encode(page, std::mem::replace(earlier, timer.time));
    }
    Ok(pages.into_iter().map(|(shard, (key, page, _))| (shard, (key, page))).collect())
}

pub(super) fn page_time(rest: &[u8]) -> Result<i64> {
    Ok(i64::from_be_bytes(Reader(rest.get(1..).unwrap_or_default()).array()?) ^ i64::MIN)
}

/// Gives `take` the pages from a time on, until it refuses one. Gives that one's time.
pub(super) async fn read_pages(
    snapshot: &dyn Snapshot,
    id: StateId,
    from: i64,
    mut take: impl FnMut(i64, &Key, &[u8]) -> Result<bool> + Send,
) -> Result<Option<i64>> {
    let (prefix, mut after, mut count) = (id.key(&[PAGE]), page_key(id, from, &[]), 4);
    loop {
        let pages = snapshot.scan(&prefix, Some(&after), count).await?;
        for (key, stored) in &pages {
            let time = page_time(&key[StateId::LEN..])?;
            if let Some(page) = Cell::decode(stored)?.value
                && !take(time, key, &page)?
            {
                return Ok(Some(time));
            }
        }
        let Some((last, _)) = pages.into_iter().next_back() else { return Ok(None) };
        (after, count) = (last, (2 * count).min(32));
    }
}

/// The time of each state's first timer, from one recovery to the next. It spares reading past deleted pages.
#[derive(Default)]
pub(crate) struct NextTimers(Mutex<BTreeMap<String, i64>>);

impl NextTimers {
    /// For a trial, which must not move the real ones.
    pub fn copy(&self) -> Self {
        Self(Mutex::new(self.0.lock().clone()))
    }

    pub async fn find(&self, state: &str, id: StateId, snapshot: &dyn Snapshot) -> Result<()> {
        read_pages(snapshot, id, i64::MIN, |_, _, _| Ok(false)).await.map(|first| self.set(state, first))
    }

    pub fn get(&self, state: &str) -> Option<i64> {
        self.0.lock().get(state).copied()
    }

    pub(super) fn set(&self, state: &str, first: Option<i64>) {
        let mut all = self.0.lock();
        all.remove(state);
        all.extend(first.map(|time| (state.to_owned(), time)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Golden: users' stores hold these.
    #[test]
    fn stored_bytes() {
        assert_eq!(&page_key(StateId::FIRST_USER, 1, b"n")[4..], b"\x02\x80\0\0\0\0\0\0\x01n");
        let timers = [Timer::new(5, b"a"), Timer::with_note(7, b"b", b"n"), Timer::deleting(7, b"c"[..].into())];
        let (mut page, mut read) = (Vec::new(), Vec::new());
        timers.iter().zip([5, 5, 7]).for_each(|(timer, earlier)| timer.encode(&mut page, earlier));
        assert_eq!(page, b"\0\x04a\x02\x06b\x01n\0\x05c");
        decode_page(5, &page, &mut read).unwrap();
        assert_eq!(read, timers);
    }

    #[test]
    fn fuzz_pages() {
        crate::base::fuzz(&[b"\0\x04a\x02\x06b\x01n\0\x05c"], |page| decode_page(5, page, &mut Vec::new()).is_ok());
    }
}
