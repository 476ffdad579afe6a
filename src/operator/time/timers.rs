//! Timers, which ask a step to look at a key once a time has come. They are cells, so a replay fires the same ones.
//!
//! A cell is a page of timers in order of time, under its first one's. So a timer costs a few bytes and no record of its
//! own. None is ever cancelled: a step that is woken for nothing does nothing.

use super::Timed;
use crate::{
    data::{NO_WATERMARK, Result},
    operator::Batch,
    state::{Bytes, Cell, Key, Reader, Snapshot, StateId, Update, key, put_bytes, put_unsigned},
};
use parking_lot::Mutex;
use std::collections::BTreeMap;

/// What follows the id in the keys of pages, and of the cursor of [`Timed::adopts`].
const PAGE: u8 = 2;
const CURSOR: u8 = 3;

const PAGE_BYTES: usize = 8 << 10;

/// The most timers that a batch fires, besides two for each record so that firing keeps up. The rest start the next batch.
const MAX_DUE: usize = 20_000;
/// A timer with a note counts once more for each so many bytes.
const NOTE_BYTES: usize = 256;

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

    fn memory(&self) -> usize {
        size_of::<Self>() + self.key.len() + self.note.len()
    }

    fn encode(&self, out: &mut Vec<u8>, earlier: i64) {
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

fn decode_page(mut time: i64, page: &[u8], timers: &mut Vec<Timer>) -> Result<()> {
    let mut reader = Reader(page);
    while !reader.is_empty() {
        time = time.checked_add_unsigned(reader.unsigned()?).ok_or_else(Reader::damaged)?;
        let flags: usize = reader.unsigned()?;
        let (key, note) = (reader.take(flags >> 2)?, if flags & 2 == 0 { &[] } else { reader.bytes()? });
        timers.push(Timer { deletes: flags & 1 != 0, ..Timer::with_note(time, key, note) });
    }
    Ok(())
}

fn page_key(id: StateId, time: i64, rest: &[u8]) -> Key {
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

fn page_time(rest: &[u8]) -> Result<i64> {
    Ok(i64::from_be_bytes(Reader(rest.get(1..).unwrap_or_default()).array()?) ^ i64::MIN)
}

/// Gives `take` the pages from a time on, until it refuses one. Gives that one's time.
async fn read_pages(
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
pub(crate) struct Fronts(Mutex<BTreeMap<String, i64>>);

impl Fronts {
    pub async fn find(&self, state: &str, id: StateId, snapshot: &dyn Snapshot) -> Result<()> {
        read_pages(snapshot, id, i64::MIN, |_, _, _| Ok(false)).await.map(|first| self.set(state, first))
    }

    pub fn get(&self, state: &str) -> Option<i64> {
        self.0.lock().get(state).copied()
    }

    fn set(&self, state: &str, first: Option<i64>) {
        let mut all = self.0.lock();
        all.remove(state);
        all.extend(first.map(|time| (state.to_owned(), time)));
    }
}

/// What a partition is told of its state's timers.
#[derive(Default)]
pub(crate) struct Due {
    /// The watermark, or the batch's time.
    pub now: i64,
    /// The step fires what ends by this time. Every timer before it has been handed over, in this batch or an earlier one.
    pub reach: i64,
    /// In order of time.
    pub timers: Vec<Timer>,
    /// Keys that may have no timer yet.
    pub adopted: Vec<Bytes>,
}

/// One state's timers, around the stage that writes it.
pub(crate) struct Waking {
    state: String,
    id: StateId,
    reach: i64,
    pages: Vec<Key>,
    /// Those of the pages that no partition takes.
    kept: Vec<Timer>,
    /// The time of the first page that was not read.
    unread: Option<i64>,
    is_adopting: bool,
}

impl Waking {
    /// Takes the timers that are due, up to a limit, and deals them to the partitions.
    pub async fn start(timed: &Timed, batch: &Batch, partitions: usize) -> Result<(Self, Vec<Due>)> {
        let id = batch.manifest.state(&timed.state)?.id;
        let (now, mut reach) = {
            let clocks = batch.clocks.lock();
            (timed.now(&clocks, batch.time_ms), timed.horizon(&clocks, &batch.fronts, batch.time_ms))
        };
        if is_closing(id, batch) {
            reach = i64::MAX;
        }
        let limit = MAX_DUE.min(batch.page_len) + 2 * batch.records;
        let (mut timers, mut pages, mut unread, mut weight) =
            (Vec::new(), Vec::new(), batch.fronts.get(&timed.state), 0);
        if let Some(front) = unread.filter(|&front| front <= reach) {
            let take = |time, key: &Key, page: &[u8]| {
                if time > reach || timers.len() + weight >= limit {
                    return Ok(false);
                }
                pages.push(key.clone());
                weight += page.len() / NOTE_BYTES;
                decode_page(time, page, &mut timers).map(|()| true)
            };
            unread = read_pages(&*batch.cells.before().await?, id, front, take).await?;
        }
        batch.memory.grow(timers.iter().map(Timer::memory).sum())?;
        timers.sort_by_key(|timer| timer.time);
        let (count, reach) = cap(&timers, reach.min(unread.unwrap_or(i64::MAX)), limit, timed.fan_out);
        let mut kept = timers.split_off(count);
        let is_short = unread.into_iter().chain(kept.first().map(|timer| timer.time)).any(|time| time <= reach);
        timed.pass_on(&mut batch.clocks.lock(), reach - i64::from(is_short));

        let mut dues: Vec<_> = (0..partitions).map(|_| Due { now, reach, ..Due::default() }).collect();
        for timer in timers {
            if timer.deletes { &mut kept } else { &mut dues[key::route(&timer.key, partitions)].timers }.push(timer);
        }
        let is_adopting = adopt(timed, id, batch, &mut dues).await?;
        Ok((Self { state: timed.state.clone(), id, reach, pages, kept, unread, is_adopting }, dues))
    }

    /// Stores the timers that the partitions have set. Gives whether the state is being closed, and still has any.
    pub async fn finish(mut self, set: Vec<Timer>, batch: &Batch) -> Result<bool> {
        batch.memory.grow(set.iter().map(Timer::memory).sum())?;
        let mut timers = self.kept;
        if timers.is_empty() {
            timers = set
        } else {
            timers.extend(set)
        }
        self.pages
            .extend(timers.extract_if(.., |timer| timer.deletes && timer.time <= self.reach).map(|timer| timer.key));
        batch.cells.delete(self.pages).await?;
        // By key too, so that the pages are the same at any parallelism.
        timers.sort_by(|a, b| a.time.cmp(&b.time).then_with(|| a.key[..].cmp(&b.key[..])));
        let (mut keys, mut pages, mut earlier) = (Vec::new(), Vec::<Vec<u8>>::new(), 0);
        for timer in &timers {
            if pages.last().is_none_or(|page| page.len() + timer.key.len() + timer.note.len() > PAGE_BYTES) {
                let name = [&batch.txid.0.to_be_bytes()[..], &(pages.len() as u32).to_be_bytes()].concat();
                keys.push(page_key(self.id, timer.time, &name));
                pages.push(Vec::new());
                earlier = timer.time;
            }
            pages.last_mut().into_iter().for_each(|page| timer.encode(page, earlier));
            earlier = timer.time;
        }
        batch.cells.update(keys, |index, key, _| Update::put(key, &pages[index])).await?;
        let firsts =
            [self.unread, timers.first().map(|timer| timer.time), self.is_adopting.then_some(NO_WATERMARK + 1)];
        let first = firsts.into_iter().flatten().min();
        batch.fronts.set(&self.state, first);
        Ok(first.is_some() && is_closing(self.id, batch))
    }
}

/// Finite input has ended, and it is this state's turn to fire all that it holds.
fn is_closing(id: StateId, batch: &Batch) -> bool {
    batch.final_page.as_ref().is_some_and(|page| page.state == id)
}

/// How many of the sorted timers fire, and the time that this reaches, so that they make about `limit` rows at most.
fn cap(timers: &[Timer], reach: i64, limit: usize, fan_out: Option<(i64, usize)>) -> (usize, i64) {
    let (due, (slide, most)) = (timers.partition_point(|timer| timer.time <= reach), fan_out.unwrap_or((1, 1)));
    let windows = |until: i64| most.min((until.abs_diff(timers[0].time) / slide as u64) as usize + 1);
    match (1..due).find(|&index| (index + 1) * windows(timers[index].time) > limit) {
        Some(count) => (count, timers[count].time),
        None if due == 0 || due * most <= limit || most == 1 => (due, reach),
        None => (due, reach.min(timers[due - 1].time.max(timers[0].time + slide * (limit / due) as i64))),
    }
}

/// Hands over the next keys of a state that is older than its `ttl`. Gives whether more are left.
async fn adopt(timed: &Timed, id: StateId, batch: &Batch, dues: &mut [Due]) -> Result<bool> {
    let Some((state, tag)) = &timed.adopts else { return Ok(false) };
    // It holds the last key that was handed over, and is empty once all have been.
    let mut cursor = batch.cells.load(vec![id.key(&[CURSOR])]).await?;
    if cursor.value(0) == Some(&[]) {
        return Ok(false);
    }
    let (prefix, has_time) = (batch.manifest.state(state)?.id.key(tag), dues[0].now != NO_WATERMARK);
    let count = if has_time { batch.page_len.min(4096) } else { 1 };
    let page = batch.cells.before().await?.scan(&prefix, cursor.value(0), count).await?;
    if has_time || page.is_empty() {
        for fields in page.iter().map(|(key, _)| &key[prefix.len()..]) {
            dues[key::route(fields, dues.len())].adopted.push(Bytes::from_slice(fields));
        }
        cursor.set(0, Update::Put(page.last().map(|(key, _)| key.clone()).unwrap_or_default()));
        batch.cells.store(cursor)?;
    }
    Ok(!page.is_empty())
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
    fn a_jump_of_the_watermark_is_cut_by_timers_and_by_the_windows_they_fire() {
        let timers = [10, 10, 20, 30].map(|time| Timer::new(time, b""));
        assert_eq!(cap(&timers, 25, 100, None), (3, 25));
        assert_eq!(cap(&timers, i64::MAX, 1, None), (1, 10));
        assert_eq!(cap(&timers, i64::MAX, 6, Some((10, 50))), (3, 30));
        assert_eq!(cap(&timers, i64::MAX, 20, Some((10, 50))), (4, 60));
        assert_eq!(cap(&timers, i64::MAX, 200, Some((10, 50))), (4, i64::MAX));
    }

    #[test]
    fn fuzz_pages() {
        crate::data::fuzz(&[b"\0\x04a\x02\x06b\x01n\0\x05c"], |page| decode_page(5, page, &mut Vec::new()).is_ok());
    }
}
