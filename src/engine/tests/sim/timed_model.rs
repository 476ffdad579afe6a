//! The steps that go by event time, done naively: over the whole input at once, with no batches, timers or state.
//!
//! The integration tests and the chaos run use it too, so it uses nothing of Tine's. Times are in seconds.

use std::collections::{BTreeMap, BTreeSet};

/// A row of input: a key, a value and a time.
#[derive(Clone, Copy, Debug)]
pub struct Event {
    pub k: Option<i64>,
    pub v: i64,
    pub t: i64,
    /// The watermark that the row met in its own partition.
    pub mark: i64,
}

/// Marks the rows of one partition, each a key, a value and a time.
pub fn events(rows: impl IntoIterator<Item = (Option<i64>, i64, i64)>, delay: i64) -> Vec<Event> {
    let mut greatest = i64::MIN;
    let mut events = Vec::new();
    for (k, v, t) in rows {
        events.push(Event { k, v, t, mark: greatest.saturating_sub(delay) });
        greatest = greatest.max(t);
    }
    events
}

/// A step that goes by event time.
#[derive(Clone, Copy, Debug)]
pub enum Op {
    /// Gives the start, the count, and the sum of `v` or else how many values `v % 7` has.
    Fixed { length: i64, slide: i64, is_distinct: bool },
    /// Gives the start, the end and the count. No row may be behind its mark.
    Session { gap: i64 },
    /// By key and time. No row may be further behind its mark than the `ttl`.
    Dedup { ttl: i64 },
    /// Rows of an even `v` with those of an odd one. Gives both times. `keeps` says of each side whether it needs no match.
    Join { within: i64, keeps: [bool; 2] },
    /// Looks each row up in a table of the rows with `v % 3 = 0`, which delete where `t % 5 = 0`. Gives both times.
    /// No row may be behind its mark.
    AsOf { ttl: Option<i64> },
    /// Gives each row's time, how many rows are at most `span` before it, and the sum of `v` so far. Only a view has it.
    Over { span: i64 },
}

/// A row of output: the key and three numbers.
pub type Values = [Option<i64>; 4];

/// A row that a step gives, and when.
#[derive(Clone, Debug)]
pub struct Out {
    pub values: Values,
    /// The watermark by which the row has come out.
    pub due: i64,
    /// The row's own event time.
    pub t: i64,
}

/// The `due` of a row that waits for no watermark.
const AT_ONCE: i64 = i64::MIN;

/// Each key's events, in the order of their times.
fn by_key(events: &[Event]) -> BTreeMap<Option<i64>, Vec<Event>> {
    let mut keys = BTreeMap::<_, Vec<_>>::new();
    for event in events {
        keys.entry(event.k).or_default().push(*event);
    }
    for events in keys.values_mut() {
        events.sort_by_key(|event| event.t);
    }
    keys
}

/// The output, and how many rows are late.
pub fn model(op: Op, events: &[Event]) -> (Vec<Out>, usize) {
    let mut results = Results { rows: Vec::new(), late: 0 };
    for (k, events) in by_key(events) {
        match op {
            Op::Fixed { length, slide, is_distinct } => results.fixed_windows(k, &events, length, slide, is_distinct),
            Op::Session { gap } => results.sessions(k, &events, gap),
            Op::Dedup { .. } => results.dedup(k, &events),
            Op::Join { within, keeps } => results.join(k, &events, within, keeps),
            Op::AsOf { ttl } => results.as_of(k, &events, ttl),
            Op::Over { span } => results.over(k, &events, span),
        }
    }
    (results.rows, results.late)
}

/// The same for a view, which leaves a late row out of all its windows.
pub fn model_of_view(op: Op, events: &[Event]) -> (Vec<Out>, usize) {
    let in_time: Vec<Event> = events.iter().filter(|event| model(op, &[**event]).1 == 0).copied().collect();
    (model(op, &in_time).0, events.len() - in_time.len())
}

/// What the keys so far have given. Each method adds one key, from its events in the order of their times.
struct Results {
    rows: Vec<Out>,
    late: usize,
}

