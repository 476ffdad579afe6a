//! Edits of an input's type that leave the aggregate's own type as it was.

use super::{dump, feed, is_refused, job, retype, totals};
use crate::support::Project;

#[test]
fn an_edit_that_would_misread_saved_bytes_is_refused() {
    let cases = [
        ("avg(x)", "float", "int", "over float and is now over int"),
        ("avg(x)", "int", "float", "over int and is now over float"),
        ("approx_distinct(x)", "int", "float", "compared values of int"),
        ("last_value(k ORDER BY x)", "int", "float", "compared values of int"),
        ("array_agg(k ORDER BY x)", "decimal(9,1)", "decimal(9,2)", "compared values of decimal(38,1)"),
    ];
    for (call, from, to, words) in cases {
        let project = job(from, &totals(&format!("f: {call}")));
        feed(&project, "in1", "a=100");
        let before = dump(&project);
        retype(&project, from, to);
        is_refused(&project, words);
        retype(&project, to, from);
        assert_eq!(dump(&project), before);
    }
}

#[test]
fn an_edit_that_saved_bytes_do_not_depend_on_is_allowed() {
    let project = job("float", &totals("n: count(x), s: stddev(x), p: 'approx_percentile(x, 0)'"));
    feed(&project, "in1", "a=0 a=2");
    retype(&project, "float", "int");
    feed(&project, "in2", "a=4");
    assert_eq!(dump(&project), "a,3,2.0,0.0");

    let project =
        job("decimal(18,1)", &totals("s: sum(x), m: avg(x), d: approx_distinct(x), l: last_value(k ORDER BY x)"));
    feed(&project, "in1", "a=1 a=3");
    retype(&project, "decimal(18,1)", "decimal(9,1)");
    feed(&project, "in2", "a=1");
    assert_eq!(dump(&project), "a,5.0,1.66667,2,a");
}

/// A job whose manifest has no input types. Its state has the mean of one 100, over a float `x` and over an int `y`.
fn early_job() -> Project {
    let project = Project::new("");
    project.copy("migrations/format-1-means");
    project.tine("restore job.yaml backup").succeeds();
    project
}

#[test]
fn a_mean_whose_input_type_was_never_recorded_is_told_by_its_cells() {
    let project = early_job();
    project.edit(", most: max(y)", "");
    for (from, to) in [("x: 'float'", "x: 'int'"), ("y: 'int'", "y: 'float'"), ("x: 'float'", "x: 'decimal(9,2)'")] {
        project.edit(from, to);
        is_refused(&project, "over another type");
        project.edit(to, from);
    }
    feed(&project, "in2", "a=50");
    assert_eq!(dump(&project), "a,75.0,100.0");
    retype(&project, "float", "int");
    is_refused(&project, "over float and is now over int");
}

#[test]
fn fields_whose_input_types_were_never_recorded_can_be_widened() {
    let project = early_job();
    project.edit("y: 'int'", "y: 'decimal(30,1)'");
    project.write("in2", "{\"k\":\"a\",\"y\":0.5}\n");
    project.tine("run job.yaml").succeeds();
    assert_eq!(dump(&project), "a,100.0,50.25000,100.0");
}
