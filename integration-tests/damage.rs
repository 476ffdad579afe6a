//! Records that have changed on a broker's disk.

use crate::support::{Node, Project, kafka};
use std::os::unix::fs::FileExt;

/// Sums `n` by `k`. The ledger is not compressed, so that a test can find its cells.
fn summer(mode: &str) -> (Project, String) {
    let name = kafka::unique_topic("damage", 1);
    let topology = format!(
        "spouts:\n  input: {{kafka: {{topics: ['${{JOB}}'], mode: {mode}}}, fields: {{k: string, n: int}}}}\n\
         streams:\n  sums: {{from: input, steps: [{{group_by: [k]}}, {{persistent_aggregate: {{state: sums, fields: {{n: sum(n)}}}}}}]}}"
    );
    (Project::on_kafka(&name, &topology).with("TINE_KAFKA_COMPRESSION_TYPE", "none"), name)
}

/// Sends one record batch.
fn send(topic: &str, key: &str, numbers: &[u32]) {
    let sender = kafka::Sender::new(&[("linger.ms", "1000")]);
    for number in numbers {
        sender.send(topic, 0, format!(r#"{{"k":"{key}","n":{number}}}"#));
    }
    sender.flush();
}

/// Changes the first byte of the last `text` in a topic's log to `9`.
fn damage(node: &Node, topic: &str, text: &str) {
    let path = node.data(1).join(format!("{topic}-0/00000000000000000000.log"));
    let log = std::fs::read(&path).unwrap();
    let at = log.windows(text.len()).rposition(|bytes| bytes == text.as_bytes()).unwrap();
    std::fs::File::options().write(true).open(path).unwrap().write_all_at(b"9", at as u64).unwrap();
}

fn sums(project: &Project) -> String {
    project.tine("run job.yaml --until-idle").succeeds();
    project.tine("state dump job.yaml sums").succeeds().replace(['"', '\n'], "")
}

#[test]
fn a_changed_byte_is_never_read_and_each_cure_works() {
    let node = Node::start(22_092, "");
    damaged_input(&node, "opaque");
    damaged_input(&node, "transactional");
    damaged_cell(&node);
    damaged_last_checkpoint(&node);
}

fn damaged_input(node: &Node, mode: &str) {
    let (project, name) = summer(mode);
    send(&name, "a", &[1, 2]);
    send(&name, "a", &[7, 100, 7]);
    send(&name, "a", &[4]);
    damage(node, &name, "100}");
    let stopped = project.tine("run job.yaml --until-idle");
    stopped.fails(1, &["partition 0 is damaged: the records at offset 2", "without offsets 2 to 4", "--to 0:5`"]);
    project.tine(&stopped.named_reset()).succeeds();
    assert_eq!(sums(&project), "{k:a,n:7}");
}

fn damaged_cell(node: &Node) {
    let (project, name) = summer("opaque");
    send(&name, "1st-key", &[1]);
    sums(&project);
    send(&name, "b", &[2]);
    let whole = sums(&project);
    damage(node, &format!("{name}-tine-ledger"), "1st-key");

    let stopped = project.tine("run job.yaml --until-idle --data-dir lost");
    stopped.fails(1, &["-tine-ledger, partition 0 is damaged", "the daemon whose data folder is up to date"]);
    project.tine("state dump job.yaml sums --data-dir none").fails(1, &["is damaged"]);
    assert_eq!(sums(&project), whole);
    std::fs::remove_dir_all(project.path("tine-data")).unwrap();
    project.tine(&stopped.named_reset()).succeeds();
    assert_eq!(sums(&project), whole);
}

fn damaged_last_checkpoint(node: &Node) {
    let (project, name) = summer("opaque");
    let ledger = format!("{name}-tine-ledger");
    send(&name, "a", &[1]);
    let whole = sums(&project);
    damage(node, &ledger, "txid");
    let cure = format!("delete the topic `{ledger}` and each daemon's data folder");
    project.tine("run job.yaml --until-idle").fails(1, &["is damaged", &cure]);
    kafka::delete_topic(&ledger);
    std::fs::remove_dir_all(project.path("tine-data")).unwrap();
    assert_eq!(sums(&project), whole);
}
