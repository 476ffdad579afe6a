//! The changelog's blocks: their copies and tombstones, and the way there from format 1.

use super::{
    faults::Point,
    world::{World, settle},
};
use crate::{base::Flaw, state::StateId};
use std::time::Duration;

/// A world whose changelog has a block for nearly every cell, and is copied every few batches.
fn world_of_small_blocks() -> World {
    let world = World::new();
    world.log.lock().min_stale_bytes = 1024;
    world
}

#[tokio::test(start_paused = true)]
async fn the_changelog_stays_as_small_as_the_state() {
    let mut world = world_of_small_blocks();
    let a = world.start('A').await;
    world.commit(&["quiet gone", "-gone"]).await;
    world.commit(&["x"; 200]).await;
    drop(a);
    world.log.lock().compact(Duration::ZERO);
    let records = world.log.lock().live_keys().len();
    assert!(records < 40, "{records} records are left");
    assert_eq!(world.start('B').await.totals().await, "quiet=1 x=200");
}

#[tokio::test(start_paused = true)]
async fn old_blocks_are_deleted_as_fast_as_large_batches_write_new_ones() {
    let mut world = World::new();
    world.log.lock().min_stale_bytes = 32;
    let a = world.start('A').await;
    let words: Vec<String> = (0..2000).map(|number| format!("w{number}")).collect();
    world.commit(&[words.join(" ").as_str(); 8]).await;
    drop(a);
    world.log.lock().compact(Duration::ZERO);
    let records = world.log.lock().live_keys().len();
    assert!(records < 5 * words.len(), "{records} records are left");
}

#[tokio::test(start_paused = true)]
async fn a_store_from_before_the_base_is_rebuilt() {
    let mut world = world_of_small_blocks();
    let a = world.start('A').await;
    world.commit(&["gone", "x"]).await;
    drop(a);
    let b = world.start('B').await;
    world.send("-gone");
    for _ in 0..20 {
        world.send("x");
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    settle().await;
    drop(b);
    world.log.lock().compact(Duration::MAX);
    assert_eq!(world.start('A').await.totals().await, "x=21");
}

#[tokio::test(start_paused = true)]
async fn a_block_that_is_lost_stops_a_rebuild() {
    let mut world = World::new();
    let a = world.start('A').await;
    world.commit(&["x", "y"]).await;
    drop(a);
    world.log.lock().compact(Duration::MAX);
    world.log.lock().lose_first_record();
    let error = world.start('B').await.task.await.unwrap().unwrap_err();
    assert!(error.to_string().contains("lacks the block 0"), "{error}");

    Flaw::plant(Some(Flaw::NoGapCheck));
    assert_eq!(world.start('C').await.totals().await, "y=1", "without the check, the loss is silent");
}

#[tokio::test(start_paused = true)]
async fn a_job_leaves_format_1_though_it_is_killed_at_any_batch() {
    for batches in 0..8 {
        let mut world = world_of_small_blocks();
        world.has_old_daemon = true;
        drop(world.start('C').await);
        let old = world.start('A').await;
        world.commit(&["a b c d e f g h i j", "-b"]).await;
        drop(old);

        world.has_old_daemon = false;
        let a = world.start('A').await;
        world.send("-j");
        world.commit(&vec!["i"; batches]).await;
        world.send("i");
        a.kill_at(Point::Commit).await;
        world.log.lock().compact(Duration::MAX);
        let expected = format!("a=1 c=1 d=1 e=1 f=1 g=1 h=1 i={}", batches + 2);
        // One undoes its batch, one has no store, and one has a store of format 1.
        for name in ['A', 'B', 'C'] {
            assert_eq!(world.start(name).await.totals().await, expected, "{name} after {batches}");
        }

        let a = world.start('A').await;
        world.commit(&["x", "-x"].repeat(10)).await;
        drop(a);
        world.log.lock().compact(Duration::ZERO);
        assert!(world.log.lock().live_keys().iter().all(|key| StateId::JOURNAL.owns(key)), "a cell record is left");
        assert_eq!(world.start('D').await.totals().await, expected);
    }
}
