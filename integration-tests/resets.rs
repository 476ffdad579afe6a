//! Editing a job: `validate --connect`, and `tine reset`.

use crate::{
    crashes::{busy_job, next_commit},
    support::{Payments, Project, eventually, json, kafka, ledger::live_blocks},
};
use nix::sys::signal::Signal;

const RUN: &str = "run job.yaml --until-idle";

/// A job that has committed so many payments, and has ended.
fn ran(payments: u64) -> Payments {
    let mut job = Payments::new("transactional");
    job.send(payments);
    job.project.tine(RUN).succeeds();
    job
}

fn counted(project: &Project, flags: &str) -> u64 {
    let rows = project.tine(&format!("state dump job.yaml totals {flags}")).succeeds();
    rows.lines().map(|row| json(row)["count"].as_u64().unwrap()).sum()
}

#[test]
fn validate_says_what_a_start_would_make_of_each_state() {
    let job = Payments::new("opaque");
    let survey = || job.project.tine("validate job.yaml --connect");
    assert!(survey().succeeds().ends_with("ledger: new\nstate totals: new\nspout payments: new\n"));
    assert!(!job.project.path("tine-data").exists());
    job.project.tine(RUN).succeeds();
    assert!(survey().succeeds().ends_with("ledger: kept, at batch 0\nstate totals: kept\nspout payments: kept\n"));
    job.project.edit("count: count(*)", "count: count(*)\n            kinds: count(distinct amount)");
    assert!(survey().succeeds().contains("state totals: kept, and these fields start empty: kinds\n"));
    job.project.edit("sum(amount)", "max(amount)");
    let refused = survey();
    assert!(refused.stdout.contains("state totals: incompatible, because its field `total` was sum(amount)"));
    refused.fails(2, &["`tine reset job.yaml --state totals`"]);
    job.project.tine("validate job.yaml --connect --brokers 127.0.0.1:1").fails(1, &["can't reach Kafka"]);
    job.project.edit(&job.output, "absent");
    survey().fails(1, &["`absent` does not exist"]);
}

#[test]
fn a_state_that_is_reset_starts_empty_and_its_cells_leave_the_ledger() {
    let mut job = ran(300);
    job.project.edit("sum(amount)", "max(amount)");
    let refused = job.project.tine(RUN);
    let preview = job.project.tine(refused.named_reset().trim_end_matches("--yes")).succeeds();
    let [state, sink, verdict] = Vec::from_iter(preview.lines())[..] else { panic!("{preview}") };
    assert_eq!(state, "state totals: all its rows are dropped");
    assert!(sink.starts_with("sink kafka:") && sink.contains("gets no deletes"), "{sink}");
    assert_eq!(verdict, "Nothing was changed. To do this, stop the job and add --yes.");
    job.project.tine(RUN).fails(2, &["state `totals`"]);

    // From another machine, so that the first one's store knows nothing of it.
    job.project.tine(&(refused.named_reset() + " --data-dir laptop")).succeeds();
    assert!(job.project.tine(&refused.named_reset()).succeeds().contains("nothing to change"));
    let earlier_blocks = live_blocks(&job.ledger());
    assert!(!earlier_blocks.is_empty());
    job.send(1);
    job.project.tine(RUN).succeeds();
    assert_eq!([counted(&job.project, ""), counted(&job.project, "--data-dir new")], [1, 1]);

    // One more batch copies what is left of the state, and the next deletes the blocks before that copy.
    for _ in 0..2 {
        job.send(1);
        job.project.tine(RUN).succeeds();
    }
    assert!(live_blocks(&job.ledger()).is_disjoint(&earlier_blocks), "a block with the old cells is left");
    assert_eq!(counted(&job.project, "--data-dir newer"), 3);
}

#[test]
fn a_spout_goes_where_it_is_told() {
    let mut job = ran(60);
    let reset =
        |job: &Payments, to: &str| job.project.tine(&format!("reset job.yaml --spout payments --to {to} --yes"));
    for (to, count) in [("earliest", 120), ("2000-01-01T00:00:00Z", 180), ("committed", 180)] {
        reset(&job, to).succeeds();
        job.project.tine(RUN).succeeds();
        assert_eq!(counted(&job.project, ""), count, "{to}");
    }
    job.send(40);
    reset(&job, "latest").succeeds();
    let ends = job.checkpoints().pop().unwrap()["positions"]["payments"][&job.input]["offsets"].take();
    let first = ends[0].as_i64().unwrap();
    let last = ends[5].as_i64().unwrap();
    let moved = reset(&job, &format!("0:{},5:{}", first - 2, last - 1)).succeeds();
    assert!(moved.contains(&format!("partition 0 goes from offset {first} back to {}", first - 2)), "{moved}");
    job.project.tine(RUN).succeeds();
    assert_eq!(counted(&job.project, ""), 183);

    reset(&job, "6:0").fails(2, &["has partitions 0 to 5"]);
    reset(&job, "0:9999").fails(2, &[&format!("can be read from offsets 0 to {first}")]);
    reset(&job, "1500").fails(2, &["`1500` is not a position"]);
    job.project.tine("reset job.yaml --spout payment --to latest").fails(2, &["Did you mean `payments`?"]);
    job.project.tine("reset job.yaml --state total").fails(2, &["Did you mean `totals`?"]);
    job.project.tine("reset job.yaml --all --yes --deployment laptop").fails(2, &["belongs to the deployment"]);
}

