//! A real Postgres under random writes, through Debezium and a view, into Kafka and a second Postgres.

use super::compacted;
use crate::support::{Capture, Postgres, Project, eventually, eventually_eq, json, kafka};
use fastrand::Rng;
use std::collections::BTreeSet;

const KILLS: usize = 20;
const SCHEMA: &str = "
    CREATE TABLE source_customers (id int PRIMARY KEY, country text, notes text, visits int[], cards uuid[]);
    ALTER TABLE source_customers ALTER notes SET STORAGE EXTERNAL, ALTER visits SET STORAGE EXTERNAL, ALTER cards SET STORAGE EXTERNAL;
    CREATE TABLE source_orders (id serial PRIMARY KEY, customer int, amount numeric(10,2), status text NOT NULL);
    CREATE PUBLICATION changes FOR TABLE source_customers, source_orders;
    CREATE VIEW customers AS TABLE source_customers;
    CREATE VIEW orders AS TABLE source_orders;
    INSERT INTO source_customers SELECT n, 'c' || n % 4 FROM generate_series(6, 30) AS n;
    INSERT INTO source_orders (customer, amount, status) SELECT n % 32, n * 1.01, 'paid' FROM generate_series(1, 200) AS n;
    -- Postgres keeps these values apart from their rows, so an update's event leaves them out.
    INSERT INTO source_customers
    SELECT n, 'c0', repeat('x', 9000 + n), array_fill(n, ARRAY[3000]), array_fill(gen_random_uuid(), ARRAY[700])
    FROM generate_series(1, 5) AS n";
const QUERY: &str = "SELECT c.country, count(*) AS orders, sum(o.amount) AS total, max(o.amount) AS largest, \
    sum(length(c.notes) + cardinality(c.visits) + cardinality(c.cards)) AS size \
    FROM orders o JOIN customers c ON c.id = o.customer WHERE o.status = 'paid' GROUP BY c.country";
const JOB: &str = "shards: ${SHARDS}
batch: {max_records: 20, interval: 10ms}
spouts:
  orders:
    kafka: {topics: ['${JOB}_orders']}
    envelope: debezium
    primary_key: [id]
    fields: {id: int, customer: int, amount: 'decimal(10,2)', status: {type: string, required: true}}
  customers:
    kafka: {topics: ['${JOB}_customers']}
    envelope: debezium
    primary_key: [id]
    fields: {id: int, country: string, notes: string, visits: list<int>, cards: list<string>}
views:
  revenue:
    sql: ${QUERY}
    to:
      - kafka: {topic: '${JOB}'}
      - postgres: {url: '${PG}', table: revenue}";

fn random_write(random: &mut Rng) -> String {
    let some_orders = format!("id % 41 = {}", random.u8(..41));
    let customer = random.u8(1..33);
    let small_customer = random.u8(6..33);
    let country = format!("nullif('c{}', 'c6')", random.u8(..7));
    let amount = format!("{}.{:02}", random.u16(..900), random.u8(..100));
    match random.u8(..10) {
        0..3 => format!("INSERT INTO source_orders (customer, amount, status) VALUES ({customer}, {amount}, 'paid')"),
        3 => format!("UPDATE source_orders SET amount = {amount}, customer = {customer} WHERE {some_orders}"),
        4 => format!(
            "UPDATE source_orders SET status = CASE status WHEN 'paid' THEN 'open' ELSE 'paid' END WHERE {some_orders}"
        ),
        5 => format!("UPDATE source_orders SET id = DEFAULT WHERE {some_orders}"),
        6 => format!(
            "DELETE FROM source_orders WHERE amount = (SELECT max(amount) FROM source_orders) OR id = {customer}"
        ),
        7 => format!("UPDATE source_customers SET country = {country} WHERE id IN ({customer}, {customer} % 5 + 1)"),
        8 => format!("DELETE FROM source_customers WHERE id = {small_customer}"),
        _ => format!("INSERT INTO source_customers VALUES ({small_customer}, {country}) ON CONFLICT DO NOTHING"),
    }
}

/// Each row as JSON, by which numbers are equal whatever their scale.
fn rows(lines: impl IntoIterator<Item = impl AsRef<str>>) -> BTreeSet<String> {
    lines.into_iter().map(|line| json(line.as_ref()).to_string()).collect()
}

fn run_under_kills(shards: u32, port: u16, capture: Capture) {
    let source = Postgres::start(port);
    let target = Postgres::start(port + 1);
    source.sql(SCHEMA);
    let name = kafka::unique_topic("cdc", 2);
    kafka::create_topic(&format!("{name}_orders"), 3);
    kafka::create_topic(&format!("{name}_customers"), 3);
    let _capture = capture.start(&source, &name);
    eventually("the snapshot", || kafka::read_committed(&format!("{name}_orders")).pop());
    let project = Project::on_kafka(&name, JOB).with("PG", &target.url).with("QUERY", QUERY);
    let project = project.with("SHARDS", &shards.to_string());
    let mut random = Rng::with_seed(shards.into());
    for _ in 0..KILLS {
        source.sql(&Vec::from_iter((0..60).map(|_| random_write(&mut random))).join("; "));
        let mut daemon = project.start("");
        for _ in 0..random.u32(1..=2 * shards) {
            daemon.wait_for("Wrote batch");
        }
    }

    let _daemon = project.start("");
    let expected = rows(source.sql(&format!("SELECT to_json(q) FROM ({QUERY}) AS q")).lines());
    assert!(expected.len() > 3);
    eventually_eq("the topic", || rows(compacted(kafka::read_committed_so_far(&name)).values()), expected.clone());
    eventually_eq("the table", || rows(target.sql("SELECT to_json(q) FROM revenue AS q").lines()), expected);
}

#[test]
fn both_sinks_equal_the_query_on_the_source_after_20_kills_on_one_shard() {
    run_under_kills(1, 24_111, Capture { is_wrapped: true, repeats: true, ..Capture::default() });
}

#[test]
fn both_sinks_equal_the_query_on_the_source_after_20_kills_on_three_shards() {
    run_under_kills(3, 24_121, Capture { is_wrapped: true, repeats: true, ..Capture::default() });
}
