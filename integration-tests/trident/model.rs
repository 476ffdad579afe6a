//! Random topologies on real threads and RocksDB, against the simulation's model.

#[path = "../../src/engine/tests/sim/steps.rs"]
mod steps;

use super::{sorted, topology, try_rows};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use steps::{Memory, Row, Step, build, model};
use tine::{Error, FixedBatchSpout, Source, Tuple, Type};

#[tokio::test(flavor = "multi_thread")]
async fn random_topologies_agree_with_the_model() {
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let length = random.usize(2..7);
        let batch_rows = random.usize(5..20);
        let steps: Vec<Step> = (0..length).map(|_| Step::random(&mut random)).collect();
        let input: Vec<Row> = (0..60).map(|_| (Some(random.i64(0..5)).filter(|&k| k > 0), random.i64(0..50))).collect();

        let mut memories = vec![Memory::new(); steps.len()];
        let mut expected = Vec::new();
        for batch in input.chunks(batch_rows) {
            let mut rows = batch.to_vec();
            for (&step, memory) in steps.iter().zip(&mut memories) {
                rows = model(step, memory, rows);
            }
            expected.extend(
                rows.into_iter().map(|(k, v)| format!("{},{v}", k.map_or("null".to_owned(), |k| k.to_string()))),
            );
        }
        for (parallelism, fails) in [(1, false), (1, true), (2, false), (2, true), (5, false), (5, true)] {
            let topology = topology();
            let spout = FixedBatchSpout::new(batch_rows, input.clone());
            let mut output = topology
                .parallelism(parallelism)
                .new_stream("input", Source::spout(spout, &[("k", Type::Int), ("v", Type::Int)]));
            for (index, &step) in steps.iter().enumerate() {
                output = build(step, &format!("s{index}"), &topology, &output);
            }
            // An ungrouped aggregate has a row in every batch, so any batch can fail, after all its writes.
            let attempts = AtomicUsize::new(0);
            let failing = [random.usize(0..2), random.usize(2..5)];
            let fail = move |_: &Tuple| {
                if fails && failing.contains(&attempts.fetch_add(1, Relaxed)) {
                    Err(Error::unavailable("away"))
                } else {
                    Ok(true)
                }
            };
            output.aggregate([("n", "count(*)")]).filter(fail);
            let found = try_rows(&topology, &output).await.unwrap();
            assert_eq!(
                sorted(&found),
                sorted(&expected.join(" ")),
                "seed {seed}, parallelism {parallelism}, failures {fails}: {steps:?}"
            );
        }
    }
}
