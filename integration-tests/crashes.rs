//! `kill -9`, lost disks and damaged stores, while input keeps arriving.

use crate::support::{Daemon, Feed, Payments, eventually, json};
use nix::sys::signal::Signal;
use std::time::Duration;

const KILLS: usize = 20;
pub const BATCHES: u64 = 200;

/// The txid of the daemon's next commit.
pub fn next_commit(daemon: &mut Daemon) -> u64 {
    daemon.wait_for("Committed batch ").split(':').next().unwrap().parse().unwrap()
}

/// A job whose input keeps arriving, and a daemon of it that has made its first commit.
pub fn busy_job(flags: &str) -> (Payments, Feed, Daemon) {
    let mut job = Payments::new("opaque");
    let feed = job.feed();
    let mut daemon = job.project.start(flags);
    next_commit(&mut daemon);
    (job, feed, daemon)
}

/// Kills the daemon between a batch's write and its commit, as often as it takes to see the next one undo that batch.
pub fn kill_until_undone(mut daemon: Daemon, start: impl Fn() -> Daemon) -> Daemon {
    for _ in 0..50 {
        daemon.catch_up();
        daemon.wait_for("Wrote batch");
        drop(daemon);
        daemon = start();
        next_commit(&mut daemon);
        if daemon.log.contains("Undid batch") {
            return daemon;
        }
    }
    panic!("no kill fell between a write and its commit");
}

fn totals_survive_kills(mode: &str) {
    let mut job = Payments::new(mode);
    let mut random = fastrand::Rng::with_seed(2);
    let feed = job.feed();
    for kill in 0..KILLS {
        let mut daemon = job.project.start("");
        next_commit(&mut daemon);
        assert_eq!(daemon.log.contains("Rebuilding the store"), kill == KILLS / 2 + 1, "{}", daemon.log);
        std::thread::sleep(Duration::from_micros(random.u64(..400_000)));
        drop(daemon);
        if kill == KILLS / 2 {
            std::fs::remove_dir_all(job.project.path("tine-data")).unwrap();
        }
    }
    let mut daemon = kill_until_undone(job.project.start(""), || job.project.start(""));
    assert!(daemon.metric("tine_batch_replays_total") >= Some(1.0));
    while next_commit(&mut daemon) < BATCHES {}
    drop(daemon);
    job.finish(feed);
    job.project.tine("run job.yaml --until-idle").succeeds();
    job.check("");
}

#[test]
fn opaque_totals_survive_kills_and_a_lost_disk() {
    totals_survive_kills("opaque");
}

#[test]
fn transactional_totals_survive_kills_and_a_lost_disk() {
    totals_survive_kills("transactional");
}

#[test]
fn a_transactional_batch_replays_with_the_same_txid_and_offsets() {
    let mut job = Payments::new("transactional");
    let feed = job.feed();
    let mut daemon = kill_until_undone(job.project.start(""), || job.project.start(""));
    while next_commit(&mut daemon) < BATCHES {}
    // A kill can come too late, after the recorded batch has committed.
    let (planned, mut daemon) = loop {
        daemon.catch_up();
        daemon.wait_for("Recorded the input of batch");
        drop(daemon);
        std::thread::sleep(Duration::from_millis(300));
        let planned = job.checkpoints_so_far().pop().unwrap()["planned"][0].clone();
        daemon = job.project.start("");
        if planned["txid"] == next_commit(&mut daemon) {
            break (planned, daemon);
        }
    };
    next_commit(&mut daemon);
    daemon.end_with(Signal::SIGTERM).succeeds();
    let checkpoints = job.checkpoints();
    let replayed = checkpoints.iter().find(|checkpoint| checkpoint["txid"] == planned["txid"]).unwrap();
    assert_eq!((&replayed["positions"], &replayed["time_ms"]), (&planned["until"], &planned["time_ms"]));
    assert_ne!(checkpoints.last().unwrap()["positions"], planned["until"], "no more input had come");
    job.finish(feed);
    job.project.tine("run job.yaml --until-idle").succeeds();
    job.check("");
}

