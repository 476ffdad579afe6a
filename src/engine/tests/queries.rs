//! Queries that run beside each other, and share a memory budget.

use super::world::{World, totals};
use crate::{
    base::{Budget, ErrorKind},
    engine::{BoundSelect, Queries, SystemClock, Unanswered},
    runtime::Patience,
};
use std::{sync::Arc, time::Duration};

#[tokio::test(start_paused = true)]
async fn a_query_that_others_crowd_out_is_told_to_ask_again() {
    let mut world = World::new();
    world.build = Box::new(|topology, input| {
        totals(&input);
        topology.new_drpc_stream("echo");
    });
    let daemon = world.start('A').await;
    let queries = Queries::new(
        daemon.plan.clone(),
        daemon.monitor.clone(),
        daemon.monitor.clone(),
        Arc::new(SystemClock),
        100_000,
        Duration::from_secs(1),
    );
    let refusal = async |bytes| queries.answer("echo", &"x".repeat(bytes)).await.err().map(|(why, _)| why);

    let other = queries.budget.reserve();
    other.grow(99_000).unwrap();
    assert_eq!(refusal(10_000).await, Some(Unanswered::Unavailable));
    assert_eq!(refusal(200_000).await, Some(Unanswered::TooLarge));
    drop(other);
    assert_eq!(refusal(10_000).await, None);
}

#[tokio::test(start_paused = true)]
async fn so_is_one_that_is_crowded_out_just_as_it_keeps_its_answer() {
    let daemon = World::new().start('A').await;
    let committed = daemon.monitor.committed().unwrap();
    let select = BoundSelect::new(daemon.plan.select("SELECT 1", &[], 0).unwrap(), &[]);
    let budget = Budget::new(100_000);
    let answer = budget.reserve();
    let other = budget.reserve();
    let keep = |_| {
        other.grow(budget.free())?;
        answer.grow(100)
    };
    let refusal = select.run(&committed, &answer, &Patience::until(None), keep).await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Unavailable);
}
