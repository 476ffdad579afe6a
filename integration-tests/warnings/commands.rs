//! Where warnings are shown, and those about files and idle tables.

use super::Job;
use crate::support::{Project, eventually_eq, kafka};

#[test]
fn validate_fails_on_a_warning_only_when_it_is_strict() {
    let job =
        Job::new(&[("s", "fields: {n: int}")], "streams:\n  top: {from: s, steps: [first_n: {n: 1}], to: stdout}");
    let lenient = job.0.tine("validate job.yaml");
    assert!(lenient.stderr.starts_with("warning[per-batch]: job.yaml:5:35: top.1.first_n: "), "{}", lenient.stderr);
    assert!(lenient.succeeds().starts_with("job is valid"));
    job.0.tine("validate --strict job.yaml").fails(2, &["name it in its stream's `allow`"]);

    job.edit("from: s", "from: s, allow: [per-bach]");
    job.0.tine("validate job.yaml").fails(2, &["job.yaml:5:26", "Did you mean `per-batch`?"]);
    job.edit("per-bach", "per-batch");
    job.0.tine("validate --strict job.yaml").succeeds();
}

#[test]
fn a_daemon_logs_and_lists_its_warnings() {
    let name = kafka::unique_topic("warned", 1);
    let topology = "spouts: {s: {kafka: {topics: ['${JOB}']}, fields: {n: int}}}
streams: {top: {from: s, steps: [first_n: {n: 1}], to: stdout}}";
    let project = Project::on_kafka(&name, topology);
    let mut daemon = project.start("");
    daemon.wait_until_logged("warning[per-batch]: job.yaml:3:43: top.1.first_n: ");
    assert_eq!(daemon.status()["warnings"][0]["name"], "per-batch");
}

#[test]
fn no_shipped_example_has_a_warning() {
    let project = Project::new("");
    project.copy("config");
    let jobs = glob::glob(project.path("*/job.yaml").to_str().unwrap()).unwrap().map(Result::unwrap);
    for job in jobs.chain([project.path("payments.yaml")]) {
        assert!(!std::fs::read_to_string(&job).unwrap().contains("allow:"), "{job:?}");
        project.tine(&format!("validate --strict {}", job.display())).succeeds();
    }
    project.tine("test --strict").succeeds();
}

const TO_A_FILE: &str = "name: job
spouts: {numbers: {file: {path: in*}, fields: {n: int}}}
streams: {copy: {from: numbers, to: {file: {path: 'OUT'}}}}";

#[test]
fn a_file_that_would_not_be_what_its_name_says_is_warned_of() {
    let paths = [
        ("s3://bucket/out.jsonl", "is taken for a path on this machine"),
        ("out.parquet", "would not be a .parquet file"),
        ("out.jsonl.gz", "would not be a .gz file"),
        ("out.csv", "Set `format: csv`"),
    ];
    for (path, words) in paths {
        let project = Project::new(&TO_A_FILE.replace("OUT", path));
        let warning = project.tine("validate job.yaml").stderr;
        assert!(warning.starts_with("warning[file-format]") && warning.contains(words), "{warning}");
    }
}

#[test]
fn a_job_that_writes_such_a_file_still_runs() {
    let project = Project::new(&TO_A_FILE.replace("OUT", "out.parquet"));
    project.write("in", "{\"n\": 1}\n");
    let outcome = project.tine("run job.yaml");
    assert!(outcome.stderr.contains("warning[file-format]"), "{}", outcome.stderr);
    outcome.succeeds();
    assert_eq!(project.read("out.parquet"), "{\"n\":1}\n");
}

#[test]
fn a_lookup_that_goes_on_because_its_table_is_idle_is_counted() {
    let rates = kafka::unique_topic("rates", 1);
    let sales = kafka::unique_topic("sales", 1);
    kafka::send_all(&rates, 0, [r#"{"rate": 2, "ts": "2025-03-01T10:00:00Z"}"#]);
    // The table has passed the first sale's time, and not that of the other two.
    let times = ["09:00", "11:00", "12:00"];
    kafka::send_all(&sales, 0, times.map(|time| format!(r#"{{"ts": "2025-03-01T{time}:00Z"}}"#)));
    let topology = format!(
        "spouts:
  rates:
    kafka: {{topics: [{rates}]}}
    fields: {{currency: string, rate: int, ts: timestamp}}
    event_time: {{field: ts, idle_after: 1s}}
    load_first: true
  sales: {{kafka: {{topics: [{sales}]}}, fields: {{currency: string, ts: timestamp}}, event_time: ts}}
streams:
  table: {{from: rates, steps: [partition_persist: {{state: rates, key: [currency], history: 30d}}]}}
  converted:
    from: sales
    steps:
      - state_query: {{state: rates, key: [currency], fields: [rate], as_of: ts}}
      - persistent_aggregate: {{state: converted, fields: {{sales: count(*)}}}}"
    );
    let project = Project::on_kafka(&rates, &topology);
    let mut daemon = project.start("");
    eventually_eq("the sales", || daemon.get("/v1/state/converted").body.contains(r#"{"sales":3}"#), true);
    let series = r#"tine_idle_lookups_total{step="converted.1.state_query"}"#;
    eventually_eq(series, || daemon.metric(series), Some(2.0));
}
