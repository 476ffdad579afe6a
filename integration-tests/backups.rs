//! `tine backup`, `tine restore` and `tine state verify`.

use crate::support::{Payments, Project, eventually, kafka, ledger};
use nix::sys::signal::Signal;

const LINES: usize = 60_000;

fn local_job(sink: &str) -> Project {
    let project = Project::new(&format!(
        "name: t
batch: {{max_records: 100}}
spouts: {{s: {{file: {{path: in}}, format: text}}}}
streams:
  counts: {{from: s, steps: [group_by: [line], persistent_aggregate: {{state: counts, fields: {{n: count(*)}}}}], to: [{sink}]}}"
    ));
    project.write("in", String::from_iter((0..LINES).map(|line| format!("{}\n", line % 3))));
    project
}

/// Takes a backup while the daemon is paused, so that the run is sure to be only part of the way.
fn back_up_mid_run(project: &Project) {
    let mut daemon = project.start("");
    daemon.wait_for("Committed batch 5:");
    daemon.signal(Signal::SIGSTOP);
    let report = project.tine("backup job.yaml b").succeeds();
    assert!(!report.contains(&format!("batch {}", LINES / 100)), "{report}");
    daemon.end_with(Signal::SIGCONT).succeeds();
}

fn assert_exact(project: &Project) {
    let expected = String::from_iter((0..3).map(|line| format!("{{\"line\":\"{line}\",\"n\":{}}}\n", LINES / 3)));
    assert_eq!(project.tine("state dump job.yaml counts --data-dir new").succeeds(), expected);
}

#[test]
fn a_local_backup_from_mid_run_gives_exact_totals_on_an_empty_disk() {
    let project = local_job("");
    back_up_mid_run(&project);
    project.tine("restore job.yaml b").fails(1, &["there is a store", "Nothing was changed"]);
    assert!(project.tine("restore job.yaml b --data-dir new").succeeds().starts_with("Restored 3 cells"));
    assert!(!project.tine("run job.yaml --data-dir new").stderr.contains(&format!("read {LINES} records")));
    assert_exact(&project);
    assert!(project.tine("state verify job.yaml --data-dir new").succeeds().contains("counts: 3 cells can be read"));
}

#[test]
fn a_sink_that_is_ahead_of_a_local_backup_is_refused_and_the_way_on_works() {
    let project = local_job("{file: {path: out}}");
    back_up_mid_run(&project);
    let before = project.read("out");
    project.tine("restore job.yaml b --data-dir new").fails(1, &["out holds batch 600", "give the sink another path"]);
    project.edit("path: out", "path: out2");
    project.tine("restore job.yaml b --data-dir new").succeeds();
    project.tine("run job.yaml --data-dir new").succeeds();
    assert_exact(&project);
    let after = project.read("out2");
    assert!(
        project.read("out") == before && after.len() < before.len() && before.ends_with(&after) && !after.is_empty()
    );
}

#[test]
fn a_wrong_or_damaged_backup_leaves_nothing_behind() {
    let project = local_job("");
    project.write("in", "a\nb\n");
    project.tine("run job.yaml").succeeds();
    project.tine("backup job.yaml in").fails(2, &["is no backup"]);
    for _ in 0..2 {
        project.tine("backup job.yaml b").succeeds();
    }
    let whole = std::fs::read(project.path("b")).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() - 6] ^= 1;
    for damaged in [&whole[..whole.len() - 12], &whole[..whole.len() - 1], &flipped] {
        project.write("damaged", damaged);
        project.tine("restore job.yaml damaged --data-dir new").fails(1, &["damaged or cut short"]);
        assert!(
            project.path("new/t").read_dir().into_iter().flatten().all(|entry| entry.unwrap().file_name() == "lock")
        );
    }
    project.edit("name: t", "name: u");
    project.tine("restore job.yaml b --data-dir new").fails(2, &["is of `t`"]);
}

fn back_up_and_restore(shards: usize) {
    let mut job = Payments::new("opaque");
    job.project.edit("batch:", &format!("shards: {shards}\nbatch:"));
    let mut daemon = job.project.start("");
    let feed = job.feed();
    daemon.wait_for("Committed batch 20:");
    job.project.tine("backup job.yaml b").succeeds();
    let verified = job.project.tine("state verify job.yaml").succeeds();
    assert_eq!(verified.matches("all as in the ledger").count(), shards, "{verified}");
    daemon.catch_up();
    for _ in 0..5 {
        daemon.wait_for("Committed batch");
    }
    job.finish(feed);
    daemon.end_with(Signal::SIGTERM).succeeds();
    job.send(50);

    job.project.tine("restore job.yaml b --data-dir new").succeeds();
    let run = job.project.tine("run job.yaml --data-dir new --until-idle");
    assert!(run.stderr.contains("Rolling the store forward") && !run.stderr.contains("Rebuilding"), "{}", run.stderr);
    job.check("--data-dir new");
    job.project.tine("state verify job.yaml --data-dir new").succeeds();
}

#[test]
fn a_backup_from_mid_run_replays_only_the_ledgers_tail() {
    back_up_and_restore(1);
}

#[test]
fn a_backup_has_every_shard() {
    back_up_and_restore(2);
}

#[test]
fn verifying_names_the_cells_that_differ() {
    let mut job = Payments::new("opaque");
    job.send(20);
    job.project.tine("run job.yaml --until-idle").succeeds();
    // Someone else writes to the ledger while the daemon runs, so its store never learns of it.
    let mut daemon = job.project.start("");
    daemon.wait_for("Running");
    let merchant = job.totals.keys().next().unwrap();
    ledger::forge_next_block(&job.ledger(), &[(merchant, None), ("zz", Some(b""))]);
    let input = kafka::Sender::new(&[]);
    for _ in 0..2 {
        let before = daemon.metric("tine_committed_txid");
        input.send(&job.input, 0, r#"{"merchant":"new","amount":1}"#);
        input.flush();
        eventually("a commit", || (daemon.metric("tine_committed_txid") > before).then_some(()));
    }
    daemon.end_with(Signal::SIGTERM).succeeds();
    let outcome = job.project.tine("state verify job.yaml");
    outcome.fails(1, &["2 cells differ", "rebuilds it"]);
    assert!(
        outcome.stdout.contains("is only in the store")
            && outcome.stdout.contains(r#"the key `["zz"]` is only in the ledger"#)
    );
    job.project.tine("state verify job.yaml --data-dir none").fails(1, &["has no state"]);
}
