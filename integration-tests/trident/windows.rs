//! Windows by count and by processing time.

use super::{
    article::{three_counts, yaml},
    away_at, rows, sorted, topology, until, with_daemon,
};
use crate::support::values_only;
use std::time::Duration;
use tine::{FeederSpout, FixedBatchSpout, Sink, Source, Type, WindowConfig};

const N: &[(&str, Type)] = &[("n", Type::Int)];

fn one_to(last: i64, batch_rows: usize) -> Source {
    Source::spout(FixedBatchSpout::new(batch_rows, (1..=last).map(|n| [n])), N)
}

#[tokio::test]
async fn count_windows_do_not_depend_on_batches_or_on_failures() {
    let sliding = WindowConfig::sliding_count(5, 2);
    let bounds = [("from", "min(n)"), ("to", "max(n)")];
    for batch_rows in [1, 3, 100] {
        let windows =
            rows(one_to(9, batch_rows), |_, input| input.window("w", sliding.clone(), bounds).filter(away_at(&[2, 4])));
        assert_eq!(windows.await, "1,2 1,4 2,6 4,8");
        let lists = rows(one_to(9, batch_rows), |_, input| {
            input.sliding_window("w", 5, 2, [("all", "array_agg(n)")]).filter(away_at(&[3]))
        });
        assert_eq!(lists.await, "[1,2] [1,2,3,4] [2,3,4,5,6] [4,5,6,7,8]");
        let grouped = rows(one_to(9, batch_rows), |topology, input| {
            topology.parallelism(3);
            input.each_sql(&[("odd", "n % 2")]).group_by(&["odd"]).tumbling_window("w", 2, three_counts())
        });
        assert_eq!(sorted(&grouped.await), "0,2,2,2 0,2,2,2 1,2,2,2 1,2,2,2");
    }
    let table = "n\n1\n2\n3\n4\n5\n6\n7";
    assert_eq!(
        yaml(table, &["window: {state: w, sliding: {length: 5, slide: 2}, fields: {from: min(n), to: max(n)}}"]),
        "1,2 1,4 2,6"
    );
    assert_eq!(yaml(table, &["window: {state: w, tumbling: 3, fields: {sum: sum(n)}}"]), "6 15");
}

#[test]
fn the_end_of_input_closes_time_windows_aligned_to_the_epoch() {
    let steps = [
        "window: {state: w, sliding: {length: 3d, slide: 1d}, fields: {sum: sum(n)}}",
        "map: {sum: sum, start: to_unixtime(window_start) % 86400, length: to_unixtime(window_end) - to_unixtime(window_start)}",
    ];
    assert_eq!(yaml("n\n1\n2", &steps), "3,0,259200 3,0,259200 3,0,259200");
}

#[tokio::test]
async fn closing_many_keys_takes_several_batches() {
    let closed = rows(one_to(50, 20), |topology, input| {
        topology.max_records(20).parallelism(3);
        let windows = input.group_by(&["n"]).tumbling_window("w", Duration::from_secs(1 << 30), [("rows", "count(*)")]);
        windows.persistent_aggregate("all", [("windows", "count(*)"), ("sum", "sum(n * rows)")]).final_values_stream()
    });
    assert_eq!(closed.await, "50,1275");
}

/// Trident's hole 6: its windows add rows again after a failure, and forget them at a restart.
#[tokio::test]
async fn hole_6_windows_hold_each_row_once_through_failures_and_restarts() {
    let feeder = FeederSpout::default();
    let folder = tempfile::tempdir().unwrap();
    let read = |name: &str| values_only(&std::fs::read_to_string(folder.path().join(name)).unwrap());
    let total = |name: &str| read(name).split_whitespace().map(|sum| sum.parse::<i64>().unwrap()).sum::<i64>();
    for n in [1, 10, 100] {
        let topology = topology();
        let input = topology.parallelism(2).new_stream("input", Source::spout(feeder.clone(), N));
        let twice = WindowConfig::sliding_time(Duration::from_millis(600), Duration::from_millis(300));
        let windows = [
            ("counted", WindowConfig::tumbling_count(4), "sum(n)"),
            ("totals", twice.clone(), "sum(n)"),
            ("rows", twice, "count(distinct n)"),
        ];
        for (name, config, call) in windows {
            input
                .window(name, config, [("x", call)])
                .filter(away_at(&[1]))
                .project(&["x"])
                .to(Sink::file(folder.path().join(name)));
        }
        with_daemon(&topology, folder.path(), async |_| {
            feeder.feed([[n], [n]]).await;
            // No more input comes, so timers alone must fire the rest.
            until(async || n < 100 || (total("totals") >= 444 && total("rows") >= 6)).await;
        })
        .await;
    }
    assert_eq!((read("counted").as_str(), total("totals"), total("rows")), ("22", 444, 6));
}
