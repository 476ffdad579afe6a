//! Rates for the page. A batch's rows are spread over the time in which they came, so a steady flow shows as steady
//! however seldom batches commit.

use crate::runtime::Counter;
use serde::Serialize;
use std::{collections::BTreeMap, ops::Range, sync::Arc, time::Duration};

/// How many seconds are kept.
const SECONDS: i64 = 300;
/// A rate is the mean of so many seconds.
const WINDOW: i64 = 5;

type Counts<N> = BTreeMap<(Counter, Arc<str>), N>;

/// When one shard's batches commit.
pub(super) struct Pace {
    interval_ms: i64,
    /// The time that the last batch stands for, in milliseconds since the Unix epoch.
    last: Range<i64>,
}

impl Pace {
    pub fn new(interval: Duration) -> Self {
        Self { interval_ms: interval.as_millis() as i64, last: 0..0 }
    }

    /// Notes a commit, and gives the time that its batch stands for: that since the last, or less after a lull.
    pub fn note_commit(&mut self, now_ms: i64, took: Duration) -> Range<i64> {
        let began = now_ms - took.as_millis() as i64 - self.interval_ms / 4;
        self.last = began.max(self.last.end).min(now_ms - 1)..now_ms;
        self.last.clone()
    }

    /// Up to when all rows are counted. Later ones may be in a batch that is still to commit.
    pub fn counted_until(&self, now_ms: i64) -> i64 {
        let usual_gap = self.interval_ms.max(self.last.end - self.last.start);
        self.last.end.max(now_ms - usual_gap * 5 / 4 - 1000)
    }
}

/// The counts of each second since the Unix epoch that has any.
#[derive(Default)]
pub(super) struct Flow(BTreeMap<i64, Counts<f64>>);

#[derive(Serialize)]
pub(crate) struct Rates {
    /// The second that these figures end before.
    counted_until: i64,
    /// Rows a second: by what is counted, and then by spout, stream, step or sink.
    rates: BTreeMap<Counter, BTreeMap<String, f64>>,
    /// The records that came in, by second.
    records_in: BTreeMap<i64, f64>,
}

impl Flow {
    pub fn add(&mut self, time_ms: &Range<i64>, counts: &Counts<u64>) {
        let last = (time_ms.end - 1) / 1000;
        for second in (time_ms.start / 1000).max(last - SECONDS)..=last {
            let overlap = time_ms.end.min((second + 1) * 1000) - time_ms.start.max(second * 1000);
            let share = overlap as f64 / (time_ms.end - time_ms.start) as f64;
            let of_second = self.0.entry(second).or_default();
            for (key, &count) in counts.iter().filter(|(_, count)| **count > 0) {
                *of_second.entry(key.clone()).or_default() += count as f64 * share;
            }
        }
        while self.0.len() > SECONDS as usize {
            self.0.pop_first();
        }
    }

    pub fn rates(&self, counted_until_ms: i64) -> Rates {
        let end = counted_until_ms / 1000;
        let mut rates = BTreeMap::<Counter, BTreeMap<String, f64>>::new();
        for ((counter, label), count) in self.0.range(end - WINDOW..end).flat_map(|(_, counts)| counts) {
            *rates.entry(*counter).or_default().entry(label.to_string()).or_default() += count / WINDOW as f64;
        }
        let records_in = |counts: &Counts<f64>| {
            counts.iter().filter(|((counter, _), _)| *counter == Counter::RecordsIn).map(|(_, count)| count).sum()
        };
        let records_in = self.0.range(..end).map(|(&second, counts)| (second, records_in(counts))).collect();
        Rates { counted_until: end, rates, records_in }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_steady_flow_in_rare_batches_has_a_steady_rate_until_it_ends() {
        let interval = Duration::from_secs(10);
        let mut pace = Pace::new(interval);
        let mut flow = Flow::default();
        let counts = Counts::from([((Counter::RecordsIn, "in".into()), 1000)]);
        let mut rates = Vec::new();
        for now_ms in (1_000_300..1_070_300).step_by(1000) {
            if now_ms % 10_000 == 300 && now_ms < 1_050_000 {
                flow.add(&pace.note_commit(now_ms, interval), &counts);
            }
            let all = flow.rates(pace.counted_until(now_ms)).rates;
            rates.push(all.get(&Counter::RecordsIn).map_or(0.0, |rates| rates["in"].round()));
        }
        assert_eq!(rates[10..50], [100.0; 40]);
        assert_eq!(rates[60..], [0.0; 10]);
    }
}
