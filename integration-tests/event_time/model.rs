//! Random steps over files in which time goes back and forth, against the simulation's model.
//!
//! Unlike the simulation, they run on real threads and RocksDB.

#[path = "../../src/engine/tests/sim/timed.rs"]
mod timed;
#[allow(dead_code, reason = "the simulation uses the rest")]
#[path = "../../src/engine/tests/sim/timed_model.rs"]
mod timed_model;

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use timed::{DISORDER, Timed, values};
use timed_model::{Living, events, live};
use tine::{Daemon, Error, Late, Settings, Sink, Source, Topology, Tuple};

#[tokio::test(flavor = "multi_thread")]
async fn each_step_agrees_with_the_model_at_any_batch_size_and_parallelism() {
    for seed in 0..90 {
        let mut random = fastrand::Rng::with_seed(seed);
        let timed = Timed::random(&mut random);
        let first = random.i64(-40..40);
        let file_count = random.usize(1..4);
        let mut row = |index| {
            let k = Some(random.i64(0..4)).filter(|&k| k > 0);
            let v = random.i64(0..50);
            let t = first + index + random.i64(0..=DISORDER);
            (k, v, t)
        };
        let files: Vec<Vec<_>> = (0..file_count).map(|_| (0..50).map(&mut row).collect()).collect();
        let all: Vec<_> = files.iter().flat_map(|rows| events(rows.clone(), timed.delay)).collect();
        let (rows, late) = timed.expected(&all);
        let mut expected: Vec<_> = rows.iter().map(|row| row.values).collect();
        expected.sort_unstable();

        for (batch_rows, parallelism) in [(random.usize(3..12), 3), (1000, 1)] {
            let folder = tempfile::tempdir().unwrap();
            let topology = Topology::new("t");
            for (index, rows) in files.iter().enumerate() {
                let lines = rows.iter().map(|(k, v, t)| format!("{}\n", serde_json::json!({"k": k, "v": v, "t": t})));
                std::fs::write(folder.path().join(format!("in{index}")), lines.collect::<String>()).unwrap();
            }
            topology.relative_to(folder.path()).max_records(batch_rows).parallelism(parallelism);
            let input =
                topology.new_stream("input", Source::file("in*", timed::format()).event_time(timed.event_time()));
            let (output, living) = timed.build(&topology, &input, Late::To(Sink::file("late")));
            let calls = AtomicUsize::new(0);
            let failing = random.usize(..expected.len().max(1));
            let fail = move |_: &Tuple| {
                if calls.fetch_add(1, Relaxed) == failing { Err(Error::unavailable("away")) } else { Ok(true) }
            };
            output.filter(fail).to(Sink::file("out"));
            if let Some(living) = living {
                living.to(Sink::file("living"));
            }
            let mut settings = Settings::default();
            settings.data_dir = folder.path().join("data");
            settings.listen = None;
            Daemon::new(&topology, settings).unwrap().run(std::future::pending()).await.unwrap();

            let read = |name: &str| {
                let text = std::fs::read_to_string(folder.path().join(name)).unwrap_or_default();
                let mut rows: Vec<_> = text.lines().map(values).collect();
                rows.sort_unstable();
                rows
            };
            let case = format!("seed {seed}, batches of {batch_rows}: {timed:?}");
            assert_eq!((read("out"), read("late").len()), (expected.clone(), late), "{case}");
            // What an aggregate emits depends on its batches, whose watermarks are plain to see only in one file.
            if let Some(ttl) = timed.ttl
                && files.len() == 1
            {
                let mut living = Living::new();
                let mut now = i64::MIN;
                let mut totals = Vec::new();
                for batch in all.chunks(batch_rows) {
                    now = batch.iter().map(|event| event.t - timed.delay).fold(now, i64::max);
                    totals.extend(live(&mut living, batch, now, ttl));
                }
                totals.sort_unstable();
                assert_eq!(read("living"), totals, "{case}");
            }
        }
    }
}
