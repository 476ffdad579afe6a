//! Hands a stage the timers that are due, and stores those that it sets.

use super::{
    clock::TimerSpec,
    timers::{CURSOR, Timer, decode_page, page_key, read_pages},
};
use crate::{
    base::Result,
    data::NO_WATERMARK,
    runtime::context::Batch,
    state::{Bytes, Key, StateId, Update, key},
};

const PAGE_BYTES: usize = 8 << 10;

/// The most timers that a batch fires, besides two for each record so that firing keeps up. The rest start the next batch.
const MAX_DUE: usize = 20_000;
/// A timer with a note counts once more for each so many bytes.
const NOTE_BYTES: usize = 256;

/// What a partition is told of its state's timers.
#[derive(Default)]
pub(crate) struct DueTimers {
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
pub(crate) struct TimerService {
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

impl TimerService {
    /// Takes the timers that are due, up to a limit, and deals them to the partitions.
    pub async fn start(timed: &TimerSpec, batch: &Batch, partitions: usize) -> Result<(Self, Vec<DueTimers>)> {
        let id = batch.manifest.state(&timed.state)?.id;
        let (now, mut reach) = {
            let clocks = batch.clocks.lock();
            (timed.now(&clocks, batch.time_ms), timed.horizon(&clocks, &batch.fronts, batch.time_ms))
        };
        if is_closing(id, batch) {
            reach = i64::MAX;
        }
        // A batch that had to shrink may still have more records than it asked for, since parcels come whole.
        let records = if batch.page_len < MAX_DUE { batch.records.min(batch.page_len) } else { batch.records };
        let limit = MAX_DUE.min(batch.page_len) + 2 * records;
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

        let mut dues: Vec<_> = (0..partitions).map(|_| DueTimers { now, reach, ..DueTimers::default() }).collect();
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
async fn adopt(timed: &TimerSpec, id: StateId, batch: &Batch, dues: &mut [DueTimers]) -> Result<bool> {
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

    #[test]
    fn a_jump_of_the_watermark_is_cut_by_timers_and_by_the_windows_they_fire() {
        let timers = [10, 10, 20, 30].map(|time| Timer::new(time, b""));
        assert_eq!(cap(&timers, 25, 100, None), (3, 25));
        assert_eq!(cap(&timers, i64::MAX, 1, None), (1, 10));
        assert_eq!(cap(&timers, i64::MAX, 6, Some((10, 50))), (3, 30));
        assert_eq!(cap(&timers, i64::MAX, 20, Some((10, 50))), (4, 60));
        assert_eq!(cap(&timers, i64::MAX, 200, Some((10, 50))), (4, i64::MAX));
    }
}
