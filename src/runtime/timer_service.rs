//! Hands a stage the timers that are due, and stores those that it sets.
//!
//! A batch fires a bounded number of timers, in order of time. The rest stay stored and start the next batch, and the
//! clock of the step's output stays behind them.

use super::{
    batch::Batch,
    clock::{Adoption, EventClock, FanOut, TimerSpec},
    spill::is_piece,
    sweep::{Sweep, expire_cohorts},
    timer::{ALWAYS_DUE, CURSOR, DueTimers, Timer, TimerAction, TimerPage, decode_page, read_pages},
};
use crate::{
    base::{Result, Txid},
    data::{Arena, NO_WATERMARK},
    state::{Bytes, Cell, Entry, StateId, key},
};

const PAGE_BYTES: usize = 8 << 10;

/// A timer with a note counts once more for each so many bytes.
const NOTE_BYTES: usize = 256;
/// A batch may read so many timers beyond those that it can fire, to get past pages that overlap.
const OVERLAP_TIMERS: usize = 20_000;
/// The most keys that one batch adopts for a `ttl` that is newer than they are.
const MAX_ADOPTED: usize = 4096;

/// The timers of one keyspace, from just before the stage that they wake until just after it.
pub(crate) struct TimerService {
    keyspace: String,
    id: StateId,
    /// See [`DueTimers::reach`].
    reach: i64,
    /// The pages that were read. They are deleted, and what is left of them is written anew.
    read_pages: Vec<Entry>,
    /// The timers of those pages that no partition takes.
    kept: Vec<Timer>,
    /// The time of the first page that was not read.
    first_unread: Option<i64>,
    has_more_to_adopt: bool,
    sweep: Option<Sweep>,
}

/// The pages that a batch has read.
#[derive(Default)]
struct ReadPages {
    cells: Vec<Entry>,
    /// In order of time.
    timers: Vec<Timer>,
    first_unread: Option<i64>,
}

impl TimerService {
    /// Takes the timers that are due, up to a limit, and deals them to the partitions.
    pub async fn start(spec: &TimerSpec, batch: &Batch, partitions: usize) -> Result<(Self, Vec<DueTimers>)> {
        let stream = batch.stream();
        let id = batch.manifest.state(&spec.keyspace)?.id;
        let clocks = stream.clocks.lock().clone();
        let now = spec.now(&clocks, batch.time_ms);
        let watermark = EventClock::merged(&clocks, &spec.follows).watermark;
        let horizon =
            if stream.is_closing(id) { i64::MAX } else { spec.horizon(&clocks, &stream.next_timers, batch.time_ms) };
        let limit = stream.most_expiries();
        let ReadPages { cells, mut timers, first_unread } = read_due(&spec.keyspace, id, horizon, limit, batch).await?;

        let (count, reach) = cap(&timers, horizon.min(first_unread.unwrap_or(i64::MAX)), limit, spec.fan_out);
        let mut kept = timers.split_off(count);
        let first_left = earliest([first_unread, kept.first().map(|timer| timer.time)]);
        let fired = if first_left.is_some_and(|time| time <= reach) { reach - 1 } else { reach };
        spec.pass_on(&mut stream.clocks.lock(), fired);
        spec.pass_on_closed(&mut stream.clocks.lock(), &batch.manifest);

        let sweep = match &spec.sweeps {
            Some(values) if batch.manifest.has_format_2() => {
                Some(Sweep { timers: id, values: batch.manifest.state(values)?.id, limit })
            }
            _ => None,
        };
        let has_floor = sweep.is_some();
        let mut dues: Vec<_> =
            (0..partitions).map(|_| DueTimers { now, watermark, reach, has_floor, ..DueTimers::default() }).collect();
        for timer in timers {
            if timer.action != TimerAction::WakeKey {
                kept.push(timer);
            } else {
                dues[key::route(&timer.key, partitions)].timers.push(timer);
            }
        }
        let has_more_to_adopt = match &spec.adopts {
            Some(adoption) => adopt(adoption, id, batch, &mut dues).await?,
            None => false,
        };
        let keyspace = spec.keyspace.clone();
        Ok((Self { keyspace, id, reach, read_pages: cells, kept, first_unread, has_more_to_adopt, sweep }, dues))
    }

