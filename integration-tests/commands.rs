//! The commands, settings and HTTP routes of a healthy job.

use crate::support::{Payments, Project, eventually, eventually_eq, json, kafka};
use nix::sys::signal::Signal;

const PAYMENTS: &str = include_str!("../config/payments.yaml");

#[test]
fn the_demo_ends_by_itself_with_exact_totals() {
    let printed = Project::new("").tine("demo").succeeds();
    assert!(printed.contains("bookshop") && printed.contains("All 6000 payments are counted once"), "{printed}");
}

#[test]
fn validate_prints_fields_and_guarantees() {
    let project = Project::new(PAYMENTS);
    let printed = project.tine("validate job.yaml").succeeds();
    assert!(printed.contains("stream totals (exactly_once)\n  merchant: string, count: int, total: decimal(38,2)"));
    let expected = r#"{"state":"totals","key":{"merchant":"string"},"fields":{"count":"int","total":"decimal(38,2)"}}"#;
    assert_eq!(project.tine("state list job.yaml").succeeds().trim(), expected);
    project.edit("sum(amount)", "sum(amont)");
    for command in ["validate", "run"] {
        project.tine(&format!("{command} job.yaml")).fails(2, &["job.yaml:23:24", "Did you mean `amount`?"]);
    }
}

#[test]
fn metrics_status_and_cells_agree_with_what_was_produced() {
    let mut job = Payments::new("opaque");
    job.send(500);
    let mut daemon = job.project.start("");
    let sender = kafka::Sender::new(&[]);
    let mut pay = |amount: &str, records: f64| {
        sender.send(&job.input, 0, format!(r#"{{"merchant":"a&b c","amount":{amount}}}"#));
        eventually("the payment", || {
            (daemon.metric(r#"tine_records_in_total{spout="payments"}"#)? == records).then_some(())
        });
    };
    pay("0.10", 501.0);
    pay("0.20", 502.0);

    let txid = eventually("the last batch", || {
        let answer = daemon.get("/v1/state/totals?merchant=a%26b%20c").body;
        if !answer.contains(r#""rows":[{"merchant":"a&b c","count":2,"total":0.30}]"#) {
            return None;
        }
        Some(json(answer)["txid"].as_u64().unwrap())
    });
    eventually("its checkpoint", || (job.checkpoints().pop()?["txid"] == txid).then_some(()));
    let written = eventually("its output", || {
        let written = kafka::read_committed(&job.output).len() as f64;
        (daemon.metric(&format!(r#"tine_records_out_total{{sink="kafka:{}"}}"#, job.output))? == written)
            .then_some(written)
    });
    let expected = [
        ("tine_committed_txid", txid as f64),
        ("tine_batches_committed_total", txid as f64),
        (r#"tine_batch_duration_seconds_count{phase="commit"}"#, txid as f64),
        ("tine_batch_replays_total", 0.0),
        (r#"tine_bad_records_total{step="payments"}"#, 0.0),
        (r#"tine_spout_lag_records{spout="payments"}"#, 0.0),
        ("tine_outbox_rows", 0.0),
    ];
    for (series, value) in expected {
        eventually_eq(series, || daemon.metric(series), Some(value));
    }
    assert!(written > job.totals.len() as f64 && daemon.metric("tine_state_bytes") > Some(0.0));
    assert!(daemon.metric("tine_last_commit_timestamp_seconds") > Some(1.7e9));

    let status = daemon.status();
    assert_eq!((&status["phase"], &status["committed_txid"]), (&"running".into(), &txid.into()));
    assert_eq!(json(daemon.get("/v1/state/totals").body)["rows"].as_array().unwrap().len(), job.totals.len() + 1);
    let paths = ["/healthz", "/readyz", "/v1/state/total", "/v1/state/totals?shop=1"];
    assert_eq!(paths.map(|path| daemon.get(path).status), [200, 200, 404, 400]);

    let cell = || {
        String::from_utf8(
            job.project.command("state get job.yaml totals --cells").arg("a&b c").output().unwrap().stdout,
        )
    };
    let expected =
        format!(r#"{{"merchant":"a&b c","count":2,"total":0.30,"txid":{txid},"previous":{{"count":1,"total":0.10}}}}"#);
    assert_eq!(cell().unwrap().trim(), expected);
    daemon.end_with(Signal::SIGTERM).succeeds();
    assert_eq!(cell().unwrap().trim(), expected);
    job.project.tine("state get job.yaml totals nobody").fails(1, &["no such key"]);
    let offline = job.project.tine("state get job.yaml totals m0 --brokers 127.0.0.1:1");
    assert!(offline.stderr.contains(&format!("state after batch {txid}")) && offline.succeeds().contains("m0"));
}

#[test]
fn flags_beat_variables_which_beat_the_file() {
    let topology = "{name: t, spouts: {lines: {file: {path: job.yaml}, format: text}}, streams: {all: {from: lines}}}";
    let mut project = Project::new(topology);
    project.write("settings.yaml", "data_dir: by-file\nlog_format: json\nkafka:\n  client.id: mine\n");
    let logged = project.tine("run job.yaml --config settings.yaml").stderr;
    assert!(logged.lines().count() > 1 && logged.lines().all(|line| json(line)["message"].is_string()));
    project = project.with("TINE_DATA_DIR", "by-variable");
    project.tine("run job.yaml --config settings.yaml").succeeds();
    project.tine("--data-dir by-flag run job.yaml --config settings.yaml").succeeds();
    assert!(["by-file", "by-variable", "by-flag"].iter().all(|folder| project.path(folder).join("t").exists()));
}

#[test]
fn bad_settings_are_named_and_secrets_are_not() {
    let project = Project::new(PAYMENTS);
    let cases = [
        ("broker: a", "Did you mean `brokers`?"),
        ("memory: lots", "settings.yaml: memory: `lots` is not a size"),
        ("kafka: {isolation.level: read_uncommitted}", "sets the Kafka property `isolation.level` itself"),
        ("kafka: {sasl.pasword: hunter2}", "`sasl.pasword` is refused"),
        ("kafka: {sasl.password: hunter2", "not a YAML map"),
    ];
    for (settings, message) in cases {
        project.write("settings.yaml", settings);
        let outcome = project.tine("validate job.yaml --config settings.yaml");
        outcome.fails(2, &[message]);
        assert!(!outcome.stderr.contains("hunter2"));
    }
}
