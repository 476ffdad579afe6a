//! The Postgres sink, on a real server.

use crate::support::{Postgres, Project, certify, eventually, kafka};

/// A job from the files `in*` to the table `t`.
fn job(postgres: &Postgres, fields: &str, sink: &str) -> Project {
    let topology = format!(
        "name: t
spouts:
  input: {{file: {{path: in*}}, fields: {fields}}}
streams:
  out:
    from: input
    on_error: {{dead_letter: {{postgres: {{url: '${{PG}}', table: dead}}}}}}
    to: {{postgres: {{url: '${{PG}}', table: t, {sink}}}}}"
    );
    Project::new(&topology).with("PG", &postgres.url)
}

#[track_caller]
fn feed(project: &Project, file: &str, rows: &[&str]) {
    project.write(file, rows.join("\n"));
    project.tine("run job.yaml").succeeds();
}

#[test]
fn every_type_and_any_name_or_text_arrives_as_it_is() {
    let postgres = Postgres::start(24_101);
    let fields = r#"{b: bool, f: float, 'x"); DROP TABLE t; --': string, y: bytes, day: date, ts: timestamp, d: 'decimal(38,2)', j: json, l: list<string>, m: list<list<int>>}"#;
    let row = r#"{"b":true,"f":"-Infinity","x\"); DROP TABLE t; --":"'\\N\t\n\u0001\\.é","y":"AP8=","day":"0001-01-01","ts":"2025-03-01T10:00:05.000001Z","d":123456789012345678901234567890.12,"j":{"a":"\\u0000"},"l":["\"{,\\",null,"NULL"],"m":[[1],[]]}"#;
    feed(&job(&postgres, fields, ""), "in", &[row, "{}"]);
    let expected = r#"{"b":true,"f":"-Infinity","x\"); DROP TABLE t; --":"'\\N\t\n\u0001\\.é","y":"\\x00ff","day":"0001-01-01","ts":"2025-03-01T10:00:05.000001+00:00","d":123456789012345678901234567890.12,"j":{"a": "\\u0000"},"l":["\"{,\\",null,"NULL"],"m":[[1], []]}"#;
    assert_eq!(postgres.sql("SELECT row_to_json(t) FROM t WHERE b"), expected);
    assert_eq!(postgres.sql("SELECT count(*) FROM t WHERE t IS NULL"), "1");
}

