//! The ten schedules of ARCHITECTURE.md, each of which breaks the protocol if one of its rules is left out.
//!
//! Those that turn on compaction run in both formats: an old daemon keeps a job at format 1.

use super::{
    faults::Point,
    log::KEEPS_DELETES,
    world::{Daemon, World, settle},
};
use crate::{
    base::Flaw,
    state::{StateId, journal::Stored},
};
use std::time::Duration;

#[tokio::test(start_paused = true)]
async fn schedule_01_another_owner_commits_the_same_txid() {
    let mut world = World::new();
    let a = world.start('A').await;
    world.send("x y");
    a.kill_at(Point::Commit).await;
    // B's batch 1 lacks y, as if that partition had been away.
    world.topic.lock().lines.pop();
    drop(world.start('B').await);
    for _ in 0..2 {
        assert_eq!(world.start('A').await.totals().await, "x=1");
    }
    let a = world.start('A').await;
    world.commit(&["y"]).await;
    assert_eq!(a.totals().await, "x=1 y=1");
    assert_eq!(world.output(), "x=1 y=1");
}

#[tokio::test(start_paused = true)]
async fn schedule_02_a_roll_forward_leaves_nothing_to_undo() {
    let mut world = World::new();
    for (name, batches) in [('A', &["x", "x y"][..]), ('B', &["x"]), ('A', &[]), ('B', &["z"])] {
        let _daemon = world.start(name).await;
        world.commit(batches).await;
    }
    assert_eq!(world.start('A').await.totals().await, "x=3 y=1 z=1");
}

#[tokio::test(start_paused = true)]
async fn schedule_03_recovery_waits_for_a_dropped_batchs_write() {
    let mut world = World::new();
    let a = world.start('A').await;
    world.send("x y");
    let (write, prepare) = tokio::join!(a.hold(Point::Write), a.hold(Point::Prepare));
    let epoch = world.log.lock().epoch;
    prepare.fail();
    world.topic.lock().lines.pop();
    settle().await;
    assert_eq!(world.log.lock().epoch, epoch, "it recovered while a write was under way");
    drop(write);
    settle().await;
    assert_eq!(a.totals().await, "x=1");
    assert_eq!(a.replays(), 1);
}

#[tokio::test(start_paused = true)]
async fn schedule_04_compaction_drops_a_delete_during_a_replay() {
    for (rolls_forward, has_old_daemon) in [(false, false), (false, true), (true, false), (true, true)] {
        let mut world = World::new();
        world.has_old_daemon = has_old_daemon;
        if rolls_forward {
            drop(world.start('A').await);
        }
        let b = world.start('B').await;
        world.commit(&["x y", "-x"]).await;
        drop(b);
        let a = world.spawn('A');
        while a.stored(StateId::FIRST_USER).await == 0 {
            a.hold(Point::Write).await;
        }
        let replay = a.hold(Point::Replay).await;
        tokio::time::sleep(KEEPS_DELETES).await;
        world.log.lock().compact(Duration::ZERO);
        drop(replay);
        settle().await;
        assert_eq!(a.totals().await, "y=1");
    }
}

#[tokio::test(start_paused = true)]
async fn a_rebuild_from_blocks_may_take_longer_than_the_ledger_keeps_deletes() {
    let mut world = World::new();
    let b = world.start('B').await;
    world.commit(&["x y", "-x"]).await;
    drop(b);
    let a = world.spawn('A');
    let replay = a.hold(Point::Replay).await;
    tokio::time::sleep(KEEPS_DELETES).await;
    drop(replay);
    settle().await;
    assert_eq!(a.totals().await, "y=1");
    assert_eq!(serde_json::json!(a.monitor.activity.recent())["troubles"], serde_json::json!([]));
}

/// While B replays batch 1, A commits batch 2, and compaction removes the `x` of batch 1. Gives A and B.
async fn move_the_ledger_during_a_rebuild(world: &mut World) -> [Daemon; 2] {
    let a = world.start('A').await;
    world.commit(&["x y"]).await;
    let b = world.spawn('B');
    let replay = b.hold(Point::Replay).await;
    world.owner.send_replace('A');
    world.commit(&["x"]).await;
    assert_eq!(a.totals().await, "x=2 y=1");
    world.log.lock().compact(Duration::MAX);
    drop(replay);
    settle().await;
    [a, b]
}

#[tokio::test(start_paused = true)]
async fn schedule_05_the_ledger_moves_during_a_rebuild() {
    for has_old_daemon in [false, true] {
        let mut world = World::new();
        world.has_old_daemon = has_old_daemon;
        let [_a, b] = move_the_ledger_during_a_rebuild(&mut world).await;
        assert!(b.monitor.committed().is_none(), "it published batch 1 without x");
        assert_eq!(Stored::read(&*world.disks[&'B']).await.unwrap(), Stored::Nothing);
        world.owner.send_replace('B');
        settle().await;
        assert_eq!(b.totals().await, "x=2 y=1");
    }
}

