//! Trident's model through the public API, in this process: its worked examples, its own tests, and its holes.

mod article;
mod examples;
mod holes;
mod maps;
mod mistakes;
mod model;
mod process;
mod queries;
mod scenarios;
mod spouts;
mod windows;

use crate::support::{kafka, values_only};
use std::{
    path::Path,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};
use tine::{
    Client, Daemon, Error, FixedBatchSpout, Result, Row, Settings, Sink, Source, Stream, Topology, Tuple, Type,
};

fn settings(folder: &Path) -> Settings {
    let mut settings = Settings::default();
    settings.data_dir = folder.into();
    settings.listen = None;
    settings.brokers = kafka::brokers();
    settings
}

fn topology() -> Topology {
    let topology = Topology::new("test");
    topology.interval(Duration::from_millis(2)).parallelism(1);
    topology
}

/// One batch of rows of integers.
fn ints<'a>(names: &[&str], rows: impl IntoIterator<Item = impl Row<'a>>) -> Source {
    Source::spout(
        FixedBatchSpout::new(usize::MAX, rows),
        &names.iter().map(|name| (*name, Type::Int)).collect::<Vec<_>>(),
    )
}

/// Runs a topology until its spouts have nothing more, with its data in `folder`.
async fn run_until_idle(topology: &Topology, folder: &Path) -> Result<()> {
    Daemon::new(topology, settings(folder))?.until_idle().run(std::future::pending()).await
}

/// Runs a topology to its end, and gives a stream's rows.
async fn try_rows(topology: &Topology, stream: &Stream) -> Result<String> {
    let folder = tempfile::tempdir().unwrap();
    stream.to(Sink::file(folder.path().join("out")));
    let run = run_until_idle(topology, folder.path());
    tokio::time::timeout(kafka::TIMEOUT, run).await.expect("the topology never ended")?;
    Ok(values_only(&std::fs::read_to_string(folder.path().join("out")).unwrap()))
}

/// The rows of the stream that `build` makes of a source.
async fn rows(source: Source, build: impl FnOnce(&Topology, Stream) -> Stream) -> String {
    let topology = topology();
    try_rows(&topology, &build(&topology, topology.new_stream("input", source))).await.unwrap()
}

fn sorted(rows: &str) -> String {
    let mut rows: Vec<&str> = rows.split_whitespace().collect();
    rows.sort_unstable();
    rows.join(" ")
}

/// Runs a daemon for as long as a test needs it.
async fn with_daemon(topology: &Topology, folder: &Path, test: impl AsyncFnOnce(Client)) {
    let daemon = Daemon::new(topology, settings(folder)).unwrap().stay();
    let client = daemon.client();
    let run = daemon.run(async {
        client.ready().await;
        test(client).await;
    });
    tokio::time::timeout(kafka::TIMEOUT, run).await.expect("the test never ended").unwrap();
}

async fn until(mut is_so: impl AsyncFnMut() -> bool) {
    while !is_so().await {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// A filter that keeps every row, but fails the batch at these of its calls, as a server that is away would.
fn away_at(calls: &[usize]) -> impl Fn(&Tuple<'_>) -> Result<bool> + use<> {
    let calls = calls.to_vec();
    let count = AtomicUsize::new(1);
    move |_| {
        let call = count.fetch_add(1, Relaxed);
        if calls.contains(&call) { Err(Error::unavailable("away")) } else { Ok(true) }
    }
}
