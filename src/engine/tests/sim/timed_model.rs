//! The steps that go by event time, done naively: over the whole input at once, with no batches, timers or state.
//!
//! The integration tests and the chaos run use it too, so it uses nothing of Tine's. Times are in seconds.

use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Copy, Debug)]
pub struct Event {
    pub k: Option<i64>,
    pub v: i64,
    pub t: i64,
    /// The watermark that it met in its own partition.
    pub mark: i64,
}

/// Marks the rows of one partition, each a key, a value and a time.
pub fn events(rows: impl IntoIterator<Item = (Option<i64>, i64, i64)>, delay: i64) -> Vec<Event> {
    let mut greatest = i64::MIN;
    let mark = |(k, v, t)| {
        let earlier = std::mem::replace(&mut greatest, t);
        greatest = greatest.max(earlier);
        Event { k, v, t, mark: earlier.saturating_sub(delay) }
    };
    rows.into_iter().map(mark).collect()
}

#[derive(Clone, Copy, Debug)]
pub enum Op {
    /// Gives the start, the count, and the sum of `v` or else how many values `v % 7` has.
    Fixed { length: i64, slide: i64, is_distinct: bool },
    /// Gives the start, the end and the count. No row may be behind its mark.
    Session { gap: i64 },
    /// By key and time. No row may be further behind its mark than the `ttl`.
    Dedup { ttl: i64 },
    /// Rows of an even `v` with those of an odd one. Gives both times.
    Join { within: i64, is_left: bool },
    /// Looks each row up in a table of the rows with `v % 3 = 0`, which delete where `t % 5 = 0`. Gives both times.
    /// No row may be behind its mark.
    AsOf { ttl: Option<i64> },
}

/// A row of output: the key and three numbers.
pub type Values = [Option<i64>; 4];

#[derive(Clone, Debug)]
pub struct Out {
    pub values: Values,
    /// The watermark by which it has come out.
    pub due: i64,
    /// Its own event time.
    pub t: i64,
}

fn by_key(events: &[Event]) -> BTreeMap<Option<i64>, Vec<Event>> {
    let mut keys = BTreeMap::<_, Vec<_>>::new();
    events.iter().for_each(|event| keys.entry(event.k).or_default().push(*event));
    keys.values_mut().for_each(|events| events.sort_by_key(|event| event.t));
    keys
}

/// The output, and how many rows are late.
pub fn model(op: Op, events: &[Event]) -> (Vec<Out>, usize) {
    let (mut all, mut late) = (Vec::new(), 0);
    for (k, mut events) in by_key(events) {
        let mut emit = |[a, b, c]: [Option<i64>; 3], due, t| all.push(Out { values: [k, a, b, c], due, t });
        match op {
            Op::Fixed { length, slide, is_distinct } => {
                let mut windows = BTreeMap::<i64, Vec<i64>>::new();
                for Event { v, t, mark, .. } in events {
                    let starts = (t - length + 1..=t).filter(|start| start % slide == 0);
                    late += usize::from(starts.clone().any(|start| start + length <= mark));
                    starts
                        .filter(|start| start + length > mark)
                        .for_each(|start| windows.entry(start).or_default().push(v));
                }
                for (start, values) in windows {
                    let distinct = values.iter().map(|v| v % 7).collect::<BTreeSet<_>>().len() as i64;
                    let last = if is_distinct { distinct } else { values.iter().sum() };
                    emit([start, values.len() as i64, last].map(Some), start + length, start + length - 1);
                }
            }
            Op::Session { gap } => {
                for run in events.chunk_by(|a, b| b.t - a.t < gap) {
                    let end = run[run.len() - 1].t + gap;
                    emit([run[0].t, end, run.len() as i64].map(Some), end, end - 1);
                }
            }
            Op::Dedup { .. } => {
                events
                    .chunk_by(|a, b| a.t == b.t)
                    .for_each(|run| emit([Some(run[0].t), None, None], i64::MIN, run[0].t));
            }
            Op::Join { within, is_left } => {
                late += events.extract_if(.., |event| event.t < event.mark).count();
                let (lefts, rights): (Vec<Event>, Vec<Event>) = events.iter().partition(|event| event.v % 2 == 0);
                for Event { t, .. } in lefts {
                    let near = rights[rights.partition_point(|right| right.t < t - within)..].iter();
                    let near: Vec<_> = near.take_while(|right| k.is_some() && right.t <= t + within).collect();
                    near.iter().for_each(|right| emit([Some(t), Some(right.t), None], i64::MIN, t));
                    if is_left && near.is_empty() {
                        emit([Some(t), None, None], k.map_or(i64::MIN, |_| t + within + 1), t);
                    }
                }
            }
            Op::AsOf { ttl } => {
                let table: BTreeSet<i64> =
                    events.iter().filter(|event| event.v % 3 == 0).map(|event| event.t).collect();
                for Event { t, .. } in events {
                    let holds = |since: &&i64| *since % 5 != 0 && ttl.is_none_or(|ttl| t - *since < ttl);
                    emit([Some(t), table.range(..=t).next_back().filter(holds).copied(), None], t + 1, t);
                }
            }
        }
    }
    (all, late)
}

/// Counts an op's rows in tumbling windows, as a further step does. Gives the start and the count.
pub fn chained(op: Op, rows: &[Out], length: i64) -> Vec<Out> {
    let (holds, mut counts) = (if let Op::Join { within, .. } = op { within } else { 0 }, BTreeMap::new());
    rows.iter().for_each(|row| *counts.entry(row.t - row.t.rem_euclid(length)).or_default() += 1);
    let out =
        |(start, count)| Out { values: [None, Some(start), Some(count), None], due: start + length + holds, t: 0 };
    counts.into_iter().map(out).collect()
}

/// Each key's count and last time, for an aggregate with a `ttl`.
pub type Living = BTreeMap<Option<i64>, (i64, i64)>;

/// Adds a batch, after which the watermark is `now`. Gives each total that it emits.
pub fn live(living: &mut Living, batch: &[Event], now: i64, ttl: i64) -> Vec<Values> {
    let mut emitted = Vec::new();
    for (k, events) in by_key(batch) {
        let (mut count, mut last) = living.get(&k).copied().unwrap_or((0, events[0].t));
        for (index, Event { t, .. }) in events.into_iter().enumerate() {
            if t - last >= ttl && last + ttl <= now {
                emitted.extend((index > 0).then_some([k, Some(count), None, None]));
                count = 0;
            }
            (count, last) = (count + 1, last.max(t));
        }
        emitted.push([k, Some(count), None, None]);
        living.insert(k, (count, last));
    }
    emitted
}
