//! Which partitions are paused, after cuts that are made by hand.

use super::*;
use crate::{
    data::{ChunkBuilder, Type, Value},
    runtime::Late,
    spout::{EventTime, FeederSpout},
    state::Position,
    topology::{Source, StateOptions, Topology},
};

fn plan() -> Plan {
    let topology = Topology::new("paced");
    let source = Source::spout(FeederSpout::default(), &[("ts", Type::Timestamp)]).event_time(EventTime::new("ts"));
    let state = StateOptions::from("minutes").late(Late::Drop);
    topology.new_stream("input", source).tumbling_window(state, Duration::from_secs(60), [("n", "count(*)")]);
    Plan::new(&topology).unwrap()
}

fn origin(partition: usize) -> Origin {
    Origin { source: "input".into(), partition: Some(partition as i32) }
}

/// Stamps a cut in which each partition has this supply and rows at these seconds. Gives those that are then paused.
async fn cut(watermarker: &mut Watermarker<'_>, supply: Supply, partitions: &[(Supply, &[i64])]) -> Vec<i32> {
    let mut cut = Cut::new(Vec::new(), Position::default(), supply);
    for (partition, (supply, seconds)) in partitions.iter().enumerate() {
        let mut rows = ChunkBuilder::new(&watermarker.plan.spouts[0].fields, 0);
        for second in *seconds {
            rows.push(&[Value::Timestamp(second * 1_000_000)]).unwrap();
        }
        cut.parts.push(Part::Rows(rows.finish().unwrap().placed(origin(partition), seconds.to_vec())));
        cut.origins.push((origin(partition), *supply));
    }
    watermarker.stamp(0, &mut cut, 1 << 40, Duration::from_millis(100)).await.unwrap();
    watermarker.paused(0).iter().filter_map(|origin| origin.partition).collect()
}

#[tokio::test]
async fn others_wait_for_a_first_record_and_then_keep_pace_with_it() {
    let plan = plan();
    let mut watermarker = Watermarker::new(&plan, &BTreeMap::new());
    assert_eq!(cut(&mut watermarker, Supply::Plenty, &[(Supply::Some, &[0, 500]), (Supply::Some, &[])]).await, [0]);
    assert_eq!(cut(&mut watermarker, Supply::Plenty, &[(Supply::Some, &[]), (Supply::Some, &[0, 50])]).await, [0]);
    assert!(cut(&mut watermarker, Supply::Plenty, &[(Supply::Some, &[]), (Supply::Some, &[150])]).await.is_empty());
}

#[tokio::test]
async fn nothing_waits_for_an_empty_partition() {
    let plan = plan();
    let mut watermarker = Watermarker::new(&plan, &BTreeMap::new());
    assert!(
        cut(&mut watermarker, Supply::Plenty, &[(Supply::Some, &[0, 500]), (Supply::CaughtUp, &[])]).await.is_empty()
    );
}

#[tokio::test]
async fn a_partition_that_does_not_answer_costs_only_a_few_batches() {
    let plan = plan();
    let mut watermarker = Watermarker::new(&plan, &BTreeMap::new());
    let mut waits = 0;
    for second in 0..20 {
        if cut(&mut watermarker, Supply::Plenty, &[(Supply::Some, &[second]), (Supply::Some, &[])]).await == [0] {
            waits += 1;
            assert!(cut(&mut watermarker, Supply::Some, &[(Supply::Some, &[]), (Supply::Some, &[])]).await.is_empty());
        }
    }
    assert_eq!(waits, 3);
}
