//! The pages of `/v1/state`, and SQL across shards.

use super::shop;
use crate::support::{Daemon, Payments, eventually, eventually_eq, json};
use serde_json::{Value, json};
use std::{
    io::{BufRead, BufReader},
    process::Stdio,
    time::Duration,
};

/// Every row of a path, from pages that follow each other. The path ends in a parameter.
fn all_pages(daemon: &mut Daemon, path: &str, after: &str) -> Vec<Value> {
    let mut rows = Vec::new();
    let mut next = Some(String::new());
    while let Some(bookmark) = next {
        let page = eventually("a page", || {
            Some(daemon.get(&format!("{path}&{after}={bookmark}"))).filter(|page| page.status != 503)
        });
        assert_eq!(page.status, 200, "{}", page.body);
        let page = json(page.body);
        rows.extend(page["rows"].as_array().unwrap().iter().cloned());
        next = page["next"].as_str().map(str::to_owned);
        assert_eq!(page["truncated"], next.is_some());
    }
    rows
}

#[test]
fn pages_have_each_row_as_often_as_the_state_has() {
    let project = shop("1,a,1\n2,a,1\n3,a,1\n4,,1\n5,\"\",1\n6,b,1\n7,b,1\n");
    let mut daemon = project.start("--stay");
    daemon.wait_for("Done");
    let whole = json(daemon.get("/v1/state/shops").body);
    assert_eq!((whole["rows"].as_array().unwrap().len(), &whole["next"]), (7, &Value::Null));
    for limit in 1..=7 {
        assert_eq!(json!(all_pages(&mut daemon, &format!("/v1/state/shops?limit={limit}"), "after")), whole["rows"]);
    }
    assert_eq!(all_pages(&mut daemon, "/v1/state/shops?shop=a&limit=2", "after").len(), 3);
    for parameter in ["limit=0", "limit=10001", "after=bakery"] {
        assert_eq!(daemon.get(&format!("/v1/state/shops?{parameter}")).status, 400, "{parameter}");
    }
}

#[test]
fn a_field_of_the_key_keeps_its_name_though_paging_has_it_too() {
    let project = shop("1,a,1\n2,b,1\n");
    project.edit(
        "  passing:",
        "  limits: {sql: 'SELECT n AS \"limit\", shop AS after FROM adding', key: [limit, after]}\n  passing:",
    );
    let mut daemon = project.start("--stay");
    daemon.wait_for("Done");
    let rows = all_pages(&mut daemon, "/v1/state/limits?limit=1&_limit=1", "_after");
    assert_eq!(json!(rows), json!([{"limit": 1, "after": "a"}, {"limit": 1, "after": "b"}]));
}

#[test]
fn across_shards_that_are_being_written_no_key_comes_twice_and_sql_reads_one_batch_of_each() {
    let mut job = Payments::new("opaque");
    job.project.edit("interval: 20ms}", "interval: 20ms}\nshards: 2");
    let feed = job.feed();
    let mut daemons = ["a", "b"].map(|name| job.project.start(&format!("--data-dir {name}")));
    for daemon in &mut daemons {
        daemon.wait_until_logged("Standing by");
    }
    let [daemon, _] = &mut daemons;
    let mut txids = Vec::new();
    eventually("pages of several batches", || {
        let rows = all_pages(daemon, "/v1/state/totals?limit=3", "after");
        let merchants = Vec::from_iter(rows.iter().map(|row| row["merchant"].as_str()));
        assert!(merchants.is_sorted_by(|one, next| one < next), "{merchants:?}");
        txids.push(daemon.status()["committed_txid"].take());
        txids.dedup();
        (rows.len() > 10 && txids.len() > 5).then_some(())
    });
    let unequal = "SELECT count(*) FROM totals AS a JOIN totals AS b USING (merchant) WHERE a.count <> b.count";
    for _ in 0..10 {
        let answer = json(daemon.post("/v1/sql", unequal).body);
        assert_eq!((&answer["rows"], answer["txids"].as_object().map(serde_json::Map::len)), (&json!([[0]]), Some(2)));
    }

    job.finish(feed);
    let expected = job.expected();
    eventually_eq("all totals", || job.project.sql("SELECT * FROM totals", "--data-dir none").stdout, &*expected);
    let (merchant, total) = job.totals.first_key_value().unwrap();
    let one = json(
        daemon
            .post("/v1/sql", json!({"sql": "SELECT count FROM totals WHERE merchant = $1", "params": [merchant]}))
            .body,
    );
    assert_eq!((&one["rows"], one["txids"].as_object().unwrap().len()), (&json!([[total.count]]), 1));
    drop(daemons);
    assert_eq!(job.project.sql("SELECT * FROM totals", "--data-dir a").succeeds(), expected);
}

#[test]
fn pages_go_past_keys_that_no_url_could_hold() {
    let sales = ["a", "b", "c"].map(|start| format!("1,{},1\n", start.repeat(70_000)));
    let project = super::shop(&sales.concat());
    let mut daemon = project.start("--stay");
    daemon.wait_for("Done");
    let rows = all_pages(&mut daemon, "/v1/state/totals?limit=1", "after");
    assert_eq!(Vec::from_iter(rows.iter().map(|row| &row["shop"].as_str().unwrap()[..1])), ["a", "b", "c"]);
}

#[test]
fn a_reader_may_pause_for_longer_than_an_owner_keeps_a_batch() {
    let mut job = Payments::new("opaque");
    job.project.edit("interval: 20ms}", "interval: 20ms}\nshards: 2");
    job.send(3000);
    let mut daemon = job.project.start("--query-timeout 2s");
    daemon.await_records("payments", 3000);
    let feed = job.feed();
    let mut command = job.project.command("sql job.yaml");
    let mut query = command.arg("SELECT repeat(merchant, 5000) FROM totals").stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(query.stdout.take().unwrap()).lines();
    lines.next().unwrap().unwrap();
    std::thread::sleep(Duration::from_secs(3));
    assert!(lines.count() > 200 && query.wait().unwrap().success());
    job.finish(feed);
}
