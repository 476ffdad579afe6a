//! Views that close: what they refuse, how they go on from run to run, and what a crash leaves of their rows.

use super::dump;
use crate::support::{Postgres, Project, json, kafka, values_only};
use nix::sys::signal::Signal;

const SPOUTS: &str = "name: job
spouts:
  events: {file: {path: 'in*'}, event_time: ts, fields: {k: string, v: int, ts: timestamp}}
  plain: {file: {path: plain}, fields: {k: string, ts: timestamp}}
  rows: {file: {path: rows}, primary_key: [k], fields: {k: string, ts: timestamp}}
  topic: {kafka: {topics: [topic]}, event_time: ts, fields: {k: string, ts: timestamp}}
streams:
  rest: {from: [plain, topic]}
  totals: {from: events, steps: [{aggregate: {ts: max(ts)}}]}
views:
  changing: {sql: 'SELECT k, max(ts) AS ts FROM events GROUP BY k'}
";
const HOURS: &str =
    "SELECT window_start, count(*) AS n FROM TUMBLE(events, ts, INTERVAL '1 hour') GROUP BY window_start";

/// A job of one view, `v`, over the files `in*`.
fn job(sql: &str, options: &str) -> Project {
    let events = SPOUTS.lines().take(3).collect::<Vec<_>>().join("\n");
    Project::new(&format!("{events}\nviews:\n  v: {{sql: \"{sql}\", to: stdout, {options}}}\n"))
}

/// Each is a key, a value, and a time of one day.
fn events(rows: &[(&str, i64, &str)]) -> String {
    rows.iter().map(|(k, v, time)| format!("{{\"k\":\"{k}\",\"v\":{v},\"ts\":\"2025-03-01T{time}:00Z\"}}\n")).collect()
}

/// Runs the job on one more file, and gives the values of the rows that it prints, with times of the day alone.
fn run_with(project: &Project, file: &str, rows: &[(&str, i64, &str)]) -> String {
    project.write(file, events(rows));
    values_only(&project.tine("run job.yaml").succeeds()).replace("2025-03-01T", "").replace(":00Z", "")
}

#[test]
fn what_can_never_close_is_refused_with_the_reason() {
    let over = |input: &str| HOURS.replace("events", input);
    let total = format!("SELECT sum(n) AS n FROM ({HOURS}) AS hours");
    let cases = [
        (over("plain"), "close_after: 0s", "`plain` has none. Give its spout an `event_time`"),
        (over("rows"), "close_after: 0s", "any row of the table `rows` may change"),
        (over("changing"), "close_after: 0s", "Give that `emit: closed`"),
        (over("topic"), "close_after: 0s", "Add `late: drop`"),
        (over("events"), "emit: closed", "`emit` needs a `close_after`"),
        (over("events"), "retain: 1d", "`retain` needs a `close_after`"),
        (over("events"), "late: drop", "`late` needs a `close_after`"),
        (over("events"), "close_after: 0s, retain: 1d, store: false", "Remove `store`"),
        (
            over("events").replace("window_start", "CAST(window_start AS date)"),
            "close_after: 0s",
            "nothing in its query can close",
        ),
        (total.clone(), "close_after: 0s, emit: closed", "an aggregate in its query never closes"),
        (total, "close_after: 0s, retain: 1d", "Select `window_end`"),
    ];
    for (sql, options, cure) in cases {
        let project = Project::new(&format!("{SPOUTS}  v: {{sql: \"{sql}\", {options}}}\n"));
        project.tine("validate job.yaml").fails(2, &["job.yaml:12:", cure]);
    }
}

