//! Seeing a job work: `tine tap`, `tine health`, `tine graph`, progress and the summary.

use crate::support::{Payments, Project, json, output_of};
use nix::sys::signal::Signal;
use std::{io::Write, net::TcpStream, process::Command};

#[test]
fn a_tap_shows_committed_rows_and_one_that_is_not_read_holds_nothing_up() {
    let mut job = Payments::new("opaque");
    let mut daemon = job.project.start("");
    let feed = job.feed();
    daemon.wait_for("Committed batch");
    let listen = format!("--listen {}", daemon.address());
    let mut unread = TcpStream::connect(daemon.address()).unwrap();
    unread.write_all(b"GET /v1/tap/payments?rate=10000 HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    for (stream, fields) in [("payments", "amount merchant"), ("totals", "count merchant total")] {
        let rows = job.project.tine(&format!("tap {stream} --limit 30 --rate 20 {listen}")).succeeds();
        assert_eq!(rows.lines().count(), 30);
        for row in rows.lines().map(json) {
            let mut names = Vec::from_iter(row.as_object().unwrap().keys().cloned());
            names.sort();
            assert_eq!(names.join(" "), fields);
        }
    }
    job.project.tine(&format!("tap total {listen}")).fails(2, &["Did you mean `totals`?"]);
    job.project.tine(&format!("tap totals --rate 0 {listen}")).fails(2, &["1 to 10000 rows a second"]);
    assert_eq!(job.project.tine(&format!("health {listen}")).succeeds(), "ready\n");

    let mut tap = job.project.start_command(&format!("tap totals {listen}"));
    tap.wait_for("Tapping");
    job.finish(feed);
    daemon.end_with(Signal::SIGTERM).succeeds();
    tap.end().fails(1, &["the daemon has ended"]);
    job.project.tine(&format!("health {listen}")).fails(1, &["no answer"]);
    job.project.tine("run job.yaml --until-idle").succeeds();
    job.check("");
}

#[test]
fn a_terminal_shows_progress_and_a_finite_run_ends_with_a_summary() {
    let project = Project::new(
        "name: t
batch: {max_records: 100}
spouts: {s: {file: {path: in}, fields: {ts: timestamp}, event_time: ts, on_error: skip}}
streams:
  s2: {from: s, steps: [window: {state: w, tumbling: 1m, late: drop, fields: {n: count(*)}}], to: {file: {path: out}}}",
    );
    project.write(
        "in",
        String::from_iter((0..120_000).map(|ts| format!("{{\"ts\":{ts}}}\n"))) + "broken\n{}\n{\"ts\":0}\n",
    );
    let mut terminal = Command::new("script");
    terminal.args([
        "-qec",
        &format!("stty cols 100 rows 24; {} run job.yaml --listen off", env!("CARGO_BIN_EXE_tine")),
        "/dev/null",
    ]);
    let shown = String::from_utf8(output_of(terminal.current_dir(project.path("")).env("TERM", "xterm"), b"")).unwrap();
    assert!(shown.contains("Reading files") && shown.contains('%'), "{shown}");
    assert!(shown.contains("Done: read 120003 records, wrote 2, skipped 2, and 1 were late"), "{shown}");
    assert!(!project.tine("run job.yaml --data-dir again").stderr.contains("Reading files"));
}

#[test]
fn a_graph_has_every_way_that_rows_go() {
    let project = Project::new(
        r#"name: t
spouts:
  a: {file: {path: a}, fields: {k: int, ts: timestamp}, event_time: ts, on_error: {dead_letter: stdout}}
  b: {file: {path: b}, fields: {k: int, ts: timestamp}, event_time: ts}
streams:
  table: {from: b, steps: [partition_persist: {state: last, key: [k]}]}
  both:
    from: [a, b]
    steps:
      - state_query: {state: last, key: [k], fields: {seen: ts}}
      - window: {state: w, tumbling: 1m, fields: {n: count(*)}, late: {file: {path: '"late"'}}}
    to: {kafka: {topic: out}}
queries: {q: {steps: [state_query: {state: last, key: [args]}]}}"#,
    );
    let expected = r#"flowchart LR
  n0(["<b>a</b>"])
  n1[("<b>stdout</b>")]
  n2(["<b>b</b>"])
  n3["<b>table</b><br>partition_persist last"]
  n4["<b>both</b><br>state_query last<br>window w"]
  n5[("<b>file:#34;late#34;</b>")]
  n6[("<b>kafka:out</b>")]
  n7{{"<b>q</b><br>state_query last"}}
  n0 -. "dead letters" .-> n1
  n0 --> n4
  n2 --> n3
  n2 --> n4
  n3 -. "last" .-> n4
  n3 -. "last" .-> n7
  n4 -. "late rows" .-> n5
  n4 --> n6
"#;
    assert_eq!(project.tine("graph job.yaml").succeeds(), expected);
}
