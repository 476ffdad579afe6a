//! Topologies that are refused, and users' code that fails.

use super::{ints, maps::Flaky, rows, settings, topology, try_rows, until};
use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};
use tine::{
    Agg, Collector, Daemon, Error, ErrorKind, FixedBatchSpout, Format, KafkaSpout, MemoryMap, NonTransactionalMap,
    OnError, OpaqueMap, Settings, Sink, Source, Stream, Topology, TransactionalMap, Tuple, Type, WindowConfig,
    builtin::{CountAsAggregator, MapGet},
};

const N: &[(&str, Type)] = &[("n", Type::Int)];
const COUNT: [(&str, &str); 1] = [("count", "count(*)")];

/// The message with which a daemon refuses the topology, if it does.
fn refusal(topology: &Topology) -> Option<String> {
    let error = Daemon::new(topology, Settings::default()).err()?;
    assert_eq!(error.kind(), ErrorKind::Invalid);
    Some(error.to_string())
}

/// The columns of Trident's table: three kinds of user's state, and then Tine's own.
enum StateKind {
    NonTransactional,
    Transactional,
    Opaque,
    Own,
}

const STATE_KINDS: [StateKind; 4] =
    [StateKind::NonTransactional, StateKind::Transactional, StateKind::Opaque, StateKind::Own];

#[test]
fn the_planner_knows_tridents_table_of_pairs() {
    let sources: [(fn() -> Source, _); 4] = [
        (|| Source::batch(|_, _: &mut Collector| Ok(()), N), [false, false, false, false]),
        (|| Source::kafka(KafkaSpout::topics(["t"]), Format::text()), [false, false, true, true]),
        (|| Source::spout(FixedBatchSpout::new(1, [[1]]), N), [false, true, true, true]),
        (|| Source::file("in", Format::text()), [false, true, true, true]),
    ];
    for (source, expected) in sources {
        let allowed = STATE_KINDS.map(|state| {
            let topology = topology();
            let map = MemoryMap::default();
            let input = topology.new_stream("input", source());
            match state {
                StateKind::NonTransactional => {
                    input.persistent_aggregate_into(&topology.new_state("s", NonTransactionalMap::new(map)), COUNT)
                }
                StateKind::Transactional => {
                    input.persistent_aggregate_into(&topology.new_state("s", TransactionalMap::new(map)), COUNT)
                }
                StateKind::Opaque => {
                    input.persistent_aggregate_into(&topology.new_state("s", OpaqueMap::new(map)), COUNT)
                }
                StateKind::Own => input.persistent_aggregate("s", COUNT).new_values_stream(),
            };
            let refused = refusal(&topology);
            if let Some(message) = &refused {
                assert!(message.starts_with("input.1.persistent_aggregate: its input is"));
            }
            assert_eq!(refusal(topology.at_least_once()), None);
            refused.is_none()
        });
        assert_eq!(allowed, expected);
    }
}

#[test]
fn impossible_graphs_are_refused_by_step() {
    type Build = fn(&Topology, Stream) -> Stream;
    let cases: [(Build, _); 7] = [
        (
            |topology, input| {
                let seen = topology.new_state("seen", TransactionalMap::new(MemoryMap::default()));
                input
                    .state_query_with(&seen, &[], MapGet, &[("count", Type::Int)])
                    .project(&["n"])
                    .persistent_aggregate_into(&seen, COUNT)
            },
            "input.1.state_query: its state is written downstream and is not opaque",
        ),
        (
            |topology, input| {
                let windows = input.window("w", WindowConfig::tumbling_time(std::time::Duration::from_secs(1)), COUNT);
                windows.persistent_aggregate_into(
                    &topology.new_state("s", TransactionalMap::new(MemoryMap::default())),
                    COUNT,
                )
            },
            "input.2.persistent_aggregate: its input is opaque and its state is transactional",
        ),
        (|_, input| input.each_sql(&[("n", "1")]), "input.1.each: there is already a field `n`"),
        (|topology, input| topology.merge(&[&input, &input.each_sql(&[("m", "1")])]), "merge: their types differ"),
        (
            |topology, input| topology.merge(&[&topology.new_drpc_stream("q").map_sql(&[("n", "1")]), &input]),
            "merge: a query can't be merged",
        ),
        (
            |_, input| input.persistent_aggregate("s", [Agg::general(&[], CountAsAggregator, N)]).new_values_stream(),
            "input.1.persistent_aggregate: a general aggregator has no value to store",
        ),
        (
            |topology, input| {
                for (reads, writes) in [("a", "b"), ("b", "a")] {
                    input
                        .state_query(&topology.declare_state(reads, &[], &[("count", Type::Int)]), &[])
                        .persistent_aggregate(writes, COUNT);
                }
                input
            },
            "input.1.state_query: it waits for `a` to be written, whose writer waits in a circle",
        ),
    ];
    for (build, expected) in cases {
        let topology = topology();
        build(&topology, topology.new_stream("input", ints(&["n"], [[1]])));
        let message = refusal(&topology).unwrap();
        assert!(message.starts_with(expected), "{message}");
    }
}

