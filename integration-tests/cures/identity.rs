//! A daemon that is not the one which the stored job expects: by its deployment, ledger, data folder or spouts.

use super::{Sums, advice, send_foreign};
use crate::support::{eventually, kafka, ledger::forge_next_block};
use nix::sys::signal::Signal;

#[test]
fn the_deployment_that_is_named_goes_on() {
    let job = Sums::new("");
    job.send("a=1");
    job.run("--deployment production").succeeds();
    job.send("a=10");
    job.goes_on(advice(&job.run(""), "If you mean to run it here, pass "), "a=11");
}

#[test]
fn a_local_data_folder_goes_on_with_its_own_ledger_or_is_left_alone() {
    let job = Sums::begun("ledger: local");
    job.project.write("local.yaml", job.project.read("job.yaml"));
    job.project.edit("ledger: local", "");
    job.run("").fails(2, &["Set `ledger: local`, or give this job its own --data-dir"]);
    job.goes_on("--data-dir own", "a=11 b=2");

    job.run("").fails(2, &["Check --brokers and `ledger`, or give this job its own --data-dir"]);
    job.project.write("job.yaml", job.project.read("local.yaml"));
    job.goes_on("", "a=11 b=2");
}

#[test]
fn the_data_folder_of_a_kafka_ledger_goes_on_with_that() {
    let job = Sums::begun("ledger: kafka");
    job.project.edit("ledger: kafka", "ledger: local");
    job.run("").fails(2, &["Check --brokers and `ledger`"]);
    job.project.tine("state dump job.yaml sums").fails(2, &["Set `ledger: kafka`"]);
    job.project.edit("ledger: local", "ledger: kafka");
    job.goes_on("", "a=11 b=2");
}

#[test]
fn a_job_whose_ledger_is_gone_starts_afresh_and_an_old_data_folder_follows_it() {
    let job = Sums::begun("");
    job.run("--data-dir second").succeeds();
    kafka::delete_topic(&job.topic("ledger"));
    job.run("").fails(2, &["Kafka has no ledger topic", "To start afresh", "each daemon's data folder"]);
    std::fs::remove_dir_all(job.project.path("tine-data")).unwrap();
    job.goes_on("", "a=11 b=2");

    job.send("b=20");
    job.run("--data-dir second")
        .fails(2, &["If the job has started afresh on another machine, delete this data folder"]);
    std::fs::remove_dir_all(job.project.path("second")).unwrap();
    job.goes_on("--data-dir second", "a=11 b=22");
}

#[test]
fn a_job_whose_ledger_was_emptied_starts_afresh() {
    let job = Sums::begun("");
    let ledger = job.topic("ledger");
    kafka::read_committed(&ledger);
    kafka::set_cleanup_policy(&ledger, "delete");
    kafka::delete_records(&ledger, -1);
    kafka::set_cleanup_policy(&ledger, "compact");
    let stopped = job.run("");
    stopped.fails(1, &["the ledger is empty", "and each daemon's data folder"]);
    kafka::delete_topic(advice(&stopped, "delete the topic `"));
    std::fs::remove_dir_all(job.project.path("tine-data")).unwrap();
    job.goes_on("", "a=11 b=2");
}

#[test]
fn a_job_whose_ledger_has_a_foreign_record_runs_under_another_name() {
    let job = Sums::begun("");
    send_foreign(&job.topic("ledger"));
    job.run("").fails(1, &["a record that Tine did not write", "Give the topology another `name`"]);
    job.project.edit("${JOB}", "${JOB}-2");
    job.goes_on("", "a=11 b=2");
}

#[test]
fn a_second_daemon_on_a_locked_folder_takes_over_from_its_own() {
    let job = Sums::begun("");
    let mut first = job.project.start("");
    first.await_records("input", 1);
    job.run("").fails(1, &["Stop that one, or give this one its own --data-dir"]);
    job.project.tine("reset job.yaml --state sums --yes").fails(1, &["Stop it first"]);
    let mut second = job.project.start("--data-dir own");
    second.wait_for("Standing by");
    first.end_with(Signal::SIGTERM).succeeds();
    job.send("b=20");
    second.await_records("input", 1);
    second.end_with(Signal::SIGTERM).succeeds();
    job.goes_on("", "a=11 b=22");

    job.project.tine("reset job.yaml --state sums --yes").succeeds();
    job.send("c=3");
    job.goes_on("", "c=3");
}

#[test]
fn a_copied_data_folder_with_no_member_file_stands_by() {
    let job = Sums::begun("");
    let mut original = job.project.start("");
    original.await_records("input", 1);
    let member = format!("{}/member", job.name);
    job.project.write(&format!("copy/{member}"), job.project.read(&format!("tine-data/{member}")));
    let mut copy = job.project.start("--data-dir copy");
    let cure = "Delete the file `member` in one";
    eventually("a refusal", || (original.catch_up().contains(cure) || copy.catch_up().contains(cure)).then_some(()));
    drop(original);
    drop(copy);

    std::fs::remove_file(job.project.path(&format!("copy/{member}"))).unwrap();
    let mut original = job.project.start("");
    original.wait_for("Running");
    let mut copy = job.project.start("--data-dir copy");
    copy.wait_for("Standing by");
    job.send("b=20");
    original.await_records("input", 1);
    copy.end_with(Signal::SIGTERM).succeeds();
    original.end_with(Signal::SIGTERM).succeeds();
    job.goes_on("--data-dir copy", "a=11 b=22");
}

#[test]
fn a_copied_topology_that_gets_its_own_name_leaves_the_first_job_alone() {
    let job = Sums::begun("");
    let other = Sums::new("");
    other.send("c=3");
    other.project.edit("${JOB}", &job.name);
    let told = other.project.tine("validate job.yaml --connect").stderr;
    assert!(told.contains("give its topology a `name` of its own"), "{told}");
    other.project.edit(&job.name, "${JOB}");
    other.goes_on("", "c=3");
    job.goes_on("", "a=11 b=2");
}

#[test]
fn a_spout_that_becomes_a_file_forgets_its_position_and_the_state_stays() {
    let job = Sums::begun("ledger: kafka");
    job.project.edit(&format!("kafka: {{topics: [{}]}}", job.name), "file: {path: in}");
    job.project.write("in", r#"{"k":"b","n":20}"#);
    job.stops_until_reset(2, "another kind of spout");
    job.goes_on("", "a=1 b=22");
}

#[test]
fn a_store_that_differs_from_the_ledger_is_rebuilt_once_it_is_moved_away() {
    let job = Sums::begun("");
    let ledger = job.topic("ledger");
    let mut daemon = job.project.start("");
    daemon.await_records("input", 1);
    // Someone deletes the cell of `b` from the ledger, and the running daemon never learns of it.
    forge_next_block(&ledger, &[("b", None)]);
    for records in [2, 3] {
        job.send("a=100");
        daemon.await_records("input", records);
    }
    job.project.tine("state verify job.yaml").fails(1, &["Stop the job, and move its data folder away"]);
    daemon.end_with(Signal::SIGTERM).succeeds();
    std::fs::rename(job.project.path("tine-data"), job.project.path("away")).unwrap();
    job.goes_on("", "a=211");
    job.project.tine("state verify job.yaml").succeeds();
}
