//! A Postgres that forgets batches, or that two jobs write to.

use crate::support::{Postgres, Project, eventually, kafka};
use nix::sys::signal::Signal;

const SINK: &str = "streams: {out: {from: input, to: {postgres: {url: '${PG}', table: t}}}}";

fn file_job(postgres: &Postgres) -> Project {
    let topology = format!("name: t\nspouts: {{input: {{file: {{path: in*}}, fields: {{n: int}}}}}}\n{SINK}");
    Project::new(&topology).with("PG", &postgres.url)
}

/// Adds the file that batch `n` will read.
fn add(project: &Project, n: u32) {
    project.write(&format!("in{n}"), format!("{{\"n\":{n}}}\n"));
}

#[track_caller]
fn commit(project: &Project, n: u32) {
    add(project, n);
    project.tine("run job.yaml").succeeds();
}

fn rows(postgres: &Postgres) -> String {
    postgres.sql("SELECT string_agg(n::text, ' ' ORDER BY n) FROM t")
}

#[test]
fn its_commits_are_durable_whatever_the_server_is_set_to() {
    let postgres = Postgres::start(24_821);
    postgres.sql("ALTER ROLE tine SET synchronous_commit = off");
    // The log is then written only once in ten seconds.
    postgres.sql("ALTER SYSTEM SET wal_writer_delay = '10s'");
    postgres.script(&["crash"]);
    postgres.script(&["start"]);
    let project = file_job(&postgres);
    for n in 1..=4 {
        commit(&project, n);
    }
    postgres.script(&["crash"]);
    postgres.script(&["start"]);
    assert_eq!(rows(&postgres), "1 2 3 4");
}

#[test]
fn a_database_that_has_gone_back_stops_the_job_and_each_cure_works() {
    let postgres = Postgres::start(24_831);
    let project = file_job(&postgres);
    let go_back_to = |n: u32| postgres.sql(&format!("DELETE FROM t WHERE n > {n}; UPDATE tine_sinks SET txid = {n}"));
    for n in 1..=4 {
        commit(&project, n);
    }
    // The outbox still has the last batch.
    go_back_to(3);
    project.tine("run job.yaml").succeeds();
    assert_eq!(rows(&postgres), "1 2 3 4");

    go_back_to(1);
    let stopped = project.tine("run job.yaml");
    stopped.fails(1, &["lacks batches 2 to 3", "--sink postgres:postgres/t`", "--all`"]);
    project.tine(&stopped.named_reset()).succeeds();
    commit(&project, 5);
    assert_eq!(rows(&postgres), "1 4 5");

    go_back_to(1);
    let stopped = project.tine("run job.yaml");
    stopped.fails(1, &["lacks batches 2 to 4"]);
    project.tine(&stopped.named_reset()).succeeds();
    project.tine("run job.yaml").succeeds();
    postgres.sql("TRUNCATE t");
    project.tine("reset job.yaml --all --yes").succeeds();
    project.tine("run job.yaml").succeeds();
    assert_eq!(rows(&postgres), "1 2 3 4 5");
}

#[test]
fn a_table_that_was_dropped_or_replaced_stops_the_job_and_a_moved_database_does_not() {
    let postgres = Postgres::start(24_841);
    let project = file_job(&postgres);
    commit(&project, 1);
    postgres.sql("ALTER TABLE t RENAME TO away");
    project.tine("run job.yaml").fails(1, &["was dropped or renamed, so it lacks every batch up to 1"]);
    postgres.sql("ALTER TABLE away RENAME TO t");
    commit(&project, 2);

    let copy = |table: &str| {
        postgres.sql(&format!(
            "CREATE TABLE copy (LIKE {table} INCLUDING ALL); INSERT INTO copy TABLE {table}; \
             DROP TABLE {table}; ALTER TABLE copy RENAME TO {table}"
        ))
    };
    copy("t");
    copy("tine_sinks");
    assert!(project.tine("run job.yaml").stderr.contains("warning[moved-table]"));
    commit(&project, 3);
    copy("t");
    let stopped = project.tine("run job.yaml");
    stopped.fails(1, &["was replaced by another of its name"]);
    project.tine(&stopped.named_reset()).succeeds();
    commit(&project, 4);
    assert_eq!(rows(&postgres), "1 2 3 4");

    postgres.sql("DROP TABLE t");
    project.tine(&project.tine("run job.yaml").named_reset()).succeeds();
    commit(&project, 5);
    assert_eq!(rows(&postgres), "5");
}

#[test]
fn a_running_job_stops_when_its_database_goes_back_and_warns_of_another_job() {
    let postgres = Postgres::start(24_851);
    let name = kafka::unique_topic("back", 1);
    let topology = format!("spouts: {{input: {{kafka: {{topics: ['${{JOB}}']}}, fields: {{n: int}}}}}}\n{SINK}");
    let project = Project::on_kafka(&name, &topology).with("PG", &postgres.url);
    let send = |n: u32| {
        kafka::send_all(&name, 0, [format!("{{\"n\":{n}}}")]);
    };
    let mut daemon = project.start("");
    daemon.wait_for("Running");

    let other = file_job(&postgres);
    other.edit("table: t", "table: public.t");
    other.write("in", "");
    assert!(other.tine("run job.yaml").stderr.contains("warning[shared-table]"));
    let mut standby = project.start("--data-dir second");
    standby.wait_for("Standing by");
    daemon.end_with(Signal::SIGTERM).succeeds();
    let cure = standby.wait_for("If the other is gone for good, run ");
    postgres.sql(&format!("{cure}; ALTER TABLE t SET UNLOGGED"));
    standby.end_with(Signal::SIGTERM).succeeds();

    let mut daemon = project.start("");
    postgres.sql(&daemon.wait_for("and Tine can't tell. Run "));
    assert!(!daemon.log.contains("shared-table"));
    // A table that has taken nothing yet may be replaced.
    daemon.wait_for("Running");
    postgres.sql("DROP TABLE t; CREATE TABLE t (n bigint)");
    for n in 1..=2 {
        send(n);
        daemon.await_records("input", n.into());
    }
    eventually("both rows", || (rows(&postgres) == "1 2").then_some(()));
    postgres.sql("DELETE FROM t WHERE n > 1; UPDATE tine_sinks SET txid = 1");
    send(3);
    let stopped = daemon.end();
    stopped.fails(1, &["lacks batches 2 to 2"]);
    project.tine(&stopped.named_reset()).succeeds();
    project.tine("run job.yaml --until-idle").succeeds();
    assert_eq!(rows(&postgres), "1 3");
}
