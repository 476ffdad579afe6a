//! Tables, lookups and DRPC from a topology file, over HTTP and the command line.

use crate::support::{Project, Response, json, values_only};

const SHOP: &str = "
name: shop
batch: {max_records: 2}
spouts:
  prices: {file: {path: prices.jsonl}, fields: {sku: int, price: 'decimal(6,2)'}}
  orders: {file: {path: orders.jsonl}, fields: {sku: int, buyer: string}}
streams:
  spent:
    from: orders
    on_error: {dead_letter: {file: {path: bad.jsonl}}}
    steps:
      - state_query: {state: prices, key: [sku], on_miss: error}
      - state_query: {state: spent, key: [buyer], fields: {before: total}}
      - filter: coalesce(before, 0) < 3
      - group_by: [buyer]
      - persistent_aggregate: {state: spent, fields: {total: sum(price)}}
    to: {file: {path: spent.jsonl}}
  table:
    from: prices
    steps:
      - partition_persist: {state: prices, key: [sku], delete_when: price IS NULL}
queries:
  price:
    steps:
      - state_query: {state: prices, key: [args], on_miss: drop}
  huge:
    steps:
      - flat_map: {n: unnest(range(cast(args AS bigint)))}
  slow:
    steps:
      - each: {a: unnest(range(30000))}
      - each: {b: unnest(range(a % 2 + 300))}
      - each: {c: unnest(range(b % 2 + 300))}
      - aggregate: {n: count(*)}
";

fn shop() -> Project {
    let project = Project::new(SHOP);
    project.write(
        "prices.jsonl",
        r#"{"sku":1,"price":2}|{"sku":2,"price":1.5}|{"sku":2}|{"sku":1,"price":2.5}"#.replace('|', "\n"),
    );
    let orders = [(1, "a"), (2, "a"), (1, "a"), (2, "b"), (1, "b")]
        .map(|(sku, buyer)| format!("{{\"sku\":{sku},\"buyer\":\"{buyer}\"}}\n"));
    project.write("orders.jsonl", orders.concat());
    project
}

#[test]
fn a_lookup_sees_this_batch_unless_its_writer_is_downstream() {
    let project = shop();
    project.tine("run job.yaml").succeeds();
    assert_eq!(values_only(&project.read("spent.jsonl")), "a,3.50 b,2.50");
    assert_eq!(json(project.read("bad.jsonl"))["error"], "the state `prices` has no key for its sku");
    assert_eq!(project.tine("state dump job.yaml prices").succeeds(), "{\"sku\":1,\"price\":2.50}\n");
    project.edit("sum(price)", "sum(prize)");
    project.tine("validate job.yaml").fails(2, &["Did you mean `price`?"]);
}

#[test]
fn drpc_answers_on_storms_routes_within_its_limits() {
    let project = shop();
    let mut daemon = project.start("--stay --query-timeout 60s");
    daemon.wait_for("Done");
    assert_eq!(daemon.get("/drpc/price/1"), Response { status: 200, body: r#"[["1",2.50]]"#.to_owned() });
    let answers =
        ["/drpc/price/2", "/drpc/price/a/b%20c", "/drpc/price", "/drpc/price/"].map(|path| daemon.get(path).body);
    assert_eq!(answers, ["[]"; 4]);
    let refusals = ["/drpc/prize/1", "/drpc/huge/100001", "/drpc/huge/x"].map(|path| daemon.get(path).status);
    assert_eq!(refusals, [404, 413, 500]);
    assert_eq!(daemon.metric(r#"tine_query_duration_seconds_count{outcome="ok",query="price"}"#), Some(5.0));

    let query = |words: &str, address: &str| project.tine(&format!("query {words} --listen {address}"));
    assert_eq!(query("price 1", &daemon.address()).succeeds(), "[[\"1\",2.50]]\n");
    query("prize 1", &daemon.address()).fails(2, &["Did you mean `price`?"]);
    query("price 1", "127.0.0.1:1").fails(1, &["no answer from a daemon"]);

    // Only the slow query meets a short limit, which on a busy machine the others might miss too.
    drop(daemon);
    let mut daemon = project.start("--stay --query-timeout 1s");
    daemon.wait_for("Done");
    assert_eq!(daemon.get("/drpc/slow").status, 504);
}
