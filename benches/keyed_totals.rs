//! Payments added up by merchant: across batches, and in a window.

use crate::{backlog::Backlog, setting};
use std::collections::BTreeMap;

const TOPOLOGY: &str = "
name: ${JOB}
spouts:
  payments:
    kafka: {topics: [${INPUT}]}
    fields:
      merchant: string
      amount: decimal(18,2)
      ts: timestamp
streams:
  totals:
    from: payments
    steps:
      - filter: amount > 0
      - group_by: [merchant]
      - persistent_aggregate:
          state: totals
          fields: {count: count(*), total: sum(amount)}
    to:
      kafka: {topic: ${JOB}-out, key: [merchant]}
";

/// JSON records of about 115 bytes and six fields, and the last output record that each merchant must have.
fn payments(records: u64) -> (Backlog, BTreeMap<Vec<u8>, Vec<u8>>) {
    let (keys, mut random) = (setting("KEYS", 10_000), fastrand::Rng::with_seed(1));
    let (mut totals, money) = (vec![(0, 0); keys as usize], |cents: u64| format!("{}.{:02}", cents / 100, cents % 100));
    let backlog = Backlog::produce(records, |id| {
        let (key, cents, user, second) = (random.u64(..keys), random.u64(1..50_000), random.u32(..1_000_000), id % 60);
        let total = &mut totals[key as usize];
        *total = (total.0 + 1, total.1 + cents);
        format!(
            r#"{{"id":"p{id:09}","merchant":"m{key:05}","amount":{},"ts":"2025-03-01T10:00:{second:02}Z","user":{user},"country":"DE"}}"#,
            money(cents)
        )
    });
    let answers = totals.iter().enumerate().filter(|(_, (count, _))| *count > 0).map(|(key, &(count, cents))| {
        let row = format!(r#"{{"merchant":"m{key:05}","count":{count},"total":{}}}"#, money(cents));
        (format!("m{key:05}").into_bytes(), row.into_bytes())
    });
    (backlog, answers.collect())
}

pub fn compare() {
    let (records, longer) = (setting("RECORDS", 10_000_000), setting("LONGER", 10));
    let peak = |records| {
        let (backlog, answers) = payments(records);
        backlog.compare(TOPOLOGY, &answers).peak_mib
    };
    let short = peak(records);
    if longer > 1 {
        println!("The longer backlog takes {:+.1}% memory", 100.0 * (peak(records * longer) / short - 1.0));
    }
}

pub fn count_window_cells() {
    let topology = TOPOLOGY.replace("persistent_aggregate:", "window:\n          tumbling: 365d");
    for records in [setting("RECORDS", 10_000_000) / 10, setting("RECORDS", 10_000_000)] {
        let (_, job) = payments(records).0.run_tine(&topology);
        // One record of the ledger is its checkpoint.
        println!("{records:>12} rows in open windows take {} cells", job.last_records("tine-ledger").len() - 1);
    }
}
