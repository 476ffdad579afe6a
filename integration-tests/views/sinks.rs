//! What a view writes to each kind of sink, and what it does with rows that fail.

use super::{dump, send_keyed};
use crate::support::{Postgres, Project, kafka, values_only};

const SPOUT: &str = "spouts:
  t: {kafka: {topics: ['${JOB}']}, primary_key: [id], fields: {id: int, g: string, v: int}}
views:
";

fn row(id: u32, g: &str, v: i64) -> (String, String) {
    (id.to_string(), format!(r#"{{"id":{id},"g":{g},"v":{v}}}"#))
}

fn tombstone(id: u32) -> (String, String) {
    (id.to_string(), String::new())
}

fn run(project: &Project, topic: &str, records: &[(String, String)]) -> String {
    send_keyed(topic, records);
    values_only(&project.tine("run job.yaml --until-idle").succeeds())
}

/// Each record of a topic, as `KEY=VALUES`.
fn written(topic: &str) -> Vec<String> {
    let text = |bytes: Option<Vec<u8>>| String::from_utf8(bytes.unwrap_or_default()).unwrap();
    let records = kafka::read_committed(topic).into_iter();
    records.map(|record| format!("{}={}", text(record.key), values_only(&text(record.payload)))).collect()
}

#[test]
fn kafka_and_postgres_get_one_upsert_or_delete_for_each_key_that_a_batch_changed() {
    let postgres = Postgres::start(24_131);
    let name = kafka::unique_topic("sinks", 1);
    let [groups, total] = ["groups", "total"].map(|view| format!("{name}-{view}"));
    kafka::create_topic_with(&groups, 1, &[("cleanup.policy", "compact")]);
    kafka::create_topic_with(&total, 1, &[("cleanup.policy", "compact")]);
    let views = "  groups:
    sql: SELECT g, sum(v) AS v FROM t GROUP BY g
    to: [{kafka: {topic: '${JOB}-groups'}}, {postgres: {url: '${PG}', table: groups}}]
  total:
    sql: SELECT count(*) AS n, sum(v) AS v FROM t
    to: [{kafka: {topic: '${JOB}-total'}}, {postgres: {url: '${PG}', table: total}}]";
    let project = Project::on_kafka(&name, &format!("parallelism: 1\n{SPOUT}{views}")).with("PG", &postgres.url);
    let tables = || postgres.sql("SELECT * FROM groups ORDER BY g; SELECT * FROM total").replace('\n', " ");

    run(&project, &name, &[]);
    assert_eq!(tables(), "0|");
    run(&project, &name, &[row(1, r#""a""#, 1), row(2, "null", 2), row(3, r#""b""#, 3), row(1, r#""a""#, 4)]);
    assert_eq!(tables(), "a|4 b|3 |2 3|9");
    run(&project, &name, &[tombstone(2), row(3, r#""b""#, 3), row(1, r#""a""#, 6)]);
    assert_eq!(tables(), "a|6 b|3 2|9");
    assert_eq!(written(&groups), ["[null]=null,2", "a=a,4", "b=b,3", "[null]=", "a=a,6"]);
    assert_eq!(written(&total), ["[]=0,null", "[]=3,9", "[]=2,9"]);
}

#[test]
fn stdout_gets_each_copy_that_comes_or_goes_and_a_dump_has_each_that_is_left() {
    let name = kafka::unique_topic("sinks", 1);
    let project = Project::on_kafka(&name, &format!("{SPOUT}  v: {{sql: SELECT v FROM t, to: stdout}}"));
    assert_eq!(run(&project, &name, &[row(1, "null", 7), row(2, "null", 7), row(3, "null", 7)]), "7,1 7,1 7,1");
    assert_eq!(run(&project, &name, &[tombstone(1)]), "7,-1");
    assert_eq!(dump(&project, "v"), "7 7");
}

#[test]
fn a_second_row_under_a_stated_key_is_an_error_that_names_both() {
    let name = kafka::unique_topic("sinks", 1);
    let project = Project::on_kafka(&name, &format!("{SPOUT}  v: {{sql: 'SELECT g, v FROM t', key: [g]}}"));
    run(&project, &name, &[row(1, r#""a""#, 1)]);
    send_keyed(&name, &[row(2, r#""a""#, 2)]);
    project.tine("run job.yaml --until-idle").fails(1, &["same `key`", r#""v":1"#, r#""v":2"#]);
    project.edit("key: [g]", "key: [g], on_error: skip");
    run(&project, &name, &[]);
    assert_eq!(dump(&project, "v"), "");
    run(&project, &name, &[tombstone(1)]);
    assert_eq!(dump(&project, "v"), "a,2");
}

#[test]
fn a_row_that_fails_is_absent_until_it_stops_failing_and_is_reported_once() {
    let name = kafka::unique_topic("sinks", 1);
    let view = "  v: {sql: 'SELECT id, 6 % v AS rest FROM t', on_error: {dead_letter: {file: {path: dead}}}}";
    let project = Project::on_kafka(&name, &format!("{SPOUT}{view}"));
    run(&project, &name, &[row(1, "null", 4), row(2, "null", 0), row(3, "null", 0), row(3, "null", 5)]);
    assert_eq!(dump(&project, "v"), "1,2 3,1");
    run(&project, &name, &[row(2, "null", 3)]);
    assert_eq!(dump(&project, "v"), "1,2 2,0 3,1");
    assert_eq!(project.read("dead").lines().count(), 1);
}

#[test]
fn an_overflow_names_its_view_and_key_and_the_group_comes_back_when_it_fits() {
    let name = kafka::unique_topic("sinks", 1);
    let view = "  v: {sql: 'SELECT g, sum(CAST(v AS decimal(19,0)) * 10000000000000000000) AS v FROM t GROUP BY g'}";
    let project = Project::on_kafka(&name, &format!("{SPOUT}{view}"));
    send_keyed(&name, &[row(1, r#""big""#, i64::MAX), row(2, r#""big""#, i64::MAX), row(3, r#""small""#, 0)]);
    project.tine("run job.yaml --until-idle").fails(1, &["v", "big", "too large", "on_error"]);
    project.edit("GROUP BY g'", "GROUP BY g', on_error: skip");
    run(&project, &name, &[]);
    assert_eq!(dump(&project, "v"), "small,0");
    run(&project, &name, &[tombstone(2)]);
    assert_eq!(dump(&project, "v"), format!("big,{}0000000000000000000 small,0", i64::MAX));
}

#[test]
fn on_shards_rows_may_trade_a_stated_key_and_a_running_job_stops_once_two_share_it() {
    let name = kafka::unique_topic("sinks", 3);
    let project = Project::on_kafka(&name, &format!("shards: 3\n{SPOUT}  v: {{sql: 'SELECT v, g FROM t', key: [v]}}"));
    for turn in [0, 1] {
        run(&project, &name, &Vec::from_iter((0..4).map(|id| row(id, "null", i64::from((id + turn) % 4)))));
    }
    assert_eq!(dump(&project, "v"), "0,null 1,null 2,null 3,null");
    send_keyed(&name, &[row(9, r#""second""#, 2)]);
    project.tine("run job.yaml").fails(1, &["same `key`", "second"]);
}

#[test]
fn a_group_whose_answer_stays_nan_has_no_change() {
    let name = kafka::unique_topic("sinks", 1);
    let view = "  v: {sql: \"SELECT max(v * CAST('NaN' AS float)) AS v FROM t\", to: stdout}";
    let project = Project::on_kafka(&name, &format!("{SPOUT}{view}"));
    run(&project, &name, &[row(1, "null", 1)]);
    assert_eq!(run(&project, &name, &[row(2, "null", 2)]), "");
}

#[test]
fn a_new_job_does_not_fail_on_its_answer_for_no_input_unless_it_has_none() {
    let name = kafka::unique_topic("sinks", 1);
    let project = Project::on_kafka(&name, &format!("{SPOUT}  v: {{sql: SELECT 100 / count(*) AS share FROM t}}"));
    project.tine("run job.yaml --until-idle").fails(1, &["division by zero"]);
    run(&project, &name, &[row(1, "null", 1)]);
    assert_eq!(dump(&project, "v"), "100");

    project.tine("reset job.yaml --all --yes").succeeds();
    run(&project, &name, &[]);
    assert_eq!(dump(&project, "v"), "100");
}