#[test]
fn validate_says_if_the_state_grows_with_every_record() {
    let join = |range: &str| format!("SELECT a.k, b.v FROM events a JOIN events b ON a.k = b.k AND {range}");
    let both_ends = join("b.ts BETWEEN a.ts AND a.ts + INTERVAL '1 hour'");
    let balance = "SELECT ts, sum(v) OVER (PARTITION BY k ORDER BY ts) AS balance FROM events";
    let cases = [
        (HOURS, "", None),
        (&both_ends, "", Some("set `close_after`")),
        (&both_ends, "close_after: 1h", None),
        (&join("b.ts >= a.ts"), "close_after: 1h", Some("Bound each join")),
        ("SELECT DISTINCT k, ts FROM events", "", Some("set `close_after`")),
        (balance, "close_after: 1h", Some("Set `retain`")),
        (balance, "close_after: 1h, retain: 1d", None),
        (balance, "close_after: 1h, emit: closed", None),
    ];
    for (sql, options, cure) in cases {
        let report = job(sql, options).tine("validate job.yaml").succeeds();
        assert_eq!(report.contains("grows with every record"), cure.is_some(), "{sql}, {options}: {report}");
        assert!(report.contains(cure.unwrap_or_default()), "{report}");
    }
}

#[test]
fn a_later_run_never_changes_what_the_end_of_files_has_closed() {
    let project = job(HOURS, "close_after: 1d, emit: closed");
    assert_eq!(run_with(&project, "in1", &[("a", 1, "09:10"), ("a", 1, "10:10")]), "09:00,1 10:00,1");
    project.write("in2", events(&[("a", 1, "10:50"), ("a", 1, "11:00")]));
    project.tine("run job.yaml").fails(1, &["in2, line 1: it is late", "the end of an earlier run's input", "--all"]);
    project.edit("emit: closed", "emit: closed, late: drop");
    assert_eq!(run_with(&project, "in3", &[]), "11:00,1");

    let sessions =
        "SELECT window_end, count(*) AS n FROM SESSION(events, ts, INTERVAL '30 minutes', k) GROUP BY k, window_end";
    let project = job(sessions, "close_after: 1d, emit: closed, late: drop");
    assert_eq!(run_with(&project, "in1", &[("a", 1, "10:00")]), "10:30,1");
    assert_eq!(run_with(&project, "in2", &[("a", 1, "10:29"), ("a", 1, "10:30")]), "11:00,1");

    let frames = "SELECT sum(v) OVER w AS so_far, sum(v) OVER (w RANGE INTERVAL '1 hour' PRECEDING) AS recent, lead(v) OVER w AS next \
                  FROM events WINDOW w AS (ORDER BY ts)";
    let project = job(frames, "close_after: 1d, emit: closed");
    assert_eq!(
        run_with(&project, "in1", &[("a", 1, "09:00"), ("a", 2, "10:20"), ("a", 4, "10:30")]),
        "1,1,2 3,2,4 7,6,null"
    );
    assert_eq!(run_with(&project, "in2", &[("a", 8, "11:25")]), "15,12,null");
}

#[test]
fn a_later_run_corrects_the_rows_that_are_open_and_retain_may_be_added() {
    let project = job(HOURS, "close_after: 2h, late: drop");
    assert_eq!(
        run_with(&project, "in1", &[("a", 1, "01:10"), ("a", 1, "08:10"), ("a", 1, "10:10")]),
        "01:00,1,1 08:00,1,1 10:00,1,1"
    );
    assert_eq!(run_with(&project, "in2", &[("a", 1, "01:20"), ("a", 1, "08:20")]), "08:00,1,-1 08:00,2,1");

    let stored = || dump(&project, "v").replace("2025-03-01T", "").replace(":00Z", "");
    project.edit("late: drop", "late: drop, retain: 1h");
    assert_eq!(run_with(&project, "in3", &[("a", 1, "11:59")]), "11:00,1,1");
    assert_eq!(stored(), "08:00,2 10:00,1 11:00,1");
    assert_eq!(run_with(&project, "in4", &[("a", 1, "12:00")]), "12:00,1,1");
    assert_eq!(stored(), "10:00,1 11:00,1 12:00,1");

    project.edit("close_after: 2h", "close_after: 3h");
    project.tine("run job.yaml").fails(2, &["the view `v` can't keep its rows"]);
}

