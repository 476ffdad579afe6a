//! What the model leaves out: late rows, later runs, zones, long sessions, tables and large jumps.

use super::{brief, feed, job, records};
use crate::support::{Project, json};

const MINUTES: &str = "window: {state: w, tumbling: 1m, fields: {n: count(*)}}";

#[test]
fn a_late_row_stops_a_job_over_files_and_nothing_is_lost() {
    let project = job("delay: 5s", &[MINUTES]);
    project.write("in", records("a@10 a@64 a@59 a@65 a@58"));
    let parts = ["file in, line 5", "late", "1970-01-01T00:00:58Z", "reached 1970-01-01T00:01:00Z", "`late`"];
    project.tine("run job.yaml").fails(1, &parts);
    project.edit("1m,", "1m, late: {file: {path: late}},");
    let outcome = project.tine("run job.yaml");
    assert!(outcome.stderr.contains("out.1.window has had late rows, 1 so far"), "{}", outcome.stderr);
    assert_eq!(brief(&outcome.succeeds()), "00:00,01:00,2 01:00,02:00,2");
    assert_eq!(brief(&project.read("late")), "a,1,00:58");
}

#[test]
fn until_end_takes_any_order() {
    let project = job("delay: until_end", &[MINUTES]);
    project.edit("name: t", "name: t\nbatch: {max_records: 1}");
    assert_eq!(feed(&project, "in", "a@3000 a@10 a@3001 a@11"), "00:00,01:00,2 50:00,51:00,2");
}

#[test]
fn a_later_run_does_not_open_a_window_that_the_end_of_input_closed() {
    let chained = "window: {state: x, tumbling: 2m, late: {file: {path: late}}, fields: {n: sum(n)}}";
    let project = job("", &[&MINUTES.replace("1m,", "1m, late: {file: {path: late}},"), chained]);
    assert_eq!(feed(&project, "in1", "a@10"), "00:00,02:00,1");
    assert_eq!(feed(&project, "in2", "b@20 c@70 d@130"), "02:00,04:00,1");
    assert_eq!(brief(&project.read("late")), "b,1,00:20 01:00,02:00,1");
}

#[test]
fn a_null_time_or_one_far_ahead_is_a_bad_record_and_moves_no_watermark() {
    let project = job("max_future: 1h", &[MINUTES]);
    project.edit("    event_time", "    on_error: {dead_letter: {file: {path: bad}}}\n    event_time");
    assert_eq!(feed(&project, "in", "a@10 a@null a@99999999999 a@\"soon\" a@11"), "00:00,01:00,2");
    let letters: Vec<_> = project.read("bad").lines().map(json).collect();
    assert_eq!(letters[1]["payload"], records("a@99999999999").trim());
    for (letter, cause) in letters.iter().zip(["null or missing", "max_future", "not a timestamp"]) {
        assert!(letter["error"].as_str().unwrap().contains(cause), "{letter}");
    }
    assert_eq!(letters.len(), 3);
}

#[test]
fn a_zones_days_have_23_or_25_hours() {
    let project = job("", &["window: {state: w, tumbling: 1d, timezone: Europe/Berlin, fields: {n: count(*)}}"]);
    let hours =
        [1_743_289_200, 1_761_429_600].into_iter().flat_map(|midnight| (0..26).map(move |hour| midnight + 3600 * hour));
    let days = feed(&project, "in", &hours.map(|time| format!("a@{time} ")).collect::<String>());
    assert!(days.starts_with("2025-03-29T23:00:00,2025-03-30T22:00:00,23 "), "{days}");
    assert!(days.contains("2025-10-25T22:00:00,2025-10-26T23:00:00,25 "), "{days}");
}

#[test]
fn sessions_merge_end_at_their_limit_and_refuse_rows_for_one_that_has_fired() {
    for batch_rows in [1, 100] {
        let window = "window: {state: w, session: {gap: 10s, max_length: 40s}, late: {file: {path: late}}, fields: {all: array_agg(v)}}";
        let project = job("delay: 10s", &["group_by: [k]", window]);
        project.edit("name: t", &format!("name: t\nbatch: {{max_records: {batch_rows}}}"));
        let rows = "a=1@0 a=2@15 a=3@8 b=4@36 a=5@24 a=6@26 b=7@45 b=8@54 b=9@63 b=10@72 b=11@76";
        let sessions = "a,00:00,00:25,[1,2,3] a,00:26,00:36,[6] b,00:36,01:16,[4,7,8,9,10] b,01:16,01:26,[11]";
        assert_eq!(feed(&project, "in", rows), sessions);
        assert_eq!(brief(&project.read("late")), "a,5,00:24");
    }
}

#[test]
fn sessions_that_a_row_bridges_keep_the_order_of_arrival() {
    for batch_rows in [1, 100] {
        let window = "window: {state: w, session: {gap: 10s}, fields: {first: first_value(v), all: array_agg(v)}}";
        let project = job("delay: 1m", &["group_by: [k]", window]);
        project.edit("name: t", &format!("name: t\nbatch: {{max_records: {batch_rows}}}"));
        assert_eq!(feed(&project, "in", "a=1@16 a=2@0 a=3@17 a=4@1 a=5@8"), "a,00:00,00:27,1,[1,2,3,4,5]");
    }
}

