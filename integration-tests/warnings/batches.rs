//! Results that depend on where batches end.

use super::Job;
use crate::support::{Project, values_only};

const PAYMENTS: (&str, &str) = ("payments", "fields: {account: string, amount: int, ts: timestamp}, event_time: ts");

const BALANCES: &str = "streams:
  balances:
    from: payments
    steps:
      - group_by: [account]
      - persistent_aggregate: {state: balances, fields: {balance: sum(amount)}}";

const TWO_SENDS: [&str; 2] = [
    "send: {payments: [{account: a, amount: 9, ts: 2025-03-01T10:00:00Z}, {account: b, amount: -5, ts: 2025-03-01T10:01:00Z}]}",
    "send: {payments: [{account: b, amount: 2, ts: 2025-03-01T10:02:00Z}, {account: b, amount: 1, ts: 2025-03-01T10:03:00Z}]}",
];

/// The balances, and then one more step into a sink.
fn after_balances(step: &str) -> Job {
    Job::new(&[PAYMENTS], &format!("{BALANCES}\n      - {step}\n    to: stdout"))
}

/// The balances, and the query `q` that scans them and then has one more step.
fn query_of_balances(step: &str) -> Job {
    Job::new(&[PAYMENTS], &format!("{BALANCES}\nqueries:\n  q: {{steps: [state_scan: {{state: balances}}, {step}]}}"))
}

#[test]
fn the_top_of_running_totals() {
    let top = "first_n: {n: 1, order: balance DESC}";
    after_balances(top).warns_of(&["per-batch balances.3.first_n"]);
    let expected = "expect_query: {name: q, rows: [{account: a, balance: 9}]}";
    query_of_balances(top).is_right(&[TWO_SENDS[0], TWO_SENDS[1], expected]);
}

#[test]
fn a_filter_on_running_totals() {
    let overdrawn = "filter: balance < 0";
    after_balances(overdrawn).warns_of(&["per-batch balances.3.filter"]);
    let expected = "expect_query: {name: q, rows: [{account: b, balance: -2}]}";
    query_of_balances(overdrawn).is_right(&[TWO_SENDS[0], TWO_SENDS[1], expected]);

    // Each batch has the same keys, wherever it ends.
    after_balances("filter: account <> 'test'").warns_of(&[]);
    after_balances("map: {name: account, balance: balance}\n      - filter: name <> 'test'").warns_of(&[]);
}

#[test]
fn other_steps_that_need_every_running_total() {
    after_balances("dedup: {state: seen, key: [account, balance]}").warns_of(&["per-batch balances.3.dedup"]);
    let history = "partition_persist: {state: past, key: [account], history: 1d}";
    after_balances(history).warns_of(&["per-batch balances.3.partition_persist"]);

    let job = after_balances("persistent_aggregate: {state: worst, fields: {balance: min(balance)}}");
    job.warns_of(&["per-batch balances.3.persistent_aggregate"]);
    job.edit("streams:", "batch: {max_records: 1}\nstreams:");
    job.edit("    steps", "    allow: [per-batch]\n    steps");
    let dip = "send: {payments: [{amount: -5, ts: 2025-03-01T10:00:00Z}, {amount: 9, ts: 2025-03-01T10:01:00Z}]}";
    job.is_right(&[dip, "expect_state: {worst: [{balance: -5}]}"]);
}

#[test]
fn a_lookup_of_a_state_that_the_same_rows_write() {
    let rows = "\n  rows: {from: payments, steps: [state_query: {state: balances, key: [account]}], to: stdout}";
    Job::new(&[PAYMENTS], &format!("{BALANCES}{rows}")).warns_of(&["per-batch rows.1.state_query"]);
}

