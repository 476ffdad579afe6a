//! Where Trident is not exactly-once, and Tine is. Hole 5 is in `maps`, and hole 6 in `windows`.

use super::{away_at, maps::key, rows, run_until_idle, topology, until, with_daemon};
use crate::support::{eventually, json, kafka};
use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};
use tine::{
    Collector, Error, FeederSpout, FixedBatchSpout, Format, KafkaSpout, MapState, MemoryMap, OpaqueMap,
    OpaquePartitionedSpout, Result, Sink, Source, Topology, TransactionalMap, Tuple, Type, builtin::MapGet,
};

const KEY: &[(&str, Type)] = &[("key", Type::String)];
const COUNT: [(&str, &str); 1] = [("n", "count(*)")];

/// Partitions x and y have one row each, and y is away at the second look.
struct Flickering {
    looks: usize,
}

impl OpaquePartitionedSpout for Flickering {
    type Position = bool;

    fn partitions(&mut self) -> Result<Vec<String>> {
        self.looks += 1;
        let mut partitions = vec!["x".to_owned()];
        if self.looks != 2 {
            partitions.push("y".to_owned());
        }
        Ok(partitions)
    }

    fn emit_partition_batch(
        &mut self,
        partition: &str,
        is_read: &mut bool,
        _max_rows: usize,
        out: &mut Collector,
    ) -> Result<()> {
        if !*is_read {
            *is_read = true;
            out.emit([partition]);
        }
        Ok(())
    }
}

#[tokio::test]
async fn hole_1_a_key_that_only_a_failed_attempt_touched_counts_once() {
    for is_users in [true, false] {
        let counted = rows(Source::opaque_partitioned(Flickering { looks: 0 }, KEY), |topology, input| {
            let grouped = input.group_by(&["key"]);
            let map = topology.max_pending(1).new_state("n", OpaqueMap::new(MemoryMap::default()));
            let counts = if is_users {
                grouped.persistent_aggregate_into(&map, COUNT)
            } else {
                grouped.persistent_aggregate("n", COUNT).new_values_stream()
            };
            counts.filter(away_at(&[1]))
        });
        assert_eq!(counted.await, "x,1 y,1");
    }
}

#[tokio::test]
async fn holes_2_4_and_7_a_replay_on_kafka_has_its_own_records_and_writes_them_once() {
    let name = kafka::unique("holes");
    let folder = tempfile::tempdir().unwrap();
    let store = MemoryMap::default();
    let output = format!("{name}-out");
    let sender = kafka::Sender::new(&[]);
    kafka::create_topic(&name, 3);
    kafka::create_topic(&output, 1);
    // Batch 2 fails twice after its writes, while partition 0 is idle and partition 2 has never had a record.
    for (partition, failures) in [(0, &[][..]), (1, &[1, 2])] {
        sender.send(&name, partition, "{}");
        sender.flush();
        let topology = Topology::new(&name);
        let spout = KafkaSpout::topics([&name]).transactional();
        let input = topology
            .new_stream("input", Source::kafka(spout, Format::json().field("key", Type::String)))
            .to(Sink::kafka(&output));
        let counts = topology.new_state("n", TransactionalMap::new(store.clone()));
        input.group_by(&["key"]).persistent_aggregate_into(&counts, COUNT).filter(away_at(failures));
        run_until_idle(&topology, folder.path()).await.unwrap();
    }
    assert_eq!(TransactionalMap::new(store).multi_get(&[vec![tine::Value::Null]], 2).unwrap()[0]["n"], 2);
    let written = eventually("both rows", || Some(kafka::read_committed(&output)).filter(|rows| rows.len() >= 2));
    assert_eq!(written.into_iter().map(|record| record.payload.unwrap()).collect::<Vec<_>>(), [br#"{"key":null}"#; 2]);
    let ledger =
        kafka::read_committed(&format!("{name}-tine-ledger")).into_iter().map(|record| json(record.payload.unwrap()));
    let ranges: Vec<_> = ledger
        .filter_map(|checkpoint| Some(checkpoint["planned"].get(0)?["until"]["input"][&name]["offsets"].to_string()))
        .collect();
    assert_eq!(ranges, ["[1,0,0]", "[1,1,0]"], "all partitions' ranges are one record");
}

#[tokio::test]
async fn hole_8_a_query_never_sees_a_batch_that_has_not_committed() {
    let topology = topology();
    let feeder = FeederSpout::default();
    let folder = tempfile::tempdir().unwrap();
    let store = MemoryMap::default();
    let input = topology.new_stream("input", Source::spout(feeder.clone(), KEY)).group_by(&["key"]);
    let (release, held) = std::sync::mpsc::channel::<()>();
    let own = input.persistent_aggregate("own", COUNT);
    let users = topology.new_state("users", OpaqueMap::new(store.clone()));
    let held = std::sync::Mutex::new(held);
    let hold = move |_: &_, _: &[Tuple], _: &mut Collector| {
        held.lock().unwrap().recv().ok();
        Ok(())
    };
    let gate = topology.new_state("gate", OpaqueMap::new(MemoryMap::default()));
    input.persistent_aggregate_into(&users, COUNT).partition_persist_with(&gate, &[], hold, &[]);
    let query = topology.new_drpc_stream("both").lookup(own.by(&["args"]).field("n", "own"));
    query.state_query_with(&users, &["args"], MapGet, &[("n", Type::Int)]).project(&["own", "n"]);

    with_daemon(&topology, folder.path(), async |client| {
        release.send(()).unwrap();
        feeder.feed([["x"]]).await;
        let second = feeder.feed([["x"]]);
        until(async || OpaqueMap::new(store.clone()).multi_get(&key("x"), 2).unwrap()[0]["n"] == 2).await;
        assert_eq!(client.query_json("both", "x").await.unwrap(), "[[1,1]]");
        drop(release);
        second.await;
        assert_eq!(client.query_json("both", "x").await.unwrap(), "[[2,2]]");
    })
    .await;
}

#[tokio::test]
async fn hole_10_a_failure_restarts_every_batch_after_it_in_order() {
    let failures = Arc::new(AtomicUsize::new(0));
    let counted = failures.clone();
    let fails_at_3 = move |tuple: &Tuple| match tuple.get::<i64>(0)? {
        3 if counted.fetch_add(1, Relaxed) < 4 => Err(Error::unavailable("away")),
        _ => Ok(true),
    };
    let source = Source::spout(FixedBatchSpout::new(1, (1..=6).map(|n| [n])), &[("n", Type::Int)]);
    let sums = rows(source, |topology, input| {
        let sum = topology.max_pending(4).new_state("sum", TransactionalMap::new(MemoryMap::default()));
        input.filter(fails_at_3).persistent_aggregate_into(&sum, [("sum", "sum(n)")])
    });
    assert_eq!(sums.await, "1 3 6 10 15 21");
    assert!(failures.load(Relaxed) > 3, "a server that is away is tried more often than a failing step");
}
