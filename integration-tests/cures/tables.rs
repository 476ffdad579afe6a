//! Postgres tables that do not fit the stream, refuse a row, or are ahead of the job.

use super::advice;
use crate::support::{Postgres, Project};

const RUN: &str = "run job.yaml";

/// A job that has the row `a` to write to a table, whose name needs quotes.
fn job(postgres: &Postgres, columns: &str) -> Project {
    postgres.sql(&format!(r#"DROP TABLE IF EXISTS "T", other, tine_sinks; CREATE TABLE "T" ({columns})"#));
    let topology = "name: t
spouts: {input: {file: {path: in*}, fields: {k: string, n: 'decimal(9,3)'}}}
streams: {out: {from: input, steps: [], to: {postgres: {url: '${PG}', table: T, key: [k]}}}}";
    let project = Project::new(topology).with("PG", &postgres.url);
    project.write("in1", r#"{"k":"a","n":1.125}"#);
    project
}

#[track_caller]
fn goes_on(postgres: &Postgres, project: &Project, rows: &str) {
    project.tine(RUN).succeeds();
    assert_eq!(postgres.sql(r#"TABLE "T" ORDER BY k"#).replace('\n', " "), rows);
}

#[test]
fn a_table_fits_after_the_change_that_is_named() {
    let postgres = Postgres::start(24_861);
    for (columns, words) in [("k text, n numeric", "`key`. Run "), ("k text PRIMARY KEY", "Or run ")] {
        let project = job(&postgres, columns);
        postgres.sql(advice(&project.tine(RUN), words));
        goes_on(&postgres, &project, "a|1.125");
    }

    let project = job(&postgres, "k text PRIMARY KEY, n numeric(9,2)");
    postgres.sql(&format!(r#"ALTER TABLE "T" ALTER n TYPE {}"#, advice(&project.tine(RUN), "make the column ")));
    goes_on(&postgres, &project, "a|1.125");

    let project = job(&postgres, "k text PRIMARY KEY, n numeric(9,2)");
    project.tine(RUN).fails(2, &["Cast it"]);
    project.edit("steps: []", "steps: [map: {k: k, n: 'CAST(n AS decimal(9,2))'}]");
    goes_on(&postgres, &project, "a|1.13");

    let project = job(&postgres, "k text PRIMARY KEY, n numeric, x int NOT NULL, y int NOT NULL");
    project.tine(RUN).fails(2, &["`x` is NOT NULL", "Add the field"]);
    project.edit("steps: []", "steps: [each: {x: 7}]");
    project.tine(RUN).fails(2, &["`y` is NOT NULL", "give the column a default"]);
    postgres.sql(r#"ALTER TABLE "T" ALTER y SET DEFAULT 8"#);
    goes_on(&postgres, &project, "a|1.125|7|8");

    let project = job(&postgres, "k text PRIMARY KEY, n numeric GENERATED ALWAYS AS (2) STORED");
    project.tine(RUN).fails(2, &["generated", "Leave the field out with `project`"]);
    project.edit("steps: []", "steps: [project: [k]]");
    goes_on(&postgres, &project, "a|2");

    let project = job(&postgres, "k text PRIMARY KEY, n numeric");
    project.edit("${PG}", &postgres.url.replace(":tine-password", ""));
    project.tine(RUN).fails(1, &["Put it in the URL, in PGPASSWORD"]);
    goes_on(&postgres, &project.with("PGPASSWORD", "tine-password"), "a|1.125");
}

#[test]
fn a_table_that_is_out_of_step_with_the_job_gets_every_row() {
    let postgres = Postgres::start(24_871);
    refused_row_and_renamed_sink(&postgres);
    table_ahead_of_a_backup(&postgres);
}

fn refused_row_and_renamed_sink(postgres: &Postgres) {
    let project = job(postgres, "k text PRIMARY KEY, n numeric CONSTRAINT small CHECK (n < 1)");
    project.tine(RUN).fails(1, &["mend the table and start again"]);
    project.edit("table: T", "table: other");
    project.tine(RUN).fails(2, &["Undo the edit until `tine_outbox_rows` is 0"]);
    project.edit("table: other", "table: T");
    postgres.sql(r#"ALTER TABLE "T" DROP CONSTRAINT small"#);
    let mut daemon = project.start("--stay");
    daemon.wait_for("Done");
    assert_eq!(daemon.metric("tine_outbox_rows"), Some(0.0));
    drop(daemon);
    project.edit("table: T", "table: other");
    project.write("in2", r#"{"k":"b","n":2}"#);
    goes_on(postgres, &project, "a|1.125");
    assert_eq!(postgres.sql("TABLE other"), "b|2.000");
}

fn table_ahead_of_a_backup(postgres: &Postgres) {
    let project = job(postgres, "k text PRIMARY KEY, n numeric");
    project.tine(RUN).succeeds();
    project.tine("backup job.yaml early").succeeds();
    project.write("in2", r#"{"k":"b","n":2}"#);
    project.tine(RUN).succeeds();
    project.tine("backup job.yaml late").succeeds();
    let restore = |backup: &str| project.tine(&format!("restore job.yaml {backup}"));
    let lose_the_disk = || std::fs::remove_dir_all(project.path("tine-data")).unwrap();

    lose_the_disk();
    restore("early").fails(1, &["Restore a later backup"]);
    restore("late").succeeds();
    project.write("in3", r#"{"k":"c","n":3}"#);
    goes_on(postgres, &project, "a|1.125 b|2.000 c|3.000");

    lose_the_disk();
    postgres.sql(r#"UPDATE "T" SET n = 0"#);
    postgres.sql(advice(&restore("early"), "To have this one take those rows again, run "));
    restore("early").succeeds();
    goes_on(postgres, &project, "a|0 b|2.000 c|3.000");

    lose_the_disk();
    restore("early").fails(1, &["write to another table"]);
    project.edit("table: T", "table: other");
    restore("early").succeeds();
    project.tine(RUN).succeeds();
    assert_eq!(postgres.sql("TABLE other ORDER BY k"), "b|2.000\nc|3.000");
}
