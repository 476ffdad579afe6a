//! Several shards, on one daemon and on several.

use crate::support::{
    Daemon, Payments, Postgres, Project, Response, Total, certify, eventually, eventually_eq, json, kafka,
};
use nix::sys::signal::Signal;
use std::collections::BTreeMap;

fn sharded(shards: u32) -> Payments {
    sharded_in("opaque", shards)
}

fn sharded_in(mode: &str, shards: u32) -> Payments {
    let job = Payments::new(mode);
    let query = "queries: {total: {steps: [{state_query: {state: totals, key: [args]}}, {project: [count]}]}}";
    job.project.edit("interval: 20ms}", &format!("interval: 50ms}}\nshards: {shards}\n{query}"));
    job
}

/// The shards that a daemon runs.
fn running(daemon: &mut Daemon) -> Vec<usize> {
    let status = daemon.status();
    let shards = status["shards"].as_array().unwrap().iter().enumerate();
    shards.filter(|(_, shard)| shard["phase"] == "running").map(|(number, _)| number).collect()
}

/// Waits until each daemon runs an equal share of the shards.
fn share_out(shards: usize, mut daemons: Vec<&mut Daemon>) {
    let each = shards / daemons.len();
    eventually("an even spread", || daemons.iter_mut().all(|daemon| running(daemon).len() == each).then_some(()));
}

#[test]
fn daemons_come_and_go_and_any_of_them_answers_for_all_shards() {
    let mut job = sharded(6);
    let feed = job.feed();
    let start = |name: &str| job.project.start(&format!("--data-dir {name} --transaction-timeout 3s"));
    let mut a = start("a");
    let mut b = start("b");
    share_out(6, vec![&mut a, &mut b]);
    let before = running(&mut a);
    let mut c = start("c");
    share_out(6, vec![&mut a, &mut b, &mut c]);
    assert!(running(&mut a).iter().all(|shard| before.contains(shard)), "a shard moved for no reason");

    let away = running(&mut b);
    drop(b);
    let Response { status, body } = a.get("/v1/state/totals");
    assert!(status == 503 && away.iter().any(|shard| body.contains(&format!("shard {shard}: "))), "{body}");
    share_out(6, vec![&mut a, &mut c]);
    c.signal(Signal::SIGSTOP);
    share_out(6, vec![&mut a]);
    c.signal(Signal::SIGCONT);
    let mut b = start("b");
    share_out(6, vec![&mut a, &mut b, &mut c]);
    a.end_with(Signal::SIGTERM).succeeds();
    share_out(6, vec![&mut b, &mut c]);

    job.finish(feed);
    let rows = json(format!("[{}]", job.expected().trim_end().replace('\n', ",")));
    eventually("the last payment", || (json(b.get("/v1/state/totals").body)["rows"] == rows).then_some(()));
    for (merchant, Total { count, .. }) in job.totals.iter().take(12) {
        let expected = Response { status: 200, body: format!("[[{count}]]") };
        eventually_eq(merchant, || c.get(&format!("/drpc/total/{merchant}")), expected);
    }
    let standby = (0..6).find(|shard| !running(&mut b).contains(shard)).unwrap();
    assert_eq!(b.metric(&format!("tine_shard_owned{{shard=\"{standby}\"}}")), Some(0.0));
    eventually("the owner's address", || (b.status()["shards"][standby]["owner"] == c.address()).then_some(()));
    job.check("--data-dir none");
    drop(b);
    drop(c);
    job.check("--data-dir none");
}

#[test]
fn daemons_ask_each_other_with_the_token_and_over_tls() {
    let mut job = sharded(2);
    certify(&job.project.path(""), "tine");
    job.project.write("token", "sesame");
    job.send(200);
    let secure = "--http-token-file token --tls-cert tine.crt";
    let mut daemons =
        ["a", "b"].map(|name| job.project.start(&format!("--data-dir {name} {secure} --tls-key tine.key")));
    let addresses = daemons.each_mut().map(|daemon| daemon.wait_for("Listening on https://"));
    // Each stands by for the other's shard.
    for daemon in &mut daemons {
        daemon.wait_until_logged("Standing by");
    }
    for address in &addresses {
        for (merchant, Total { count, .. }) in job.totals.iter().take(8) {
            let ask = format!("query total {merchant} --listen {address} {secure}");
            let expected = format!("[[{count}]]\n");
            eventually("a merchant's count", || (job.project.tine(&ask).stdout == expected).then_some(()));
        }
    }
}

