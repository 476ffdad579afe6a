//! The worked examples that introduce Trident's API, each from Rust and from YAML.

use super::{ints, rows};
use crate::support::{Project, values_only};
use tine::{
    Agg, Collector, FixedBatchSpout, JoinSide, ReducerAggregator, Result, Source, Stream, Tuple, Type,
    builtin::{Count, CountAsAggregator, Split},
};

/// The rows that some steps make of a table, whose first line has its fields. `other` is a second name for it.
pub fn yaml(table: &str, steps: &[&str]) -> String {
    let (header, rows) = table.split_once('\n').unwrap();
    let names: Vec<&str> = header.split(',').collect();
    let ty = |column: usize| {
        if rows.lines().all(|row| row.split(',').nth(column).unwrap().parse::<i64>().is_ok()) {
            "int"
        } else {
            "string"
        }
    };
    let fields: Vec<_> = names.iter().enumerate().map(|(column, name)| format!("{name}: {}", ty(column))).collect();
    let project = Project::new(&format!(
        "name: t\nparallelism: 1\nspouts:\n  input: {{file: {{path: in}}, fields: {{{}}}}}\nstreams:\n  other: {{from: input}}\n  \
         out:\n    from: input\n    to: stdout\n    steps:\n      - {}",
        fields.join(", "),
        steps.join("\n      - ")
    ));
    let object = |row: &str| serde_json::Value::from_iter(names.iter().copied().zip(row.split(','))).to_string() + "\n";
    project.write("in", rows.lines().map(object).collect::<String>());
    values_only(&project.tine("run job.yaml").succeeds())
}

const ABC: &str = "a,b,c\n1,2,3\n2,1,2\n10,0,1";

fn abc() -> Source {
    ints(&["a", "b", "c"], [[1, 2, 3], [2, 1, 2], [10, 0, 1]])
}

#[tokio::test]
async fn a_function_appends_any_number_of_rows() {
    let count_up = |tuple: &Tuple, out: &mut Collector| {
        for n in 0..tuple.get::<i64>(0)? {
            out.emit([n]);
        }
        Ok(())
    };
    let expected = "1,2,3,0 1,2,3,1 2,1,2,0";
    assert_eq!(rows(abc(), |_, input| input.each(&["b"], count_up, &[("d", Type::Int)])).await, expected);
    assert_eq!(yaml(ABC, &["each: {d: unnest(range(b))}"]), expected);
}

#[tokio::test]
async fn filter_and_project() {
    assert_eq!(
        rows(abc(), |_, input| input.filter(|tuple: &Tuple| Ok(tuple.get::<i64>(0)? > 1))).await,
        "2,1,2 10,0,1"
    );
    assert_eq!(yaml(ABC, &["filter: a > 1"]), "2,1,2 10,0,1");
    assert_eq!(rows(ints(&["a", "b", "c", "d"], [[1, 2, 3, 4]]), |_, input| input.project(&["c", "d"])).await, "3,4");
    assert_eq!(yaml("a,b,c,d\n1,2,3,4", &["project: [c, d]"]), "3,4");
}

#[tokio::test]
async fn flat_map_map_and_peek() {
    let (seen, peeked) = std::sync::mpsc::channel();
    let upper = |tuple: &Tuple, out: &mut Collector| {
        out.emit([tuple.get::<&str>(0)?.to_uppercase()]);
        Ok(())
    };
    let source = Source::spout(FixedBatchSpout::new(9, [["a fine day"]]), &[("text", Type::String)]);
    let build = |_: &_, input: Stream| {
        let words = input.flat_map(Split, &[("word", Type::String)]).map(upper, &[]);
        words.peek(move |tuple| seen.send(tuple.get::<String>("word").unwrap()).unwrap())
    };
    assert_eq!(rows(source, build).await, "A FINE DAY");
    assert_eq!(peeked.try_iter().collect::<Vec<_>>(), ["A", "FINE", "DAY"]);
    let steps = ["flat_map: {word: \"unnest(split(text, ' '))\"}", "map: {word: upper(word)}", "peek: words"];
    assert_eq!(yaml("text\na fine day", &steps), "A FINE DAY");
}

#[tokio::test]
async fn min_and_max_of_each_partition() {
    let table = "p,device,count\n0,213,15\n0,125,21\n0,100,10\n1,123,20\n1,215,32\n1,183,25";
    let by_count = |a: &Tuple, b: &Tuple| Ok(a.get::<i64>("count")?.cmp(&b.get("count")?));
    let backwards = |a: &tine::Value, b: &tine::Value| format!("{b:?}").cmp(&format!("{a:?}"));
    let least = "100,10 123,20";
    let greatest = "125,21 215,32";
    let cases: [(&dyn Fn(Stream) -> Stream, _, _); 6] = [
        (&|devices| devices.min_by("count"), "min_by: count", least),
        (&|devices| devices.max_by("count"), "max_by: count", greatest),
        (&|devices| devices.min(by_count), "min: count, device", least),
        (&|devices| devices.max(by_count), "max: [count, device]", greatest),
        (&|devices| devices.min_by_with("count", backwards), "min: count DESC", greatest),
        (&|devices| devices.max_by_with("count", backwards), "max: count DESC", least),
    ];
    for (pick, step, expected) in cases {
        let numbers =
            table.lines().skip(1).map(|row| row.split(',').map(|n| n.parse::<i64>().unwrap()).collect::<Vec<_>>());
        let placed =
            |input: Stream| input.partition(|row: &Tuple, _| Ok(row.get::<i64>("p")? as usize)).parallelism_hint(2);
        let source = ints(&["p", "device", "count"], numbers);
        assert_eq!(
            rows(source, |_, input| pick(placed(input).project(&["device", "count"]))).await,
            expected,
            "{step}"
        );
        assert_eq!(
            yaml(table, &["partition: p", "parallelism: 2", "project: [device, count]", step]),
            expected,
            "{step}"
        );
    }
}

