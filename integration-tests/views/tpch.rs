//! The 22 queries of TPC-H as views, held against Postgres at scale 0.01. The `tpchgen` crate has the data and the queries.

use crate::support::{Postgres, Project};
use serde_json::value::RawValue;
use std::{collections::BTreeMap, fmt::Display};
use tpchgen::{generators as tpch, q_and_a::queries::query};

const SCALE: f64 = 0.01;

/// Each table's name, the columns of its key, its other columns, and how a tenth of its rows are changed.
const TABLES: [(&str, &str, &str, &str); 8] = [
    ("region", "r_regionkey", "r_regionkey int, r_name text, r_comment text", "r_comment = 'changed'"),
    ("nation", "n_nationkey", "n_nationkey int, n_name text, n_regionkey int, n_comment text", "n_regionkey = 2"),
    (
        "part",
        "p_partkey",
        "p_partkey int, p_name text, p_mfgr text, p_brand text, p_type text, p_size int, p_container text, \
         p_retailprice money, p_comment text",
        "p_brand = 'Brand#23', p_container = 'MED BOX', p_size = p_size % 15 + 1",
    ),
    (
        "supplier",
        "s_suppkey",
        "s_suppkey int, s_name text, s_address text, s_nationkey int, s_phone text, s_acctbal money, s_comment text",
        "s_nationkey = (ARRAY[3, 7, 20])[s_suppkey % 3 + 1], s_acctbal = -s_acctbal",
    ),
    (
        "partsupp",
        "ps_partkey, ps_suppkey",
        "ps_partkey int, ps_suppkey int, ps_availqty int, ps_supplycost money, ps_comment text",
        "ps_availqty = ps_availqty + 100, ps_supplycost = ps_supplycost / 2",
    ),
    (
        "customer",
        "c_custkey",
        "c_custkey int, c_name text, c_address text, c_nationkey int, c_phone text, c_acctbal money, c_mktsegment text, \
         c_comment text",
        "c_nationkey = (c_nationkey + 1) % 25, c_mktsegment = 'BUILDING', c_acctbal = c_acctbal + 1000",
    ),
    (
        "orders",
        "o_orderkey",
        "o_orderkey int, o_custkey int, o_orderstatus text, o_totalprice money, o_orderdate date, o_orderpriority text, \
         o_clerk text, o_shippriority int, o_comment text",
        "o_custkey = o_custkey % 1000 + 1, o_orderdate = o_orderdate + 40",
    ),
    (
        "lineitem",
        "l_orderkey, l_linenumber",
        "l_orderkey int, l_partkey int, l_suppkey int, l_linenumber int, l_quantity money, l_extendedprice money, \
         l_discount money, l_tax money, l_returnflag text, l_linestatus text, l_shipdate date, l_commitdate date, \
         l_receiptdate date, l_shipinstruct text, l_shipmode text, l_comment text",
        "l_quantity = l_quantity + 25, l_discount = 0.06, l_shipdate = l_shipdate - 30, l_returnflag = 'R'",
    ),
];

/// By query, the standard's parameters for validation, and how many rows it asks for.
const PARAMETERS: [(&str, Option<u32>); 22] = [
    ("90", None),
    ("15|BRASS|EUROPE", Some(100)),
    ("BUILDING|1995-03-15", Some(10)),
    ("1993-07-01", None),
    ("ASIA|1994-01-01", None),
    ("1994-01-01|0.06|24", None),
    ("FRANCE|GERMANY", None),
    ("BRAZIL|AMERICA|ECONOMY ANODIZED STEEL", None),
    ("green", None),
    ("1993-10-01", Some(20)),
    ("GERMANY|0.01", None),
    ("MAIL|SHIP|1994-01-01", None),
    ("special|requests", None),
    ("1995-09-01", None),
    ("1996-01-01", None),
    ("Brand#45|MEDIUM POLISHED|49|14|23|45|19|3|36|9", None),
    ("Brand#23|MED BOX", None),
    ("300", Some(100)),
    ("Brand#12|Brand#23|Brand#34|1|10|20", None),
    ("forest|1994-01-01|CANADA", None),
    ("SAUDI ARABIA", Some(100)),
    ("13|31|23|29|30|18|17", None),
];

/// Each view's name and SQL. Query 15 comes with a view of its own.
fn views() -> Vec<(String, String)> {
    let mut views = Vec::new();
    for (number, (parameters, limit)) in (1..).zip(PARAMETERS) {
        // Postgres takes no precision of an interval's days.
        let mut sql = query(number).unwrap().replace("day (3)", "day").replace("revenue:s", "revenue0");
        for (index, value) in Vec::from_iter(parameters.split('|')).into_iter().enumerate().rev() {
            sql = sql.replace(&format!(":{}", index + 1), value);
        }
        let mut statements = sql.split(';').map(str::trim);
        let mut first = statements.next().unwrap();
        if let Some(definition) = first.strip_prefix("create view revenue0 ") {
            let (columns, body) = definition.split_once(" as").unwrap();
            views.push(("revenue0".to_owned(), format!("select * from ({body}) as named {columns}")));
            first = statements.next().unwrap();
        }
        views.push((format!("q{number}"), limit.map_or(first.to_owned(), |limit| format!("{first} limit {limit}"))));
    }
    views
}