    /// Stores the timers that the partitions have set. Gives whether the state is being closed, and still has any.
    pub async fn finish(self, set: Vec<Timer>, batch: &Batch) -> Result<bool> {
        batch.memory.grow(set.iter().map(Timer::memory).sum())?;
        let mut timers = self.kept;
        if timers.is_empty() {
            timers = set;
        } else {
            timers.extend(set);
        }
        batch.cells.delete_scanned(&self.read_pages)?;
        let mut deleted = Vec::new();
        for timer in timers.extract_if(.., |timer| timer.action == TimerAction::DeleteCell && timer.time <= self.reach)
        {
            deleted.push(timer.key);
        }
        batch.cells.delete(deleted.iter().collect()).await?;
        let mut has_more_to_do = self.has_more_to_adopt;
        if let Some(sweep) = &self.sweep {
            // Only now, since a row whose own watermark is behind the batch's must still meet its key.
            batch.cells.raise_floor(sweep.values, self.reach);
            let mut looks = expire_cohorts(&mut timers, self.reach)?;
            if looks > 0 && timers.is_empty() && self.first_unread.is_none() {
                // No later cohort will pay for the rest.
                looks = usize::MAX;
            }
            has_more_to_do |= sweep.go_on(looks, batch).await?;
        }

        // They are sorted by key too, so that the pages are the same at any parallelism.
        timers.sort_by(|a, b| a.time.cmp(&b.time).then_with(|| a.key[..].cmp(&b.key[..])));
        let pages = paginate(&timers, self.id, batch.txid);
        let contents: Vec<&[u8]> = pages.iter().map(|page| &page.bytes[..]).collect();
        batch.cells.put(pages.iter().map(|page| &page.cell).collect(), &contents).await?;

        let mut first = earliest([self.first_unread, timers.first().map(|timer| timer.time)]);
        if has_more_to_do {
            // Another batch must follow, to adopt or sweep the next keys.
            first = earliest([first, Some(ALWAYS_DUE)]);
        }
        let stream = batch.stream();
        stream.next_timers.set(&self.keyspace, first);
        Ok(first.is_some() && stream.is_closing(self.id))
    }
}

fn earliest(times: [Option<i64>; 2]) -> Option<i64> {
    times.into_iter().flatten().min()
}

/// Reads the pages that start by `horizon`, until they have given `limit` timers.
async fn read_due(keyspace: &str, id: StateId, horizon: i64, limit: usize, batch: &Batch) -> Result<ReadPages> {
    let first = match batch.stream().next_timers.get(keyspace) {
        Some(first) if first <= horizon => first,
        first_unread => return Ok(ReadPages { first_unread, ..ReadPages::default() }),
    };
    let mut cells = Vec::new();
    let mut timers = Vec::<Timer>::new();
    let mut weight_of_notes = 0;
    let take = |time, entry: &Entry| {
        let weight = timers.len() + weight_of_notes;
        // Only the timers before the next page can fire. Those are few where many pages overlap, so more are read then.
        let has_enough = || 2 * timers.iter().filter(|timer| timer.time <= time).count() + weight_of_notes >= limit;
        if time > horizon || (weight >= limit && (weight >= limit + OVERLAP_TIMERS || has_enough())) {
            return Ok(false);
        }
        cells.push(entry.clone());
        let (_, stored) = entry;
        let page = Cell::decode(stored)?.value.unwrap_or_default();
        weight_of_notes += page.len() / NOTE_BYTES;
        decode_page(time, page, &mut timers)?;
        Ok(true)
    };
    let first_unread = read_pages(&*batch.cells.before().await?, id, first, take).await?;
    batch.memory.grow(cells.iter().map(|(key, stored)| key.len() + stored.len()).sum())?;
    batch.memory.grow(timers.iter().map(Timer::memory).sum())?;
    timers.sort_by_key(|timer| timer.time);
    Ok(ReadPages { cells, timers, first_unread })
}