#[tokio::test(start_paused = true)]
async fn schedule_05_goes_unnoticed_in_format_1_without_a_second_look() {
    Flaw::plant(Some(Flaw::NoSecondLook));
    let mut world = World::new();
    world.has_old_daemon = true;
    let _daemons = move_the_ledger_during_a_rebuild(&mut world).await;
    let stored = Stored::read(&*world.disks[&'B']).await.unwrap();
    assert!(stored.committed().is_some(), "the store without x passes for batch 1");
}

#[tokio::test(start_paused = true)]
async fn schedule_06_the_outbox_is_applied_with_no_more_input() {
    for next in ['A', 'B'] {
        let mut world = World::new();
        let a = world.start('A').await;
        world.send("x");
        a.kill_at(Point::Committed).await;
        assert_eq!(world.output(), "");
        let _next = world.start(next).await;
        assert_eq!(world.output(), "x=1");
    }
}

#[tokio::test(start_paused = true)]
async fn schedule_07_a_stalled_owner_applies_an_old_batch() {
    let mut world = World::new();
    let a = world.start('A').await;
    world.send("x");
    let apply = a.hold(Point::Apply).await;
    // Batches go on beside a delivery, so the stall must hold the next one too.
    let write = a.traps.set(Point::Write);
    let b = world.start('B').await;
    world.commit(&["x"]).await;
    drop(apply);
    settle().await;
    drop(write);
    world.commit(&["x"]).await;
    assert_eq!(world.table.lock().offers, [1, 2, 1, 3]);
    assert_eq!(world.output(), "x=1 x=2 x=3");
    assert_eq!(b.totals().await, "x=3");
    assert!(a.monitor.committed().is_none(), "a fenced daemon still answers queries");
}

#[tokio::test(start_paused = true)]
async fn schedule_08_a_delete_and_then_a_write() {
    for crash in [None, Some(Point::Write), Some(Point::Commit), Some(Point::Committed)] {
        let mut world = World::new();
        let mut a = world.start('A').await;
        world.commit(&["x x y", "-x -y"]).await;
        assert_eq!(a.totals().await, "");
        assert_eq!(a.stored(StateId::FIRST_USER).await, 0);
        world.send("x");
        if let Some(point) = crash {
            a.kill_at(point).await;
            a = world.spawn('A');
        }
        settle().await;
        assert_eq!(a.totals().await, "x=1", "{crash:?}");
        assert_eq!(a.stored(StateId::FIRST_USER).await, 1, "{crash:?}");
        assert_eq!(world.start('B').await.totals().await, "x=1");
    }
}

#[tokio::test(start_paused = true)]
async fn schedule_09_a_query_sees_one_committed_batch() {
    let mut world = World::new();
    let a = world.start('A').await;
    world.commit(&["x y"]).await;
    world.send("x y");
    let commit = a.hold(Point::Commit).await;
    assert!(
        matches!(Stored::read(&*world.disks[&'A']).await.unwrap(), Stored::InDoubt { last, .. } if last.txid.0 == 2)
    );
    assert_eq!(a.totals().await, "x=1 y=1");
    let slow_query = a.monitor.committed().unwrap();
    drop(commit);
    settle().await;
    assert_eq!(a.read(&slow_query).await, "x=1 y=1");
    assert_eq!(a.totals().await, "x=2 y=2");

    let b = world.spawn('B');
    while b.stored(StateId::FIRST_USER).await < 2 {
        let _replay = b.hold(Point::Replay).await;
        assert!(b.monitor.committed().is_none(), "it answers from half a store");
    }
    settle().await;
    assert_eq!(b.totals().await, "x=2 y=2");
}

#[tokio::test(start_paused = true)]
async fn schedule_10_a_rebuild_brings_back_no_applied_outbox() {
    for has_old_daemon in [false, true] {
        let mut world = World::new();
        world.has_old_daemon = has_old_daemon;
        let a = world.start('A').await;
        world.commit(&["x", "x", "x", "-x"]).await;
        drop(a);
        let b = world.start('B').await;
        assert_eq!(b.stored(StateId::OUTBOX).await, 0);
        assert_eq!(world.table.lock().offers, [1, 2, 3]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_commit_that_errs_may_have_gone_through() {
    for point in [Point::Commit, Point::Committed] {
        let mut world = World::new();
        let a = world.start('A').await;
        world.send("x");
        a.hold(point).await.fail();
        world.commit(&["", "x"]).await;
        assert_eq!(a.totals().await, "x=2");
        assert_eq!(world.output(), "x=1 x=2");
    }
}

#[tokio::test(start_paused = true)]
async fn a_store_too_old_to_roll_forward_is_rebuilt() {
    for has_old_daemon in [false, true] {
        let mut world = World::new();
        world.has_old_daemon = has_old_daemon;
        for (name, batch) in [('A', "x y"), ('A', "y"), ('B', "-x")] {
            let _daemon = world.start(name).await;
            world.commit(&[batch]).await;
        }
        tokio::time::sleep(KEEPS_DELETES).await;
        world.log.lock().compact(Duration::ZERO);
        assert_eq!(world.start('A').await.totals().await, "y=2");
    }
}
