//! Totals that overflow, and the advice that their messages give.

use super::{HUGE, dump, feed, follow_advice, job, records, totals};
use crate::support::{Project, json};

#[test]
fn the_advice_for_an_overflow_keeps_the_exact_total() {
    for call in ["sum(x)", "SUM(x + 0) FILTER (WHERE k <> 'z')", "sum(CAST(x AS bigint))"] {
        let project = job("int", &totals(&format!("total: {call}")));
        feed(&project, "in1", &format!("a={HUGE} b=1"));
        project.write("in2", records(&format!("a={HUGE}")));
        // No one row is at fault, so `on_error` does not apply.
        project.edit("on_error: stop", "on_error: skip");
        let stopped = project.tine("run job.yaml");
        stopped.fails(1, &["state `s`, key", "field `total`"]);
        follow_advice(&project, &stopped.stderr, call);
        project.tine("run job.yaml").succeeds();
        assert_eq!(dump(&project), "a,18000000000000000000 b,1");
    }
}

#[test]
fn a_total_of_38_digits_names_its_key_and_can_be_removed() {
    let project = job("decimal(38,0)", &totals("n: count(*), total: sum(x)"));
    let nines = "9".repeat(38);
    project.write("in1", records(&format!("b=1 culprit={nines} culprit={nines}")));
    project.tine("run job.yaml").fails(1, &["state `s`, key", "culprit", "remove the field"]);
    project.edit(", total: sum(x)", "");
    project.tine("run job.yaml").succeeds();
    assert_eq!(dump(&project), "b,1 culprit,2");
}

fn overflowing_window(kind: &str, fields: &str) -> Project {
    let window = format!("{{window: {{state: s, {kind}, fields: {{{fields}}}}}}}");
    let project = job("int", &format!("{{group_by: [k]}}, {window}, {{project: [total]}}"));
    project.write("in1", records(&format!("a={HUGE}@1 a={HUGE}@2 b=1@3 b=1@4")));
    project
}

#[test]
fn a_window_that_overflows_is_widened() {
    for kind in ["tumbling: 1m", "session: {gap: 1m}", "tumbling: 2"] {
        let project = overflowing_window(kind, "total: sum(x)");
        let stopped = project.tine("run job.yaml");
        stopped.fails(1, &["state `s`, key", "on_error"]);
        follow_advice(&project, &stopped.stderr, "sum(x)");
        let output = project.tine("run job.yaml").succeeds();
        let mut rows: Vec<_> = output.lines().collect();
        rows.sort_unstable();
        assert_eq!(rows, ["{\"total\":18000000000000000000}", "{\"total\":2}"], "{kind}");
    }
}

#[test]
fn a_window_that_overflows_follows_on_error() {
    for (fields, can_widen) in [("total: sum(x)", true), ("total: sum(x), all: array_agg(x)", false)] {
        let project = overflowing_window("tumbling: 1m", fields);
        let stopped = project.tine("run job.yaml");
        stopped.fails(1, &["too large for int", "on_error"]);
        assert_eq!(stopped.stderr.contains("CAST"), can_widen, "{}", stopped.stderr);
        project.edit("on_error: stop", "on_error: {dead_letter: {file: {path: bad.jsonl}}}");
        assert_eq!(project.tine("run job.yaml").succeeds(), "{\"total\":2}\n");
        let window = r#"{"k":"a","window_start":"1970-01-01T00:00:00Z","window_end":"1970-01-01T00:01:00Z"}"#;
        assert_eq!(json(project.read("bad.jsonl"))["payload"], window);
    }
}
