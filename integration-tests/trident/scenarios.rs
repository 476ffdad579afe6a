//! The scenarios of Trident's own test suites. Those of its maps are in `maps`, and those of Kafka in `spouts`.

use super::{ints, rows, sorted, topology, with_daemon};
use tine::{
    Agg, Aggregator, Collector, Daemon, FeederSpout, JoinSide, MultiReducer, Result, Settings, Source, Stream,
    Topology, TridentState, Tuple, Type, Value, WindowConfig,
    builtin::{Equals, FilterNull, Negate, Split, StringLength, TrueFilter, TuplifyArgs},
};

const WORD: &[(&str, Type)] = &[("word", Type::String)];
const BATCH_A: [[&str; 1]; 2] = [["hello the man said"], ["the"]];
const BATCH_B: [[&str; 1]; 2] = [["the man on the moon"], ["where are you"]];

pub fn word_counts(topology: &Topology, feeder: &FeederSpout) -> TridentState {
    let sentences =
        topology.parallelism(6).new_stream("sentences", Source::spout(feeder.clone(), &[("sentence", Type::String)]));
    let counts = sentences
        .each(&["sentence"], Split, WORD)
        .group_by(&["word"])
        .persistent_aggregate("counts", [("count", "count(*)")]);
    let words = topology.new_drpc_stream("words").each(&["args"], Split, WORD);
    words.group_by(&["word"]).state_query(&counts).aggregate([("sum", "sum(count)")]);
    counts
}

/// Scenarios 1 and 3. Tine makes no batch of nothing, so its empty ones hold only sentences with no words.
#[tokio::test]
async fn word_count_with_and_without_empty_batches() {
    for has_empties in [false, true] {
        let topology = topology();
        let feeder = FeederSpout::default();
        let folder = tempfile::tempdir().unwrap();
        word_counts(&topology, &feeder);
        with_daemon(&topology, folder.path(), async |client| {
            let steps: [(&[_], &[(&str, u8)]); 4] = [
                (&BATCH_A, &[("the", 2), ("hello", 1)]),
                (&BATCH_B, &[("the", 4), ("man", 2), ("man where you the", 8)]),
                (&[["the the"]], &[("the", 6)]),
                (&[["the"]], &[("the", 7), ("nobody", 0)]),
            ];
            for (batch, answers) in steps {
                let empties = if has_empties { vec![[""]] } else { Vec::new() };
                feeder.feed(empties).await;
                feeder.feed(batch.to_vec()).await;
                for (args, sum) in answers {
                    assert_eq!(client.query_json("words", args).await.unwrap(), format!("[[{sum}]]"));
                }
            }
        })
        .await;
    }
}

