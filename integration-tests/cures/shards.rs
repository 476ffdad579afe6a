//! A changed number of shards, and an exchange that can't be read.

use super::{Sums, advice, send_foreign};
use crate::support::kafka;

#[test]
fn an_edit_of_shards_goes_on_after_the_reshard_that_is_named() {
    let job = Sums::begun("shards: 1");
    for (old, new, sums) in [("shards: 1", "shards: 2", "a=11 b=2"), ("shards: 2", "shards: 1", "a=21 b=2")] {
        job.project.edit(old, new);
        let refused = job.run("");
        job.project.tine(&format!("reshard job.yaml {}", advice(&refused, "run `tine reshard` with `"))).succeeds();
        job.goes_on("", sums);
        job.send("a=10");
    }
    job.project.edit("shards: 1", "shards: 3");
    job.run("").fails(2, &["Undo the edit"]);
    job.project.edit("shards: 3", "shards: 1");
    job.goes_on("", "a=31 b=2");
}

#[test]
fn a_new_job_whose_ledger_was_made_with_too_few_partitions_goes_on() {
    let job = Sums::new("shards: 2");
    job.send("a=1 b=2");
    kafka::create_topic_with(&job.topic("ledger"), 1, &[("cleanup.policy", "compact")]);
    job.run("").fails(2, &["If the job has never run, give that topic 2 partitions"]);
    kafka::grow_topic(&job.topic("ledger"), 2);
    job.goes_on("", "a=1 b=2");
}

#[test]
fn a_reshard_that_was_cut_short_is_run_again_or_given_up() {
    for shards in [3, 2] {
        let job = Sums::begun("shards: 2");
        // This row fails the reshard's drain, and the edit below lets it pass.
        job.send(&format!("b={}", i64::MAX));
        job.run("").fails(1, &["too large for int"]);
        job.project.tine("reshard job.yaml --to 3").fails(1, &["too large for int"]);
        job.project.edit("sum(n)", "'sum(CAST(n AS decimal(38,0)))'");
        job.run("").fails(2, &["Run `tine reshard` again", "run that with the job's present number of shards"]);
        job.project.tine(&format!("reshard job.yaml --to {shards}")).succeeds();
        job.project.edit("shards: 2", &format!("shards: {shards}"));
        job.goes_on("", "a=11 b=9223372036854775809");
    }
}

#[test]
fn a_job_starts_afresh_past_a_foreign_record_and_past_rows_that_expired() {
    let job = Sums::begun("shards: 2");
    let exchange = job.topic("exchange");
    send_foreign(&exchange);
    job.stops_until_reset(1, "this version of Tine did not write");
    job.goes_on("", "a=11 b=2");

    send_foreign(&exchange);
    kafka::delete_records(&exchange, -1);
    job.stops_until_reset(1, "If rows expired unread");
    job.goes_on("", "a=11 b=2");
}

#[test]
fn a_job_starts_afresh_once_the_exchange_of_a_lost_ledger_is_deleted() {
    let job = Sums::begun("shards: 2");
    kafka::delete_topic(&job.topic("ledger"));
    let refused = job.run("--data-dir new");
    refused.fails(2, &["whose ledger is gone. To start afresh, delete it"]);
    kafka::delete_topic(advice(&refused, "the topic `"));
    job.goes_on("--data-dir new", "a=11 b=2");
}

#[test]
fn a_sink_that_shards_can_not_share_runs_on_one() {
    let job = Sums::new("shards: 2");
    job.send("a=1");
    job.project.edit("from: input", "from: input\n    to: {file: {path: out}}");
    job.run("").fails(2, &["or set `shards: 1`"]);
    job.project.edit("shards: 2", "shards: 1");
    job.goes_on("", "a=1");
}
