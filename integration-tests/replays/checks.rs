//! A check shows its rows, or keeps a batch from committing.

use crate::support::{Project, eventually_eq, kafka};
use nix::sys::signal::Signal;

const BOOKS: &str = "views: {balances: {sql: 'SELECT k, sum(n) AS n FROM legs GROUP BY k'}}
checks:
  overdrawn:
    sql: SELECT * FROM balances WHERE n < 0
";

fn on_kafka(name: &str, options: &str) -> Project {
    let spouts = "spouts: {legs: {kafka: {topics: ['${JOB}']}, fields: {k: string, n: int}}}";
    Project::on_kafka(name, &format!("{options}\n{spouts}\n{BOOKS}"))
}

fn leg(account: &str, amount: i64) -> String {
    format!("{{\"k\":\"{account}\",\"n\":{amount}}}\n")
}

#[test]
fn a_check_that_stops_commits_nothing_and_names_its_way_on() {
    let spouts = "spouts: {legs: {file: {path: legs}, fields: {k: string, n: int}}}";
    let project = Project::new(&format!("name: a\n{spouts}\n{BOOKS}    on_failure: stop\n"));
    let add = |account, amount| project.write("legs", project.read("legs") + &leg(account, amount));
    project.write("legs", leg("a", 5));
    project.tine("run job.yaml").succeeds();
    add("a", -7);
    project
        .tine("run job.yaml")
        .fails(1, &["`overdrawn` would have 1 row", r#"{"k":"a","n":-2}"#, "`on_failure: alert`"]);
    assert_eq!(project.tine("state dump job.yaml balances").succeeds(), leg("a", 5));

    project.edit("stop", "alert");
    assert!(project.tine("run job.yaml").stderr.contains("The check `overdrawn` fails"));
    project.edit("alert", "stop");
    add("b", 1);
    project.tine("run job.yaml").fails(1, &[r#"{"k":"a","n":-2}"#]);
    add("a", 2);
    project.tine("run job.yaml").succeeds();
}

#[test]
fn the_metric_and_the_status_follow_a_checks_rows_across_a_restart() {
    const METRIC: &str = r#"tine_check_rows{check="overdrawn"}"#;
    let name = kafka::unique_topic("check", 1);
    let project = on_kafka(&name, "");
    let mut daemon = project.start("");
    eventually_eq("the metric", || daemon.metric(METRIC), Some(0.0));
    kafka::send_all(&name, 0, [leg("a", -1), leg("b", -1), leg("c", 1)]);
    eventually_eq("the metric", || daemon.metric(METRIC), Some(2.0));
    daemon.end_with(Signal::SIGTERM).succeeds();
    let mut daemon = project.start("");
    eventually_eq("the status", || daemon.status()["checks"]["overdrawn"].as_u64(), Some(2));
    kafka::send_all(&name, 0, [leg("a", 1), leg("b", 1)]);
    daemon.wait_for("The check `overdrawn` holds again");
}

#[test]
fn shards_report_a_check_once_they_are_at_rest() {
    let name = kafka::unique_topic("check", 1);
    let project = on_kafka(&name, "shards: 2");
    kafka::send_all(&name, 0, [leg("a", -1)]);
    project.start("").wait_for("The check `overdrawn` fails. It has 1 row");
    project.write("job.yaml", project.read("job.yaml") + "    on_failure: stop\n");
    project.tine("validate job.yaml").fails(2, &["the check `overdrawn`", "`on_failure: alert`"]);
}

#[test]
fn a_recompute_does_not_get_past_a_check_that_stops() {
    let spouts = "spouts: {legs: {file: {path: legs}, fields: {k: string, n: int}}}";
    let project = Project::new(&format!("name: a\n{spouts}\n{BOOKS}    on_failure: stop\n"));
    project.write("legs", leg("a", 5));
    project.tine("run job.yaml").succeeds();
    project.write("new.yaml", project.read("job.yaml").replace("sum(n)", "sum(-n)"));
    project
        .tine("recompute new.yaml --old job.yaml --yes")
        .fails(1, &["`overdrawn`", r#"{"k":"a","n":-5}"#, "is unchanged"]);
    project.tine("run job.yaml").succeeds();
}

#[test]
fn a_recompute_heeds_a_check_that_the_edit_only_turns_to_stop() {
    let spouts = "spouts: {legs: {file: {path: legs}, fields: {k: string, n: int}}}";
    let project = Project::new(&format!("name: a\n{spouts}\n{BOOKS}"));
    project.write("legs", leg("a", -5));
    project.tine("run job.yaml").succeeds();
    project.write("new.yaml", project.read("job.yaml") + "    on_failure: stop\n");
    project.tine("recompute new.yaml --old job.yaml --yes").fails(1, &["`overdrawn` would have rows"]);
}
