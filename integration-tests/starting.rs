//! A newcomer's tools: `tine init`, `tine schema` and completions.

use crate::support::{Project, kafka, output_of, values_only};
use std::process::Command;

/// Which of the files the schema refuses.
fn refused(project: &Project, schema: &str, files: &[String]) -> String {
    const CHECK: &str = "import json, jsonschema, sys, yaml
schema = json.load(sys.stdin)
jsonschema.Draft7Validator.check_schema(schema)
print(*[name for name in sys.argv[1:] if not jsonschema.Draft7Validator(schema).is_valid(json.loads(json.dumps(yaml.safe_load(open(name)), default=str)))])";
    let mut python = Command::new("/usr/bin/python3");
    python.args(["-c", CHECK]).args(files).current_dir(project.path(""));
    String::from_utf8(output_of(&mut python, schema.as_bytes())).unwrap().trim().to_owned()
}

fn topic_of(records: &[&[u8]]) -> (String, Project) {
    let topic = kafka::unique("orders");
    let sender = kafka::Sender::new(&[]);
    kafka::create_topic(&topic, 2);
    for (index, record) in (0..).zip(records) {
        sender.send(&topic, index % 2, record);
    }
    sender.flush();
    (topic, Project::new("").with("TINE_BROKERS", &kafka::brokers()))
}

/// Gives the totals of the project that `tine init` writes.
fn start_from(project: &Project, flags: &str) -> String {
    assert!(project.tine(&format!("init new {flags}")).succeeds().contains("cd new"));
    assert!(project.tine("test new").succeeds().ends_with("1 passed\n"));
    assert_eq!(refused(project, &project.read("new/.tine/topology.schema.json"), &["new/job.yaml".to_owned()]), "");
    assert_eq!(refused(project, &project.read("new/.tine/test.schema.json"), &["new/job.test.yaml".to_owned()]), "");
    project.tine("run new/job.yaml --until-idle").succeeds();
    project.tine("state dump new/job.yaml totals").succeeds()
}

