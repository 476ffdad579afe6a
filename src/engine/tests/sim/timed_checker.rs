//! Holds what the steps that go by event time emit to the naive model, batch by batch.

use super::{
    check::{CheckResult, same},
    input::{Input, PARTITIONS, offsets},
    timed::{Timed, values},
    timed_model::{Event, Living, Values, events, live},
};
use crate::engine::tests::log::Commit;

pub struct TimedChecker {
    timed: Timed,
    /// All rows that have come out so far, and how many were late.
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

    /// Checks the batch `commit`, which follows `before`.
    pub fn check(&mut self, before: &Commit, commit: &Commit, input: &Input) -> CheckResult {
        let from = offsets(&before.checkpoint);
        let until = offsets(&commit.checkpoint);
        let delay = self.timed.delay;
        let read = |partition, until| events(input.timed_rows(partition, 0..until).map(|((k, v), t)| (k, v, t)), delay);
        let all: Vec<Vec<Event>> = (0..PARTITIONS).map(|partition| read(partition, until[partition])).collect();

        let greatest = all.iter().map(|events| events.iter().map(|event| event.t - delay).max());
        let watermark = greatest.min().flatten();
        let stored = commit.checkpoint.watermarks["input"].watermark;
        let txid = commit.checkpoint.txid;
        same(format_args!("the watermark of batch {txid}"), stored, watermark.map(|seconds| seconds * 1_000_000))?;
        let watermark = watermark.unwrap_or(i64::MIN);
        self.check_output(commit, &all.concat(), watermark)?;

        let Some(ttl) = self.timed.ttl else { return Ok(()) };
        let mut batch = Vec::new();
        for (partition, events) in all.iter().enumerate() {
            let earlier = read(partition, from[partition]).len();
            batch.extend(&events[earlier..]);
        }
        let mut found: Vec<Values> = commit.payloads("living").map(values).collect();
        let mut expected = live(&mut self.living, &batch, watermark, ttl);
        found.sort_unstable();
        expected.sort_unstable();
        same(format_args!("the counts with a ttl in batch {txid}"), found, expected)
    }

    /// Each row that has come out must be one that the model gives for all `events` so far, and must be due.
    fn check_output(&mut self, commit: &Commit, events: &[Event], watermark: i64) -> CheckResult {
        let txid = commit.checkpoint.txid;
        let (mut expected, late) = self.timed.expected(events);
        self.late += commit.payloads("late").count();
        same(format_args!("the late rows up to batch {txid}"), self.late, late)?;
        self.emitted.extend(commit.payloads("timed").map(values));
        expected.retain(|row| row.due <= watermark);
        for row in &self.emitted {
            let Some(index) = expected.iter().position(|each| each.values == *row) else {
                return Err(format!("by batch {txid}, {row:?} came out early, twice or wrong"));
            };
            expected.swap_remove(index);
        }
        self.is_complete = expected.is_empty();
        Ok(())
    }
}