fn topology() -> String {
    let mut yaml = "name: tpch\nspouts:\n".to_owned();
    for (table, key, columns, _) in TABLES {
        let fields = columns.split(", ").map(|column| column.replace(' ', ": ")).collect::<Vec<_>>().join(", ");
        let fields = fields.replace(": text", ": string").replace(": money", ": 'decimal(15,2)'");
        let source = format!("file: {{path: '{table}-*.jsonl'}}");
        yaml += &format!(
            "  {table}: {{{source}, primary_key: [{key}], delete_when: gone, fields: {{{fields}, gone: bool}}}}\n"
        );
    }
    yaml += "views:\n";
    for (name, sql) in views() {
        yaml += &format!("  {name}: {{sql: {}}}\n", serde_json::Value::from(sql));
    }
    yaml
}

fn load(postgres: &Postgres, project: &Project) {
    fn lines(rows: impl IntoIterator<Item = impl Display>) -> String {
        rows.into_iter().map(|row| format!("{}\n", row.to_string().trim_end_matches('|'))).collect()
    }
    let contents = [
        lines(tpch::RegionGenerator::new(SCALE, 1, 1)),
        lines(tpch::NationGenerator::new(SCALE, 1, 1)),
        lines(tpch::PartGenerator::new(SCALE, 1, 1)),
        lines(tpch::SupplierGenerator::new(SCALE, 1, 1)),
        lines(tpch::PartSuppGenerator::new(SCALE, 1, 1)),
        lines(tpch::CustomerGenerator::new(SCALE, 1, 1)),
        lines(tpch::OrderGenerator::new(SCALE, 1, 1)),
        lines(tpch::LineItemGenerator::new(SCALE, 1, 1)),
    ];
    for ((table, key, columns, _), content) in TABLES.into_iter().zip(contents) {
        let columns = columns.replace(" text", " text COLLATE \"C\"").replace(" money", " numeric(15,2)");
        project.write("table.txt", content);
        postgres.sql(&format!("CREATE TABLE {table} ({columns}, PRIMARY KEY ({key}))"));
        postgres.sql(&format!("\\copy {table} FROM '{}' DELIMITER '|'", project.path("table.txt").display()));
        project
            .write(&format!("{table}-1.jsonl"), postgres.sql(&format!("SELECT to_json(t) FROM {table} AS t")) + "\n");
    }
    postgres.sql("CREATE INDEX ON lineitem (l_partkey); CREATE INDEX ON orders (o_custkey); ANALYZE");
    for (name, sql) in views() {
        postgres.sql(&format!("CREATE VIEW {name} AS {sql}"));
    }
}

/// Deletes a tenth of each table's rows, and changes another tenth.
fn change(postgres: &Postgres, project: &Project) {
    for (table, key, _, update) in TABLES {
        let tenth = format!("abs(hashtext(concat_ws('-', {key}))) % 10");
        let deleted = postgres
            .sql(&format!("DELETE FROM {table} AS t WHERE {tenth} = 7 RETURNING to_jsonb(t) || '{{\"gone\": true}}'"));
        let changed = postgres.sql(&format!("UPDATE {table} AS t SET {update} WHERE {tenth} = 4 RETURNING to_json(t)"));
        project.write(&format!("{table}-2.jsonl"), format!("{deleted}\n{changed}\n"));
    }
}

/// JSON lines, sorted. Postgres gives a quotient at least 16 digits and a view 18 places, so those are cut to 10 places.
fn comparable(lines: &str) -> Vec<BTreeMap<String, String>> {
    let plain = |value: &RawValue| match value.get().split_once('.') {
        Some((whole, places)) if !whole.starts_with('"') => format!("{whole}.{}", &places[..places.len().min(10)])
            .trim_end_matches('0')
            .trim_end_matches('.')
            .to_owned(),
        _ => value.get().to_owned(),
    };
    let mut rows = Vec::new();
    for line in lines.lines() {
        let members: BTreeMap<String, &RawValue> = serde_json::from_str(line).unwrap();
        rows.push(members.into_iter().map(|(name, value)| (name, plain(value))).collect());
    }
    rows.sort();
    rows
}

#[test]
fn all_22_queries_equal_postgres_after_loading_and_after_changes() {
    let postgres = Postgres::start(24_141);
    let project = Project::new(&topology());
    let mut row_counts = BTreeMap::<String, usize>::new();
    for prepare in [load, change] {
        prepare(&postgres, &project);
        project.tine("run job.yaml").succeeds();
        for (name, sql) in views() {
            let expected = comparable(&postgres.sql(&format!("SELECT to_json(q) FROM {name} AS q")));
            assert_eq!(
                comparable(&project.tine(&format!("state dump job.yaml {name}")).succeeds()),
                expected,
                "{name}"
            );
            assert_eq!(comparable(&project.sql(&sql, "").succeeds()), expected, "{name}, as a query");
            *row_counts.entry(name).or_default() +=
                expected.iter().filter(|row| row.values().any(|value| value != "null")).count();
        }
    }
    assert!(row_counts.values().all(|&rows| rows > 0), "some query never has a row: {row_counts:?}");
}
