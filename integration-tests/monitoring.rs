//! The metrics, the alert rules and the dashboard, with Prometheus's own programs.

use crate::support::{KillOnDrop, Payments, eventually, json, kafka, output_of};
use regex::Regex;
use serde_json::Value;
use std::{
    net::{SocketAddr, TcpListener},
    path::Path,
    process::{Command, Stdio},
};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const ALERTS: &str = include_str!("../config/monitoring/alerts.yaml");
const DASHBOARD: &str = include_str!("../config/monitoring/dashboard.json");

struct Prometheus {
    _server: KillOnDrop,
    address: SocketAddr,
}

impl Prometheus {
    /// Starts a server on the `prometheus.yml` of a folder.
    fn start(folder: &Path) -> Self {
        let address =
            (23_000..).find_map(|port| TcpListener::bind(("127.0.0.1", port)).ok()).unwrap().local_addr().unwrap();
        let mut command = Command::new("prometheus");
        command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=series"]);
        command.arg(format!("--web.listen-address={address}")).current_dir(folder).stderr(Stdio::null());
        Self { _server: KillOnDrop(command.spawn().unwrap()), address }
    }

    fn first_value(&self, query: &str) -> Option<Value> {
        let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
        let request = agent.get(format!("http://{}/api/v1/query", self.address));
        let mut answer = json(request.query("query", query).call().ok()?.body_mut().read_to_string().ok()?);
        answer.pointer_mut("/data/result/0/value/1").map(Value::take)
    }
}

#[test]
fn each_alert_passes_its_test_and_has_a_runbook_entry() {
    for arguments in ["test rules config/monitoring/alerts-tests.yaml", "check config deploy/prometheus.yaml"] {
        output_of(Command::new("promtool").args(arguments.split(' ')).current_dir(ROOT), b"");
    }
    let names = Vec::from_iter(ALERTS.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")));
    assert!(!names.is_empty());
    for name in names {
        assert!(include_str!("../docs/runbook.md").contains(&format!("\n## {name}\n")), "{name} has no entry");
        assert!(
            include_str!("../config/monitoring/alerts-tests.yaml").contains(&format!("alertname: {name}\n")),
            "{name} has no test"
        );
    }
}

#[test]
fn prometheus_scrapes_a_job_and_kafkas_tool_shows_its_lag() {
    let mut job = Payments::new("opaque");
    job.project.edit(
        "amount: decimal(18,2)",
        "amount: decimal(18,2)\n      ts: {type: timestamp, from: $timestamp}\n    event_time: ts",
    );
    let topic = kafka::unique_topic("table", 1);
    let table = format!("spouts:\n  table: {{kafka: {{topics: [{topic}]}}, primary_key: [id], fields: {{id: int}}}}\n");
    job.project.edit("spouts:\n", &table);
    let more =
        "  hours: {from: payments, steps: [window: {state: hours, tumbling: 1h, late: drop, fields: {n: count(*)}}]}
  past: {from: payments, steps: [partition_persist: {state: past, key: [merchant], history: 1h}]}
  then: {from: payments, steps: [state_query: {state: past, key: [merchant], fields: {was: amount}, as_of: ts}]}
queries: {total: {steps: [state_query: {state: totals, key: [args]}]}}
checks: {counted: {sql: SELECT merchant FROM totals WHERE count < 1}}";
    job.project.write("job.yaml", job.project.read("job.yaml") + more);
    job.send(100);
    let mut daemon = job.project.start("");
    eventually("the records", || {
        daemon.metric(r#"tine_records_in_total{spout="payments"}"#).filter(|&count| count == 100.0)
    });
    assert_eq!(daemon.get("/drpc/total/m0").status, 200);
    assert_eq!(daemon.get("/drpc/no-such-query/m0").status, 404);

    let metrics = daemon.get("/metrics").body;
    output_of(Command::new("promtool").args(["check", "metrics"]), metrics.as_bytes());
    assert!(!metrics.contains("m0") && !metrics.contains("no-such"), "a label is of the data");
    let named = [ALERTS, DASHBOARD, include_str!("../docs/reference.md")].concat();
    for name in Regex::new(r"\btine_[a-z_]+_[a-z]+").unwrap().find_iter(&named) {
        assert!(metrics.contains(&format!("\n{}", name.as_str())), "there is no {}", name.as_str());
    }

    let config = format!(
        "{{global: {{scrape_interval: 1s}}, rule_files: [{ROOT}/config/monitoring/alerts.yaml],
          scrape_configs: [{{job_name: tine, static_configs: [{{targets: ['{}']}}]}}]}}",
        daemon.address()
    );
    job.project.write("prometheus.yml", config);
    let prometheus = Prometheus::start(&job.project.path(""));
    assert_eq!(eventually("a scrape", || prometheus.first_value("sum(tine_records_in_total)")), "100");
    for target in
        json(DASHBOARD)["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap())
    {
        let query = target["expr"].as_str().unwrap().replace("$job", "tine").replace("$__rate_interval", "1m");
        eventually(&query, || prometheus.first_value(&query));
    }

    daemon.end_with(nix::sys::signal::Signal::SIGTERM).succeeds();
    job.send(7);
    let tool = "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand";
    let mut describe = Command::new(format!("{ROOT}/scripts/kafka"));
    describe.args(["java", tool, "--describe", "--group", &job.name]).env("KAFKA_BROKERS", kafka::brokers());
    let table = String::from_utf8(output_of(&mut describe, b"")).unwrap();
    let lags =
        table.lines().filter(|line| line.contains(&job.input)).map(|line| line.split_whitespace().nth(5).unwrap());
    assert_eq!(lags.map(|lag| lag.parse::<u64>().unwrap()).sum::<u64>(), 7, "{table}");
}
