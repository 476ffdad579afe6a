//! Edits of a topology whose states have cells.

mod overflows;
mod shards;
mod types;
mod widening;

use crate::support::{Project, values_only};

/// Two of these overflow an int.
const HUGE: &str = "9000000000000000000";

/// A job over the files `in*`, whose records have the text `k`, the number `x` and the time `ts`.
fn job(x: &str, steps: &str) -> Project {
    Project::new(&format!(
        "name: edited
spouts:
  input:
    file: {{path: in*}}
    fields: {{k: string, x: '{x}', ts: {{type: timestamp, unit: s}}}}
    event_time: {{field: ts}}
streams:
  out: {{from: input, on_error: stop, steps: [{steps}], to: stdout}}"
    ))
}

/// The steps of the state `s`, with these fields by `k`.
fn totals(fields: &str) -> String {
    format!("{{group_by: [k]}}, {{persistent_aggregate: {{state: s, fields: {{{fields}}}}}}}")
}

/// Records from rows such as `a=5@10`, which has the key `a`, an `x` of 5 and the time 10. The time may be left out.
fn records(rows: &str) -> String {
    let mut lines = String::new();
    for row in rows.split_whitespace() {
        let (row, time) = row.split_once('@').unwrap_or((row, "0"));
        let (key, x) = row.split_once('=').unwrap();
        lines += &format!("{{\"k\":\"{key}\",\"x\":{x},\"ts\":{time}}}\n");
    }
    lines
}

/// Adds a file, runs the job to its end, and gives what it printed.
#[track_caller]
fn feed(project: &Project, file: &str, rows: &str) -> String {
    project.write(file, records(rows));
    project.tine("run job.yaml").succeeds()
}

/// The rows of the state `s`, without their names and quotes.
#[track_caller]
fn dump(project: &Project) -> String {
    values_only(&project.tine("state dump job.yaml s").succeeds())
}

/// Follows the advice of an overflow's message: puts the call that it quotes in the place of `call`.
#[track_caller]
fn follow_advice(project: &Project, stderr: &str, call: &str) {
    let advice = regex::Regex::new(r#"change its call to ("(\\.|[^"\\])*")"#).unwrap();
    project.edit(call, &advice.captures(stderr).unwrap_or_else(|| panic!("no call in: {stderr}"))[1]);
}

fn retype(project: &Project, from: &str, to: &str) {
    project.edit(&format!("x: '{from}'"), &format!("x: '{to}'"));
}

/// Asserts that a start, `validate --connect` and `tine state` all refuse the topology, in these words.
#[track_caller]
fn is_refused(project: &Project, words: &str) {
    for command in ["run job.yaml", "validate job.yaml --connect", "state dump job.yaml s"] {
        project.tine(command).fails(2, &["state `s`", words, "Undo the edit"]);
    }
}
