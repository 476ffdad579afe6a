//! A `ttl` with no timer for each key, for a state whose values are the keys' own times.
//!
//! Such a state may get a new key with every record. A timer would store each key a second time, and read it back from
//! anywhere in the store. Instead, keys expire by the keyspace's [floor](crate::state::Floors), and a **sweep** goes
//! round the keyspace and deletes those that have.
//!
//! One timer stands for all the keys that a batch gives a time. It makes sure of a batch that raises the floor past
//! them. Once the last of them has expired, the sweep owes a look at a few times as many cells. That bounds both its
//! work for each key, and the share of the cells that have expired and are still stored.

use super::{
    batch::Batch,
    timer::{CURSOR, Timer, TimerAction},
};
use crate::{
    base::{Result, put_signed_64, put_unsigned},
    data::Arena,
    state::{Reader, StateId, is_full_page},
};

/// The sweep looks at so many cells for each key that expires. So at most a quarter of the cells have expired.
const LOOKS_A_KEY: usize = 4;
/// And at so many more for each timer, which keeps a small state free of them.
const LOOKS_A_TIMER: usize = 64;
const PAGE_LEN: usize = 4096;

/// The keys that one partition of one batch gives a time.
#[derive(Clone, Copy)]
pub(super) struct Cohort {
    first: i64,
    last: i64,
    keys: usize,
}

impl Cohort {
    pub const EMPTY: Self = Self { first: i64::MAX, last: i64::MIN, keys: 0 };

    #[inline]
    pub fn add(&mut self, time: i64) {
        self.first = self.first.min(time);
        self.last = self.last.max(time);
        self.keys += 1;
    }

    pub fn timer(self) -> Option<Timer> {
        if self.keys == 0 { None } else { Some(self.timer_at(self.first)) }
    }

    fn timer_at(self, time: i64) -> Timer {
        let mut note = Vec::new();
        put_signed_64(&mut note, self.last);
        put_unsigned(&mut note, self.keys as u64);
        Timer { action: TimerAction::RaiseFloor, ..Timer::with_note(time, &[], &note) }
    }

    fn of(timer: &Timer) -> Result<Self> {
        let mut note = Reader(&timer.note);
        Ok(Self { first: timer.time, last: note.time()?, keys: note.unsigned()? })
    }
}

/// Takes the cohorts that have expired by `reach` out of the timers. Gives how many cells the sweep now owes a look at.
///
/// A cohort that has partly expired waits for its last key. One cohort of no keys stands in for all of those, and makes
/// sure of the batches until then. Were they all due in each batch, they could use up its limit and hold the floor back.
pub(super) fn expire_cohorts(timers: &mut Vec<Timer>, reach: i64) -> Result<usize> {
    let is_due = |timer: &mut Timer| timer.action == TimerAction::RaiseFloor && timer.time <= reach;
    let mut looks = 0;
    let mut stand_in = Cohort::EMPTY;
    for timer in timers.extract_if(.., is_due).collect::<Vec<_>>() {
        let cohort = Cohort::of(&timer)?;
        stand_in.last = stand_in.last.max(cohort.last);
        if cohort.last <= reach {
            looks += LOOKS_A_KEY * cohort.keys + LOOKS_A_TIMER;
        } else if cohort.keys > 0 {
            timers.push(cohort.timer_at(cohort.last));
        }
    }
    if stand_in.last > reach {
        timers.push(stand_in.timer_at(reach + 1));
    }
    Ok(looks)
}

/// How far a sweep has come. It is stored in one cell beside the timers.
#[derive(Default)]
struct Progress {
    /// How many more cells the sweep is to look at.
    owed: usize,
    /// This round began after the last cohort expired, so nothing is owed at its end.
    is_last_round: bool,
    /// The last cell that was looked at, or nothing at the start of a round.
    after: Vec<u8>,
}

impl Progress {
    fn decode(bytes: &[u8]) -> Result<Self> {
        let mut reader = Reader(bytes);
        Ok(Self { owed: reader.unsigned()?, is_last_round: reader.byte()? != 0, after: reader.0.to_vec() })
    }

    fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        put_unsigned(&mut bytes, self.owed as u64);
        bytes.push(self.is_last_round.into());
        bytes.extend_from_slice(&self.after);
        bytes
    }
}

/// One batch's part of the sweep of a keyspace.
pub(super) struct Sweep {
    /// The keyspace of the timers, which also has the progress.
    pub timers: StateId,
    pub values: StateId,
    /// About the most keys that the batch may delete.
    pub limit: usize,
}

impl Sweep {
    /// Adds so many looks to those that are owed, and takes some. Gives whether any are left.
    pub async fn go_on(&self, new_looks: usize, batch: &Batch) -> Result<bool> {
        let mut cell = batch.cells.look_up(Arena::from_iter([self.timers.key(&[CURSOR, 0])])).await?;
        let mut progress = cell.value(0).map(Progress::decode).transpose()?.unwrap_or_default();
        if new_looks > 0 {
            progress.owed = progress.owed.saturating_add(new_looks);
            progress.is_last_round = progress.after.is_empty();
        }
        if progress.owed == 0 {
            return Ok(false);
        }
        let snapshot = batch.cells.before().await?;
        let floors = batch.cells.floors();
        let mut looks_left = LOOKS_A_KEY * self.limit;
        let mut deletes_left = self.limit;
        while progress.owed > 0 && looks_left > 0 && deletes_left > 0 {
            let limit = PAGE_LEN.min(progress.owed).min(looks_left).min(deletes_left);
            let after = if progress.after.is_empty() { None } else { Some(&progress.after[..]) };
            let page = snapshot.scan(&self.values.key(&[]), after, limit).await?;
            progress.owed -= page.len();
            looks_left -= page.len();
            match page.last() {
                Some((last, _)) if is_full_page(&page, limit) => progress.after = last.to_vec(),
                _ if progress.is_last_round => progress = Progress::default(),
                _ => progress = Progress { owed: progress.owed, is_last_round: true, after: Vec::new() },
            }

            let mut expired = Vec::new();
            for (key, stored) in page {
                if floors.hides(&key, &stored)? {
                    expired.push((key, stored));
                }
            }
            deletes_left -= expired.len();
            let mut cells = batch.cells.load_scanned(&expired)?;
            for index in 0..cells.len() {
                // A row of this batch may have given the key a new time.
                if !cells.is_own(index) {
                    cells.delete(index);
                }
            }
            batch.cells.store(cells)?;
        }
        cell.put(0, &progress.encode())?;
        batch.cells.store(cell)?;
        Ok(progress.owed > 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Golden: users' stores hold these.
    #[test]
    fn stored_bytes() {
        let timer = Cohort { first: 1, last: 2, keys: 3 }.timer().unwrap();
        assert_eq!(timer.note[..], [4, 3]);
        assert_eq!(Progress { owed: 5, is_last_round: true, after: b"k".to_vec() }.encode(), b"\x05\x01k");
    }
}
