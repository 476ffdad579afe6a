//! A recompute corrects sinks exactly once, beside a running job and whenever it is killed.

use super::{Sale, sales};
use crate::support::{Postgres, Project, json, kafka};
use nix::sys::signal::Signal;
use std::collections::{BTreeMap, BTreeSet};

const JOB: &str = "spouts:
  sales:
    kafka: {topics: ['${JOB}']}
    fields: {id: int, shop: string, cents: int, ts: {type: timestamp, unit: s}}
    event_time: {field: ts, delay: 5s}
streams:
  chosen: {from: sales, steps: [filter: \"shop <> 's1' AND cents > 500\"], to: {kafka: {topic: '${JOB}-chosen', key: [shop]}}}
  totals:
    from: chosen
    steps: [group_by: [shop], persistent_aggregate: {state: totals, fields: {total: sum(cents)}}]
    to: [{kafka: {topic: '${JOB}-totals', key: [shop]}}, {postgres: {url: '${PG}', table: totals, key: [shop]}}]
  minutes:
    from: chosen
    steps:
      - group_by: [shop]
      - window: {state: minutes, tumbling: 1m, late: stop, fields: {total: sum(cents)}}
      - map: {shop: shop, start: window_start, minute: to_unixtime(window_start) / 60, total: total}
    to: {kafka: {topic: '${JOB}-minutes', key: [shop, start]}}
";

fn was_chosen(sale: &Sale) -> bool {
    sale.shop != "s1" && sale.cents > 500
}

fn is_chosen(sale: &Sale) -> bool {
    sale.shop != "s0"
}

struct Job {
    project: Project,
    name: String,
    postgres: Postgres,
    sent: u64,
}

impl Job {
    /// `job.yaml` has the wrong filter, and `new.yaml` the right one.
    fn new(shards: u32, port: u16) -> Self {
        let postgres = Postgres::start(port);
        let name = kafka::unique_topic("switch", 1);
        for sink in ["chosen", "totals", "minutes"] {
            kafka::create_topic(&format!("{name}-{sink}"), 1);
        }
        let project = Project::on_kafka(&name, &format!("shards: {shards}\nbatch: {{interval: 20ms}}\n{JOB}"));
        project.write("new.yaml", project.read("job.yaml").replace("shop <> 's1' AND cents > 500", "shop <> 's0'"));
        Self { project: project.with("PG", &postgres.url).with("TINE_FAILOVER_TIMEOUT", "3s"), name, postgres, sent: 0 }
    }

    fn send(&mut self, count: u64) {
        kafka::send_all(&self.name, 0, sales(self.sent..self.sent + count).iter().map(Sale::json));
        self.sent += count;
    }

    fn records(&self, sink: &str) -> Vec<kafka::Record> {
        kafka::read_committed(&format!("{}-{sink}", self.name))
    }

    /// The rows that compaction would leave of a sink's topic.
    fn last_rows(&self, sink: &str) -> Vec<serde_json::Value> {
        let last = BTreeMap::from_iter(self.records(sink).into_iter().map(|record| (record.key, record.payload)));
        last.into_values().flatten().map(json).collect()
    }

    /// `switched_at` is how many sales the old job had read.
    fn check(&self, switched_at: u64) {
        let all = sales(0..self.sent);
        let watermark = all.iter().map(|sale| sale.seconds).max().unwrap() - 5;
        let mut totals = BTreeMap::<&str, u64>::new();
        let mut minutes = BTreeMap::<(String, u64), u64>::new();
        for sale in all.iter().filter(|sale| is_chosen(sale)) {
            *totals.entry(&sale.shop).or_default() += sale.cents;
            if sale.seconds / 60 < watermark / 60 {
                *minutes.entry((sale.shop.clone(), sale.seconds / 60)).or_default() += sale.cents;
            }
        }
        let rows = Vec::from_iter(totals.iter().map(|(shop, total)| serde_json::json!({"shop": shop, "total": total})));
        assert_eq!(Vec::from_iter(self.project.tine("state dump new.yaml totals").succeeds().lines().map(json)), rows);
        assert_eq!(self.last_rows("totals"), rows);
        let lines = Vec::from_iter(totals.iter().map(|(shop, total)| format!("{shop}|{total}")));
        assert_eq!(self.postgres.sql("SELECT * FROM totals ORDER BY shop"), lines.join("\n"));
        let window = |row: &serde_json::Value| {
            (
                (row["shop"].as_str().unwrap().to_owned(), row["minute"].as_u64().unwrap()),
                row["total"].as_u64().unwrap(),
            )
        };
        assert_eq!(BTreeMap::from_iter(self.last_rows("minutes").iter().map(window)), minutes);
        let passed = all.iter().filter(|sale| if sale.id < switched_at { was_chosen(sale) } else { is_chosen(sale) });
        assert_eq!(self.records("chosen").len(), passed.count());
        self.check_no_total_was_partial(&all, switched_at);
    }

    /// Each total that a reader saw is the old job's up to some sale, or the new job's from the switch on. None came twice.
    fn check_no_total_was_partial(&self, all: &[Sale], switched_at: u64) {
        let mut whole = BTreeSet::new();
        let mut old = BTreeMap::<&str, u64>::new();
        let mut new = BTreeMap::<&str, u64>::new();
        for sale in all {
            if sale.id >= switched_at {
                whole.extend(new.clone());
            } else if was_chosen(sale) {
                *old.entry(&sale.shop).or_default() += sale.cents;
                whole.extend(old.clone());
            }
            if is_chosen(sale) {
                *new.entry(&sale.shop).or_default() += sale.cents;
            }
        }
        whole.extend(new);
        for row in self.records("totals").into_iter().filter_map(|record| record.payload).map(json) {
            let total = (row["shop"].as_str().unwrap(), row["total"].as_u64().unwrap());
            let known = whole.iter().find(|known| **known == total).copied();
            assert!(known.is_some_and(|known| whole.remove(&known)), "{row}");
        }
    }
}

#[test]
fn a_wrong_filter_is_mended_beside_a_running_job_of_two_shards() {
    let mut job = Job::new(2, 24_921);
    let mut daemon = job.project.start("");
    job.send(300);
    daemon.await_records("sales", sales(0..300).len() as u64);
    let diff = job.project.tine("recompute new.yaml --old job.yaml").succeeds();
    assert!(diff.contains("state totals: 1 key added, 1 removed, 2 changed, 0 the same"), "{diff}");
    assert!(
        diff.contains("-chosen: only appends") && diff.contains("sink postgres:totals: gets 3 rows and 1 delete"),
        "{diff}"
    );
    job.project.tine("recompute new.yaml --old job.yaml --yes").fails(1, &["a daemon is running"]);
    job.send(100);
    daemon.await_records("sales", sales(0..400).len() as u64);
    daemon.end_with(Signal::SIGTERM).succeeds();

    job.send(100);
    job.project.tine("recompute new.yaml --old job.yaml --yes").succeeds();
    assert!(!job.project.path("tine-data").join(&job.name).join("recompute").exists());
    job.project.tine("run new.yaml --until-idle").succeeds();
    job.check(400);
}

#[test]
fn a_switch_that_is_killed_goes_on_when_it_is_run_again() {
    let mut job = Job::new(1, 24_931);
    job.send(300);
    job.project.tine("run job.yaml --until-idle").succeeds();
    for moment in ["replay: Running", "Switched over"] {
        let mut command = job.project.start_command("recompute new.yaml --old job.yaml --yes");
        command.wait_for(moment);
        command.end_with(Signal::SIGKILL);
    }
    assert!(job.project.tine("recompute new.yaml --old job.yaml --yes").succeeds().contains("switched over already"));
    job.send(50);
    job.project.tine("run new.yaml --until-idle").succeeds();
    job.check(300);
}

#[test]
fn a_sink_whose_rows_are_in_no_state_is_corrected_after_the_edit_has_run() {
    let mut job = Job::new(1, 24_941);
    job.send(300);
    job.project.tine("run job.yaml --until-idle").succeeds();
    job.project.tine("run new.yaml --until-idle").succeeds();
    job.project.tine("recompute new.yaml --old job.yaml --yes").succeeds();
    job.check(300);
}
