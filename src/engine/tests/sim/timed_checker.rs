//! Holds what the steps that go by event time emit to the naive model, batch by batch.

use super::{
    Verdict,
    checker::{offsets, same},
    input::{Input, PARTITIONS},
    timed::{Timed, values},
    timed_model::{Event, Living, Values, chained, events, live, model},
};
use crate::engine::tests::log::Commit;

pub struct TimedChecker {
    timed: Timed,
    emitted: Vec<Values>,
    late: usize,
    living: Living,
    /// Whether all has come out that the last batch's watermark asks for.
    pub is_complete: bool,
}

impl TimedChecker {
    pub fn new(timed: Timed) -> Self {
        Self { timed, emitted: Vec::new(), late: 0, living: Living::new(), is_complete: true }
    }

    pub fn check(&mut self, before: &Commit, commit: &Commit, input: &Input) -> Verdict {
        let (Timed { op, delay, chain, ttl }, txid) = (self.timed, commit.checkpoint.txid);
        let (from, until) = (offsets(&before.checkpoint), offsets(&commit.checkpoint));
        let read = |partition, until| events(input.timed_rows(partition, 0..until).map(|((k, v), t)| (k, v, t)), delay);
        let all: Vec<Vec<Event>> = (0..PARTITIONS).map(|partition| read(partition, until[partition])).collect();
        let greatest = all.iter().map(|events| events.iter().map(|event| event.t - delay).max());
        let watermark = greatest.min().flatten();
        let stored = commit.checkpoint.watermarks["input"].watermark;
        same(format_args!("the watermark of batch {txid}"), stored, watermark.map(|seconds| seconds * 1_000_000))?;
        let (now, of) = (watermark.unwrap_or(i64::MIN), |wanted: &'static str| {
            commit.records.iter().filter(move |(topic, _)| **topic == *wanted).map(|(_, row)| row)
        });

        let (mut expected, late) = model(op, &all.concat());
        expected = chain.map(|length| chained(op, &expected, length)).unwrap_or(expected);
        self.late += of("late").count();
        same(format_args!("the late rows up to batch {txid}"), self.late, late)?;
        self.emitted.extend(of("timed").map(|row| values(row)));
        expected.retain(|row| row.due <= now);
        for row in &self.emitted {
            let index = expected.iter().position(|each| each.values == *row);
            expected
                .swap_remove(index.ok_or_else(|| format!("by batch {txid}, {row:?} came out early, twice or wrong"))?);
        }
        self.is_complete = expected.is_empty();

        let Some(ttl) = ttl else { return Ok(()) };
        let fresh = (0..PARTITIONS).flat_map(|partition| &all[partition][read(partition, from[partition]).len()..]);
        let [mut found, mut expected] = [
            of("living").map(|row| values(row)).collect(),
            live(&mut self.living, &fresh.copied().collect::<Vec<_>>(), now, ttl),
        ];
        found.sort_unstable();
        expected.sort_unstable();
        same(format_args!("the counts with a ttl in batch {txid}"), found, expected)
    }
}