#[test]
fn input_waits_for_a_shard_whose_rows_might_expire_unread() {
    let mut job = sharded(2);
    kafka::create_topic_with(&format!("{}-tine-exchange", job.name), 2, &[("retention.ms", "20000")]);
    let mut a = job.project.start("--data-dir a --failover-timeout 60s");
    let mut b = job.project.start("--data-dir b --failover-timeout 60s");
    share_out(2, vec![&mut a, &mut b]);
    let own = running(&mut a)[0];
    let other = running(&mut b)[0];
    b.signal(Signal::SIGSTOP);
    a.catch_up();
    a.wait_for(&format!("Input waits for shard {other}"));
    job.send(300);
    std::thread::sleep(std::time::Duration::from_secs(1));
    let read = |daemon: &mut Daemon| {
        daemon.metric(&format!(r#"tine_records_in_total{{shard="{own}",spout="payments"}}"#)).unwrap()
    };
    assert_eq!(read(&mut a), 0.0);
    b.signal(Signal::SIGCONT);
    let rows = json(format!("[{}]", job.expected().trim_end().replace('\n', ",")));
    eventually("the last payment", || (json(a.get("/v1/state/totals").body)["rows"] == rows).then_some(()));
    assert!(read(&mut a) > 0.0);
}

const EVERY_STATE: &str = "shards: 1
batch: {interval: 20ms, max_records: 200}
spouts:
  events:
    kafka: {topics: ['${IN}']}
    fields: {id: int, k: int, v: int, ts: {type: timestamp, unit: s}}
    event_time: {field: ts, delay: 5s}
  teams: {kafka: {topics: ['${IN}-teams']}, fields: {k: int, team: int}, load_first: true}
streams:
  table: {from: teams, steps: [{partition_persist: {state: teams, key: [k]}}]}
  unique: {from: events, steps: [{dedup: {state: seen, key: [id], ttl: 1h}}]}
  totals:
    from: unique
    steps:
      - state_query: {state: teams, key: [k], on_miss: error}
      - group_by: [team]
      - persistent_aggregate: {state: totals, fields: {n: count(*), kinds: count(distinct v)}}
  all: {from: unique, steps: [{persistent_aggregate: {state: all, fields: {sum: sum(v)}}}]}
  tumbling:
    from: unique
    steps:
      - group_by: [k]
      - window: {state: tumbling, tumbling: 100s, late: stop, fields: {kinds: count(distinct v)}}
    to: {kafka: {topic: '${JOB}-out'}}
  sliding:
    from: unique
    steps:
      - group_by: [k]
      - window: {state: sliding, sliding: {length: 90s, slide: 30s}, late: stop, fields: {sum: sum(v), x: count(distinct v)}}
    to: {kafka: {topic: '${JOB}-out'}}
  sessions:
    from: unique
    steps:
      - group_by: [k]
      - window: {state: sessions, session: {gap: 6s}, late: stop, fields: {visits: count(*)}}
    to: {kafka: {topic: '${JOB}-out'}}
  odd: {from: unique, steps: [{filter: v % 2 = 1}, {map: {k: k, odd: id}}]}
  joined:
    from: unique
    steps:
      - filter: v % 2 = 0
      - join: {with: odd, key: [k], within: 4s, state: joined, type: left}
    to: {kafka: {topic: '${JOB}-out'}}
  history:
    from: unique
    steps:
      - filter: id % 3 = 0
      - map: {k: k, since: ts}
      - partition_persist: {state: history, key: [k], history: 1h}
  looked_up:
    from: unique
    steps:
      - state_query: {state: history, key: [k], as_of: ts}
    to: {kafka: {topic: '${JOB}-out'}}";

#[test]
fn every_kind_of_state_gives_the_same_across_a_reshard_from_one_to_four_to_two() {
    let input = kafka::unique("events");
    let teams = format!("{input}-teams");
    kafka::create_topic(&input, 3);
    kafka::create_topic(&teams, 2);
    let sender = kafka::Sender::new(&[]);
    let mut random = fastrand::Rng::with_seed(1);
    for k in 0..20 {
        sender.send(&teams, k % 2, format!(r#"{{"k":{k},"team":{}}}"#, k % 7));
    }
    let mut send = |ids: std::ops::Range<i32>| {
        for id in ids {
            let row = format!(
                r#"{{"id":{id},"k":{},"v":{},"ts":{}}}"#,
                random.u8(..20),
                random.u8(..30),
                id / 3 + random.i32(0..5)
            );
            let copies = if id % 10 == 9 { 2 } else { 1 };
            for _ in 0..copies {
                sender.send(&input, id % 3, &row);
            }
        }
        sender.flush();
    };
    let job = |name: &str| {
        kafka::create_topic(&format!("{name}-out"), 2);
        Project::on_kafka(name, EVERY_STATE).with("IN", &input).with("TINE_FAILOVER_TIMEOUT", "3s")
    };
    let answers = |project: &Project, name: &str| {
        project.tine("run job.yaml --until-idle").succeeds();
        let mut rows = kafka::read_texts(&format!("{name}-out"));
        rows.sort();
        (rows, ["totals", "all", "seen"].map(|state| project.tine(&format!("state dump job.yaml {state}")).succeeds()))
    };
    let name = kafka::unique("moved");
    let alone = kafka::unique("alone");
    let project = job(&name);
    send(0..1000);
    project.tine("run job.yaml --until-idle").succeeds();
    project.edit("shards: 1", "shards: 4");
    project.tine("run job.yaml").fails(2, &["asks for 4 shards", "`tine reshard` with `--to 4`"]);
    assert!(project.tine("reshard job.yaml --to 4").succeeds().contains("Start it with `shards: 4`"));

    // It is killed with rows in the exchange, and so is the reshard.
    send(1000..3000);
    let mut daemon = project.start("");
    daemon.wait_for("3 Kafka partitions for 4 shards");
    while !daemon.wait_for("Committed batch").contains(": 200 records") {}
    drop(daemon);
    let mut reshard = project.start_command("reshard job.yaml --to 2");
    reshard.wait_for("Running");
    drop(reshard);
    project.tine("run job.yaml").fails(2, &["was cut short. Run `tine reshard` again"]);
    project.tine("reshard job.yaml --to 2 ").succeeds();
    project.tine("run job.yaml").fails(2, &["has `shards: 2`"]);
    project.edit("shards: 4", "shards: 2");
    send(3000..4000);

    let (expected_rows, expected_states) = answers(&job(&alone), &alone);
    let (found_rows, found_states) = answers(&project, &name);
    assert!(expected_rows.len() > 8000, "{}", expected_rows.len());
    assert_eq!(expected_states, found_states);
    assert_eq!(expected_rows.iter().zip(&found_rows).find(|(ours, theirs)| ours != theirs), None);
    assert_eq!(expected_rows.len(), found_rows.len());

    let mut last = BTreeMap::new();
    for record in kafka::read_committed(&format!("{name}-tine-ledger")) {
        if record.key.unwrap().ends_with(b"\0checkpoint") {
            let txid = json(record.payload.unwrap())["txid"].as_u64();
            let before = last.insert(record.partition, txid).flatten();
            assert!(before <= txid, "a txid went back");
        }
    }
}

#[test]
fn a_reshard_waits_for_the_outbox_and_its_target_has_each_row_once() {
    let postgres = Postgres::start(24_901);
    let mut job = sharded(3);
    let stream =
        format!("streams:\n  copy: {{from: payments, to: {{postgres: {{url: '{}', table: t}}}}}}", postgres.url);
    job.project.edit("streams:", &stream);
    let mut daemon = job.project.start("");
    share_out(3, vec![&mut daemon]);
    postgres.script(&["crash"]);
    job.send(500);
    daemon.wait_for("Output waits in the outbox");
    drop(daemon);
    let mut reshard = job.project.start_command("reshard job.yaml --to 2");
    reshard.wait_for("Postgres is away");
    postgres.script(&["start"]);
    reshard.end().succeeds();
    job.project.edit("shards: 3", "shards: 2");
    let run = job.project.tine("run job.yaml --until-idle");
    assert!(!run.stderr.contains("shared-table"), "the shards took each other for other jobs: {}", run.stderr);
    run.succeeds();
    assert_eq!(postgres.sql("SELECT count(*) FROM t"), "500");
    job.check("");
}

#[test]
fn an_edit_of_the_rows_that_cross_and_a_reset_need_a_drain() {
    let mut job = sharded(2);
    job.project.edit("- group_by", "- partition_by: [merchant]\n      - group_by");
    job.send(100);
    let mut daemon = job.project.start("");
    let old = job.project.read("job.yaml");
    share_out(2, vec![&mut daemon]);
    job.project.tine("reshard job.yaml --to 3 --data-dir other").fails(1, &["Stop it and its standbys first"]);
    daemon.end_with(Signal::SIGTERM).succeeds();
    job.project.edit("amount > 0", "amount >= 0");
    job.project.tine("run job.yaml --until-idle").succeeds();
    job.check("");

    job.project.write("old.yaml", old);
    job.project.edit("- partition_by", "- each: {twice: amount * 2}\n      - partition_by");
    job.project
        .tine("run job.yaml --until-idle")
        .fails(2, &["input 1 of a repartition", "`tine reshard` with `--to 2`"]);
    job.project.tine("reset old.yaml --state totals --yes").fails(2, &["`tine reshard` with `--to 2`"]);
    assert!(job.project.tine("reshard old.yaml --to 2").succeeds().contains("keeps `shards: 2`"));
    job.project.tine("run job.yaml --until-idle").succeeds();

    job.project.tine("reset job.yaml --all --yes").succeeds();
    job.project.tine("run old.yaml --until-idle").succeeds();
    assert_eq!(job.project.tine("state dump old.yaml totals").succeeds(), job.expected());
}

#[test]
fn a_new_field_and_a_new_state_roll_out_one_daemon_at_a_time() {
    let mut job = sharded(4);
    let feed = job.feed();
    let start = |name: &str| job.project.start(&format!("--data-dir {name}"));
    let mut a = start("a");
    let mut b = start("b");
    share_out(4, vec![&mut a, &mut b]);
    job.project.edit("count: count(*)", "most: max(amount)\n            count: count(*)");
    job.project.edit(
        "streams:",
        "streams:\n  all: {from: payments, steps: [{persistent_aggregate: {state: all, fields: {n: count(*)}}}]}",
    );
    a.end_with(Signal::SIGTERM).succeeds();
    let a = start("a");
    b.wait_for("Give this daemon the edited topology");
    // The shards that have the new state fall to the daemon that lacks it.
    a.end_with(Signal::SIGTERM).succeeds();
    b.wait_until_logged("another daemon has run the shard with an edited topology");
    let mut a = start("a");
    b.end_with(Signal::SIGTERM).succeeds();
    let mut b = start("b");
    share_out(4, vec![&mut a, &mut b]);
    job.finish(feed);
    let counts = |answer: serde_json::Value| -> Option<Vec<_>> {
        answer["rows"].as_array()?.iter().map(|row| row["count"].as_u64()).collect()
    };
    let expected = Some(job.totals.values().map(|total| total.count).collect());
    eventually("every payment", || (counts(json(a.get("/v1/state/totals").body)) == expected).then_some(()));
}

#[test]
fn a_reshard_replays_a_recorded_batch_and_an_old_exchange_is_refused() {
    let mut job = sharded_in("transactional", 1);
    let feed = job.feed();
    for (from, to) in [(1, 3), (3, 2)] {
        let mut daemon = job.project.start("");
        share_out(from, vec![&mut daemon]);
        daemon.catch_up();
        daemon.wait_for("Recorded the input");
        drop(daemon);
        job.project.tine(&format!("reshard job.yaml --to {to}")).succeeds();
        job.project.edit(&format!("shards: {from}"), &format!("shards: {to}"));
    }
    job.finish(feed);
    job.project.tine("run job.yaml --until-idle").succeeds();
    job.check("");
    kafka::delete_topic(&job.ledger());
    job.project.tine("run job.yaml --data-dir new").fails(2, &["whose ledger is gone"]);
}

#[test]
fn rows_that_expired_unread_halt_the_shard() {
    let mut job = sharded(2);
    job.send(100);
    job.project.tine("run job.yaml --until-idle").succeeds();
    let exchange = format!("{}-tine-exchange", job.name);
    kafka::send_all(&exchange, 0, ["unread"]);
    job.project.tine("run job.yaml").fails(1, &["the exchange topic has a record", "Tine did not write"]);
    kafka::delete_records(&exchange, -1);
    job.project.tine("run job.yaml").fails(1, &["the exchange", "retention has passed it", "--all"]);
}

#[test]
fn what_can_not_run_on_several_shards_is_refused() {
    let topic = "{kafka: {topics: [t]}, fields: {k: int}}";
    let join = "{from: a, steps: [{dedup: {state: s, key: [k]}}, {join: {with: a, key: [k]}}]}";
    for (spout, stream, cause) in [
        ("{file: {path: in}, fields: {k: int}}", "{from: a, to: stdout}", "a spout that ends"),
        (topic, "{from: a, to: {file: {path: out}}}", "Write to Kafka or Postgres"),
        (topic, join, "different exchanges"),
    ] {
        let project = Project::new(&format!("name: t\nshards: 2\nspouts:\n  a: {spout}\nstreams:\n  b: {stream}"));
        project.tine("validate job.yaml").fails(2, &["job.yaml:", cause, "`shards: 1`"]);
    }
}
