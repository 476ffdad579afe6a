//! How batches are cut, overlapped, replayed, kept within memory and ended.

use super::{
    faults::Point,
    world::{World, settle, totals},
};
use crate::{base::ErrorKind, external::Transactionality, sink::Sink, state::Checkpoint};

#[derive(Debug)]
struct CommittedBatch {
    position: usize,
    time_ms: i64,
}

fn batches(world: &World) -> Vec<CommittedBatch> {
    let mut history: Vec<_> = world.log.lock().history.iter().map(|commit| commit.checkpoint.clone()).collect();
    history.dedup_by_key(|checkpoint| checkpoint.txid);
    let batch = |checkpoint: &Checkpoint| CommittedBatch {
        position: checkpoint.positions["input"].read().unwrap(),
        time_ms: checkpoint.time_ms,
    };
    history[1..].iter().map(batch).collect()
}

fn with_records(max_records: usize) -> World {
    let mut world = World::new();
    world.build = Box::new(move |topology, input| {
        topology.max_records(max_records);
        totals(&input);
    });
    world
}

#[tokio::test(start_paused = true)]
async fn a_transactional_batch_replays_as_it_was_and_an_opaque_one_grows() {
    for (replays, positions) in [(Transactionality::Transactional, &[2, 3][..]), (Transactionality::Opaque, &[3])] {
        let mut world = World::new();
        world.spout.replays = replays;
        let a = world.start('A').await;
        world.send("x y");
        a.kill_at(Point::Write).await;
        let planned = world.log.lock().history.last().unwrap().checkpoint.planned.clone();
        world.commit(&["x"]).await;
        assert_eq!(world.start('B').await.totals().await, "x=2 y=1");
        assert_eq!(batches(&world).iter().map(|batch| batch.position).collect::<Vec<_>>(), positions);
        let recorded_time =
            if replays == Transactionality::Transactional { Some(batches(&world)[0].time_ms) } else { None };
        assert_eq!(planned.first().map(|plan| plan.time_ms), recorded_time);
    }
}

#[tokio::test(start_paused = true)]
async fn a_replay_whose_records_are_gone_stops() {
    let mut world = World::new();
    world.spout.replays = Transactionality::Transactional;
    let a = world.start('A').await;
    world.send("x y");
    a.kill_at(Point::Write).await;
    world.topic.lock().lines.pop();
    let error = world.spawn('A').task.await.unwrap().unwrap_err();
    assert!(error.to_string().contains("batch 1 had 2 records, and 1 are there now"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn under_load_inputs_ride_in_earlier_transactions() {
    let mut world = with_records(1);
    world.spout.replays = Transactionality::Transactional;
    world.send(&"x ".repeat(40));
    assert_eq!(world.start('A').await.totals().await, "x=40");
    let transactions = world.log.lock().history.len();
    assert!(transactions < 45, "{transactions} transactions for 40 batches");
}

#[tokio::test(start_paused = true)]
async fn spouts_hear_only_of_what_has_committed() {
    let mut world = with_records(2);
    let a = world.start('A').await;
    world.send("x x x x x");
    let commit = a.hold(Point::Commit).await;
    settle().await;
    assert_eq!(world.topic.lock().acked, 0);
    drop(commit);
    settle().await;
    assert_eq!(world.topic.lock().acked, 5);
    assert_eq!(batches(&world).len(), 3, "an idle spout makes no batches");
}

#[tokio::test(start_paused = true)]
async fn a_bad_record_stops_the_job_after_the_batches_before_it() {
    let mut world = with_records(2);
    world.send("x x x");
    world.topic.lock().lines.push("{".to_owned());
    let error = world.spawn('A').task.await.unwrap().unwrap_err();
    assert!(error.to_string().starts_with("spout input: topic test, partition 0, offset 3: not valid JSON"), "{error}");
    assert_eq!(world.output(), "x=2");
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_outgrows_memory_is_cut_again_smaller() {
    let mut world = World::new();
    world.batch_memory = 50_000;
    world.send(&(0..2000).map(|key| format!("k{key} ")).collect::<String>());
    let a = world.start('A').await;
    assert_eq!(a.totals().await.matches("=1").count(), 2000);
    assert!(a.replays() >= 3 && batches(&world)[0].position <= 250, "{:?}", batches(&world));
}

#[tokio::test(start_paused = true)]
async fn a_batch_that_cannot_shrink_fails_naming_its_step() {
    let mut world = World::new();
    world.batch_memory = 100_000;
    world.build = Box::new(|_, input| {
        input.each_sql(&[("copy", "unnest(range(100000))")]).to(Sink::stdout());
    });
    world.send("x y z");
    let error = world.spawn('A').task.await.unwrap().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Failed);
    assert!(error.to_string().starts_with("input.to: ") && error.to_string().ends_with("Raise --memory"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn final_rows_come_out_once_wherever_a_crash_falls() {
    for commits in 1..=8 {
        let mut world = World::new();
        world.spout.is_finite = true;
        world.build = Box::new(|topology, input| {
            topology.max_records(2);
            let keys = input.group_by(&["key"]).persistent_aggregate("totals", [("n", "sum(n)")]).final_values_stream();
            let all = keys.persistent_aggregate("all", [("keys", "count(*)")]).final_values_stream();
            keys.project(&["key"]).to(Sink::stdout().text());
            all.to(Sink::stdout().text());
        });
        world.send("e d c b a a");
        let a = world.spawn('A');
        for _ in 1..commits {
            a.hold(Point::Commit).await;
        }
        a.kill_at(Point::Commit).await;
        for _ in 0..2 {
            world.spawn('A').task.await.unwrap().unwrap();
            assert_eq!(world.output(), "a b c d e 5", "killed at commit {commits}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_edit_that_state_does_not_survive_is_refused_before_fencing() {
    let mut world = World::new();
    let a = world.start('A').await;
    world.commit(&["x"]).await;
    let edits = [
        ("totals", "key", ("n", "max(n)")),
        ("totals", "key", ("renamed", "sum(n)")),
        ("totals", "n", ("m", "sum(n)")),
        ("renamed", "key", ("n", "sum(n)")),
    ];
    for (state, key, field) in edits {
        world.build = Box::new(move |_, input| {
            input.group_by(&[key]).persistent_aggregate(state, [field]);
        });
        assert_eq!(world.spawn('B').task.await.unwrap().unwrap_err().kind(), ErrorKind::Invalid);
    }
    world.commit(&["x"]).await;
    assert_eq!(a.totals().await, "x=2");
    assert_eq!(a.replays(), 0);
}