#[tokio::test]
async fn a_failing_function_is_tried_three_times_and_commits_nothing() {
    type Failing = fn(&Tuple, &mut Collector) -> tine::Result<()>;
    let cases: [(Failing, _); 5] = [
        (|_, _| panic!("boom"), "it panicked: boom"),
        (|_, _| Err(Error::failed("no luck")), "no luck"),
        (|tuple, _| tuple.get::<&str>(0).map(drop), "field `n` is `Int(1)`, which is no &str"),
        (|tuple, out| tuple.get::<i64>(0).map(|n| out.emit([n, n])), "it emitted 2 values for the fields [m: int]"),
        (|tuple, out| tuple.get::<i64>(0).map(|n| out.emit([n.to_string()])), "is not of the type int"),
    ];
    for (function, expected) in cases {
        let topology = topology();
        let folder = tempfile::tempdir().unwrap();
        let calls = Arc::new(AtomicUsize::new(0));
        let counted = calls.clone();
        let input = topology.new_stream("input", ints(&["n"], [[1]])).to(Sink::file(folder.path().join("out")));
        let count_call = move |_: &Tuple| {
            counted.fetch_add(1, Relaxed);
        };
        let failing = input.peek(count_call).each(&["n"], function, &[("m", Type::Int)]);
        let error = try_rows(&topology, &failing).await.unwrap_err();
        assert!(error.to_string().starts_with("input.2.each: ") && error.to_string().contains(expected), "{error}");
        assert_eq!(
            (error.kind(), calls.load(Relaxed), std::fs::read(folder.path().join("out")).unwrap().len()),
            (ErrorKind::Failed, 3, 0)
        );
    }
}

#[tokio::test]
async fn a_functions_error_follows_on_error_and_takes_its_rows_back() {
    let picky = |tuple: &Tuple, out: &mut Collector| {
        out.emit([tuple.get::<i64>(0)? * 10]);
        if tuple.get::<i64>(0)? == 2 { Err(Error::failed("not two")) } else { Ok(()) }
    };
    assert_eq!(
        rows(ints(&["n"], [[1], [2], [3]]), |_, input| input.on_error(OnError::Skip).map(picky, &[])).await,
        "10 30"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_store_that_is_away_is_waited_for_and_shows_in_status_and_metrics() {
    let topology = topology();
    let folder = tempfile::tempdir().unwrap();
    let store = Flaky::default();
    store.set_down(true);
    let state = topology.new_state("s", OpaqueMap::new(store.clone()));
    topology
        .new_stream("input", ints(&["n"], [[1], [2]]))
        .persistent_aggregate_into(&state, COUNT)
        .to(Sink::file(folder.path().join("out")));
    let address = (21_000..)
        .map(|port| format!("127.0.0.1:{port}"))
        .find(|address| std::net::TcpListener::bind(address).is_ok())
        .unwrap();
    let mut settings = settings(folder.path());
    settings.listen = Some(address.clone());
    let running = tokio::spawn(Daemon::new(&topology, settings).unwrap().run(std::future::pending()));

    let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
    let get = |path| {
        agent
            .get(format!("http://{address}{path}"))
            .call()
            .and_then(|mut answer| answer.body_mut().read_to_string())
            .unwrap_or_default()
    };
    until(async || running.is_finished() || get("/metrics").contains("tine_consecutive_failures 5")).await;
    assert!(get("/v1/status").contains(r#""last_failure":"input.1.persistent_aggregate: the store is down""#));
    store.set_down(false);
    running.await.unwrap().unwrap();
    assert_eq!(std::fs::read_to_string(folder.path().join("out")).unwrap(), "{\"count\":2}\n");
}
