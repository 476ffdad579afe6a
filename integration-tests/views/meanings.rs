//! Queries whose meaning is easy to get wrong, each held against Postgres.

use crate::support::{Postgres, Project, json};

const SCHEMA: &str =
    "SET timezone = 'UTC'; CREATE TABLE t (id bigint PRIMARY KEY, a bigint, d numeric(18,2), ts timestamptz);
    INSERT INTO t VALUES (1, 0, 150.50, '2025-03-06 02:30Z'), (2, 5, 2000, '2025-03-06 20:00Z'), (3, 10, 2.50, NULL)";

/// Each has one column, `x`. Some read the view [`LOCAL`].
const QUERIES: [&str; 14] = [
    // A local time stays one.
    "SELECT extract(epoch FROM x AT TIME ZONE 'Asia/Tokyo') AS x FROM local",
    "SELECT extract(epoch FROM date_trunc('day', ts AT TIME ZONE 'Asia/Tokyo') AT TIME ZONE 'Asia/Tokyo') AS x \
     FROM t GROUP BY date_trunc('day', ts AT TIME ZONE 'Asia/Tokyo')",
    "SELECT extract(epoch FROM max(ts AT TIME ZONE 'Asia/Tokyo') AT TIME ZONE 'Asia/Tokyo') AS x FROM t",
    "SELECT extract(epoch FROM l AT TIME ZONE 'Asia/Tokyo') AS x FROM (SELECT ts::timestamp AS l FROM t UNION SELECT NULL) AS q",
    "SELECT extract(epoch FROM u AT TIME ZONE 'Asia/Tokyo') AS x FROM (SELECT array_agg(x) AS l FROM local) AS q, unnest(l) AS u",
    // Numbers round and divide as they do there.
    "SELECT round(avg(d) * avg(a), 2) AS x FROM t",
    "SELECT round(p * q, 2) AS x FROM (SELECT d / 3 AS p, d / 7 AS q FROM t) AS parts",
    "SELECT CAST(d AS bigint) + CAST(d::float AS bigint) + round(a * 125, -2) / 1000 AS x FROM t",
    "SELECT round(extract(day FROM ts) / 30, 4) AS x FROM t",
    // A guard guards.
    "SELECT id AS x FROM t WHERE a = 0 OR 10 / a IN (SELECT id FROM t)",
    "SELECT CASE WHEN a <> 0 THEN (SELECT count(*) FROM t u WHERE u.id = 10 / t.a) END AS x FROM t",
    "SELECT CASE a WHEN 0 THEN false ELSE EXISTS (SELECT 1 FROM t u WHERE u.id > 10 / t.a) END AS x FROM t",
    "SELECT id AS x FROM (SELECT id, a, a <> 0 AS ok FROM t) AS q WHERE ok AND 10 / a > 1",
    // A null in a list is the greatest item.
    "SELECT ARRAY[nullif(a, 0)] > ARRAY[CAST(7 AS bigint)] AS x FROM t",
];
const LOCAL: &str = "SELECT ts AT TIME ZONE 'Asia/Tokyo' AS x FROM t";

/// The values of `x`, sorted. Numbers are equal whatever their scale.
fn values(lines: &str) -> Vec<String> {
    let show = |x: &serde_json::Value| x.as_f64().map_or_else(|| x.to_string(), |number| number.to_string());
    let mut values: Vec<String> = lines.lines().map(|line| show(&json(line)["x"])).collect();
    values.sort();
    values
}

#[test]
fn local_times_rounding_and_guards_are_those_of_postgres() {
    let postgres = Postgres::start(24_151);
    postgres.sql(&format!("{SCHEMA}; CREATE VIEW local AS {LOCAL}"));
    let fields = "{id: int, a: int, d: 'decimal(18,2)', ts: timestamp}";
    let mut topology =
        format!("name: job\nspouts: {{t: {{file: {{path: in}}, primary_key: [id], fields: {fields}}}}}\n");
    topology += &format!("views:\n  local: {{sql: \"{LOCAL}\"}}\n");
    for (index, query) in QUERIES.iter().enumerate() {
        topology += &format!("  v{index}: {{sql: \"{query}\"}}\n");
    }
    let project = Project::new(&topology);
    project.write("in", postgres.sql("SELECT to_json(t) FROM t") + "\n");
    project.tine("run job.yaml").succeeds();
    for (index, query) in QUERIES.iter().enumerate() {
        let expected = postgres.sql(&format!("SET timezone = 'UTC'; SELECT to_json(q) FROM ({query}) AS q"));
        assert_eq!(
            values(&project.tine(&format!("state dump job.yaml v{index}")).succeeds()),
            values(&expected),
            "{query}"
        );
    }
}