#[test]
fn a_last_row_after_a_split_and_a_merge() {
    let job = Job::new(
        &[PAYMENTS],
        "streams:
  credits: {from: payments, steps: [filter: amount > 0]}
  debits: {from: payments, steps: [filter: amount <= 0]}
  last:
    from: [credits, debits]
    steps:
      - persistent_aggregate: {state: last, fields: {amount: last_value(amount)}}",
    );
    job.warns_of(&["per-batch last.1.persistent_aggregate"]);

    // One batch is enough for that, so files get the warning too.
    job.edit("kafka: {topics: [payments]}", "file: {path: in}");
    job.warns_of(&["per-batch last.1.persistent_aggregate"]);

    job.edit("last_value(amount)", "last_value(amount ORDER BY ts)");
    job.is_right(&[TWO_SENDS[0], TWO_SENDS[1], "expect_state: {last: [{amount: 1}]}"]);
}

#[test]
fn each_step_of_one_batch_is_warned_of_where_its_rows_are_kept() {
    let steps = [
        ("aggregate", "{n: count(*)}"),
        ("partition_aggregate", "{n: count(*)}"),
        ("first_n", "{n: 10}"),
        ("min_by", "amount"),
        ("max_by", "amount"),
        ("min", "amount"),
        ("max", "amount"),
    ];
    for (step, arguments) in steps {
        let job =
            Job::new(&[PAYMENTS], &format!("streams:\n  s:\n    from: payments\n    steps: [{step}: {arguments}]"));
        job.warns_of(&[]);
        job.edit("    steps", "    to: stdout\n    steps");
        job.warns_of(&[&format!("per-batch s.1.{step}")]);
        job.edit("    steps", "    allow: [per-batch]\n    steps");
        job.warns_of(&[]);
    }
}

#[test]
fn a_join_of_two_topics() {
    let job = Job::new(
        &[("orders", "fields: {account: string, at: timestamp}, event_time: at"), PAYMENTS],
        "streams:
  paid:
    from: orders
    steps:
      - join: {with: payments, key: [account]}
      - persistent_aggregate: {state: paid, fields: {total: sum(amount)}}",
    );
    job.warns_of(&["per-batch paid.1.join"]);

    job.edit("key: [account]", "key: [account], within: 1h, state: open");
    let order = "send: {orders: [{account: a, at: 2025-03-01T09:59:00Z}]}";
    job.is_right(&[order, TWO_SENDS[0], "expect_state: {paid: [{total: 9}]}"]);
}

#[test]
fn the_previous_payment_from_a_table_that_is_written_downstream() {
    let job = Job::new(
        &[PAYMENTS],
        "streams:
  paired:
    from: payments
    steps:
      - state_query: {state: last, key: [account], fields: {previous: amount}}
  last:
    from: paired
    steps:
      - project: [account, amount]
      - partition_persist: {state: last, key: [account]}",
    );
    job.warns_of(&["per-batch paired.1.state_query"]);

    job.edit("from: paired", "from: payments");
    job.edit("key: [account]}", "key: [account], history: 30d}");
    job.edit(
        "- state_query: {",
        "- each: {before: ts - INTERVAL '1 microsecond'}\n      - state_query: {as_of: before, ",
    );
    let expected = "expect_rows: {paired: [{amount: 9, previous: null}, {amount: -5, previous: null}, \
                    {amount: 2, previous: -5}, {amount: 1, previous: 2}]}";
    job.is_right(&[TWO_SENDS[0], TWO_SENDS[1], expected]);
}

#[test]
fn a_case_is_also_run_in_other_batches() {
    let job = after_balances("filter: balance < -2");
    job.edit("streams:", "streams:\n  other: {from: payments, allow: [per-batch], steps: [aggregate: {n: count(*)}]}");
    job.write_case(&[TWO_SENDS[0], TWO_SENDS[1], "expect_state: {balances: [{balance: 9}, {balance: -2}]}"]);
    let difference =
        "case: its result depends on where batches end: run a record at a time, the output of `balances` has";

    let lenient = job.0.tine("test");
    assert!(lenient.stderr.contains(&format!("warning[per-batch]: job.test.yaml: {difference}")), "{}", lenient.stderr);
    assert!(lenient.succeeds().ends_with("1 passed\n"));

    let strict = job.0.tine("test --strict");
    strict.fails(1, &["1 failed"]);
    assert!(strict.stdout.contains(difference), "{}", strict.stdout);
}

