//! The badge, the figures and the list of troubles.

use crate::support::{Background, Browser, Payments, Postgres, Project, eventually, eventually_eq, kafka};
use nix::sys::signal::Signal;
use std::time::{Duration, Instant};

const RECORDS_IN: &str = "#figures div:nth-child(1) dd";
const BAD_RECORDS: &str = "#figures div:nth-child(5) dd";

#[test]
fn any_daemon_shows_the_whole_job_and_says_what_it_lacks() {
    let mut job = Payments::new("opaque");
    job.project.edit("interval: 20ms}", "interval: 50ms}\nshards: 2");
    job.project.edit("mode: opaque", "mode: opaque\n    on_error: skip");
    let mut daemons = ["a", "b"].map(|name| job.project.start(&format!("--data-dir {name}")));
    for daemon in &mut daemons {
        daemon.wait_until_logged("Standing by");
    }
    let [mut a, mut b] = daemons;
    let browser = Browser::start();
    browser.open(&a.address());
    browser.wait_for("#figures", "whole job");

    job.send(300);
    for partition in 0..6 {
        kafka::send_all(&job.input, partition, ["no JSON"]);
    }
    browser.wait_for("#graph .spout", "306 in all");
    assert_eq!(browser.text(BAD_RECORDS), "6");
    assert!(a.status()["spouts"]["payments"]["records"].as_u64() < Some(306));
    eventually_eq("the lag", || browser.text("#figures div:nth-child(2) dd"), "0");

    browser.wait_for("#state-rows", " of shard 1");
    browser.fill("#sql", "SELECT sum(count) FROM totals");
    eventually("the count of both shards", || {
        browser.click("#sql-run");
        browser.wait_for("#sql-rows", "1 row, as of batch");
        (browser.text("#sql-rows td") == "300").then_some(())
    });

    let takeover = format!("has moved from {} to {}", b.address(), a.address());
    drop(b);
    browser.wait_for("#figures", "1 of 2 shards");
    browser.wait_for("#troubles", &takeover);
    browser.wait_for("#phase.good", "running");
}

#[test]
fn a_steady_flow_in_rare_batches_shows_as_steady() {
    let topic = kafka::unique_topic("steady", 1);
    let topology = "batch: {interval: 6s}
spouts: {input: {kafka: {topics: ['${JOB}']}, fields: {n: int}}}
streams: {all: {from: input, steps: [{persistent_aggregate: {state: all, fields: {n: count(*)}}}]}}";
    let project = Project::on_kafka(&topic, topology);
    let mut daemon = project.start("");
    let feed = Background::start(move |stop| {
        let sender = kafka::Sender::new(&[]);
        let mut due = Instant::now();
        while !stop.is_requested() {
            sender.send(&topic, 0, r#"{"n":1}"#);
            due += Duration::from_millis(10);
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
        }
    });
    let browser = Browser::start();
    browser.open(&daemon.address());
    let mut steady_since = Instant::now();
    eventually("a whole interval at about 100 a second", || {
        let rate = browser.text(RECORDS_IN).trim_end_matches("/s").parse().unwrap_or(0.0);
        if !(80.0..120.0).contains(&rate) {
            steady_since = Instant::now();
        }
        (steady_since.elapsed() > Duration::from_secs(7)).then_some(())
    });
    feed.finish();
}

#[test]
fn a_sink_that_is_down_shows_as_stuck_until_it_is_back() {
    let postgres = Postgres::start(24_911);
    let topic = kafka::unique_topic("stuck", 1);
    let topology = "spouts: {input: {kafka: {topics: ['${JOB}']}, fields: {n: int}}}
streams: {out: {from: input, to: {postgres: {url: '${PG}', table: t}}}}";
    let project = Project::on_kafka(&topic, topology).with("PG", &postgres.url);
    let mut daemon = project.start("");
    let browser = Browser::start();
    browser.open(&daemon.address());
    browser.wait_for("#phase.good", "running");

    postgres.script(&["crash"]);
    kafka::send_all(&topic, 0, [r#"{"n":1}"#; 30]);
    browser.wait_for("#phase.bad", "sink stuck");
    assert!(!browser.wait_for("#graph .sink .figures", "30 rows waiting").contains("/s"));
    browser.wait_for("#notices", "outbox");
    browser.select("#notices");
    postgres.script(&["start"]);
    browser.wait_for("#phase.good", "running");
    eventually_eq("no notice", || browser.text("#notices"), "");
}

#[test]
fn a_check_that_fails_has_a_notice_until_it_passes() {
    let topic = kafka::unique_topic("overdrawn", 1);
    let topology = "spouts: {input: {kafka: {topics: ['${JOB}']}, fields: {n: int}}}
views: {balance: {sql: SELECT sum(n) AS n FROM input}}
checks: {covered: {sql: SELECT n FROM balance WHERE n < 0}}";
    let project = Project::on_kafka(&topic, topology);
    let mut daemon = project.start("");
    let browser = Browser::start();
    browser.open(&daemon.address());

    kafka::send_all(&topic, 0, [r#"{"n":-1}"#]);
    browser.wait_for("#notices", "The check covered fails. It has 1 row.");
    kafka::send_all(&topic, 0, [r#"{"n":1}"#]);
    eventually_eq("no notice", || browser.text("#notices"), "");
}

#[test]
fn each_cause_has_its_row_and_a_hidden_tab_tells_of_a_dead_daemon() {
    let project = Project::new(
        "name: causes
spouts: {input: {file: {path: in}, fields: {a: int, b: date, c: bool, d: 'decimal(3,1)'}, on_error: skip}}
streams: {all: {from: input, steps: [{persistent_aggregate: {state: all, fields: {n: count(*)}}}]}}",
    );
    let records =
        [r#"{"a":"x"}"#, r#"{"a":"y"}"#, r#"{"a":1.5}"#, r#"{"b":"x"}"#, r#"{"c":"x"}"#, r#"{"d":1000}"#, "[1]", "{"];
    project.write("in", format!("{{\"a\":1}}\n{}\n", records.join("\n")));
    let mut daemon = project.start("--stay");
    let browser = Browser::start();
    browser.open(&daemon.address());
    browser.wait_for(BAD_RECORDS, "8");
    assert_eq!(browser.text("#troubles td.number"), "1,1,1,1,1,1,2", "{}", browser.text("#troubles"));

    browser.wait_for("#phase", "finished");
    browser.minimize();
    assert_eq!(browser.evaluate("document.hidden"), true);
    daemon.end_with(Signal::SIGTERM).succeeds();
    eventually_eq("the title", || browser.evaluate("document.title"), "causes: no answer");
}