#[tokio::test]
async fn scenario_2_a_broadcast_scan() {
    let topology = topology();
    let feeder = FeederSpout::default();
    let folder = tempfile::tempdir().unwrap();
    let counts = word_counts(&topology, &feeder);
    topology
        .new_drpc_stream("all")
        .broadcast()
        .state_scan(&counts)
        .parallelism_hint(6)
        .project(&["word", "count"])
        .first_n(99, Some("word"));
    with_daemon(&topology, folder.path(), async |client| {
        feeder.feed(BATCH_A).await;
        assert_eq!(client.query_json("all", "").await.unwrap(), r#"[["hello",1],["man",1],["said",1],["the",2]]"#);
        feeder.feed([["the foo"]]).await;
        assert_eq!(
            client.query_json("all", "").await.unwrap(),
            r#"[["foo",1],["hello",1],["man",1],["said",1],["the",3]]"#
        );
    })
    .await;
}

#[tokio::test]
async fn scenarios_4_to_7_queries_with_no_state() {
    let topology = topology();
    let folder = tempfile::tempdir().unwrap();
    let words = |name| topology.new_drpc_stream(name).each(&["args"], Split, WORD);
    words("count").parallelism_hint(2).aggregate([("count", "count(*)")]);
    let request = topology.new_drpc_stream("split");
    let length =
        request.each(&["args"], StringLength, &[("length", Type::Int)]).map_sql(&[("text", "cast(length AS varchar)")]);
    topology.merge(&[&length, &request.each(&["args"], Split, WORD).project(&["word"])]);
    let twice = words("twice");
    let first = twice.group_by(&["word"]).aggregate([("count", "count(*)")]);
    let second = twice.group_by(&["word"]).aggregate([("count", "count(*)")]);
    topology.merge(&[&first, &second]);
    words("shuffled").local_or_shuffle().shuffle().parallelism_hint(3).aggregate([("count", "count(*)")]);
    let pairs = topology.new_drpc_stream("pairs").each(&["args"], TuplifyArgs, &[("a", Type::Int), ("b", Type::Int)]);
    pairs.filter(TrueFilter).filter(FilterNull).filter_on(&["a", "b"], Negate(Equals)).project(&["a", "b"]);

    with_daemon(&topology, folder.path(), async |client| {
        let cases = [
            ("count", "", "[[0]]"),
            ("count", "1 2 3 4 5 6 7 8", "[[8]]"),
            ("split", "the man", r#"[["7"],["the"],["man"]]"#),
            ("split", "hello", r#"[["5"],["hello"]]"#),
            ("twice", "the", r#"[["the",1],["the",1]]"#),
            ("shuffled", "the man", "[[2]]"),
            ("shuffled", "aaa", "[[1]]"),
            ("pairs", "[[1, 1], [1, null], [1, 2]]", "[[1,2]]"),
        ];
        for (query, args, expected) in cases.into_iter().chain([("count", "the", "[[1]]"); 100]) {
            assert_eq!(client.query_json(query, args).await.unwrap(), expected);
        }
        assert_eq!(client.query("twice", "a").await.unwrap()[0], [Value::from("a"), Value::Int(1)]);
    })
    .await;
}

#[test]
fn scenario_8_every_operation_refuses_an_unknown_field() {
    let count = [("n", "count(*)")];
    type Build<'a> = &'a dyn Fn(&Topology, &Stream) -> Stream;
    let cases: [(&str, Build<'_>); 12] = [
        ("1.each", &|_, input| input.each(&["nope"], Split, WORD)),
        ("1.group_by", &|_, input| input.group_by(&["nope"]).aggregate(count)),
        ("1.aggregate", &|_, input| input.aggregate([("n", "count(nope)")])),
        ("1.project", &|_, input| input.project(&["nope"])),
        ("1.partition_by", &|_, input| input.partition_by(&["nope"])),
        ("1.partition_aggregate", &|_, input| {
            input.partition_aggregate([Agg::combiner(&["nope"], tine::builtin::Count, ("n", Type::Int))])
        }),
        ("1.persistent_aggregate", &|_, input| {
            input.persistent_aggregate("s", [("n", "sum(nope)")]).new_values_stream()
        }),
        ("1.partition_persist", &|_, input| input.partition_persist("s", &["nope"], None).new_values_stream()),
        ("1.state_query", &|_, input| input.state_query(&input.partition_persist("s", &["note"], None), &["nope"])),
        ("1.min_by", &|_, input| input.min_by("nope")),
        ("1.window", &|_, input| input.window("s", WindowConfig::tumbling_count(2), [("n", "sum(nope)")])),
        ("1.join", &|topology, input| {
            topology.join(&[JoinSide::inner(input, &["note"]), JoinSide::inner(input, &["nope"])], &[])
        }),
    ];
    for (step, build) in cases {
        let topology = topology();
        build(&topology, &topology.new_stream("input", ints(&["note"], [[1]])));
        let message = Daemon::new(&topology, Settings::default()).err().unwrap().to_string();
        assert_eq!(message, format!("input.{step}: unknown field `nope`. Did you mean `note`?"));
    }
}

#[tokio::test]
async fn scenario_13_tuples() {
    assert_eq!(
        rows(ints(&["a", "b", "c", "d", "e"], [[3, 2, 1, 4, 5]]), |_, input| input.project(&["d", "a"])).await,
        "4,3"
    );
    let appended = |_: &_, input: Stream| {
        input.each_sql(&[("d", "4"), ("e", "5"), ("f", "6")]).project(&["a", "f", "b"]).each_sql(&[("c", "8")])
    };
    assert_eq!(rows(ints(&["a", "b", "c"], [[1, 2, 3]]), appended).await, "1,6,2,8");
}

/// Emits each value as it comes.
struct Echo;

impl Aggregator for Echo {
    type State = ();

    fn init(&self, _out: &mut Collector) -> Result<()> {
        Ok(())
    }

    fn aggregate(&self, (): &mut (), tuple: &Tuple<'_>, out: &mut Collector) -> Result<()> {
        if let Some(value) = tuple.get::<Option<i64>>(0)? {
            out.emit([value]);
        }
        Ok(())
    }

    fn complete(&self, (): (), _out: &mut Collector) -> Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn chained_aggregators_give_a_cross_product_or_nothing() {
    let source = ints(&["k", "a", "b"], [(1, 1, Some(3)), (1, 2, Some(4)), (2, 5, None)]);
    let echoes = [Agg::general(&["a"], Echo, &[("x", Type::Int)]), Agg::general(&["b"], Echo, &[("y", Type::Int)])];
    assert_eq!(rows(source, |_, input| input.group_by(&["k"]).aggregate(echoes)).await, "1,1,3 1,1,4 1,2,3 1,2,4");
}

#[tokio::test]
async fn min_skips_nulls_and_the_last_tie_wins() {
    let source = || ints(&["id", "v"], [(1, None), (2, Some(5)), (3, Some(5)), (4, None)]);
    assert_eq!(
        rows(source(), |topology, input| topology.merge(&[&input.min_by("v"), &input.max_by("v")])).await,
        "3,5 3,5"
    );
    assert_eq!(rows(source(), |_, input| input.filter_sql("v IS NULL").min_by("v")).await, "");
}

#[tokio::test]
async fn three_streams_join_and_null_keys_match_nothing() {
    let source = || ints(&["k", "v"], [(Some(1), 10), (Some(1), 11), (None, 12), (Some(2), 13)]);
    let sides = |input: &Stream| {
        let high = input.filter_sql("v > 10");
        let odd = input.filter_sql("v = 11");
        [JoinSide::inner(input, &["k"]), JoinSide::inner(&high, &["k"]), JoinSide::outer(&odd, &["k"])]
    };
    let compact =
        rows(source(), |topology, input| topology.parallelism(3).join(&sides(&input), &["k", "a", "b", "c"])).await;
    assert_eq!(sorted(&compact), "1,10,11,11 1,11,11,11 2,13,13,null");
    let whole =
        rows(source(), |topology, input| topology.join_preserving(&sides(&input), &["a", "b", "c", "d", "e", "f"]))
            .await;
    assert!(whole.ends_with(" 2,13,2,13,null,null"), "{whole}");
}

/// The first stream's last field, less the second's.
struct Balance;

impl MultiReducer for Balance {
    type State = i64;

    fn init(&self, _key: &[Value<'_>], _out: &mut Collector) -> Result<i64> {
        Ok(0)
    }

    fn execute(&self, balance: &mut i64, input: usize, tuple: &Tuple<'_>, _out: &mut Collector) -> Result<()> {
        let amount: i64 = tuple.get(1)?;
        match input {
            0 => *balance += amount,
            1 => *balance -= amount,
            _ => panic!("there is no input {input}"),
        }
        Ok(())
    }

    fn complete(&self, balance: i64, out: &mut Collector) -> Result<()> {
        out.emit([balance]);
        Ok(())
    }
}

#[tokio::test]
async fn multi_reduce_over_two_spouts_in_one_batch() {
    let credits = || ints(&["account", "amount"], [[1, 10], [2, 20]]);
    let output = &[("balance", Type::Int)];
    let debits = |topology: &Topology| topology.new_stream("debits", ints(&["from", "sum"], [[2, 5], [3, 1]]));
    assert_eq!(
        rows(credits(), |topology, input| topology.multi_reduce(&[&input, &debits(topology)], Balance, output)).await,
        "24"
    );
    let by_account = |topology: &Topology, input: Stream| {
        topology.parallelism(2).multi_reduce_grouped(
            &[input.group_by(&["account"]), debits(topology).group_by(&["from"])],
            Balance,
            output,
        )
    };
    assert_eq!(sorted(&rows(credits(), by_account).await), "1,10 2,15 3,-1");
}

#[tokio::test]
async fn a_function_of_whole_columns() {
    use tine::arrow::{array::ArrayRef, compute::kernels::numeric::add};
    let sum = |columns: &[ArrayRef]| Ok(vec![add(&columns[0], &columns[1])?]);
    let assembly = |stream: &Stream| stream.each_columns(&["a", "b"], sum, &[("sum", Type::Int)]).project(&["sum"]);
    assert_eq!(rows(ints(&["a", "b"], [[1, 2], [3, 4]]), |_, input| input.apply_assembly(assembly)).await, "3 7");
}
