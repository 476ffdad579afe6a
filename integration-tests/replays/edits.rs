//! After a recompute, a job is as if it had always had the edit. Only what the edit touches is made again.

use super::{Sale, append, item, sales, shop};
use crate::support::{Project, json, kafka};

const JOB: &str = "streams:
  unique: {from: sales, steps: [dedup: {state: seen, key: [id], ttl: 1m}]}
  legs: {from: unique, steps: [map: {shop: shop, debit: cents, credit: item}]}
  totals: {from: legs, steps: [filter: debit > 100, group_by: [shop], persistent_aggregate: {state: totals, fields: {total: sum(debit - credit)}}]}
  minutes:
    from: unique
    steps: [group_by: [shop], window: {state: minutes, tumbling: 1m, late: drop, fields: {n: count(*)}}, persistent_aggregate: {state: fired, fields: {most: max(n), n: count(*)}}]
    to: {file: {path: fired.jsonl}}
views:
  kinds: {sql: 'SELECT kind, sum(cents) AS total FROM unique JOIN items USING (item) GROUP BY kind'}
  largest: {sql: SELECT max(total) AS total FROM kinds}
";

/// Each edit's old and new text, and the states that it touches.
const EDITS: [(&str, &str, &str); 9] = [
    ("debit > 100", "debit > 500", "totals"),
    ("debit: cents, credit: item", "credit: cents, debit: item * 99", "totals"),
    ("total: sum(debit - credit)", "total: sum(debit - credit), n: count(distinct debit)", "totals"),
    ("debit > 500, group_by: [shop]", "debit > 500, group_by: [debit]", "totals"),
    ("tumbling: 1m", "tumbling: 40s", "fired minutes"),
    ("sum(cents) AS total", "max(cents) AS total", "kinds largest"),
    ("  largest: {sql: SELECT max(total)", "  least: {sql: SELECT min(total)", "least"),
    ("delete_when: kind = ''", "delete_when: kind = 'odd'", "items kinds least"),
    ("key: [id], ttl: 1m", "key: [item], ttl: 20s", "fired kinds least minutes seen totals"),
];

fn all_rows(project: &Project, flags: &str) -> Vec<String> {
    let states = ["seen", "totals", "fired", "items", "kinds"];
    Vec::from_iter(states.map(|state| project.tine(&format!("state dump job.yaml {state} {flags}")).succeeds()))
}

#[test]
fn one_edit_after_another_while_input_grows() {
    let project = shop(JOB);
    project.tine("run job.yaml").succeeds();
    for (round, (old, new, touched)) in (0..).zip(EDITS) {
        project.write("old.yaml", project.read("job.yaml"));
        project.edit(old, new);
        let written = project.read("fired.jsonl");
        let report = project.tine("recompute job.yaml --old old.yaml --yes").succeeds();
        let made_again = report.lines().filter_map(|line| line.strip_prefix("state ")?.strip_suffix(": is made again"));
        assert_eq!(Vec::from_iter(made_again).join(" "), touched, "{new}");
        assert!(report.contains("only appends, so it gets nothing again"));
        assert_eq!(project.read("fired.jsonl"), written);

        // The end of a file closes all windows, so the next sales are of later ones.
        append(&project, "sales.jsonl", sales(240 + 120 * round..250 + 120 * round).iter().map(Sale::json));
        append(&project, "items.jsonl", [item(round, ["even", "odd", ""][round as usize % 3])]);
        project.tine("run job.yaml").succeeds();
    }
    project.tine("audit job.yaml").succeeds();
    project.write("fresh.yaml", project.read("job.yaml").replace("fired.jsonl", "fresh.jsonl"));
    project.tine("run fresh.yaml --data-dir fresh").succeeds();
    assert_eq!(all_rows(&project, ""), all_rows(&project, "--data-dir fresh"));
}

#[test]
fn a_diff_changes_nothing_and_an_edit_that_has_run_is_still_brought_in() {
    let project = shop(JOB);
    project.tine("run job.yaml").succeeds();
    let before = all_rows(&project, "--cells");
    project.write("old.yaml", project.read("job.yaml"));
    project.edit("debit > 100", "shop <> 's0'");
    let survey = project.tine("validate job.yaml --connect").succeeds();
    assert!(survey.contains("state totals: its meaning changes") && survey.contains("state seen: kept\n"), "{survey}");
    let diff = project.tine("diff job.yaml --old old.yaml").succeeds();
    assert!(
        diff.contains("state totals: 0 keys added, 1 removed, 3 changed, 0 the same\n  removed {\"shop\":\"s0\""),
        "{diff}"
    );
    assert_eq!(all_rows(&project, "--cells"), before);

    assert!(project.tine("run job.yaml").stderr.contains("The meaning of state `totals` has changed"));
    assert!(project.tine("audit job.yaml").stdout.contains("`totals` was added, edited or reset"));
    assert!(
        project
            .tine("recompute job.yaml --old old.yaml --yes")
            .succeeds()
            .starts_with("state totals: is made again\nstate items: is left")
    );
    assert!(project.tine("recompute job.yaml --old old.yaml --yes").succeeds().contains("switched over already"));
    project.tine("run old.yaml").fails(2, &["a recompute has switched the job"]);
    project.tine("audit job.yaml").succeeds();
}

