//! The rows that `tine explain` lists are the key's own, and add up to its value.

use super::{Sale, append, item, sales, shop, sum_of_three};
use crate::support::{Project, json};
use serde_json::{Value, json as object};

fn explain(project: &Project, arguments: &str) -> Vec<Value> {
    project.tine(&format!("explain job.yaml {arguments}")).succeeds().lines().map(json).collect()
}

/// Asserts that the lines are just the sales that are wanted, each with its line of the file and the total so far.
#[track_caller]
fn assert_adds_up(lines: &[Value], is_wanted: impl Fn(&Sale) -> bool) {
    let mut total = 0;
    let mut expected = Vec::new();
    for (line, sale) in (1..).zip(sales(0..200)).filter(|(_, sale)| is_wanted(sale)) {
        total += sale.cents;
        expected.push(object!(["sales.jsonl", line, sale.cents, total]));
    }
    let found = lines
        .iter()
        .map(|line| object!([line["source"], line["offset"], line["row"]["cents"], line["after"]["total"]]));
    assert!(expected.len() > 1);
    assert_eq!(Vec::from_iter(found), expected);
}

#[test]
fn a_sum_and_windows_of_steps() {
    let project = shop(
        "streams:
  totals: {from: sales, steps: [filter: cents > 100, group_by: [shop], persistent_aggregate: {state: totals, fields: {total: sum(cents)}}]}
  minutes: {from: sales, steps: [group_by: [shop], window: {state: minutes, tumbling: 1m, fields: {total: sum(cents)}}]}
  hops: {from: sales, steps: [group_by: [shop], window: {state: hops, sliding: {length: 2m, slide: 1m}, fields: {total: sum(cents)}}]}
  visits: {from: sales, steps: [window: {state: visits, session: {gap: 1h}, fields: {total: sum(cents)}}]}
  best: {from: minutes, steps: [map: {name: shop, at: window_start, total: total}, persistent_aggregate: {state: best, fields: {most: max(total)}}]}
",
    );
    project.tine("run job.yaml").succeeds();
    assert_adds_up(&explain(&project, "totals s1"), |sale| sale.shop == "s1" && sale.cents > 100);
    assert_adds_up(&explain(&project, "minutes s2 1970-01-01T00:03:00Z"), |sale| {
        sale.shop == "s2" && sale.seconds / 60 == 3
    });
    let is_in_hop = |sale: &Sale| sale.shop == "s2" && (180..300).contains(&sale.seconds);
    assert_adds_up(&explain(&project, "hops s2 1970-01-01T00:03:00Z"), is_in_hop);
    let first = sales(0..200).iter().map(|sale| sale.seconds).min().unwrap();
    assert_adds_up(&explain(&project, &format!("visits 1970-01-01T00:00:{first:02}Z")), |_| true);
    assert_eq!(explain(&project, "hops s2").last().unwrap()["after"].as_array().unwrap().len(), 2);

    let window = &explain(&project, "best")[0];
    let [shop, start] = [0, 1].map(|field| window["from"][0]["key"][field].as_str().unwrap());
    assert_eq!(window["from"][0]["state"], "minutes");
    assert_eq!(
        explain(&project, &format!("minutes {shop} {start}")).last().unwrap()["after"]["total"],
        window["row"]["total"]
    );

    project.tine("explain job.yaml totals nowhere").fails(1, &["no row"]);
    project.tine("explain job.yaml totals null").fails(1, &[r"For a null, write '\N'"]);
    project.tine("explain job.yaml totals").fails(2, &["the key of `totals` is [shop"]);
}

#[test]
fn views_over_joins_unions_and_other_views() {
    let project = shop(
        "views:
  kinds: {sql: 'SELECT kind, sum(cents) AS total FROM sales JOIN items USING (item) GROUP BY kind'}
  both: {sql: 'SELECT shop, sum(cents) AS total FROM (SELECT shop, cents FROM sales WHERE item < 3 UNION ALL SELECT shop, cents FROM sales JOIN items USING (item) WHERE item > 7) t GROUP BY shop ORDER BY total LIMIT 9'}
  minutes: {sql: \"SELECT window_start, sum(cents) AS total FROM TUMBLE(sales, ts, INTERVAL '1 minute') GROUP BY window_start\", close_after: 0s}
  latest: {sql: 'SELECT shop, cents FROM (SELECT *, row_number() OVER (PARTITION BY shop ORDER BY id DESC) AS n FROM sales) t WHERE n = 1'}
  everything: {sql: SELECT sum(total) AS total FROM kinds}
",
    );
    project.tine("run job.yaml").succeeds();
    append(&project, "items.jsonl", [item(1, "even"), item(2, "")]);
    project.tine("run job.yaml").succeeds();

    let lines = explain(&project, "kinds even");
    assert_adds_up(&lines, |sale| [0, 1, 4, 6, 8].contains(&sale.item));
    assert!(lines.iter().any(|line| line["from"] == object!([{"state": "items", "key": [1]}])));
    assert_eq!(lines.last().unwrap()["after"], json(project.tine("state get job.yaml kinds even").succeeds()));
    let history = |key: u64| {
        Vec::from_iter(explain(&project, &format!("items {key}")).iter().map(|line| line["after"]["kind"].clone()))
    };
    assert_eq!([history(1), history(2)], [[object!("odd"), object!("even")], [object!("even"), Value::Null]]);

    assert_adds_up(&explain(&project, "both s0"), |sale| sale.shop == "s0" && !(3..=7).contains(&sale.item));
    assert_adds_up(&explain(&project, "minutes 1970-01-01T00:02:00Z"), |sale| sale.seconds / 60 == 2);
    let last = sales(0..200).into_iter().rfind(|sale| sale.shop == "s3").unwrap();
    let latest = explain(&project, "latest s3");
    assert_eq!(
        object!([latest.len(), latest[0]["source"], latest[0]["after"]["cents"]]),
        object!([1, "sales.jsonl", last.cents])
    );
    let everything = explain(&project, "everything");
    assert_eq!(everything[1]["from"], object!([{"state": "kinds", "key": ["odd"]}]));
    assert_eq!(everything[1]["after"], json(project.tine("state get job.yaml everything").succeeds()));
}

#[test]
fn a_value_at_an_earlier_offset() {
    let (project, name) = sum_of_three("at");
    let second = object!({"source": name, "partition": 0, "offset": 1, "row": {"n": 2}, "after": {"n": 3}});
    assert_eq!(explain(&project, "v --at 0:2").last(), Some(&second));
    project.tine("explain job.yaml v --at 0:9").fails(2, &["--at", "offsets 0 to 3"]);
}