#[test]
fn a_keys_last_row_wins_and_null_is_a_key() {
    let postgres = Postgres::start(24_201);
    postgres.sql("CREATE PUBLICATION everything FOR ALL TABLES");
    let project = job(&postgres, "{k: string, v: int}", "key: [k], delete_when: v = 0");
    feed(
        &project,
        "in1",
        &[r#"{"k":"a","v":1}"#, r#"{"k":"a","v":2}"#, r#"{"v":3}"#, r#"{"k":"b","v":4}"#, r#"{"k":"c","v":5}"#],
    );
    feed(
        &project,
        "in2",
        &[
            r#"{"v":6}"#,
            r#"{"k":"b","v":0}"#,
            r#"{"k":"c","v":0}"#,
            r#"{"k":"c","v":7}"#,
            r#"{"k":"d","v":8}"#,
            r#"{"k":"d","v":0}"#,
        ],
    );
    assert_eq!(postgres.sql("TABLE t ORDER BY k"), "a|2\nc|7\n|6");
    feed(&project, "in3", &[r#"{"v":0}"#]);
    assert_eq!(postgres.sql("TABLE t ORDER BY k"), "a|2\nc|7");
}

#[test]
fn a_table_that_does_not_fit_is_refused_at_the_start() {
    let postgres = Postgres::start(24_301);
    let project = job(&postgres, "{k: string, amount: 'decimal(9,3)'}", "key: [k]");
    project.write("in", "{}");
    let cases = [
        ("k text PRIMARY KEY, amont numeric", "Did you mean `amont`?"),
        ("k text PRIMARY KEY, amount numeric(9,2)", "make the column numeric(9,3)"),
        ("k int PRIMARY KEY, amount numeric", "which is integer"),
        ("k text, amount numeric", "CREATE UNIQUE INDEX"),
        ("k text PRIMARY KEY, amount numeric, more int NOT NULL", "`more` is NOT NULL"),
    ];
    for (columns, cure) in cases {
        postgres.sql(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t ({columns})"));
        project.tine("run job.yaml").fails(2, &["postgres:t", cure]);
    }
}

#[test]
fn rows_that_it_can_never_take_follow_on_error_and_one_that_a_constraint_refuses_is_named() {
    let postgres = Postgres::start(24_401);
    postgres.sql("CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE t (n smallint NOT NULL CHECK (n <> 13), s varchar(2), d numeric(3,2), u uuid, m mood, id serial)");
    let project = job(&postgres, "{n: int, s: string, d: 'decimal(9,2)', u: string, m: string}", "");
    let unfit = [
        r#"{"n":1,"s":"\u0000"}"#,
        r#"{"n":1,"s":"abc"}"#,
        r#"{"n":32768}"#,
        "{}",
        r#"{"n":1,"d":10}"#,
        r#"{"n":1,"u":"x"}"#,
        r#"{"n":1,"m":"x"}"#,
    ];
    feed(&project, "in1", &[&unfit[..], &[r#"{"n":-32768,"s":"éé","d":-9.99,"m":"ok"}"#]].concat());
    assert_eq!(postgres.sql("SELECT n FROM t"), "-32768");
    assert_eq!(
        postgres.sql("SELECT string_agg(\"offset\" || substr(error, 8, 1), ' ') FROM dead"),
        "1s 2s 3n 4n 5d 6u 7m"
    );

    project.write("in2", (1..100).map(|n| format!("{{\"n\":{n}}}\n")).collect::<String>());
    project.tine("run job.yaml").fails(1, &["the row `13\\t", "t_n_check", "`on_refusal: set_aside`"]);
    assert_eq!(postgres.sql("SELECT count(*) FROM t"), "1");
    project.edit("table: t,", "table: public.t,");
    project.tine("run job.yaml").fails(2, &["has yet to take batch"]);
    project.edit("table: public.t,", "table: t, on_refusal: set_aside");
    project.tine("run job.yaml").succeeds();
    assert_eq!(postgres.sql("SELECT (SELECT count(*) FROM t), left(copy_line, 2) FROM tine_refused"), "99|13");
}

#[test]
fn tls_is_verified_as_libpq_does_and_no_password_is_printed() {
    let postgres = Postgres::start(24_501);
    let project = job(&postgres, "{n: int}", "");
    project.write("in", "{}");
    certify(&project.path(""), "other");
    let run = |url: &str| {
        project.write("url", format!("{url}\n"));
        let outcome = project.tine("run job.yaml --log-level debug");
        assert!(!outcome.stderr.contains("-password"), "{}", outcome.stderr);
        outcome
    };
    project.write("job.yaml", project.read("job.yaml").replace("${PG}", "${file:url}"));
    let verified = format!(
        "{}?sslmode=verify-full&sslrootcert={}",
        postgres.url,
        postgres.folder.path().join("server.crt").display()
    );
    run(&format!("{}?sslmode=verify-full&sslrootcert=other.crt", postgres.url))
        .fails(1, &["certificate", "sslrootcert"]);
    run(&verified.replace("127.0.0.1", "localhost")).fails(1, &["certificate"]);
    run(&verified.replace("tine-password", "wrong-password")).fails(1, &["authentication failed"]);
    run(&postgres.url.replace(":245", ":x")).fails(2, &["URL of Postgres can't be read"]);
    run(&verified).succeeds();
    project.edit("'${file:url}', table: t", &format!("'{}', tabel: t", postgres.url));
    run(&verified).fails(2, &["tine:*************@", "Did you mean `table`?"]);
}

fn appender(postgres: &Postgres) -> (String, Project) {
    let name = kafka::unique_topic("append", 3);
    let topology = "batch: {max_records: 2000, interval: 20ms}
spouts: {input: {kafka: {topics: ['${JOB}']}, fields: {n: int, s: string}}}
streams: {out: {from: input, to: {postgres: {url: '${PG}', table: t}}}}";
    (name.clone(), Project::on_kafka(&name, topology).with("PG", &postgres.url))
}

#[test]
fn each_row_is_appended_once_through_20_kills_and_5_crashes_of_postgres() {
    let postgres = Postgres::start(24_601);
    let (name, project) = appender(&postgres);
    let sender = kafka::Sender::new(&[]);
    let mut sent = 0;
    let mut send = || {
        for n in sent..sent + 500 {
            sender.send(&name, n % 3, format!("{{\"n\":{n}}}"));
        }
        sent += 500;
    };
    for kill in 0..20 {
        let mut daemon = project.start("");
        daemon.wait_for("Running");
        for step in 0..3 {
            send();
            daemon.wait_for(if kill % 2 == 0 { "Wrote batch" } else { "Committed batch" });
            if kill % 4 == 0 && step == 0 {
                postgres.script(&["crash"]);
            }
            if kill % 4 == 0 && step == 1 {
                postgres.script(&["start"]);
            }
        }
        std::thread::sleep(std::time::Duration::from_millis(kill));
    }
    sender.flush();
    project.tine("run job.yaml --until-idle").succeeds();
    assert_eq!(postgres.sql("SELECT count(*), count(DISTINCT n) FROM t"), "30000|30000");
    let ledger = kafka::read_committed(&format!("{name}-tine-ledger"))
        .into_iter()
        .flat_map(|record| [record.key, record.payload]);
    assert!(ledger.flatten().all(|bytes| !String::from_utf8_lossy(&bytes).contains("password")));
}

#[test]
fn while_postgres_is_away_the_outbox_fills_and_then_holds_the_spouts_back() {
    let postgres = Postgres::start(24_701);
    let (name, project) = appender(&postgres);
    let sender = kafka::Sender::new(&[]);
    let mut daemon = project.start("--memory 16MiB");
    daemon.wait_for("Running");
    postgres.script(&["crash"]);
    for n in 0..20_000 {
        sender.send(&name, 0, format!("{{\"n\":{n},\"s\":\"{:200}\"}}", ""));
    }
    eventually("a full outbox", || daemon.metric("tine_outbox_rows").filter(|&rows| rows > 4500.0));
    eventually("the reason", || daemon.get("/v1/status").body.contains("Postgres is away").then_some(()));
    std::thread::sleep(std::time::Duration::from_secs(2));
    let status = daemon.status();
    assert!(
        status["spouts"]["input"]["records"].as_u64() < Some(8000)
            && status["reason"].to_string().contains("Postgres is away"),
        "{status}"
    );
    postgres.script(&["start"]);
    eventually("every row", || {
        (postgres.sql("SELECT count(*), count(DISTINCT n) FROM t") == "20000|20000").then_some(())
    });
}
