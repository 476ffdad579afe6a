//! `on_error`, on spouts and on streams.

use crate::support::{Payments, Project, json, kafka};

#[test]
fn stop_names_the_record_and_loses_nothing() {
    for mode in ["opaque", "transactional"] {
        let mut job = Payments::new(mode);
        let sender = kafka::Sender::new(&[]);
        sender.send(&job.input, 4, r#"{"merchant":"m1","amount":0}"#);
        sender.send(&job.input, 4, r#"{"merchant":"m1","amount":12.345}"#);
        sender.send(&job.input, 4, b"\xFF");
        sender.flush();
        job.send(200);
        let place = format!("topic {}, partition 4, offset 1", job.input);
        for _ in 0..2 {
            job.project.tine("run job.yaml --until-idle").fails(1, &[&place, "field `amount`", "`12.345`", "on_error"]);
        }

        let letters = format!("{}-bad", job.name);
        kafka::create_topic(&letters, 1);
        job.project
            .edit("    format: json", &format!("    on_error: {{dead_letter: {{kafka: {{topic: {letters}}}}}}}"));
        job.project.tine("run job.yaml --until-idle").succeeds();
        job.check("");
        let letters: Vec<_> =
            kafka::read_committed(&letters).into_iter().map(|record| json(record.payload.unwrap())).collect();
        let expected = serde_json::json!({
            "error": "field `amount`: `12.345` would lose digits as decimal(18,2). Widen the type, or set `round: true`",
            "step": "payments", "source": job.input, "partition": 4, "offset": 1,
            "payload": r#"{"merchant":"m1","amount":12.345}"#,
            "key": null, "headers": [], "timestamp": letters[0]["timestamp"].as_str().unwrap(),
        });
        assert_eq!((letters.len(), &letters[0], &letters[1]["payload_base64"]), (2, &expected, &"/w==".into()));
    }
}

const DIVISION: &str = "
name: division
spouts:
  numbers: {file: {path: in.jsonl}, fields: {n: int}}
streams:
  shares:
    from: numbers
    steps:
      - each: {share: 100 / n}
    to: stdout
";

#[test]
fn a_row_that_a_step_cannot_take_follows_the_streams_policy() {
    let project = Project::new(DIVISION);
    project.write("in.jsonl", "{\"n\":4}\n\n{\"n\":0}\n{\"n\":5}\n");
    project.tine("run job.yaml").fails(1, &["shares.1.each", "file in.jsonl, line 3", "division by zero"]);
    project.edit("    from:", "    on_error: {dead_letter: {file: {path: bad.jsonl}}}\n    from:");
    assert_eq!(project.tine("run job.yaml").succeeds(), "{\"n\":4,\"share\":25}\n{\"n\":5,\"share\":20}\n");
    let letter = json(project.read("bad.jsonl"));
    assert_eq!(
        (&letter["step"], &letter["offset"], &letter["payload"]),
        (&"shares.1.each".into(), &3.into(), &r#"{"n":0}"#.into())
    );
}

#[test]
fn skipped_records_are_counted_and_logged() {
    let project = Project::new(&DIVISION.replace("fields:", "on_error: skip, fields:"));
    project.write("in.jsonl", "oops\n{\"n\":4}\n{\"n\":\"four\"}\n");
    let mut daemon = project.start("--stay");
    assert!(daemon.wait_for("bad records, 2 so far").contains("file in.jsonl, line 1"));
    daemon.wait_for("Done");
    assert_eq!(daemon.metric(r#"tine_bad_records_total{step="numbers"}"#), Some(2.0));
    assert_eq!(daemon.metric(r#"tine_records_out_total{sink="stdout"}"#), Some(1.0));
}

#[test]
fn a_total_that_overflows_names_its_key() {
    let aggregate = "group_by: [n]\n      - persistent_aggregate: {state: sums, fields: {sum: sum(n)}}";
    let project = Project::new(&DIVISION.replace("each: {share: 100 / n}", aggregate));
    project.write("in.jsonl", "{\"n\":9000000000000000000}\n".repeat(2));
    project
        .tine("run job.yaml")
        .fails(1, &["state `sums`, key `[9000000000000000000]`", "field `sum`", "decimal(38,0)"]);
}