#[test]
fn a_renamed_spout_can_keep_its_position() {
    let mut job = ran(50);
    job.project.edit("  payments:", "  cards:");
    job.project.edit("from: payments", "from: cards");
    let refused = job.project.tine(RUN);
    refused.fails(2, &["--spout payments --as cards`", "`tine reset job.yaml --spout payments`"]);
    job.project.tine(&refused.named_reset()).succeeds();
    job.send(50);
    job.project.tine(RUN).succeeds();
    job.check("");
}

#[test]
fn a_reset_is_refused_while_a_daemon_owns_the_shard() {
    let (mut job, feed, mut daemon) = busy_job("");
    assert!(job.project.tine("reset job.yaml --all").succeeds().contains("its position is forgotten"));
    job.project.tine("reset job.yaml --all --yes").fails(1, &["a daemon is running on this data folder"]);
    job.project
        .tine("reset job.yaml --all --yes --data-dir laptop")
        .fails(1, &["owns the shard", "Nothing was changed"]);
    daemon.catch_up();
    next_commit(&mut daemon);
    assert_eq!(daemon.metric("tine_batch_replays_total"), Some(0.0));

    // A daemon that was killed owns nothing, though the group has yet to notice.
    daemon.end_with(Signal::SIGKILL);
    job.project.tine("reset job.yaml --all --yes --data-dir laptop").succeeds();
    job.finish(feed);
    job.project.tine(RUN).succeeds();
    assert_eq!(job.project.tine("state dump job.yaml totals").succeeds(), job.expected());
}

#[test]
fn txids_go_on_after_all_is_reset_so_a_file_takes_the_new_batches() {
    for ledger in ["local", "kafka"] {
        let topology = format!(
            "ledger: {ledger}
spouts:
  lines: {{file: {{path: in.txt}}, format: text}}
streams:
  count:
    from: lines
    steps:
      - persistent_aggregate: {{state: totals, fields: {{count: count(*)}}, emit: final}}
    to: {{file: {{path: out.jsonl}}}}"
        );
        let project = Project::on_kafka(&kafka::unique("all"), &topology);
        project.write("in.txt", "a\nb\n");
        project.tine("reset job.yaml --all --yes").fails(1, &["Run it first"]);
        for reset in ["--all", "--spout lines --to earliest", "--spout lines --to committed"] {
            project.tine("run job.yaml").succeeds();
            project.tine(&format!("reset job.yaml {reset} --yes")).succeeds();
        }
        assert_eq!(project.read("out.jsonl"), "{\"count\":2}\n{\"count\":2}\n{\"count\":4}\n", "{ledger}");
        project.tine("reset job.yaml --spout lines --to latest").fails(2, &["only a Kafka spout can go there"]);
    }
}

#[test]
fn a_job_whose_ledger_has_lost_records_can_start_afresh() {
    let job = ran(100);
    let ledger = job.ledger();
    kafka::set_cleanup_policy(&ledger, "delete");
    eventually("the new policy", || (job.project.tine(RUN).status != 0).then_some(()));
    kafka::delete_records(&ledger, 3);
    kafka::set_cleanup_policy(&ledger, "compact");
    std::fs::remove_dir_all(job.project.path("tine-data")).unwrap();
    let stopped =
        eventually("the old policy", || Some(job.project.tine(RUN)).filter(|run| !run.stderr.contains("policy")));
    stopped.fails(1, &["has lost its records before offset 3"]);
    job.project.tine(&stopped.named_reset()).succeeds();
    job.project.tine(RUN).succeeds();
    assert_eq!([counted(&job.project, ""), counted(&job.project, "--data-dir new")], [100, 100]);
}

#[test]
fn a_run_that_ends_by_itself_first_deletes_what_a_reset_has_dropped() {
    let project = Project::new(
        "name: job
spouts: {ids: {file: {path: in}, format: text}}
streams: {unique: {from: ids, steps: [dedup: {state: a, key: [line]}, dedup: {state: b, key: [line]}]}}",
    );
    project.write("in", "1\n2\n");
    let last_batch = || {
        let log = project.tine("run job.yaml").stderr;
        log.split_once("The last batch is ").unwrap_or_else(|| panic!("{log}")).1.to_owned()
    };
    last_batch();
    // Each state takes a batch of its own to delete.
    project.tine("reset job.yaml --state a --state b --yes").succeeds();
    assert_eq!(last_batch(), last_batch(), "the second run still had cells to delete");
}