#[test]
fn timers_that_were_set_in_no_order_fire_in_full_batches() {
    let project = job("delay: until_end", &["window: {state: w, session: {gap: 1s}, fields: {n: count(*)}}"]);
    project.edit("name: t", "name: t\nbatch: {max_records: 500}");
    project.write("in", records(&(0..3000).map(|row| format!("a@{} ", row * 1777 % 3000 * 2)).collect::<String>()));
    let outcome = project.tine("run job.yaml");
    let (_, batches) = outcome.stderr.trim().rsplit_once("The last batch is ").unwrap();
    assert!(batches.parse::<u32>().unwrap() < 40, "{batches}");
    assert_eq!(outcome.succeeds().lines().count(), 3000);
}

#[test]
fn event_time_outlasts_the_field_and_steps_that_mix_rows() {
    let steps = [
        "project: [k, v]",
        "group_by: [k]",
        "aggregate: {v: sum(v)}",
        "first_n: {n: 5}",
        "window: {state: w, tumbling: 1m, fields: {v: sum(v)}}",
    ];
    assert_eq!(feed(&job("", &steps), "in", "a@10 b@20 b@70"), "00:00,01:00,1 01:00,02:00,2");
}

#[test]
fn rows_that_fill_several_pieces_keep_their_order() {
    let project = job(
        "",
        &["window: {state: w, sliding: {length: 2m, slide: 1m}, fields: {all: array_agg(v)}}", "project: [all]"],
    );
    project.edit("name: t", "name: t\nbatch: {max_records: 170}");
    let list = format!("[{}]", (0..500).map(|v| v.to_string()).collect::<Vec<_>>().join(","));
    assert_eq!(
        feed(&project, "in", &(0..500).map(|v| format!("a={v}@1 ")).collect::<String>()),
        format!("{list} {list}")
    );
}

#[test]
fn a_jump_of_the_watermark_fires_in_bounded_batches() {
    let sliding = "window: {state: w, sliding: {length: 50s, slide: 1s}, fields: {n: count(*)}}";
    let sessions = "window: {state: w, session: {gap: 1s}, fields: {n: count(*)}}";
    // Many keys in one window, one key in many, and many windows for each row.
    for (window, keys, step, count, windows) in [
        (MINUTES, 3000, 0, 3000, 3000),
        (MINUTES, 1, 60, 3000, 3000),
        (sessions, 1, 2, 3000, 3000),
        (sliding, 100, 0, 100, 5000),
    ] {
        let project = job("delay: 1000d", &["group_by: [k]", window, "aggregate: {n: count(*)}"]);
        project.edit("name: t", "name: t\nbatch: {max_records: 100}");
        project.edit("- aggregate", "- each: {one: 1}\n      - group_by: [one]\n      - aggregate");
        let rows: String = (0..count).map(|row| format!("k{}@{} ", row % keys, row * step)).collect();
        let batches = feed(&project, "in", &(rows + "z@999999999"));
        let sizes: Vec<u64> = batches.split(' ').map(|row| row[2..].parse().unwrap()).collect();
        let own = if window == sliding { 50 } else { 1 };
        assert_eq!(sizes.iter().sum::<u64>(), windows + own, "{window}");
        assert!(sizes.iter().all(|&size| size <= 400), "{window}: {sizes:?}");
    }
}

const PRICED: &str = "name: t
batch: {max_records: 2}
spouts:
  sales:
    file: {path: sales*}
    fields: &fields {k: string, v: int, ts: {type: timestamp, unit: s}}
    event_time: ts
  prices:
    file: {path: prices}
    fields: *fields
    event_time: ts
streams:
  priced:
    from: sales
    on_error: {dead_letter: {file: {path: bad}}}
    steps:
      - state_query: {state: prices, key: [k], fields: {price: v}, as_of: ts}
      - project: [ts, price]
    to: stdout
  table:
    from: prices
    steps:
      - partition_persist: {state: prices, key: [k], history: 1m}
queries:
  price:
    steps:
      - each: {k: \"'a'\", at: cast(args AS timestamp)}
      - state_query: {state: prices, key: [k], fields: [v], as_of: at}
      - project: [v]";

#[test]
fn as_of_waits_for_the_table_and_says_when_its_history_is_too_short() {
    let project = Project::new(PRICED);
    project.write("prices", records("a=1@10 a=2@20 a=3@30 a=4@40 a=5@50 a=6@600 a=7@700"));
    assert_eq!(feed(&project, "sales1", "a@5 a@45 a@50 a@650"), "00:05,null 00:45,4 00:50,5 10:50,6");
    project.write("sales2", records("a@651"));
    project.edit("as_of: ts}", "as_of: then}");
    project.edit("- state_query", "- each: {then: ts - interval '610 seconds'}\n      - state_query");
    let refusal = project.tine("run job.yaml");
    refusal.fails(2, &["priced-awaiting-prices"]);
    project.tine(&refusal.named_reset()).succeeds();
    assert_eq!(project.tine("run job.yaml").succeeds(), "");
    assert!(project.read("bad").contains("no longer knows what its key held at 1970-01-01T00:00:41Z"));
    let mut daemon = project.start("--stay");
    daemon.wait_for("Done");
    assert_eq!(daemon.get("/drpc/price/1970-01-01T00:10:30Z").body.trim(), "[[6]]");
}

#[test]
fn load_first_fills_a_table_before_the_first_lookup() {
    for (setting, expected) in [("", "00:01,null"), ("\n    load_first: true", "00:01,3")] {
        let project = Project::new(
            &PRICED.replace(", as_of: ts", "").replace("{path: prices}", &format!("{{path: prices}}{setting}")),
        );
        project.write("prices", records("b=1@10 c=2@20 a=3@30"));
        assert_eq!(feed(&project, "sales", "a@1"), expected);
    }
}
