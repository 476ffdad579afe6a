//! A transaction that Kafka has left hanging on the ledger, and the cure that docs/operations.md gives.

use crate::support::{Node, Payments, eventually, json, kafka};
use std::collections::BTreeMap;

const RUN: &str = "run job.yaml --until-idle";

/// Does to a dead broker's log what a kill inside a commit can: the ledger loses its last marker,
/// and the output keeps its own.
fn cut_last_marker(node: &Node, job: &Payments) {
    let folder = node.data(1).join(format!("{}-0", job.ledger()));
    let segment = folder.join("00000000000000000000.log");
    let bytes = std::fs::read(&segment).unwrap();
    // A record batch has its length at byte 8, counted from byte 12, and its flag as a marker in byte 22.
    let end_of = |batch: usize| batch + 12 + u32::from_be_bytes(bytes[batch + 8..][..4].try_into().unwrap()) as usize;
    let mut last = 0;
    while end_of(last) < bytes.len() {
        last = end_of(last);
    }
    assert!(bytes[last + 22] & 0x20 != 0, "the ledger does not end with a marker");
    std::fs::write(segment, &bytes[..last]).unwrap();
    for snapshot in glob::glob(&format!("{}/*.snapshot", folder.display())).unwrap() {
        std::fs::remove_file(snapshot.unwrap()).unwrap();
    }
}

/// Finds the transaction and aborts it, with what `kafka-transactions.sh` runs. `finding` is as Tine's message has it.
fn abort_hanging(node: &Node, job: &Payments, finding: &str) {
    let place = format!("--topic {} --partition 0", job.ledger());
    let table = node.script(&format!("tool TransactionsCommand {finding}"));
    let rows: Vec<Vec<&str>> = table.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(rows.len(), 2, "{table}");
    let column = rows[0].iter().position(|name| *name == "StartOffset").unwrap();
    node.script(&format!("tool TransactionsCommand abort {place} --start-offset {}", rows[1][column]));
}

/// The state and each key's last row are exact, and the output has one row twice: that of the aborted batch.
fn check(job: &Payments) {
    for flags in ["", "--data-dir elsewhere"] {
        assert_eq!(job.project.tine(&format!("state dump job.yaml totals {flags}")).succeeds(), job.expected());
    }
    let mut rows = BTreeMap::new();
    let mut repeats = 0;
    for record in kafka::read_committed(&job.output) {
        let row = String::from_utf8(record.payload.unwrap()).unwrap() + "\n";
        if let Some(before) = rows.insert(record.key.unwrap(), row.clone()) {
            assert!(before == row || json(&before)["count"].as_u64() < json(&row)["count"].as_u64(), "{before}{row}");
            if before == row {
                repeats += 1;
            }
        }
    }
    assert_eq!(rows.into_values().collect::<String>(), job.expected());
    assert_eq!(repeats, 1);
}

#[test]
fn aborting_a_hanging_transaction_keeps_the_totals_and_repeats_its_output() {
    let node = Node::start(29_092, "");
    let mut jobs = [Payments::new("opaque"), Payments::new("opaque")];
    for job in &mut jobs {
        job.send(100);
        job.project.tine(RUN).succeeds();
        job.send(1);
    }
    // The store of a killed daemon can still undo its last batch. After a clean end it holds that batch as committed.
    let [in_doubt, settled] = &jobs;
    in_doubt.project.start("").wait_for("Committed batch");
    settled.project.tine(RUN).succeeds();
    // A coordinator that has not finished a commit writes its markers again when it comes back.
    eventually("the end of the commits", || {
        (!node.script("tool TransactionsCommand list").contains("PrepareCommit")).then_some(())
    });
    node.script("signal 1 KILL");
    for job in &jobs {
        cut_last_marker(&node, job);
    }
    node.script("revive 1");

    // A start waits 15 s longer than this timeout before it suspects a hanging transaction.
    let mut daemons = jobs.each_ref().map(|job| job.project.start("--until-idle --transaction-timeout 5s"));
    for (job, daemon) in jobs.iter().zip(&mut daemons) {
        let advice = daemon.wait_for("`kafka-transactions.sh ");
        assert_eq!(daemon.get("/readyz").status, 503);
        abort_hanging(&node, job, advice.split('`').next().unwrap());
    }
    let [went_on, stopped] = daemons.map(|daemon| daemon.end());
    assert!(went_on.stderr.contains("Undid batch"), "{}", went_on.stderr);
    went_on.succeeds();
    check(in_doubt);

    stopped.fails(1, &["that the ledger lacks", "delete the data folder"]);
    std::fs::remove_dir_all(settled.project.path("tine-data")).unwrap();
    settled.project.tine(RUN).succeeds();
    check(settled);
}
