//! Timers, which ask a step to look at a key once a time has come. They are cells, so a replay fires the same ones.
//!
//! A cell is a **page** of timers in order of time, under the time of its first. So a timer costs a few bytes and no
//! record of its own. No timer is ever moved or cancelled: a step that is woken for nothing does nothing.

use crate::{
    base::{Result, Txid, put_unsigned},
    data::NO_WATERMARK,
    state::{Bytes, Cell, Entry, Key, Reader, Snapshot, StateId, put_bytes, sortable},
};
use parking_lot::Mutex;
use std::collections::BTreeMap;

/// The tag of pages.
const PAGE: u8 = 2;
/// The tag of the cells that say how far a `ttl` has adopted the keys that are older than it, and how far it has swept.
pub(super) const CURSOR: u8 = 3;

/// A time that every watermark has passed.
pub(super) const ALWAYS_DUE: i64 = NO_WATERMARK + 1;

/// The low bits of the number before a timer's key. The rest is the key's length. Both are set to raise a floor.
const DELETES: usize = 1;
const HAS_NOTE: usize = 2;
const FLAG_BITS: u32 = 2;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Timer {
    /// In microseconds.
    pub time: i64,
    /// What the action is for: the encoded key to wake, which also chooses the partition, or the cell to delete.
    pub key: Bytes,
    /// Whatever the step wants to be told when it is woken.
    pub note: Bytes,
    pub action: TimerAction,
}

/// What happens when a timer is due.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum TimerAction {
    WakeKey,
    /// No step is woken for it.
    DeleteCell,
    /// No step is woken for it either. It stands for all the keys that one batch gave a time: see [`super::sweep`].
    RaiseFloor,
}

/// What one partition is told of its state's timers in one batch.
#[derive(Default)]
pub(crate) struct DueTimers {
    /// The watermark, or the batch's time.
    pub now: i64,
    /// The watermark of the timers' clocks. `now` is past it where all timers are due because those are idle.
    pub watermark: i64,
    /// The step fires what ends by this time. Every timer before it has been handed over, in this batch or earlier.
    pub reach: i64,
    /// In order of time.
    pub timers: Vec<Timer>,
    /// Keys that are older than the state's `ttl`, and so may have no timer yet.
    pub adopted: Vec<Bytes>,
    /// The keys expire by their keyspace's floor, so one timer does for them all.
    pub has_floor: bool,
}

impl DueTimers {
    /// Whether no key is to be woken.
    pub fn is_empty(&self) -> bool {
        self.timers.is_empty() && self.adopted.is_empty()
    }
}

impl Timer {
    pub fn new(time: i64, key: &[u8]) -> Self {
        Self::with_note(time, key, &[])
    }

    pub fn with_note(time: i64, key: &[u8], note: &[u8]) -> Self {
        Self { time, key: Bytes::from_slice(key), note: Bytes::from_slice(note), action: TimerAction::WakeKey }
    }

    /// A timer that wakes its key in the next batch.
    pub fn at_once(key: &[u8]) -> Self {
        Self::new(ALWAYS_DUE, key)
    }

    pub fn deleting(time: i64, cell: Key) -> Self {
        Self { time, key: cell, note: Bytes::new(), action: TimerAction::DeleteCell }
    }

    pub(super) fn memory(&self) -> usize {
        size_of::<Self>() + self.key.len() + self.note.len()
    }
}

/// A page that is being written.
pub(crate) struct TimerPage {
    pub cell: Key,
    pub bytes: Vec<u8>,
    last_time: i64,
}

impl TimerPage {
    /// An empty page that starts at a time. `txid` and `number` make its key unique.
    pub(super) fn new(id: StateId, time: i64, txid: Txid, number: u32) -> Self {
        let name = [&txid.0.to_be_bytes()[..], &number.to_be_bytes()].concat();
        Self { cell: page_key(id, time, &name), bytes: Vec::new(), last_time: time }
    }

    pub(super) fn push(&mut self, timer: &Timer) {
        debug_assert!(timer.time >= self.last_time, "a page's timers are in order of time");
        debug_assert!(timer.action != TimerAction::DeleteCell || timer.note.is_empty(), "it would read as a floor's");
        put_unsigned(&mut self.bytes, timer.time.abs_diff(self.last_time));
        self.last_time = timer.time;
        let mut flags = timer.key.len() << FLAG_BITS;
        if timer.action != TimerAction::WakeKey {
            flags |= DELETES;
        }
        if !timer.note.is_empty() {
            flags |= HAS_NOTE;
        }
        put_unsigned(&mut self.bytes, flags as u64);
        self.bytes.extend_from_slice(&timer.key);
        if !timer.note.is_empty() {
            put_bytes(&mut self.bytes, &timer.note);
        }
    }
}

/// Appends the timers of a page that starts at `time`.
pub(super) fn decode_page(mut time: i64, page: &[u8], timers: &mut Vec<Timer>) -> Result<()> {
    let mut reader = Reader(page);
    while !reader.is_empty() {
        time = time.checked_add_unsigned(reader.unsigned()?).ok_or_else(Reader::damaged)?;
        let flags: usize = reader.unsigned()?;
        let key = reader.take(flags >> FLAG_BITS)?;
        let note = if flags & HAS_NOTE != 0 { reader.bytes()? } else { &[] };
        let action = match flags & (DELETES | HAS_NOTE) {
            0 | HAS_NOTE => TimerAction::WakeKey,
            DELETES => TimerAction::DeleteCell,
            _ => TimerAction::RaiseFloor,
        };
        timers.push(Timer { action, ..Timer::with_note(time, key, note) });
    }
    Ok(())
}

