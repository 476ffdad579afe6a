//! Tine, its last release, its peers and a bare reader, by turns on one real Kafka.
//!
//! `make bench` runs it, and docs/performance.md has the method. WORKLOAD picks parts and SYSTEM systems, with commas
//! between. RUNS sets the runs of each system, PERCENT scales every backlog, and COMPRESSION is the input's codec.

mod chart;
mod cluster;
mod compare;
mod follower;
mod formats;
mod hot_loops;
mod job;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../integration-tests/support/kafka.rs"]
mod kafka;
mod latency;
mod memory;
mod nexmark;
mod options;
mod overheads;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../integration-tests/support/postgres.rs"]
mod postgres;
mod process;
mod queries;
mod recompute;
mod recovery;
mod resident;
mod results;
mod scaling;
#[path = "../integration-tests/support/setting.rs"]
mod setting;
mod source;
mod sql;
mod system;
mod views;
mod workload;

use serde_json::Value as Json;

use workload::Workload;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// A name for WORKLOAD, and the function that measures it and gives its figures.
type Part = (&'static str, fn() -> Json);

const PARTS: [Part; 33] = [
    ("payments", || compare::run(Workload::PAYMENTS)),
    ("keyed_totals", || compare::run(Workload::KEYED_TOTALS)),
    ("hot_key", || compare::run(Workload::HOT_KEY)),
    ("word_count", || compare::run(Workload::WORD_COUNT)),
    ("many_keys", || compare::run(Workload::MANY_KEYS)),
    ("filter", || compare::run(Workload::FILTER)),
    ("forward", || compare::run(Workload::FORWARD)),
    ("tumbling", || compare::run(Workload::TUMBLING)),
    ("sliding", || compare::run(Workload::SLIDING)),
    ("dedup", || compare::run(Workload::DEDUP)),
    ("lookup", || compare::run(Workload::LOOKUP)),
    ("nested", || compare::run(Workload::NESTED)),
    ("join", || compare::run(Workload::JOIN)),
    ("sessions", || compare::run(Workload::SESSIONS)),
    ("more_ids", scaling::with_ids),
    ("views", views::run),
    ("nexmark", nexmark::run),
    ("memory", memory::run),
    ("overheads", overheads::run),
    ("jump", scaling::watermark_jump),
    ("formats", formats::run),
    ("postgres", formats::postgres),
    ("latency", latency::run),
    ("scaling", scaling::with_load),
    ("cores", scaling::with_cores),
    ("window", scaling::window_cells),
    ("recovery", recovery::run),
    ("recompute", recompute::run),
    ("shards", cluster::shards),
    ("failover", cluster::failover),
    ("queries", queries::run),
    ("sql", sql::run),
    ("hot_loops", hot_loops::run),
];

fn main() {
    // The bare reader is this program, started again as `read TOPIC`.
    let arguments: Vec<String> = std::env::args().collect();
    if let [_, command, topic] = arguments.as_slice()
        && command == "read"
    {
        return system::read_bare(topic);
    }
    let chosen = options::chosen("WORKLOAD", &PARTS.map(|(name, _)| name));
    for (name, run) in PARTS.iter().filter(|(name, _)| chosen.contains(name)) {
        println!("\n{name}");
        results::save(name, run());
    }
}
