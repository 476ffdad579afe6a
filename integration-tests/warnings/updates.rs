//! Rows that replace each other, totals that are forgotten, and fields that are mixed up.

use super::Job;

const CHANGES: (&str, &str) = (
    "orders",
    "envelope: debezium, fields: {id: int, amount: int, old: {type: int, from: $before.amount}, op: {type: string, from: $op}}",
);
const SALES: (&str, &str) = ("sales", "fields: {product: string, department: string, amount: int}");

#[test]
fn a_sum_over_change_events() {
    let job = Job::new(
        &[CHANGES],
        "streams:
  revenue:
    from: orders
    steps:
      - persistent_aggregate:
          state: revenue
          fields:
            total: sum(amount)",
    );
    job.warns_of(&["sums-updates revenue.1.persistent_aggregate"]);

    job.edit("sum(amount)", "sum(CASE WHEN op = 'd' THEN 0 ELSE amount END - coalesce(old, 0))");
    job.edit("from: orders", "from: orders\n    allow: [sums-updates]");
    job.is_right(&[
        "send: {orders: [{op: c, after: {id: 1, amount: 10}}, {op: c, after: {id: 2, amount: 5}}]}",
        "send: {orders: [{op: u, before: {id: 1, amount: 10}, after: {id: 1, amount: 12}}]}",
        "send: {orders: [{op: d, before: {id: 2, amount: 5}}]}",
        "expect_state: {revenue: [{total: 12}]}",
    ]);
}

#[test]
fn a_sum_or_a_window_over_a_table() {
    let job = Job::new(
        &[CHANGES],
        "streams:
  table:
    from: orders
    steps:
      - partition_persist: {state: orders, key: [id], delete_when: op = 'd'}
  revenue:
    from: table
    steps:
      - persistent_aggregate: {state: revenue, fields: {total: sum(amount)}}
  hourly:
    from: table
    steps:
      - window: {state: hourly, tumbling: 1h, fields: {orders: count(*)}}",
    );
    job.warns_of(&["sums-updates revenue.1.persistent_aggregate", "sums-updates hourly.1.window"]);
}

#[test]
fn a_distinct_count_keeps_replaced_rows_too() {
    let job = Job::new(
        &[CHANGES],
        "streams:
  seen:
    from: orders
    steps:
      - persistent_aggregate: {state: seen, fields: {orders: count(distinct id)}}",
    );
    job.warns_of(&["sums-updates seen.1.persistent_aggregate"]);

    // The greatest id of all time is what it says.
    job.edit("count(distinct id)", "max(id)");
    job.warns_of(&[]);
}

#[test]
fn a_dedup_of_change_events_leaves_them_change_events() {
    let job = Job::new(
        &[CHANGES],
        "streams:
  revenue:
    from: orders
    steps:
      - dedup: {state: seen, key: [id, op, amount]}
      - persistent_aggregate: {state: revenue, fields: {total: sum(amount)}}",
    );
    job.warns_of(&["sums-updates revenue.2.persistent_aggregate"]);
}

#[test]
fn totals_by_product_summed_by_department() {
    let job = Job::new(
        &[SALES],
        "streams:
  products:
    from: sales
    steps:
      - group_by: [department, product]
      - persistent_aggregate: {state: products, fields: {amount: sum(amount)}}
  departments:
    from: products
    steps:
      - group_by: [department]
      - persistent_aggregate: {state: departments, fields: {total: sum(amount)}}",
    );
    job.warns_of(&["sums-updates departments.2.persistent_aggregate"]);

    job.edit("from: products", "from: sales");
    job.is_right(&[
        "send: {sales: [{product: rye, department: bread, amount: 1}, {product: bun, department: bread, amount: 2}]}",
        "send: {sales: [{product: rye, department: bread, amount: 4}]}",
        "expect_state: {departments: [{department: bread, total: 7}]}",
    ]);
}

#[test]
fn customers_by_their_number_of_orders() {
    let job = Job::new(
        &[("orders", "fields: {customer: int}")],
        "streams:
  customers:
    from: orders
    steps:
      - group_by: [customer]
      - persistent_aggregate: {state: customers, fields: {orders: count(*)}}
  histogram:
    from: customers
    steps:
      - group_by: [orders]
      - persistent_aggregate: {state: histogram, fields: {customers: count(*)}}",
    );
    job.warns_of(&["sums-updates histogram.2.persistent_aggregate"]);

    job.edit(
        "  histogram:\n    from: customers\n    steps:",
        "queries:\n  histogram:\n    steps:\n      - state_scan: {state: customers}",
    );
    job.edit(
        "persistent_aggregate: {state: histogram, fields: {customers: count(*)}}",
        "aggregate: {customers: count(*)}",
    );
    job.is_right(&[
        "send: {orders: [{customer: 1}, {customer: 2}, {customer: 3}]}",
        "send: {orders: [{customer: 1}]}",
        "expect_query: {name: histogram, rows: [{orders: 1, customers: 2}, {orders: 2, customers: 1}]}",
    ]);
}

#[test]
fn a_daily_total_with_a_ttl_into_postgres() {
    let job = Job::new(
        &[("sales", "fields: {amount: int, ts: timestamp}, event_time: ts")],
        "streams:
  daily:
    from: sales
    steps:
      - each: {day: CAST(ts AS date)}
      - group_by: [day]
      - persistent_aggregate: {state: daily, ttl: 36h, fields: {total: sum(amount)}}
    to: {postgres: {url: 'postgres://127.0.0.1/shop', table: daily, key: [day]}}",
    );
    job.warns_of(&["forgets-totals daily.3.persistent_aggregate"]);

    job.edit("ttl: 36h, ", "");
    job.is_right(&[
        "send: {sales: [{amount: 100, ts: 2025-03-01T10:00:00Z}, {amount: 1, ts: 2025-03-04T10:00:00Z}]}",
        "send: {sales: [{amount: 7, ts: 2025-03-01T11:00:00Z}]}",
        "expect_state: {daily: [{day: 2025-03-01, total: 107}, {day: 2025-03-04, total: 1}]}",
    ]);
}

#[test]
fn a_ttl_with_no_upsert_gets_no_warning() {
    let job = Job::new(
        &[SALES],
        "streams:
  recent:
    from: sales
    steps:
      - group_by: [product]
      - persistent_aggregate: {state: recent, ttl: 36h, fields: {total: sum(amount)}}
    to: stdout",
    );
    job.warns_of(&[]);
}

#[test]
fn a_merge_of_fields_in_another_order() {
    let job = Job::new(
        &[
            ("books", "fields: {ref: int, ours: int, theirs: int}"),
            ("bank", "fields: {ref: int, theirs: int, ours: int}"),
        ],
        "streams:
  statements: {from: bank}
  both:
    from: [books, statements]",
    );
    job.warns_of(&["merge-order merge"]);

    job.edit("{from: bank}", "{from: bank, steps: [project: [ref, ours, theirs]]}");
    job.is_right(&[
        "send: {bank: [{ref: 1, ours: 0, theirs: 5}]}",
        "expect_rows: {both: [{ref: 1, ours: 0, theirs: 5}]}",
    ]);
}
