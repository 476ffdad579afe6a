//! Tine, its peers and a bare reader, by turns on one real Kafka. `make bench` runs it, and docs/performance.md has the method.
//!
//! WORKLOAD picks parts and SYSTEM systems, with commas between. RUNS sets the runs of each system, PERCENT scales every
//! backlog, and COMPRESSION is the input's codec.

mod chart;
mod cluster;
mod compare;
mod follower;
mod formats;
mod hot_loops;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../integration-tests/support/kafka.rs"]
mod kafka;
mod latency;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../integration-tests/support/postgres.rs"]
mod postgres;
mod process;
mod queries;
mod recovery;
mod results;
mod scaling;
#[path = "../integration-tests/support/setting.rs"]
mod setting;
mod system;
mod workload;

use serde_json::Value as Json;
use setting::setting;
use workload::Workload;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Part = (&'static str, fn() -> Json);

const PARTS: [Part; 21] = [
    ("keyed_totals", || compare::run(Workload::KEYED_TOTALS)),
    ("hot_key", || compare::run(Workload::HOT_KEY)),
    ("word_count", || compare::run(Workload::WORD_COUNT)),
    ("many_keys", || compare::run(Workload::MANY_KEYS)),
    ("filter", || compare::run(Workload::FILTER)),
    ("tumbling", || compare::run(Workload::TUMBLING)),
    ("sliding", || compare::run(Workload::SLIDING)),
    ("dedup", || compare::run(Workload::DEDUP)),
    ("lookup", || compare::run(Workload::LOOKUP)),
    ("jump", scaling::watermark_jump),
    ("formats", formats::run),
    ("postgres", formats::postgres),
    ("latency", latency::run),
    ("scaling", scaling::with_load),
    ("cores", scaling::with_cores),
    ("window", scaling::window_cells),
    ("recovery", recovery::run),
    ("shards", cluster::shards),
    ("failover", cluster::failover),
    ("queries", queries::run),
    ("hot_loops", hot_loops::run),
];

fn main() {
    if let [_, command, topic] = &std::env::args().collect::<Vec<_>>()[..]
        && command == "read"
    {
        return system::read_bare(topic);
    }
    let chosen = chosen("WORKLOAD", &PARTS.map(|(name, _)| name));
    for (name, run) in PARTS.iter().filter(|(name, _)| chosen.contains(name)) {
        println!("\n{name}");
        results::save(name, run());
    }
}

/// The names that a variable lists, or all.
fn chosen(variable: &str, all: &[&'static str]) -> Vec<&'static str> {
    let Ok(list) = std::env::var(variable) else { return all.to_vec() };
    let known = |name| *all.iter().find(|known| **known == name).unwrap_or_else(|| panic!("{variable} takes {all:?}"));
    list.split(',').map(known).collect()
}

fn runs() -> u64 {
    setting("RUNS").unwrap_or(3).max(1)
}