/// A job that has added up `x` of a.csv, which is 1. That of b.csv is 10, and of c.csv 100. `old.yaml` is its topology too.
fn sum_of_files() -> Project {
    let project = Project::new(
        "name: a
spouts:
  a: {file: {path: a.csv}, format: {csv: {header: false}}, fields: {x: int, y: int}}
  b: {file: {path: b.csv}, format: {csv: {header: false}}, fields: {x: int, y: int}}
streams:
  s: {from: a, steps: [persistent_aggregate: {state: s, fields: {x: sum(x)}}]}",
    );
    for (file, line) in [("a.csv", "1,2"), ("b.csv", "10,20"), ("c.csv", "100,200")] {
        project.write(file, line);
    }
    project.write("old.yaml", project.read("job.yaml"));
    project.tine("run job.yaml").succeeds();
    project
}

#[test]
fn what_was_prepared_from_another_file_is_not_used() {
    let project = sum_of_files();
    project.edit("a.csv", "b.csv");
    project.tine("recompute job.yaml --old old.yaml").succeeds();
    project.write("job.yaml", project.read("old.yaml").replace("a.csv", "c.csv"));
    project.tine("recompute job.yaml --old old.yaml --yes").succeeds();
    assert_eq!(project.tine("state dump job.yaml s").succeeds(), "{\"x\":100}\n");
}

#[test]
fn right_after_a_switch_the_old_topology_is_refused_and_a_state_can_be_made_again() {
    for (old, new) in [("x: sum(x)", "x: sum(x), n: count(*)"), ("a.csv", "c.csv")] {
        let project = sum_of_files();
        project.edit(old, new);
        let recompute = |flags| project.tine(&format!("recompute job.yaml --old old.yaml --yes {flags}")).succeeds();
        recompute("");
        project.tine("run old.yaml").fails(2, &["a recompute has switched the job"]);
        assert!(recompute("").contains("switched over already"), "{new}");
        assert!(recompute("--state s").contains("state s: is made again"), "{new}");
    }
}

#[test]
fn a_wider_type_is_an_edit_where_it_changes_what_is_added_up() {
    for (ty, value, old, new, sum) in [
        ("decimal(18,2)", "CAST(x / 5 AS decimal(18,0))", "(18,0)", "(18,2)", 2.8),
        ("decimal(18,2)", "CAST(x * 0.2 AS decimal(18,0))", "(18,0)", "(18,3)", 2.8),
        ("int", "x / 2", "'int'", "'decimal(19,0)'", 7.0),
    ] {
        let project = Project::new(&format!(
            "name: a
spouts: {{a: {{file: {{path: a}}, fields: {{x: '{ty}'}}}}}}
streams: {{s: {{from: a, steps: [persistent_aggregate: {{state: s, fields: {{x: 'sum({value})'}}}}]}}}}"
        ));
        project.write("a", "{\"x\":7}\n{\"x\":7}\n");
        project.write("old.yaml", project.read("job.yaml"));
        project.tine("run job.yaml").succeeds();
        project.edit(old, new);
        project.tine("recompute job.yaml --old old.yaml --yes").succeeds();
        assert_eq!(json(project.tine("state dump job.yaml s").succeeds())["x"].as_f64(), Some(sum), "{value}");
    }
}

#[test]
fn what_was_prepared_by_another_schema_file_is_not_used() {
    let topic = kafka::unique_topic("schema", 1);
    let project = Project::on_kafka(
        &topic,
        "spouts: {a: {kafka: {topics: ['${JOB}']}, format: {avro: {schema: a.avsc}}, fields: {x: int}}}
views: {v: {sql: SELECT sum(x) AS x FROM a}}",
    );
    let write_schema = |names: [&str; 2]| {
        let fields = names.map(|name| serde_json::json!({"name": name, "type": "long"}));
        project.write("a.avsc", serde_json::json!({"type": "record", "name": "A", "fields": fields}).to_string());
    };
    // Avro writes the numbers 1 and 3 as these bytes.
    kafka::send_all(&topic, 0, [[2, 6]]);
    write_schema(["x", "y"]);
    project.tine("run job.yaml --until-idle").succeeds();
    project.tine("recompute job.yaml --state v").succeeds();
    write_schema(["y", "x"]);
    project.tine("recompute job.yaml --state v --yes").succeeds();
    assert_eq!(project.tine("state dump job.yaml v").succeeds(), "{\"x\":3}\n");
}

#[test]
fn other_files_columns_and_spouts_are_edits_too() {
    let project = sum_of_files();
    for (old, new, sum) in
        [("x: int, y: int", "y: int, x: int", 2), ("from: a", "from: b", 10), ("b.csv", "c.csv", 100)]
    {
        project.write("old.yaml", project.read("job.yaml"));
        project.edit(old, new);
        project.tine("recompute job.yaml --old old.yaml --yes").succeeds();
        project.tine("run job.yaml").succeeds();
        assert_eq!(project.tine("state dump job.yaml s").succeeds(), format!("{{\"x\":{sum}}}\n"), "{new}");
    }
    project.write("old.yaml", project.read("job.yaml"));
    project.edit("  a: {file", "  renamed: {file");
    project
        .tine("recompute job.yaml --old old.yaml --yes")
        .fails(2, &["seems to be renamed", "--spout a --as renamed"]);
}
