//! An audit passes a job that is right, finds what is wrong, and refuses to go by a part of the input.

use super::{shop, sum_of_three};
use crate::support::{Payments, Project, kafka, ledger::forge_next_block};
use nix::sys::signal::Signal;

#[test]
fn each_kind_of_state_is_compared_or_named_with_its_reason() {
    let project = shop(
        "streams:
  unique: {from: sales, steps: [dedup: {state: seen, key: [id], ttl: 1m}]}
  totals: {from: unique, steps: [group_by: [shop], persistent_aggregate: {state: totals, fields: {total: sum(cents), mean: avg(cents::float)}}]}
  windows: {from: unique, steps: [group_by: [shop], window: {state: windows, tumbling: 1m, fields: {n: count(*)}}]}
  pairs: {from: unique, steps: [project: [shop, id], join: {with: windows, key: [shop], within: 1m, state: pairs}]}
  recent: {from: sales, steps: [dedup: {state: recent, key: [id], ttl: 1h, time: processing}]}
views:
  kinds: {sql: 'SELECT kind, sum(cents) AS total FROM unique JOIN items USING (item) GROUP BY kind'}
",
    );
    project.tine("audit job.yaml").fails(2, &["Run it first"]);
    project.tine("run job.yaml").succeeds();
    let report = project.tine("audit job.yaml").succeeds();
    for line in [
        "spout sales: 229 records read, 0 bad, 0 late, 0 tombstones\n",
        "state items: 10 rows, as the input gives\n",
        "state totals: 4 rows, as the input gives\n",
        "state kinds: 2 rows, as the input gives\n",
        "state recent: can't be audited, because it goes by the clock",
    ] {
        assert!(report.contains(line), "{report}");
    }
    assert_eq!(report.matches("as the input gives").count(), 6, "{report}");

    project.edit("sum(cents), mean", "sum(cents + 1), mean");
    project.tine("audit job.yaml").fails(2, &["last ran another topology", "`totals`", "tine diff"]);
}

/// A key, its rate, and the second from which that holds.
type Rate = (u8, u8, u32);

