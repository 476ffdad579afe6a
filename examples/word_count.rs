//! Trident's word count and its query, on the Kafka topic `sentences`.
//!
//! Run it, produce some lines, and ask: `curl '127.0.0.1:9480/drpc/words/the%20cow'`.

use tine::{Daemon, Format, KafkaSpout, Settings, Source, Topology, Type, builtin::Split};

/// Counts the words of `topic`, which names the job too.
///
/// The query `words` sums the counts of the words in its argument.
pub fn word_count(topic: &str) -> Topology {
    let topology = Topology::new(topic);
    let counts = topology
        .new_stream("sentences", Source::kafka(KafkaSpout::topics([topic]), Format::text()))
        .each(&["line"], Split, &[("word", Type::String)])
        .group_by(&["word"])
        .persistent_aggregate("counts", [("count", "count(*)")]);
    topology
        .new_drpc_stream("words")
        .each(&["args"], Split, &[("word", Type::String)])
        .state_query(&counts, &["word"])
        .aggregate([("sum", "sum(count)")]);
    topology
}

#[tokio::main]
async fn main() -> tine::Result<()> {
    let daemon = Daemon::new(&word_count("sentences"), Settings::default())?;
    let shutdown = async {
        tokio::signal::ctrl_c().await.ok();
    };
    daemon.run(shutdown).await
}