#[test]
fn the_starter_passes_its_test_runs_and_is_never_overwritten() {
    let project = Project::new("");
    assert!(start_from(&project, "").starts_with(r#"{"merchant":"bakery","count":3,"total":6.50}"#));
    project.tine("init new").fails(2, &["new/job.yaml is there already"]);
}

#[test]
fn a_topic_is_sampled_and_its_money_is_exact() {
    let order = |id: u32, amount: &str| {
        format!(
            r#"{{"id":"o{id}","order":{{"store-id":7,"Amount":{amount}}},"created_at":1740823205,"${{x}}: #":[1],"null":0.5}}"#
        )
    };
    let (topic, project) = topic_of(&[order(1, "0.1").as_bytes(), order(2, "0.20").as_bytes(), b"broken"]);
    assert_eq!(
        start_from(&project, &format!("--topic {topic}")),
        "{\"order_store_id\":7,\"count\":2,\"total\":0.30}\n"
    );
    assert!(project.read("new/job.yaml").contains("created_at: {type: timestamp, unit: s}"));
    assert!(project.read("new/bad.jsonl").contains("broken"));
    assert!(!project.read("new/job.test.yaml").contains("o1"), "a real record is in the test");
    project.tine(&format!("init second --topic {topic}")).succeeds();
    assert!(project.read("second/job.yaml").contains("-totals-2\n"), "it would go on from the first job's ledger");
    project
        .tine(&format!("init other --topic {topic}x"))
        .fails(1, &["does not exist", &format!("Did you mean `{topic}`?")]);
}

#[test]
fn currencies_stay_apart_and_the_test_survives_a_dedup_by_event_time() {
    let order = |id: u32, currency: &str| {
        format!(r#"{{"orderId":"o{id}","shop":"s","price":1.5,"currency":"{currency}","at":"2025-01-01T00:00:00Z"}}"#)
    };
    let (topic, project) = topic_of(&[order(1, "EUR").as_bytes(), order(2, "USD").as_bytes()]);
    assert!(
        start_from(&project, &format!("--topic {topic}"))
            .starts_with(r#"{"shop":"s","currency":"EUR","count":1,"total":1.50}"#)
    );
    let grown = project.read("new/job.yaml").replace("# event_time", "event_time");
    project
        .write("new/job.yaml", grown.replace("- group_by", "- dedup: {state: seen, key: [orderId]}\n      - group_by"));
    let cases =
        project.read("new/job.test.yaml") + "      - expect_query: {name: totals, args: a1, rows: [{count: 2}]}";
    project.write("new/job.test.yaml", &cases);
    project.tine("test").succeeds();
    project.write("new/job.test.yaml", cases.replace("orderId", "other"));
    let outcome = project.tine("test --log-level warn");
    assert!(
        outcome.stderr.contains("has rows with a null key") && outcome.stdout.contains("The watermark of input is")
    );
}

#[test]
fn cents_stay_whole_and_kinds_of_event_are_not_added_up() {
    let event = |kind: &str, status: &str, cents: u32| {
        format!(r#"{{"type":"{kind}","merchant":"m","amount":{cents},"status":"{status}"}}"#).into_bytes()
    };
    let events = [
        event("charge", "ok", 1999),
        event("charge", "ok", 1),
        event("charge", "failed", 500),
        event("refund", "ok", 7),
    ];
    let (topic, project) = topic_of(&events.each_ref().map(Vec::as_slice));
    let totals = start_from(&project, &format!("--topic {topic}"));
    assert_eq!(values_only(&totals), "m,charge,failed,1,500 m,charge,ok,2,2000 m,refund,ok,1,7");
    let said = project.tine(&format!("init again --topic {topic}")).succeeds();
    for words in ["a draft", "`type` seems to tell kinds of record apart (`charge`, `refund`)", "If they are cents"] {
        assert!(said.contains(words), "{said}");
    }
}

#[test]
fn a_topic_of_text_is_counted_and_other_topics_are_explained() {
    let (topic, project) = topic_of(&[b"one", b"two"]);
    assert_eq!(start_from(&project, &format!("--topic {topic}")), "{\"count\":2}\n");
    let (framed, _) = topic_of(&[b"\0\0\0\0\x01\xff"]);
    project.tine(&format!("init other --topic {framed}")).fails(1, &["schema registry"]);
    let (empty, _) = topic_of(&[]);
    project.tine(&format!("init other --topic {empty}")).fails(1, &["has no committed record"]);
    assert!(!project.path("other").exists());
}

#[test]
fn the_schemas_take_every_example_and_refuse_mistakes() {
    let project = Project::new("");
    let payments = include_str!("../config/payments.yaml");
    let find = |patterns: &str| {
        let paths = patterns
            .split(' ')
            .flat_map(|pattern| glob::glob(&format!("{}/{pattern}", env!("CARGO_MANIFEST_DIR"))).unwrap());
        Vec::from_iter(paths.map(|path| path.unwrap().display().to_string()))
    };
    let mut files = find("config/payments.yaml config/*/job.yaml integration-tests/cases/job.yaml");
    let mut wrong = Vec::new();
    for (old, new) in
        [("topics", "topic"), ("filter:", "filtre:"), ("json", "jsn"), ("true", "often"), ("state: totals", "ttl: 1d")]
    {
        let file = format!("{}.yaml", wrong.len());
        project.write(&file, payments.replace(old, new));
        wrong.push(file);
    }
    files.extend(wrong.clone());
    assert_eq!(refused(&project, &project.tine("schema").succeeds(), &files), wrong.join(" "));
    let tests = [find("config/**/*.test.yaml integration-tests/cases/*.test.yaml"), vec!["0.yaml".to_owned()]].concat();
    assert_eq!(refused(&project, &project.tine("schema --tests").succeeds(), &tests), "0.yaml");
}

#[test]
fn bash_completes_commands() {
    let script = Project::new("").tine("completions bash").succeeds();
    let ask = r#"COMP_WORDS=(tine res); COMP_CWORD=1; _tine tine res tine; echo "${COMPREPLY[@]}""#;
    assert_eq!(output_of(&mut Command::new("bash"), (script + ask).as_bytes()), b"restore reset reshard\n");
}

#[test]
fn a_numeric_with_no_scale_is_a_decimal_with_no_schema_too() {
    let event = br#"{"op":"c","after":{"shop":"s","amount":{"scale":3,"value":"B88="}}}"#;
    let (topic, project) = topic_of(&[event]);
    project.tine(&format!("init new --topic {topic}")).succeeds();
    let job = project.read("new/job.yaml");
    assert!(job.contains("decimal(19,3)") && !job.contains("amount_scale"), "{job}");
    project.tine("test").succeeds();
}