#[test]
fn a_case_is_also_run_a_record_at_a_time() {
    let job = Job::new(&[PAYMENTS], "streams:\n  s: {from: payments, steps: [aggregate: {n: count(*)}]}");
    job.write_case(&[TWO_SENDS[0], "expect_rows: {s: [{n: 2}]}"]);
    let outcome = job.0.tine("test --strict");
    assert!(
        outcome.stdout.contains("run a record at a time, the output of `s` has `{n: 1}` and not `{n: 2}`"),
        "{}",
        outcome.stdout
    );

    job.edit("from: payments", "from: payments, allow: [per-batch]");
    job.0.tine("test --strict").succeeds();
}

#[test]
fn a_job_over_files_is_warned_of_once_they_take_a_second_batch() {
    let project = Project::new(
        "name: job
batch: {max_records: 2}
spouts: {numbers: {file: {path: in}, fields: {n: int}}}
streams: {sums: {from: numbers, steps: [aggregate: {n: sum(n)}], to: stdout}}",
    );
    assert_eq!(project.tine("validate --strict job.yaml").stderr, "");
    project.write("in", "{\"n\": 1}\n{\"n\": 2}\n");
    let one_batch = project.tine("run job.yaml --data-dir one");
    assert!(!one_batch.stderr.contains("per-batch"), "{}", one_batch.stderr);

    project.write("in", "{\"n\": 1}\n{\"n\": 2}\n{\"n\": 4}\n");
    let two_batches = project.tine("run job.yaml --data-dir two");
    assert_eq!(two_batches.stderr.matches("warning[per-batch]").count(), 1, "{}", two_batches.stderr);
    assert_eq!(values_only(&two_batches.succeeds()), "3 4");
}

#[test]
fn the_end_of_a_small_file_is_a_batch_of_its_own() {
    let project = Project::new(
        "name: job
spouts: {sales: {file: {path: in}, fields: {ts: timestamp}, event_time: ts}}
streams:
  best_day:
    from: sales
    steps:
      - window: {state: days, tumbling: 1d, fields: {n: count(*)}}
      - first_n: {n: 1, order: n DESC}
    to: stdout",
    );
    project.write("in", "{\"ts\": \"2025-03-01T10:00:00Z\"}\n{\"ts\": \"2025-03-03T10:00:00Z\"}\n");
    let outcome = project.tine("run job.yaml");
    assert!(outcome.stderr.contains("warning[per-batch]"), "{}", outcome.stderr);
}

#[test]
fn rows_keep_their_order_through_a_dedup_by_another_key() {
    let project = Project::new(
        "name: job
parallelism: 8
spouts: {updates: {file: {path: in}, fields: {id: int, account: int}}}
streams:
  table:
    from: updates
    steps:
      - dedup: {state: seen, key: [id]}
      - partition_persist: {state: table, key: [account]}",
    );
    let warning = project.tine("validate job.yaml").stderr;
    assert!(warning.starts_with("warning[row-order]") && warning.contains("leave `parallelism` unset"), "{warning}");

    project.edit("parallelism: 8\n", "");
    let plan = project.tine("validate --strict --plan job.yaml").succeeds();
    assert!(plan.contains("(1 partition): table.1.dedup"), "{plan}");
    project.write("in", (0..100).map(|id| format!("{{\"id\": {id}, \"account\": {}}}\n", id % 5)).collect::<String>());
    project.tine("run job.yaml").succeeds();
    assert_eq!(values_only(&project.tine("state dump job.yaml table").succeeds()), "0,95 1,96 2,97 3,98 4,99");
}
