//! Sessions: runs of a key's rows with no long gap.
//!
//! A key's head lists its open sessions. A row that bridges two joins their lists of buckets, so no totals move.

use super::{
    buckets::{Buckets, Firing},
    config::WindowShape,
};
use crate::{
    base::Result,
    data::{Chunk, NO_WATERMARK, Stamp},
    operator::aggregate::Feed,
    runtime::{Batch, Heads, LateRows, Operator, Output, StateDef, Task, Time, Timer},
    state::{Reader, put_signed, put_unsigned},
};
use async_trait::async_trait;
use smallvec::{SmallVec, smallvec};
use std::{
    collections::{BTreeMap, btree_map::Entry},
    sync::Arc,
};

#[derive(Clone, Debug, PartialEq)]
struct Session {
    /// The times of its first and last rows.
    start: i64,
    last: i64,
    /// That of its timer, which is set again if it finds the session longer.
    timer: Option<i64>,
    buckets: SmallVec<[i64; 2]>,
}

#[derive(Clone, Debug, PartialEq)]
struct OpenSessions {
    /// How many buckets the key has had.
    buckets: i64,
    /// The end of its last session that fired. A row before that is late.
    fired: i64,
    /// By their start. In a backfill there may be very many, and rows come between them.
    sessions: BTreeMap<i64, Session>,
}

#[derive(Clone, Copy)]
struct Rules {
    gap: i64,
    max_length: i64,
}

impl Rules {
    fn end(self, session: &Session) -> i64 {
        (session.last + self.gap).min(session.start.saturating_add(self.max_length))
    }
}

impl OpenSessions {
    const EMPTY: Self = Self { buckets: 0, fired: NO_WATERMARK, sessions: BTreeMap::new() };

