//! Edits that widen or remove a state's fields.

use super::{dump, feed, is_refused, job, records, retype, totals};

const ALL: &str =
    "s: sum(x), m: avg(x), lo: min(x), hi: max(x), f: first_value(x), l: last_value(x ORDER BY ts), a: array_agg(x)";

#[test]
fn a_wider_type_in_the_spout_keeps_every_total() {
    let project = job("int", &totals(ALL));
    feed(&project, "in1", "a=-3 a=5 b=7 c=null");
    retype(&project, "int", "decimal(19,0)");
    let survey = project.tine("validate job.yaml --connect").succeeds();
    assert!(survey.contains("kept, and these fields are widened: s, m, lo, hi, f, l, a"), "{survey}");
    feed(&project, "in2", "a=1");
    retype(&project, "decimal(19,0)", "decimal(20,0)");
    feed(&project, "in3", "d=2");
    retype(&project, "decimal(20,0)", "decimal(22,1)");
    feed(&project, "in4", "a=5.5");
    let rows = [
        "a,8.5,2.12500,-3.0,5.5,-3.0,5.5,[-3.0,5.0,1.0,5.5]",
        "b,7.0,7.00000,7.0,7.0,7.0,7.0,[7.0]",
        "c,0.0,null,null,null,null,null,null",
        "d,2.0,2.00000,2.0,2.0,2.0,2.0,[2.0]",
    ];
    assert_eq!(dump(&project), rows.join(" "));
}

#[test]
fn a_cast_in_the_call_widens_one_field() {
    let project = job("int", &totals("s: 'sum(x + 1)', hi: max(x)"));
    feed(&project, "in1", "a=1");
    let calls = ["sum(x + 1)", "sum((x + 1)::decimal(38,0))", "sum(CAST(x + 1 AS numeric(38,2)))"];
    for (file, edit) in ["in2", "in3"].into_iter().zip(calls.windows(2)) {
        project.edit(edit[0], edit[1]);
        feed(&project, file, "a=2");
    }
    assert_eq!(dump(&project), "a,8.00,2");
    project.edit("x + 1 AS", "x + 2 AS");
    is_refused(&project, "its field `s` was");
}

#[test]
fn an_edit_that_could_lose_digits_is_refused() {
    let cases = [
        ("sum(x)", "decimal(9,2)", "decimal(9,1)", "of type decimal(38,2)"),
        ("sum(x)", "decimal(9,0)", "int", "of type decimal(38,0)"),
        ("sum(x)", "float", "decimal(38,2)", "of type float"),
        ("sum(x)", "int", "decimal(38,25)", "a scale may grow to 10"),
        ("max(x)", "decimal(9,2)", "decimal(8,2)", "too few digits"),
        ("max(x)", "int", "decimal(18,2)", "decimal(21,2) has enough"),
        ("count(distinct x)", "int", "decimal(38,0)", "compared values of int"),
    ];
    for (call, from, to, words) in cases {
        let project = job(from, &totals(&format!("f: {call}")));
        feed(&project, "in1", "a=1");
        retype(&project, from, to);
        is_refused(&project, words);
    }
}

#[test]
fn a_tables_field_is_widened_in_its_history_too() {
    let project = job("int", "{partition_persist: {state: s, key: [k], history: true}}");
    feed(&project, "in1", "a=1@10 a=2@20 b=null@20");
    retype(&project, "int", "decimal(21,2)");
    let asking = "
  asked:
    from: input
    steps: [{map: {k: k, at: to_timestamp(15)}}, {state_query: {state: s, key: [k], as_of: at, fields: [x]}}, {project: [x]}]
    to: {file: {path: asked.jsonl}}";
    project.write("job.yaml", project.read("job.yaml") + asking);
    feed(&project, "in2", "a=2.5@30");
    assert_eq!(project.read("asked.jsonl"), "{\"x\":1.00}\n");
    assert_eq!(dump(&project), "a,2.50,1970-01-01T00:00:30Z b,null,1970-01-01T00:00:20Z");
}

#[test]
fn a_key_gains_digits_with_its_hidden_states() {
    let steps = "{dedup: {state: seen, key: [x, k], ttl: 1h}}, {group_by: [x]},
      {persistent_aggregate: {state: s, ttl: 1h, fields: {n: count(*), kinds: count(distinct x)}}}";
    let project = job("decimal(2,1)", steps);
    feed(&project, "in1", "a=1.5");
    retype(&project, "decimal(2,1)", "decimal(5,1)");
    feed(&project, "in2", "a=1.5 b=1.5 a=1000");
    assert_eq!(dump(&project), "1.5,2,1 1000.0,1,1");
    for narrower in ["decimal(4,1)", "decimal(6,2)"] {
        retype(&project, "decimal(5,1)", narrower);
        is_refused(&project, "its key was [x: decimal(5,1)]");
        retype(&project, narrower, "decimal(5,1)");
    }
}

#[test]
fn an_open_window_is_widened_and_loses_a_field() {
    let fields = "n: count(distinct x), s: sum(x), hi: max(x)";
    let project =
        job("int", &format!("{{window: {{state: s, tumbling: 1m, fields: {{{fields}}}}}}}, {{project: [s, hi]}}"));
    project.edit("name: edited", "name: edited\nbatch: {max_records: 2, max_pending: 1}");
    // The third record is no int, so the run stops with the window open.
    project.write("in1", records("a=1@1 a=2@2 a=0.5@3"));
    project.tine("run job.yaml").fails(1, &["line 3"]);
    retype(&project, "int", "decimal(20,1)");
    project.edit("n: count(distinct x), ", "");
    assert_eq!(project.tine("run job.yaml").succeeds(), "{\"s\":3.5,\"hi\":2.0}\n");
}

#[test]
fn a_field_that_was_removed_starts_empty_when_it_comes_back() {
    let removed = "s: sum(x), kinds: count(distinct x), ";
    let project = job("int", &totals(&format!("{removed}n: count(*)")));
    feed(&project, "in1", "a=1 a=2 b=3");
    retype(&project, "int", "decimal(9,1)");
    project.edit("kinds: count(distinct x), ", "");
    feed(&project, "in2", "a=1");
    project.edit("s: sum(x), ", "");
    let survey = project.tine("validate job.yaml --connect").succeeds();
    assert!(survey.contains("kept, and these fields lose their values: s\n"), "{survey}");
    feed(&project, "in3", "c=1");
    assert_eq!(dump(&project), "a,3 b,1 c,1");
    let cells = project.tine("state verify job.yaml").succeeds();
    assert!(cells.contains("s: 3 cells") && !cells.contains("kinds"), "{cells}");

    project.edit("n: count(*)", &format!("{removed}n: count(*)"));
    feed(&project, "in4", "a=1");
    assert_eq!(dump(&project), "a,1.0,1,4 b,0.0,0,1 c,0.0,0,1");
}

#[test]
fn a_renamed_field_does_not_lose_its_values_unnoticed() {
    let project = job("int", &totals("total: sum(x)"));
    feed(&project, "in1", "a=1");
    project.edit("total:", "amount:");
    is_refused(&project, "`total` seems renamed to `amount`");
}