#[test]
fn state_shows_only_what_has_committed() {
    let mut job = Payments::new("opaque");
    let feed = job.feed();
    let offsets = |checkpoint: &serde_json::Value| -> u64 {
        let offsets = checkpoint["positions"]["payments"][&job.input]["offsets"].as_array().unwrap();
        offsets.iter().map(|offset| offset.as_u64().unwrap()).sum()
    };
    let counted = |flags: &str| -> u64 {
        let rows = job.project.tine(&format!("state dump job.yaml totals {flags}")).succeeds();
        rows.lines().map(|row| json(row)["count"].as_u64().unwrap()).sum()
    };
    for _ in 0..3 {
        let mut daemon = job.project.start("");
        next_commit(&mut daemon);
        let mut seen = vec![counted(""), counted("--data-dir elsewhere")];
        daemon.catch_up();
        daemon.wait_for("Wrote batch");
        drop(daemon);
        seen.push(counted(""));
        eventually(&format!("a checkpoint for each of {seen:?}"), || {
            let committed: Vec<u64> = job.checkpoints_so_far().iter().map(offsets).collect();
            seen.iter().all(|count| committed.contains(count)).then_some(())
        });
    }
    job.finish(feed);
}

#[test]
fn a_damaged_store_is_rebuilt() {
    let mut job = Payments::new("opaque");
    for _ in 0..2 {
        job.send(300);
        job.project.tine("run job.yaml --until-idle").succeeds();
    }
    let files = std::fs::read_dir(job.project.path(&format!("tine-data/{}/shard-0/rocksdb", job.name))).unwrap();
    let paths = files.map(|file| file.unwrap().path());
    let tables: Vec<_> = paths.filter(|path| path.extension().is_some_and(|kind| kind == "sst")).collect();
    assert!(!tables.is_empty());
    for table in tables {
        std::fs::write(table, "damaged").unwrap();
    }
    job.check("");
    job.send(300);
    assert!(job.project.tine("run job.yaml --until-idle").stderr.contains("Rebuilding the store"));
    job.check("");
}

/// The records of a RocksDB log that fits its first block. Each has a header of 7 bytes, with its length at byte 4.
fn log_records(mut log: &[u8]) -> Vec<&[u8]> {
    assert!(log.len() < 32 << 10);
    let mut records = Vec::new();
    while let [_, _, _, _, low, high, _, ..] = *log {
        let (record, rest) = log.split_at(7 + usize::from(u16::from_le_bytes([low, high])));
        records.push(record);
        log = rest;
    }
    records
}

#[test]
fn a_store_that_a_power_cut_left_with_a_hole_is_rebuilt() {
    let mut job = Payments::new("opaque");
    let mut daemon = job.project.start("");
    for _ in 0..3 {
        job.send(10);
        daemon.await_records("payments", job.sent);
    }
    drop(daemon);

    // RocksDB had begun a second log for the last write, and the first has lost the write before that.
    let folder = job.project.path(&format!("tine-data/{}/shard-0/rocksdb", job.name));
    let mut files = std::fs::read_dir(&folder).unwrap().map(|file| file.unwrap().path());
    let path = files.find(|path| path.extension().is_some_and(|kind| kind == "log")).unwrap();
    let log = std::fs::read(&path).unwrap();
    let [kept @ .., _lost, last] = &log_records(&log)[..] else { panic!("the log has too few writes") };
    std::fs::write(path, kept.concat()).unwrap();
    std::fs::write(folder.join("000900.log"), last).unwrap();

    job.check("");
    let run = job.project.tine("run job.yaml --until-idle");
    assert!(run.stderr.contains("as after a power cut"), "{}", run.stderr);
    job.check("");
}