#[test]
fn a_view_over_one_that_retains_says_that_it_lacks_the_older_rows() {
    let project = job(HOURS, "close_after: 0s, retain: 1h");
    run_with(&project, "in1", &[("a", 1, "01:10"), ("a", 1, "08:10")]);
    project.edit("views:\n", "views:\n  total: {sql: 'SELECT sum(n) AS n FROM v'}\n");
    let warning = "starts without the earlier rows of";
    assert!(project.tine("run job.yaml").stderr.contains(warning));
    assert_eq!(dump(&project, "total"), "1");

    project.edit("sum(n) AS n", "sum(n) AS n, count(*) AS hours");
    let refusal = project.tine("run job.yaml");
    refusal.fails(2, &["`total` has counted rows of `v`, which are not stored"]);
    project.tine(&refusal.named_reset()).succeeds();
    assert!(!project.tine("run job.yaml").stderr.contains(warning));
    assert_eq!(dump(&project, "total"), "2,2");
}

#[test]
fn a_record_is_in_time_while_its_window_by_a_shifted_time_is_open() {
    let shifts = HOURS.replace(" ts,", " ts - INTERVAL '20 minutes',");
    let project = job(&shifts, "close_after: 0s, emit: closed, late: drop");
    let rows = [("a", 1, "11:10"), ("a", 1, "10:30"), ("a", 1, "11:20"), ("a", 1, "11:19")];
    assert_eq!(run_with(&project, "in1", &rows), "10:00,2 11:00,1");
}

#[test]
fn hopping_windows_that_share_a_start_where_the_clocks_jump_are_all_joined() {
    let hops = "HOP(events, ts, INTERVAL '30 minutes', INTERVAL '2 hours', 'Europe/Berlin')";
    let sql = format!(
        "SELECT a.window_end, a.n FROM (SELECT window_end, count(*) AS n FROM {hops} GROUP BY window_start, window_end) AS a \
         JOIN (SELECT DISTINCT window_end FROM {hops}) AS b USING (window_end)"
    );
    let project = job(&sql, "close_after: 0s, emit: closed");
    project.edit("name: job", "name: job\nbatch: {max_records: 1}");
    let rows = ["01:10", "01:40", "02:10", "02:40", "03:10", "03:40"].map(|time| ("a", 1, time));
    project.write("in", events(&rows).replace("03-01", "03-30"));
    let counts = values_only(&project.tine("run job.yaml").succeeds()).replace("2025-03-30T", "").replace(":00Z", "");
    assert_eq!(counts, "01:30,1 02:00,2 02:30,3 03:00,4 03:30,4 04:00,4 04:30,3 05:00,2 05:30,1");
}

#[test]
fn an_inner_join_finds_its_pairs_in_a_later_run_whatever_else_has_closed() {
    let pairs =
        "SELECT a.v, b.v AS later FROM events a JOIN events b ON b.ts > a.ts AND b.ts < a.ts + INTERVAL '5 hours'";
    let project = job(pairs, "close_after: 0s, emit: closed");
    project.edit("views:\n", &format!("views:\n  hours: {{sql: \"{HOURS}\", close_after: 0s, emit: closed}}\n"));
    assert_eq!(run_with(&project, "in1", &[("a", 1, "10:10")]), "");
    assert_eq!(run_with(&project, "in2", &[("a", 2, "12:10")]), "1,2");
}

#[test]
fn windows_of_the_calendar_are_those_of_postgres() {
    let postgres = Postgres::start(24_171);
    let times = "SELECT ts FROM generate_series(timestamptz '2023-12-25Z', '2025-01-10Z', '317 minutes') AS ts";
    let records = postgres.sql(&format!("SET timezone = 'UTC'; SELECT to_json(q) FROM ({times}) AS q")) + "\n";
    for (unit, zone) in [
        ("day", "America/Sao_Paulo"),
        ("day", "Australia/Lord_Howe"),
        ("week", "Europe/Berlin"),
        ("month", "America/New_York"),
        ("year", "Asia/Kolkata"),
    ] {
        let select = "SELECT CAST(extract(epoch FROM window_start) AS bigint) AS start, count(*) AS n";
        let windows = format!("TUMBLE(events, ts, INTERVAL '1 {unit}', '{zone}')");
        let project = job(&format!("{select} FROM {windows} GROUP BY window_start"), "close_after: 0s, emit: closed");
        project.edit("name: job", "name: job\nparallelism: 1\nbatch: {max_records: 100}");
        project.write("in", &records);
        let windows =
            format!("(SELECT date_trunc('{unit}', ts, '{zone}') AS window_start FROM ({times}) AS times) AS windows");
        let expected = postgres
            .sql(&format!("SELECT to_json(q) FROM ({select} FROM {windows} GROUP BY window_start ORDER BY 1) AS q"));
        assert_eq!(project.tine("run job.yaml").succeeds().trim(), expected, "{unit}s in {zone}");
    }
}

