//! Tine with its default settings on real Kafka, against a bare reader of the same topic. `make bench` runs it.
//!
//! WORKLOAD picks one of `keyed_totals`, `word_count` and `window`. RECORDS, KEYS, RUNS and COMPRESSION change the load,
//! and LONGER=1 leaves out the long backlog.

mod backlog;
mod cost;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../integration-tests/support/kafka.rs"]
mod kafka;
mod keyed_totals;
mod word_count;

use nix::sys::{
    resource::{UsageWho, getrusage},
    time::TimeValLike,
};
use std::process::Command;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["read", topic] => {
            let mut settings = tine::Settings::default();
            settings.brokers = kafka::brokers();
            println!("{}", tine::bench::read_topic(&settings, topic).unwrap());
        }
        // The system reports the peak memory of all children together, so each run gets a parent of its own.
        ["measure", program, ref arguments @ ..] => {
            assert!(Command::new(program).args(arguments).status().unwrap().success());
            let usage = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap();
            println!("{} {}", (usage.user_time() + usage.system_time()).num_microseconds(), usage.max_rss());
        }
        _ => {
            let workloads: [(&str, fn()); 3] = [
                ("keyed_totals", keyed_totals::compare),
                ("word_count", word_count::compare),
                ("window", keyed_totals::count_window_cells),
            ];
            for (name, run) in
                workloads.iter().filter(|(name, _)| std::env::var("WORKLOAD").map_or(true, |chosen| chosen == *name))
            {
                println!("\n{name}");
                run();
            }
        }
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}