impl Results {
    fn fixed_windows(&mut self, k: Option<i64>, events: &[Event], length: i64, slide: i64, is_distinct: bool) {
        let mut windows = BTreeMap::<i64, Vec<i64>>::new();
        for event in events {
            let mut is_late = false;
            for start in (event.t - length + 1..=event.t).filter(|start| start % slide == 0) {
                if start + length <= event.mark {
                    is_late = true;
                } else {
                    windows.entry(start).or_default().push(event.v);
                }
            }
            if is_late {
                self.late += 1;
            }
        }
        for (start, values) in windows {
            let distinct = values.iter().map(|v| v % 7).collect::<BTreeSet<_>>().len() as i64;
            let last = if is_distinct { distinct } else { values.iter().sum() };
            let end = start + length;
            self.rows.push(Out {
                values: [k, Some(start), Some(values.len() as i64), Some(last)],
                due: end,
                t: end - 1,
            });
        }
    }

    fn sessions(&mut self, k: Option<i64>, events: &[Event], gap: i64) {
        for run in events.chunk_by(|a, b| b.t - a.t < gap) {
            let end = run[run.len() - 1].t + gap;
            self.rows.push(Out {
                values: [k, Some(run[0].t), Some(end), Some(run.len() as i64)],
                due: end,
                t: end - 1,
            });
        }
    }

    fn dedup(&mut self, k: Option<i64>, events: &[Event]) {
        for run in events.chunk_by(|a, b| a.t == b.t) {
            let t = run[0].t;
            self.rows.push(Out { values: [k, Some(t), None, None], due: AT_ONCE, t });
        }
    }

    fn join(&mut self, k: Option<i64>, events: &[Event], within: i64, keeps: [bool; 2]) {
        let mut sides = [Vec::new(), Vec::new()];
        for event in events {
            if event.t < event.mark {
                self.late += 1;
            } else {
                sides[event.v as usize % 2].push(event.t);
            }
        }
        for (side, times) in sides.iter().enumerate() {
            // A null key matches nothing, so its rows need not wait to learn that.
            let others = if k.is_some() { &sides[1 - side][..] } else { &[] };
            for &t in times {
                let near = others.partition_point(|&other| other < t - within)
                    ..others.partition_point(|&other| other <= t + within);
                if keeps[side] && near.is_empty() {
                    let mut values = [k, None, None, None];
                    values[1 + side] = Some(t);
                    self.rows.push(Out { values, due: if k.is_some() { t + within + 1 } else { AT_ONCE }, t });
                } else if side == 0 {
                    for &right in &others[near] {
                        let own_time = if keeps == [false, true] { right } else { t };
                        self.rows.push(Out { values: [k, Some(t), Some(right), None], due: AT_ONCE, t: own_time });
                    }
                }
            }
        }
    }

    fn over(&mut self, k: Option<i64>, events: &[Event], span: i64) {
        let (in_time, late): (Vec<Event>, Vec<Event>) = events.iter().partition(|event| event.t >= event.mark);
        self.late += late.len();
        for &Event { t, .. } in &in_time {
            let so_far = in_time.iter().filter(|event| event.t <= t);
            let recent = so_far.clone().filter(|event| event.t >= t - span).count() as i64;
            let sum = so_far.map(|event| event.v).sum();
            self.rows.push(Out { values: [k, Some(t), Some(recent), Some(sum)], due: t + 1, t });
        }
    }

    fn as_of(&mut self, k: Option<i64>, events: &[Event], ttl: Option<i64>) {
        let table: BTreeSet<i64> = events.iter().filter(|event| event.v % 3 == 0).map(|event| event.t).collect();
        for &Event { t, .. } in events {
            let holds = |since: &i64| since % 5 != 0 && ttl.is_none_or(|ttl| t - since < ttl);
            let found = table.range(..=t).next_back().copied().filter(holds);
            self.rows.push(Out { values: [k, Some(t), found, None], due: t + 1, t });
        }
    }
}

/// Counts an op's rows in tumbling windows, as a further step does. Gives the start and the count.
pub fn chained(op: Op, rows: &[Out], length: i64) -> Vec<Out> {
    // A join holds the watermark back by its reach.
    let held_back = if let Op::Join { within, .. } = op { within } else { 0 };
    let mut counts = BTreeMap::new();
    for row in rows {
        *counts.entry(row.t - row.t.rem_euclid(length)).or_default() += 1;
    }
    let out =
        |(start, count)| Out { values: [None, Some(start), Some(count), None], due: start + length + held_back, t: 0 };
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
            let has_expired = t - last >= ttl && last + ttl <= now;
            if has_expired {
                // An earlier batch has emitted the total, unless this one added to it.
                if index > 0 {
                    emitted.push([k, Some(count), None, None]);
                }
                count = 0;
            }
            count += 1;
            last = last.max(t);
        }
        emitted.push([k, Some(count), None, None]);
        living.insert(k, (count, last));
    }
    emitted
}