fn page_key(id: StateId, time: i64, name: &[u8]) -> Key {
    id.key_of(&[&[PAGE], &sortable(time), name])
}

/// `rest` is a page's key without its id.
fn page_time(rest: &[u8]) -> Result<i64> {
    let mut reader = Reader(rest);
    reader.byte()?;
    reader.sortable()
}

/// The cells that a keyspace with timers holds beside those of its keys.
#[derive(Debug, PartialEq)]
pub(crate) enum TimerCell {
    Page,
    Cursor,
}

impl TimerCell {
    /// `rest` is a key without its id.
    pub fn of(rest: &[u8]) -> Option<Self> {
        match rest.first() {
            Some(&PAGE) => Some(Self::Page),
            Some(&CURSOR) => Some(Self::Cursor),
            _ => None,
        }
    }
}

/// Deals the timers of a stored page to shards, for a reshard. `rest` is the page's key without its id.
///
/// `place` gives a timer's shard, or `None` to drop it. Each shard that gets any has a new page, in the keyspace `id`.
pub(crate) fn split_page(
    rest: &[u8],
    page: &[u8],
    id: StateId,
    txid: Txid,
    number: u32,
    mut place: impl FnMut(&mut Timer) -> Result<Option<u32>>,
) -> Result<BTreeMap<u32, TimerPage>> {
    let mut timers = Vec::new();
    decode_page(page_time(rest)?, page, &mut timers)?;
    let mut pages = BTreeMap::new();
    for mut timer in timers {
        if let Some(shard) = place(&mut timer)? {
            pages.entry(shard).or_insert_with(|| TimerPage::new(id, timer.time, txid, number)).push(&timer);
        }
    }
    Ok(pages)
}

/// Offers `take` each page from a time on, until it refuses one. Gives the time of that one.
pub(super) async fn read_pages(
    snapshot: &dyn Snapshot,
    id: StateId,
    from: i64,
    mut take: impl FnMut(i64, &Entry) -> Result<bool> + Send,
) -> Result<Option<i64>> {
    let prefix = id.key(&[PAGE]);
    let mut after = page_key(id, from, &[]);
    // Most batches need only the first few.
    let mut count = 4;
    loop {
        let mut pages = snapshot.scan(&prefix, Some(&after), count).await?;
        for entry @ (key, stored) in &pages {
            let time = page_time(&key[StateId::LEN..])?;
            if Cell::decode(stored)?.value.is_some() && !take(time, entry)? {
                return Ok(Some(time));
            }
        }
        let Some((last, _)) = pages.pop() else { return Ok(None) };
        after = last;
        count = (2 * count).min(32);
    }
}

/// The time of each keyspace's first timer, kept from one recovery to the next. It spares reading past deleted pages.
#[derive(Default)]
pub(crate) struct NextTimers(Mutex<BTreeMap<String, i64>>);

impl NextTimers {
    /// Makes a copy for a trial of a batch, which must not move the real ones.
    pub fn copy(&self) -> Self {
        Self(Mutex::new(self.0.lock().clone()))
    }

    /// Looks a keyspace's first timer up in the store.
    pub async fn find(&self, keyspace: &str, id: StateId, snapshot: &dyn Snapshot) -> Result<()> {
        let first = read_pages(snapshot, id, i64::MIN, |_, _| Ok(false)).await?;
        self.set(keyspace, first);
        Ok(())
    }

    pub fn get(&self, keyspace: &str) -> Option<i64> {
        self.0.lock().get(keyspace).copied()
    }

    pub(super) fn set(&self, keyspace: &str, first: Option<i64>) {
        let mut all = self.0.lock();
        match first {
            Some(time) => all.insert(keyspace.to_owned(), time),
            None => all.remove(keyspace),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GOLDEN_PAGE: &[u8] = b"\0\x04a\x02\x06b\x01n\0\x05c";

    /// Golden: users' stores hold these.
    #[test]
    fn stored_bytes() {
        assert_eq!(&page_key(StateId::FIRST_USER, 1, b"n")[4..], b"\x02\x80\0\0\0\0\0\0\x01n");
        let timers = [Timer::new(5, b"a"), Timer::with_note(7, b"b", b"n"), Timer::deleting(7, b"c"[..].into())];
        let mut page = TimerPage::new(StateId::FIRST_USER, 5, Txid(1), 0);
        for timer in &timers {
            page.push(timer);
        }
        assert_eq!(page.bytes, GOLDEN_PAGE);
        let mut read = Vec::new();
        decode_page(5, &page.bytes, &mut read).unwrap();
        assert_eq!(read, timers);
    }

    #[test]
    fn fuzz_pages() {
        crate::base::fuzz(&[GOLDEN_PAGE], |page| decode_page(5, page, &mut Vec::new()).is_ok());
    }
}