const CLOSING_JOB: &str = "batch: {max_records: ${RECORDS}, interval: 10ms}
spouts:
  events: {kafka: {topics: ['${INPUT}']}, event_time: {field: ts, delay: 2s}, fields: {id: int, k: int, ts: timestamp}}
views:
  all_kinds:
    sql: |
      SELECT 'hop' AS kind, k, window_end AS ts, count(DISTINCT id % 50) AS n
      FROM HOP(events, ts, INTERVAL '5 seconds', INTERVAL '10 seconds') GROUP BY k, window_end
      UNION ALL SELECT 'session', k, window_end, count(*) FROM SESSION(events, ts, INTERVAL '1 second', k) GROUP BY k, window_end
      UNION ALL SELECT 'over', k, ts, row_number() OVER (PARTITION BY k ORDER BY ts, id) FROM events
      UNION ALL SELECT 'join', a.k, a.ts, b.id
      FROM events a LEFT JOIN events b ON b.k = a.k AND b.ts > a.ts AND b.ts < a.ts + INTERVAL '1 second'
    close_after: 1s
    late: {kafka: {topic: '${JOB}-late'}}
    emit: closed
    to: {kafka: {topic: '${JOB}-out'}}";

#[test]
fn closed_rows_come_once_and_the_same_at_any_batch_size_and_across_kills() {
    const EVENTS: i64 = 12_000;
    let input = kafka::unique_topic("closing", 2);
    let mut random = fastrand::Rng::with_seed(1);
    let sender = kafka::Sender::new(&[]);
    let send = |id: i64, k: u8, millis: i64| {
        sender.send(&input, id as i32 % 2, format!(r#"{{"id":{id},"k":{k},"ts":{}}}"#, 1_740_000_000_000 + millis));
    };
    for id in 0..EVENTS {
        send(id, random.u8(..20), 50 * id - random.i64(0..3300));
    }
    for id in [EVENTS, EVENTS + 1] {
        send(id, 99, 100 * EVENTS);
    }
    sender.flush();

    let run = |records: &str, kills: usize| {
        let name = kafka::unique("closing");
        let topics = ["out", "late"].map(|suffix| format!("{name}-{suffix}"));
        for topic in &topics {
            kafka::create_topic(topic, 1);
        }
        let project = Project::on_kafka(&name, CLOSING_JOB).with("INPUT", &input).with("RECORDS", records);
        for _ in 0..kills {
            let mut daemon = project.start("");
            kafka::eventually("some batches", || {
                (daemon.status()["spouts"]["events"]["records"].as_u64() > Some(500)).then_some(())
            });
            daemon.end_with(Signal::SIGKILL);
        }
        project.tine("run job.yaml --until-idle").succeeds();
        topics.map(|topic| kafka::read_texts(&topic))
    };
    let mut whole = run("100000", 0);
    let mut in_pieces = run("40", 4);

    let rows = Vec::from_iter(in_pieces[0].iter().map(json).filter(|row| row["kind"] == "over"));
    assert_eq!(rows.len() + in_pieces[1].len(), EVENTS as usize, "each event is numbered, or else is late");
    assert!(!in_pieces[1].is_empty());
    for k in 0..20 {
        let numbers = Vec::from_iter(rows.iter().filter(|row| row["k"] == k).map(|row| row["n"].as_u64().unwrap()));
        assert!(numbers.iter().copied().eq(1..=numbers.len() as u64), "the rows of {k} are out of order");
    }
    for rows in whole.iter_mut().chain(&mut in_pieces) {
        rows.sort_unstable();
    }
    assert!(whole == in_pieces, "{} and {} rows differ", whole[0].len(), in_pieces[0].len());
}