/// Says how many of the sorted timers fire, and which time that reaches, so that they make about `limit` rows at most.
fn cap(timers: &[Timer], reach: i64, limit: usize, fan_out: Option<FanOut>) -> (usize, i64) {
    let due = timers.partition_point(|timer| timer.time <= reach);
    let FanOut { slide, windows } = fan_out.unwrap_or(FanOut { slide: 1, windows: 1 });
    let windows_until = |time: i64| windows.min((time.abs_diff(timers[0].time) / slide as u64) as usize + 1);
    if let Some(count) = (1..due).find(|&index| (index + 1) * windows_until(timers[index].time) > limit) {
        return (count, timers[count].time);
    }
    if due == 0 || windows == 1 || due * windows <= limit {
        return (due, reach);
    }
    // All the timers fire, and each for only as many windows as the limit leaves room for.
    let affordable = timers[0].time + slide * (limit / due) as i64;
    (due, reach.min(affordable.max(timers[due - 1].time)))
}

/// Cuts sorted timers into pages.
fn paginate(timers: &[Timer], id: StateId, txid: Txid) -> Vec<TimerPage> {
    let mut pages = Vec::<TimerPage>::new();
    for timer in timers {
        match pages.last_mut() {
            Some(page) if page.bytes.len() + timer.key.len() + timer.note.len() <= PAGE_BYTES => page.push(timer),
            _ => {
                let mut page = TimerPage::new(id, timer.time, txid, pages.len() as u32);
                page.push(timer);
                pages.push(page);
            }
        }
    }
    pages
}

/// Hands over the next keys of a state that is older than its `ttl`. Gives whether more are left.
async fn adopt(adoption: &Adoption, id: StateId, batch: &Batch, dues: &mut [DueTimers]) -> Result<bool> {
    // The cursor holds the last cell that was handed over, and is empty once all have been.
    let mut cursor = batch.cells.load(Arena::from_iter([id.key(&[CURSOR])])).await?;
    if cursor.value(0) == Some(&[]) {
        return Ok(false);
    }
    let prefix = batch.manifest.state(&adoption.keyspace)?.id.key(adoption.tag.as_slice());
    // A key's `ttl` counts from its adoption, so with no watermark yet this only finds out whether there is any key.
    let has_time = dues[0].now != NO_WATERMARK;
    let count = if has_time { batch.stream().page_len.min(MAX_ADOPTED) } else { 1 };
    let page = batch.cells.before().await?.scan(&prefix, cursor.value(0), count).await?;
    if has_time || page.is_empty() {
        for (cell, stored) in &page {
            if Cell::decode(stored)?.value.is_some_and(is_piece) {
                continue;
            }
            let fields = &cell[prefix.len()..];
            dues[key::route(fields, dues.len())].adopted.push(Bytes::from_slice(fields));
        }
        let last = page.last().map(|(cell, _)| cell.clone()).unwrap_or_default();
        cursor.put(0, &last)?;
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
        let sliding = Some(FanOut { slide: 10, windows: 50 });
        assert_eq!(cap(&timers, 25, 100, None), (3, 25));
        assert_eq!(cap(&timers, i64::MAX, 1, None), (1, 10));
        assert_eq!(cap(&timers, i64::MAX, 6, sliding), (3, 30));
        assert_eq!(cap(&timers, i64::MAX, 20, sliding), (4, 60));
        assert_eq!(cap(&timers, i64::MAX, 200, sliding), (4, i64::MAX));
    }
}
