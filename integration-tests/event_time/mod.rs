//! Steps that go by event time: against a model, from files, and on real Kafka.

mod brokers;
mod by_files;
mod expiry;
mod mistakes;
mod model;

use crate::support::Project;

/// A job over the files `in*`, whose records have the text `k`, the number `v` and the time `ts`, in seconds.
fn job(event_time: &str, steps: &[&str]) -> Project {
    Project::new(&format!(
        "name: t
spouts:
  input:
    file: {{path: in*}}
    fields: {{k: string, v: int, ts: {{type: timestamp, unit: s}}}}
    event_time: {{field: ts, {event_time}}}
streams:
  out:
    from: input
    steps:
      - {}
    to: stdout",
        steps.join("\n      - ")
    ))
}

/// JSON lines from rows such as `a@10 b@20`. Each `v` is 1, unless it is given as in `a=5@10`.
fn records(rows: &str) -> String {
    let record = |row: &str| {
        let (key, time) = row.split_once('@').unwrap();
        let (key, value) = key.split_once('=').unwrap_or((key, "1"));
        format!("{{\"k\":\"{key}\",\"v\":{value},\"ts\":{time}}}\n")
    };
    rows.split_whitespace().map(record).collect()
}

/// The values of JSON lines, with the times of 1970's first hour as `mm:ss`.
fn brief(lines: &str) -> String {
    let noise = regex::Regex::new(r#""\w+":|1970-01-01T00:|["{}Z]"#).unwrap();
    noise.replace_all(lines.trim(), "").replace('\n', " ")
}

/// Adds a file, runs the job to its end, and gives what it printed, sorted.
#[track_caller]
fn feed(project: &Project, file: &str, rows: &str) -> String {
    project.write(file, records(rows));
    let output = brief(&project.tine("run job.yaml").succeeds());
    let mut rows: Vec<_> = output.split(' ').collect();
    rows.sort_unstable();
    rows.join(" ")
}