#[tokio::test]
async fn partition_aggregate_replaces_each_partitions_rows() {
    let source = ints(&["p", "b"], [[0, 1], [0, 2], [1, 2], [1, 2]]);
    assert_eq!(
        rows(source, |_, input| input.partition_sql("p").parallelism_hint(3).partition_aggregate([("sum", "sum(b)")]))
            .await,
        "3 4 0"
    );
    assert_eq!(
        yaml("p,b\n0,1\n0,2\n1,2\n1,2", &["partition: p", "parallelism: 3", "partition_aggregate: {sum: sum(b)}"]),
        "3 4 0"
    );
}

pub struct CountingReducer;

impl ReducerAggregator for CountingReducer {
    type Value = i64;

    fn init(&self) -> i64 {
        0
    }

    fn reduce(&self, count: i64, _tuple: &Tuple<'_>) -> Result<i64> {
        Ok(count + 1)
    }
}

pub fn three_counts() -> [Agg; 3] {
    [
        Agg::combiner(&[], Count, ("combined", Type::Int)),
        Agg::reducer(&[], CountingReducer, ("reduced", Type::Int)),
        Agg::general(&[], CountAsAggregator, &[("general", Type::Int)]),
    ]
}

#[tokio::test]
async fn each_kind_of_aggregator_counts() {
    for count in three_counts() {
        let spread = |input: Stream| input.each_sql(&[("odd", "a % 2")]).shuffle().parallelism_hint(2);
        assert_eq!(rows(abc(), |_, input| spread(input).aggregate([count.clone()])).await, "3");
        assert_eq!(rows(abc(), |_, input| input.filter_sql("false").aggregate([count.clone()])).await, "0");
        assert_eq!(rows(abc(), |_, input| spread(input).group_by(&["odd"]).aggregate([count])).await, "1,1 0,2");
    }
    assert_eq!(rows(abc(), |_, input| input.aggregate(three_counts())).await, "3,3,3");
    assert_eq!(yaml(ABC, &["shuffle", "parallelism: 2", "aggregate: {count: count(*)}"]), "3");
    assert_eq!(yaml(ABC, &["each: {odd: a % 2}", "group_by: [odd]", "aggregate: {count: count(*)}"]), "1,1 0,2");
}

#[tokio::test]
async fn repartitions_move_rows_and_change_none() {
    type Repartition = fn(&Stream) -> Stream;
    let cases: [(Repartition, _, _); 6] = [
        (Stream::shuffle, "shuffle", "1 1 1"),
        (Stream::local_or_shuffle, "local_or_shuffle", "1 1 1"),
        (Stream::broadcast, "broadcast", "3 3 3"),
        (Stream::global, "global", "3 0 0"),
        (Stream::batch_global, "batch_global", "0 3 0"),
        (|input| input.global().identity_partition(), "global\n      - identity", "3 0 0"),
    ];
    for (repartition, step, expected) in cases {
        assert_eq!(
            rows(abc(), |_, input| repartition(&input).parallelism_hint(3).partition_aggregate([("n", "count(*)")]))
                .await,
            expected
        );
        assert_eq!(yaml(ABC, &[step, "parallelism: 3", "partition_aggregate: {n: count(*)}"]), expected, "{step}");
    }
}

#[tokio::test]
async fn merge_and_join() {
    let merged = rows(abc(), |topology, input| {
        topology.merge(&[&input.project(&["a"]), &input.project(&["c"])]).project(&["a"])
    });
    assert_eq!(merged.await, "1 2 10 3 2 1");

    let inner = JoinSide::inner as fn(&Stream, &[&str]) -> _;
    let outer = JoinSide::outer as fn(&Stream, &[&str]) -> _;
    let matched = "1,2,3,2,2 2,1,2,1,3";
    let cases = [
        ("inner", [inner, inner], matched.to_owned()),
        ("left", [inner, outer], format!("{matched} 10,0,1,null,null")),
        ("right", [outer, inner], format!("{matched} 0,null,null,10,1")),
        ("full", [outer, outer], format!("{matched} 10,0,1,null,null 0,null,null,10,1")),
    ];
    for (ty, [left, right], expected) in cases {
        let joined = rows(abc(), |topology, input| {
            topology.join(&[left(&input, &["a"]), right(&input, &["b"])], &["key", "a", "b", "c", "d"])
        });
        assert_eq!(joined.await, expected);
        assert_eq!(
            yaml(ABC, &[&format!("join: {{with: other, key: [a], with_key: [b], type: {ty}, as: [key, a, b, c, d]}}")]),
            expected
        );
    }
}

#[test]
fn every_sql_aggregate() {
    let fields = "{d: count(distinct k), f: first_value(v), l: last_value(v ORDER BY v DESC), \
                  all: 'array_agg(v ORDER BY k DESC, v) FILTER (WHERE v > 1)', s: stddev(v), ad: approx_distinct(k), \
                  p: 'approx_percentile(v, 0.5)'}";
    for step in [format!("aggregate: {fields}"), format!("persistent_aggregate: {{state: s, fields: {fields}}}")] {
        assert_eq!(yaml("k,v\na,3\nb,5\na,1", &[&step]), "2,3,1,[5,3],2.0,2,3.015625");
    }
    assert_eq!(yaml(ABC, &["shuffle", "parallelism: 2", "first_n: {n: 2, order: b}"]), "10,0,1 2,1,2");
}