/// A table of rates with their history, on a topic of two partitions. A rate of 0 deletes its key.
fn rates() -> (Project, impl Fn(i32, &[Rate])) {
    let name = kafka::unique_topic("rates", 2);
    let project = Project::on_kafka(
        &name,
        "spouts:
  a: {kafka: {topics: ['${JOB}']}, fields: {k: int, rate: int, ts: {type: timestamp, unit: s}}, event_time: {field: ts, delay: 1h}}
streams:
  s: {from: a, steps: [partition_persist: {state: rates, key: [k], delete_when: rate = 0, history: 1d}]}",
    );
    let send = move |partition, records: &[Rate]| {
        let records = records.iter().map(|(k, rate, ts)| format!(r#"{{"k":{k},"rate":{rate},"ts":{ts}}}"#));
        kafka::send_all(&name, partition, records);
    };
    (project, send)
}

#[test]
fn a_last_row_must_be_the_last_of_some_partition_even_if_the_history_has_forgotten_it() {
    let (project, send) = rates();
    let run = || project.tine("run job.yaml --until-idle").succeeds();
    // Each key's older version comes last, from either partition. A later record has the history forget those.
    send(0, &[(1, 11, 2)]);
    send(1, &[(2, 21, 2)]);
    run();
    send(0, &[(2, 20, 1), (8, 80, 200_000)]);
    send(1, &[(1, 10, 1), (9, 90, 200_000)]);
    run();
    assert!(project.tine("audit job.yaml").succeeds().contains("For 1 key, another version came last"));

    // An edit has the job lose an update, and leaves it with a version that came earlier in the same partition.
    send(0, &[(8, 81, 200_001)]);
    project.edit("steps: [", "steps: [filter: rate <> 81, ");
    run();
    project.edit("filter: rate <> 81, ", "");
    run();
    let outcome = project.tine("audit job.yaml");
    assert!(outcome.stdout.contains(r#"{"k":8}: rate is 80, and the input gives 81"#), "{}", outcome.stdout);
}

#[test]
fn only_the_history_is_compared_if_a_keys_versions_go_through_different_shards_or_partitions() {
    for setting in ["shards: 2", "parallelism: 4"] {
        let (project, send) = rates();
        project.edit("steps: [", "steps: [dedup: {state: seen, key: [ts], ttl: 1d}, ");
        project.write("job.yaml", format!("{setting}\n{}", project.read("job.yaml")));
        send(0, &Vec::from_iter((1..=200).map(|rate| (rate % 20, rate, u32::from(rate)))));
        project.tine("run job.yaml --until-idle").succeeds();
        let report = project.tine("audit job.yaml").succeeds();
        assert!(report.contains("state rates: its last rows can't be audited, because s.1.dedup deals"), "{report}");
        assert!(report.contains("history of rates: 200 rows, as the input gives"), "{report}");
    }
}

#[test]
fn a_history_passes_in_any_order_of_its_versions_and_not_with_another_version() {
    let (project, send) = rates();
    let run = || project.tine("run job.yaml --until-idle").succeeds();
    // Keys 1 and 3 come last from one partition, and 2 and 4 from the other. A replay has only one order.
    send(0, &[(1, 10, 1), (3, 30, 1)]);
    send(1, &[(2, 20, 1), (4, 40, 1)]);
    run();
    send(0, &[(2, 21, 2), (4, 0, 2)]);
    send(1, &[(1, 11, 2), (3, 0, 2)]);
    run();
    let report = project.tine("audit job.yaml").succeeds();
    assert!(report.contains("state rates: 3 rows, as the input gives\n  For 2 keys, another version"), "{report}");
    assert!(report.contains("history of rates: 8 rows, as the input gives"), "{report}");

    // From here on, the input lacks the first versions of keys 1 and 3, and the last one of key 2.
    let outcome = project.tine("audit job.yaml --from 0:3,1:0");
    outcome.fails(1, &["differs from its input in: rates"]);
    for text in ["history of rates: differs in 3 of 8 rows", r#"{"k":2}: rate is 21, and the input gives 20"#] {
        assert!(outcome.stdout.contains(text), "{}", outcome.stdout);
    }
}

#[test]
fn the_fields_of_a_row_that_waits_in_a_join_are_compared() {
    let name = kafka::unique_topic("waits", 1);
    let project = Project::on_kafka(
        &name,
        "spouts:
  a: {kafka: {topics: ['${JOB}']}, fields: {k: int, n: int, note: string, ts: {type: timestamp, unit: s}}, event_time: {field: ts}}
streams:
  keys: {from: a, steps: [project: [k]]}
  pairs: {from: a, steps: [each: {cents: n * 1}, join: {with: keys, key: [k], within: 1m, state: pairs}]}",
    );
    // The longer row has a cell of its own.
    let record = |length: usize| format!(r#"{{"k":1,"n":5,"note":"{}","ts":1}}"#, "x".repeat(length));
    kafka::send_all(&name, 0, [record(1), record(100)]);
    project.tine("run job.yaml --until-idle").succeeds();
    assert!(project.tine("audit job.yaml").succeeds().contains("state pairs: 4 rows, as the input gives"));
    project.edit("n * 1", "n * 100");
    project.tine("run job.yaml --until-idle").succeeds();
    let outcome = project.tine("audit job.yaml");
    outcome.fails(1, &["differs from its input in: pairs"]);
    assert_eq!(outcome.stdout.matches(r#""cents":500"#).count(), 2, "{}", outcome.stdout);
}

#[test]
fn fields_may_have_the_names_of_an_audits_own() {
    let project = Project::new(
        "name: a
spouts:
  a: {file: {path: a}, fields: {$side: int, $since: int, ts: {type: timestamp, unit: s}}, event_time: {field: ts}}
streams:
  kept: {from: a, steps: [partition_persist: {state: kept, key: [$side], history: 1d}]}
  keys: {from: a, steps: [project: [$side]]}
  pairs: {from: a, steps: [join: {with: keys, key: [$side], within: 1m, state: pairs}]}",
    );
    project.write("a", r#"{"$side":1,"$since":2,"ts":3}"#);
    project.tine("run job.yaml").succeeds();
    let report = project.tine("audit job.yaml").succeeds();
    assert!(report.contains("history of kept: 1 row, as the input gives"), "{report}");
    assert_eq!(report.matches("as the input gives").count(), 3, "{report}");
}

#[test]
fn bad_and_late_records_are_counted_and_a_changed_file_is_refused() {
    let project = Project::new(
        "name: a
spouts:
  a: {file: {path: a}, fields: {ts: {type: timestamp, unit: s}}, event_time: {field: ts}, on_error: {dead_letter: {file: {path: dead}}}}
streams:
  s: {from: a, steps: [window: {state: w, tumbling: 10s, late: {file: {path: late}}, fields: {n: count(*)}}]}",
    );
    project.write("a", "{\"ts\":50}\nnonsense\n{\"ts\":3}\n{\"ts\":51}\n");
    project.tine("run job.yaml").succeeds();
    assert!(project.tine("audit job.yaml").succeeds().contains("spout a: 4 records read, 1 bad, 1 late, 0 tombstones"));
    assert_eq!([project.read("dead"), project.read("late")].map(|lines| lines.lines().count()), [1, 1]);
    project.write("a", "{\"ts\":60}\n");
    project.tine("audit job.yaml").fails(2, &["the file a has changed"]);
}

#[test]
fn a_job_with_nothing_to_compare_exits_with_2() {
    let project =
        Project::new("name: a\nspouts: {a: {file: {path: a}, fields: {n: int}}}\nstreams: {s: {from: a, to: stdout}}");
    project.write("a", "{}");
    project.tine("run job.yaml").succeeds();
    project.tine("audit job.yaml").fails(2, &["no state that can be audited"]);
}

#[test]
fn a_cell_that_is_wrong_in_both_store_and_ledger_is_found_and_mended() {
    let mut job = Payments::new("opaque");
    job.send(20);
    let run = || job.project.tine("run job.yaml --until-idle").succeeds();
    run();
    let merchant = job.totals.keys().next().unwrap();
    let mut daemon = job.project.start("");
    daemon.wait_for("Running");
    forge_next_block(&job.ledger(), &[(merchant, None)]);
    kafka::send_all(&job.input, 0, [r#"{"merchant":"other","amount":1}"#]);
    daemon.await_records("payments", 1);
    daemon.end_with(Signal::SIGTERM).succeeds();
    std::fs::remove_dir_all(job.project.path("tine-data")).unwrap();
    run();
    job.project.tine("state verify job.yaml").succeeds();

    let outcome = job.project.tine("audit job.yaml");
    outcome.fails(1, &["differs from its input in: totals", "`tine recompute job.yaml --state totals`"]);
    assert!(outcome.stdout.contains(&format!("{{\"merchant\":\"{merchant}\"")), "{}", outcome.stdout);
    job.project.tine("recompute job.yaml --state totals --yes").succeeds();
    let outcome = job.project.tine("audit job.yaml");
    assert_eq!(outcome.status, 0, "{}", outcome.stdout);
}

#[test]
fn input_that_is_gone_is_refused_unless_from_says_where_to_begin() {
    let (project, name) = sum_of_three("gone");
    kafka::delete_records(&name, 1);
    for command in ["audit job.yaml", "explain job.yaml v", "recompute job.yaml --state v --yes"] {
        project.tine(command).fails(2, &["retention took offsets 0 to 0", "--from earliest"]);
    }
    let outcome = project.tine("audit job.yaml --from earliest");
    assert!(outcome.stdout.contains("n is 7, and the input gives 6") && outcome.status == 1, "{}", outcome.stdout);

    kafka::set_cleanup_policy(&name, "compact");
    kafka::eventually("the setting", || project.tine("audit job.yaml").stderr.contains("is compacted").then_some(()));
    project.tine("reset job.yaml --spout a --to 0:2 --yes").succeeds();
    project.tine("audit job.yaml").fails(2, &["a reset has moved it", "back to 2"]);
}

#[test]
fn a_busy_job_of_several_shards_is_paused_for_its_audit() {
    let mut job = Payments::new("opaque");
    job.project.edit("\nbatch:", "\nshards: 3\nbatch:");
    let feed = job.feed();
    let mut daemon = job.project.start("");
    kafka::eventually("a commit", || {
        (daemon.status()["spouts"]["payments"]["records"].as_u64() > Some(500)).then_some(())
    });
    assert!(job.project.tine("audit job.yaml").succeeds().contains("as the input gives"));
    assert!(job.project.tine("audit job.yaml --data-dir elsewhere").succeeds().contains("as the input gives"));
    job.finish(feed);
    daemon.await_records("payments", job.sent);
}

#[test]
fn the_tombstones_of_a_table_are_accounted_for() {
    let topic = kafka::unique_topic("deletes", 1);
    let project =
        Project::on_kafka(&topic, "spouts: {a: {kafka: {topics: ['${JOB}']}, primary_key: [id], fields: {id: int}}}");
    let sender = kafka::Sender::new(&[]);
    sender.send(&topic, 0, r#"{"id":1}"#);
    sender.send_record(rdkafka::producer::BaseRecord::to(&topic).key(b"1"));
    sender.send(&topic, 0, r#"{"id":"two"}"#);
    sender.flush();
    project.tine("run job.yaml --until-idle").fails(1, &["The table then keeps the key's earlier row"]);
    project.edit("primary_key", "on_error: skip, primary_key");
    project.tine("run job.yaml --until-idle").succeeds();
    let lines = project.tine("audit job.yaml").succeeds();
    assert!(lines.contains("spout a: 3 records read, 1 bad, 0 late, 1 tombstone\n"), "{lines}");
}
