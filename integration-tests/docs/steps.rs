//! The examples of steps give the rows that the pages show, and every step of the grammar has one.

use super::{
    markdown::read,
    step_example::{StepExample, examples_of, fields_of},
};
use crate::support::{Project, json};
use regex::Regex;
use std::collections::BTreeSet;

/// The names of the fields of a stream, a view or a query, in order, from what `tine validate` has printed.
fn field_names<'a>(report: &'a str, name: &str) -> Vec<&'a str> {
    let entry = Regex::new(&format!(r"(?m)^(?:stream|view|query) {name}\b.*\n  (?<fields>.*)")).unwrap();
    let Some(found) = entry.captures(report) else { panic!("there is no stream or query `{name}` in:\n{report}") };
    let fields = found.name("fields").unwrap().as_str();
    fields.split(", ").map(|field| field.split_once(": ").unwrap().0).collect()
}

fn check_example(example: &StepExample) {
    let yaml = &example.yaml;
    let project = Project::new(&example.topology());
    project.write("job.test.yaml", example.test_file());
    let outcome = project.tine("test --log-level info");
    assert_eq!(outcome.status, 0, "{yaml}\n{}{}", outcome.stdout, outcome.stderr);

    // `tine test` does not compare a field that a row leaves out, so the rows' fields are checked apart.
    let report = project.tine("validate job.yaml").succeeds();
    for batch in &example.batches {
        for (name, rows) in &batch.outputs {
            let fields = field_names(&report, name);
            let shown_as_view = report.contains(&format!("\nview {name} "));
            for row in rows {
                let mut shown: Vec<&str> = fields_of(row).into_iter().map(|(name, _)| name).collect();
                // A view's changes have one field more than the view.
                shown.pop_if(|last| *last == "diff" && shown_as_view);
                assert_eq!(shown, fields, "{yaml}");
            }
        }
        for text in &batch.logged {
            assert!(outcome.stderr.contains(text), "{yaml}\ndid not log {text}, but:\n{}", outcome.stderr);
        }
    }
}

#[test]
fn the_page_on_steps() {
    for example in examples_of(&read("docs/steps.md")) {
        check_example(&example);
    }
}

#[test]
fn the_page_on_time() {
    for example in examples_of(&read("docs/time.md")) {
        check_example(&example);
    }
}

#[test]
fn the_page_on_views_over_time() {
    for example in examples_of(&read("docs/views-over-time.md")) {
        check_example(&example);
    }
}

#[test]
fn the_page_on_expressions() {
    for example in examples_of(&read("docs/expressions.md")) {
        check_example(&example);
    }
}

#[test]
fn every_step_has_an_example() {
    let list_item = Regex::new(r"(?m)^ *- (?<step>\w+)").unwrap();
    let mut shown = BTreeSet::new();
    for example in examples_of(&read("docs/steps.md")) {
        shown.extend(list_item.captures_iter(&example.yaml).map(|found| found["step"].to_owned()));
    }

    let schema = json(Project::new("").tine("schema").succeeds());
    let steps = schema["definitions"]["step"]["properties"].as_object().unwrap();
    assert!(steps.contains_key("filter"), "the schema does not list the steps there");
    for step in steps.keys() {
        assert!(shown.contains(step), "docs/steps.md has no example of the step `{step}`");
    }
}