    /// The bucket of a row, or `None` if it is late.
    fn add(&mut self, Stamp { time, mark }: Stamp, rules: Rules) -> Option<i64> {
        let before = self.sessions.range(..=time).next_back().map(|(_, session)| session);
        let around = before.filter(|session| time < rules.end(session));
        if time + rules.gap <= mark || time < self.fired || around.is_some_and(|session| rules.end(session) <= mark) {
            return None;
        }
        let start = around.map_or(time, |session| session.start);
        let reaches = |next: &Session| time + rules.gap > next.start && next.last - start < rules.max_length;
        let joined = match self.sessions.range(time + 1..).next() {
            Some((&next_start, next)) if reaches(next) => self.sessions.remove(&next_start),
            _ => None,
        };
        let session = match (self.sessions.entry(start), joined) {
            (Entry::Occupied(entry), joined) => {
                let session = entry.into_mut();
                session.last = session.last.max(time);
                if let Some(next) = joined {
                    session.last = session.last.max(next.last);
                    session.buckets.extend(next.buckets);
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
        session.buckets.last().copied()
    }

    fn encode(&self) -> Vec<u8> {
        let (mut out, mut earlier) = (Vec::new(), 0);
        [self.buckets, self.fired].into_iter().for_each(|number| put_signed(&mut out, number.into()));
        for Session { start, last, timer, buckets } in self.sessions.values() {
            let times = [start - std::mem::replace(&mut earlier, *start), last - start, timer.unwrap_or(*last) - last];
            times.into_iter().for_each(|number| put_signed(&mut out, number.into()));
            put_unsigned(&mut out, buckets.len() as u64);
            buckets.iter().for_each(|bucket| put_unsigned(&mut out, self.buckets.abs_diff(*bucket)));
        }
        out
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        let (mut reader, mut start) = (Reader(bytes), 0_i64);
        let mut head = Self { buckets: reader.time()?, fired: reader.time()?, sessions: BTreeMap::new() };
        while !reader.is_empty() {
            start = start.wrapping_add(reader.time()?);
            let last = start.wrapping_add(reader.time()?);
            let (timer, count): (_, usize) = (Some(last.wrapping_add(reader.time()?)), reader.unsigned()?);
            let buckets =
                (0..count).map(|_| Ok(head.buckets.wrapping_sub(reader.unsigned()?))).collect::<Result<_>>()?;
            head.sessions.insert(start, Session { start, last, timer, buckets });
        }
        Ok(head)
    }
}

/// Where late rows go to a sink, its input has the stream's own columns after the prepared ones.
pub(crate) struct SessionWindow {
    rules: Rules,
    /// A row before this is late, since the end of an earlier run's input closed its key's sessions.
    closed: i64,
    time: Time,
    late: LateRows,
    buckets: Buckets,
}

impl SessionWindow {
    pub fn new(
        def: &Arc<StateDef>,
        (gap, max_length): (i64, Option<i64>),
        time: Time,
        late: LateRows,
        closed: Option<i64>,
        batch: &Batch,
    ) -> Result<Self> {
        let buckets = Buckets::new(def, WindowShape::Session { gap, max_length }, Feed::Rows, batch)?;
        Ok(Self {
            rules: Rules { gap, max_length: max_length.unwrap_or(i64::MAX) },
            closed: closed.unwrap_or(i64::MIN),
            time,
            late,
            buckets,
        })
    }

    fn place(&mut self, heads: &mut [OpenSessions], out: &mut Output<'_>) -> Result<()> {
        for (mut chunk, assigned) in std::mem::take(&mut self.buckets.input) {
            let (stamps, mut slots, mut late) = (self.time.stamps(&chunk, &out.task.batch)?, Vec::new(), Vec::new());
            for (row, group) in assigned.into_iter().enumerate() {
                let stamp = Some(stamps.get(row)).filter(|stamp| stamp.time >= self.closed);
                match stamp.and_then(|stamp| heads[group as usize].add(stamp, self.rules)) {
                    Some(bucket) => slots.push(self.buckets.slots.intern(group, (bucket, bucket))),
                    None => late.push(row as u32),
                }
            }
            if !late.is_empty() {
                let mut keep = vec![true; chunk.len()];
                late.iter().for_each(|&row| keep[row as usize] = false);
                let own: Vec<_> = (self.buckets.def.aggregation.prepared.len()..chunk.columns.len()).collect();
                self.late.handle(&chunk.select(&own), late, out)?;
                chunk = chunk.filter(&keep.into())?;
            }
            self.buckets.input.push((chunk, slots));
        }
        Ok(())
    }

    /// Fires the key's sessions that have ended, and sets the timers of the rest. Gives whether its head is still needed.
    fn settle(&mut self, group: u32, head: &mut OpenSessions, task: &mut Task) -> bool {
        let (Buckets { groups, slots, members, firings, retired, .. }, rules) = (&mut self.buckets, self.rules);
        let (reach, before) = (task.due.reach, firings.len());
        for (_, session) in head.sessions.extract_if(.., |_, session| rules.end(session) <= reach) {
            let (first, end) = (members.len(), rules.end(&session));
            members.extend(session.buckets.iter().map(|&bucket| slots.intern(group, (bucket, bucket))));
            retired.extend_from_slice(&members[first..]);
            let (bounds, stamp) =
                (Some([session.start, end]), (self.time == Time::Event).then_some(Stamp::at(end - 1)));
            firings.push(Firing { group, members: first..members.len(), end: i64::MIN, bounds, stamp });
            head.fired = head.fired.max(end);
        }
        let mut set = |time| task.effects.timers.push(Timer::new(time, groups.key(group as usize)));
        for session in head.sessions.values_mut() {
            let end = rules.end(session);
            if session.timer.is_none_or(|time| time <= reach || time > end) {
                set(*session.timer.insert(end));
            }
        }
        // From a gap after the last session on, a row before its end is late by its own time.
        let remembers = head.fired != NO_WATERMARK && head.fired + rules.gap > reach;
        if remembers && firings.len() > before && head.sessions.is_empty() {
            set(head.fired + rules.gap);
        }
        remembers || !head.sessions.is_empty()
    }
}

#[async_trait]
impl Operator for SessionWindow {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        self.buckets.push(chunk, out)
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        std::mem::take(&mut out.task.due.timers).iter().for_each(|timer| _ = self.buckets.groups.intern(&timer.key));
        let mut cells = Heads::load(self.buckets.head_keys(), &out.task.batch).await?;
        let heads =
            (0..cells.len()).map(|group| cells.value(group).map_or(Ok(OpenSessions::EMPTY), OpenSessions::decode));
        let mut heads = heads.collect::<Result<Vec<_>>>()?;
        self.place(&mut heads, out)?;
        for (group, head) in (0..).zip(&mut heads) {
            let value = self.settle(group, head, out.task).then(|| head.encode());
            let blame = |error| self.buckets.def.blame_key(self.buckets.groups.key(group as usize), error);
            cells.set(group as usize, value.as_deref()).map_err(blame)?;
        }
        cells.store(&out.task.batch).await?;
        self.buckets.fill(|(end, _)| end, out.task).await?;
        self.buckets.firings.sort_by_key(|firing| firing.bounds.map(|[_, end]| end));
        self.buckets.finish(out).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Golden: users' stores hold these.
    #[test]
    fn stored_bytes() {
        let session = Session { start: 5, last: 7, timer: Some(6), buckets: smallvec![0, 2] };
        let head = OpenSessions { buckets: 3, fired: 4, sessions: [(5, session)].into() };
        assert_eq!(head.encode(), [6, 8, 10, 4, 1, 2, 3, 1]);
        assert_eq!(OpenSessions::decode(&head.encode()).unwrap(), head);
    }

    #[test]
    fn fuzz_sessions() {
        crate::base::fuzz(&[&[6, 8, 10, 4, 1, 2, 3, 1]], |head| OpenSessions::decode(head).is_ok());
    }
}
