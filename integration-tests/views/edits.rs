//! Views that are added to a job that has run, views that are edited, and jobs that change their shards.

use super::{dump, send_keyed};
use crate::support::{Project, eventually_eq, json, kafka};

const JOB: &str = "batch: {max_records: 50}
spouts:
  t: {kafka: {topics: ['${JOB}']}, primary_key: [id], fields: {id: int, g: int, v: int}}
  log: {kafka: {topics: ['${JOB}']}, fields: {v: int}}
views:
  sums: {sql: 'SELECT g, sum(v) AS v, max(id) AS last FROM t GROUP BY g'}
";

/// Rows of the ids below `ids`, in three groups.
fn send_rows(topic: &str, ids: u32, v: u32) {
    send_keyed(
        topic,
        &Vec::from_iter((0..ids).map(|id| (id.to_string(), format!(r#"{{"id":{id},"g":{},"v":{v}}}"#, id % 3)))),
    );
}

fn started(shards: u32) -> (String, Project) {
    let name = kafka::unique_topic("edits", 3);
    let project = Project::on_kafka(&name, &format!("shards: {shards}\n{JOB}"));
    send_rows(&name, 300, 1);
    project.tine("run job.yaml --until-idle").succeeds();
    assert_eq!(dump(&project, "sums"), "0,100,297 1,100,298 2,100,299");
    (name, project)
}

fn add_view(project: &Project, view: &str) {
    project.write("job.yaml", format!("{}  {view}\n", project.read("job.yaml")));
}

#[test]
fn a_new_view_fills_itself_from_tables_and_views_while_they_change() {
    for shards in [1, 3] {
        let (name, project) = started(shards);
        add_view(
            &project,
            "both: {sql: 'SELECT count(*) AS n, sum(t.v) AS own, sum(sums.v) AS all_ FROM t JOIN sums USING (g)'}",
        );
        send_rows(&name, 150, 3);
        let outcome = project.tine("run job.yaml --until-idle");
        assert!(outcome.stderr.contains("The view `both` is ready"), "{}", outcome.stderr);
        assert_eq!(dump(&project, "both"), "300,600,60000");
    }
}

#[test]
fn a_view_that_is_still_filling_shows_no_number() {
    let (_, project) = started(1);
    project.edit("max_records: 50", "max_records: 1");
    add_view(&project, "rows: {sql: 'SELECT count(*) AS n FROM t'}");
    add_view(&project, "twice: {sql: 'SELECT 2 * n AS n FROM rows'}");
    let mut daemon = project.start("");
    let shown = || {
        let answer = daemon.get("/v1/state/twice");
        let rows = (answer.status == 200).then(|| json(answer.body)["rows"].to_string());
        assert!(rows.as_ref().is_none_or(|rows| rows == r#"[{"n":600}]"#), "{rows:?}");
        rows.is_some()
    };
    eventually_eq("the view", shown, true);
}

#[test]
fn a_new_view_over_a_topics_history_starts_empty_and_says_so() {
    let (name, project) = started(1);
    add_view(&project, "seen: {sql: 'SELECT count(*) AS n FROM log'}");
    send_rows(&name, 2, 1);
    let outcome = project.tine("run job.yaml --until-idle");
    assert!(outcome.stderr.contains("starts without the earlier rows of `log`"), "{}", outcome.stderr);
    assert_eq!(dump(&project, "seen"), "2");
}

#[test]
fn spacing_comments_and_aliases_are_no_edit_and_another_query_names_its_reset() {
    let (name, project) = started(1);
    project.edit(
        "SELECT g, sum(v) AS v, max(id) AS last FROM t GROUP BY g",
        "select  x.g AS k, SUM(v) total, max((id)) /* new */ FROM t x group by 1",
    );
    send_rows(&name, 3, 2);
    project.tine("run job.yaml --until-idle").succeeds();
    assert_eq!(
        project.tine("state dump job.yaml sums").succeeds().lines().next(),
        Some(r#"{"k":0,"total":101,"max":297}"#)
    );

    project.edit("FROM t x", "FROM t x WHERE id < 30");
    let refusal = project.tine("run job.yaml --until-idle");
    refusal.fails(2, &["sums"]);
    project.tine(&refusal.named_reset()).succeeds();
    project.tine("run job.yaml --until-idle").succeeds();
    assert_eq!(dump(&project, "sums"), "0,11,27 1,11,28 2,11,29");
}

#[test]
fn views_go_on_after_a_reshard_and_on_a_new_disk() {
    let (name, project) = started(1);
    project.tine("reshard job.yaml --to 3").succeeds();
    project.edit("shards: 1", "shards: 3");
    send_keyed(&name, &[("299", ""), ("298", "")]);
    project.tine("run job.yaml --until-idle").succeeds();
    assert_eq!(dump(&project, "sums"), "0,100,297 1,99,295 2,99,296");

    let project = project.with("TINE_DATA_DIR", "another-disk");
    send_keyed(&name, &[("297", "")]);
    project.tine("run job.yaml --until-idle").succeeds();
    assert_eq!(dump(&project, "sums"), "0,99,294 1,99,295 2,99,296");
    project.tine("state verify job.yaml").succeeds();
}

fn of_files(rest: &str) -> Project {
    let spouts = "spouts: {t: {file: {path: in}, primary_key: [id], version: v, fields: {id: int, v: int}}, log: {file: {path: in}, fields: {id: int}}}";
    let project = Project::new(&format!("name: job\n{spouts}\n{rest}"));
    project.write("in", "{\"id\":1,\"v\":1}\n");
    project.tine("run job.yaml").succeeds();
    project
}

/// Runs the job, which must be refused, and then again after the first reset that the refusal names.
fn follow_refusal(project: &Project, parts: &[&str]) {
    let refusal = project.tine("run job.yaml");
    refusal.fails(2, parts);
    project.tine(&refusal.named_reset()).succeeds();
    project.tine("run job.yaml").succeeds();
}

#[test]
fn what_reads_a_view_through_a_stream_is_reset_with_it_and_counts_nothing_twice() {
    let project = of_files(
        "views: {w: {sql: SELECT id FROM t}}
streams: {s: {from: {changes: w}, steps: [{persistent_aggregate: {state: n, fields: {n: sum(diff)}}}]}}",
    );
    project.tine("reset job.yaml --state w --yes").succeeds();
    follow_refusal(&project, &["`w` begins afresh", "--state n"]);
    assert_eq!(dump(&project, "n"), "1");
}

#[test]
fn a_view_of_running_totals_does_not_outlive_their_reset() {
    let project = of_files(
        "views: {v: {sql: SELECT sum(n) AS n FROM s}}
streams: {s: {from: log, steps: [{group_by: [id]}, {persistent_aggregate: {state: counts, fields: {n: count(*)}}}]}}",
    );
    project.tine("reset job.yaml --state counts --yes").succeeds();
    project.tine("run job.yaml").fails(2, &["`counts` begins afresh", "--state v"]);
}

#[test]
fn the_first_cure_for_an_edited_view_of_a_spouts_history_keeps_that_history() {
    let project = of_files("views: {v: {sql: SELECT count(*) AS n FROM log}}");
    project.edit("count(*)", "2 * count(*)");
    follow_refusal(&project, &["the view `v`", "rows of `log`, which are not stored"]);
    assert_eq!(dump(&project, "v"), "2");
}

#[test]
fn a_table_keeps_its_rows_when_it_loses_its_version() {
    let project = of_files("");
    project.edit("version: v, ", "");
    project.write("in", project.read("in") + "{\"id\":2,\"v\":0}\n");
    project.tine("run job.yaml").succeeds();
    assert_eq!(dump(&project, "t"), "1,1 2,0");
}

#[test]
fn a_row_that_fails_only_while_its_view_is_filling_stops_nothing() {
    for shards in [1, 3] {
        let (_, project) = started(shards);
        add_view(&project, "share: {sql: 'SELECT 600 / count(*) FILTER (WHERE id = 299) AS share FROM t'}");
        project.tine("run job.yaml --until-idle").succeeds();
        assert_eq!(dump(&project, "share"), "600");
    }
}

#[test]
fn a_row_that_still_fails_once_its_view_is_filled_follows_on_error() {
    for shards in [1, 3] {
        let (_, project) = started(shards);
        add_view(&project, "share: {sql: 'SELECT g, 600 / (max(id) - 298) AS share FROM t GROUP BY g'}");
        project.tine("run job.yaml --until-idle").fails(1, &["share: the row", "division by zero", "298", "on_error"]);
        project.edit("AS share FROM t GROUP BY g'", "AS share FROM t GROUP BY g', on_error: {dead_letter: stdout}");
        assert_eq!(project.tine("run job.yaml --until-idle").succeeds().lines().count(), 1);
        assert_eq!(dump(&project, "share"), "0,-600 2,600");
        project.tine("state verify job.yaml").succeeds();
    }
}

#[test]
fn a_table_that_is_read_again_ends_as_it_was() {
    let (_, project) = started(1);
    let outcome = project.tine("reset job.yaml --spout t --to earliest --yes");
    let said = outcome.stderr.clone() + &outcome.succeeds();
    assert!(said.contains("go through their earlier rows again") && !said.contains("second time"), "{said}");
    project.tine("run job.yaml --until-idle").succeeds();
    assert_eq!(dump(&project, "sums"), "0,100,297 1,100,298 2,100,299");
}

#[test]
fn a_new_view_over_running_totals_fills_itself_from_their_state_while_they_change() {
    let job = "batch: {max_records: 20}
spouts: {log: {kafka: {topics: ['${JOB}']}, fields: {id: int, v: int, at: {type: timestamp, from: $timestamp}}, event_time: {field: at}}}
streams: {s: {from: log, steps: [{group_by: [id]}, {persistent_aggregate: {state: sums, fields: {v: sum(v), seen: 'array_agg(v)'}}}]}}
";
    for shards in [1, 3] {
        let name = kafka::unique_topic("edits", 3);
        let project = Project::on_kafka(&name, &format!("shards: {shards}\n{job}"));
        send_rows(&name, 300, 1);
        project.tine("run job.yaml --until-idle").succeeds();
        project.write(
            "job.yaml",
            project.read("job.yaml") + "views: {all_: {sql: 'SELECT count(*) AS n, sum(v) AS v FROM s'}}",
        );
        send_rows(&name, 150, 3);
        project.tine("run job.yaml --until-idle").succeeds();
        assert_eq!(dump(&project, "all_"), "300,750");
    }
}

#[test]
fn an_edit_that_cuts_a_filling_view_off_from_its_state_is_refused() {
    let job = "batch: {max_records: 10000}
spouts: {log: {kafka: {topics: ['${JOB}']}, fields: {id: int, v: int}}}
streams: {s: {from: log, steps: [{group_by: [id]}, {persistent_aggregate: {state: sums, fields: {v: sum(v)}}}]}}
";
    let name = kafka::unique_topic("edits", 1);
    let project = Project::on_kafka(&name, job);
    send_rows(&name, 10_000, 1);
    project.tine("run job.yaml --until-idle").succeeds();
    project.edit("max_records: 10000", "max_records: 1");
    project
        .write("job.yaml", project.read("job.yaml") + "views: {n: {sql: 'SELECT count(*) AS n FROM s', to: stdout}}");
    let mut daemon = project.start("");
    eventually_eq("the fill", || daemon.get("/v1/status").body.contains(r#""filling":["n"]"#), true);
    drop(daemon);
    project.edit("sum(v)}}}", "sum(v)}}}, {each: {w: v + 1}}");
    project.tine("run job.yaml --until-idle").fails(2, &["the view `n` is still filling"]);
}

#[test]
fn a_view_that_has_never_run_shows_no_number() {
    let project = of_files("");
    project.write("job.yaml", project.read("job.yaml") + "views: {n: {sql: SELECT count(*) AS n FROM t}}");
    project.tine("state dump job.yaml n").fails(1, &["Let the job run"]);
}
