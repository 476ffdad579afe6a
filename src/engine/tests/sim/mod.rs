//! The real engine on a simulated clock, log and disks. One seed fixes the topology, input, schedule and faults.
//!
//! `make sim` runs it. SEEDS=n runs the first n seeds, SEED=n runs one and prints what happens in it, and FLAW=name
//! plants a flaw in that one.

mod checker;
mod cluster;
mod disk;
mod injector;
mod input;
mod job;
mod machine;
mod steps;
mod storm;
mod timed;
mod timed_checker;
mod timed_model;

use crate::base::Flaw;
use injector::Story;
use parking_lot::Mutex;
use std::{
    collections::BTreeMap,
    ops::Range,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

const QUICK_SEEDS: u64 = 100;
/// A flaw that hides for longer than this counts as missed.
const SEARCH: u64 = 20_000;

/// What went wrong, in words.
type Verdict = Result<(), String>;

/// Which job a seed runs.
#[derive(Clone, Copy)]
enum Kind {
    OneShard,
    Cluster,
}

fn simulate(kind: Kind, seed: u64, flaw: Option<Flaw>, is_told: bool) -> (Verdict, Story) {
    Flaw::plant(flaw);
    // The engine draws its attempt ids from this.
    fastrand::seed(seed);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    match kind {
        Kind::OneShard => runtime.block_on(storm::run(seed, is_told)),
        Kind::Cluster => runtime.block_on(cluster::run(seed, is_told)),
    }
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

/// Runs seeds on every core until one fails. Gives the lowest that does, and how often each thing happened.
fn search(kind: Kind, seeds: Range<u64>, flaw: Option<Flaw>) -> (Option<(u64, String)>, BTreeMap<&'static str, u64>) {
    let (next, failures, counts) =
        (AtomicU64::new(seeds.start), Mutex::new(BTreeMap::new()), Mutex::new(BTreeMap::new()));
    let work = || {
        while failures.lock().is_empty()
            && let Some(seed) = Some(next.fetch_add(1, Relaxed)).filter(|seed| seeds.contains(seed))
        {
            let (verdict, story) = simulate(kind, seed, flaw, false);
            failures.lock().extend(verdict.err().map(|failure| (seed, failure)));
            story.counts.into_iter().for_each(|(what, count)| *counts.lock().entry(what).or_default() += count);
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            std::thread::Builder::new().stack_size(16 << 20).spawn_scoped(scope, work).unwrap();
        }
    });
    (failures.into_inner().pop_first(), counts.into_inner())
}

#[test]
fn no_seed_loses_or_repeats_anything() {
    let wanted = [
        "batches committed",
        "batches tried again",
        "rebuilds",
        "holes in stores",
        "queries checked",
        "resets that succeeded",
        "rows by event time",
    ];
    pass(Kind::OneShard, QUICK_SEEDS, &wanted);
}

#[test]
fn no_seed_loses_or_repeats_anything_across_shards() {
    pass(Kind::Cluster, QUICK_SEEDS / 4, &["rows that crossed the exchange", "moves of a shard", "crashes"]);
}

/// Each of `wanted` must happen in some seed.
fn pass(kind: Kind, quick_seeds: u64, wanted: &[&str]) {
    if let Some(seed) = setting("SEED") {
        let named =
            |name: String| Flaw::ALL.into_iter().find(|flaw| format!("{flaw:?}") == name).expect("no such FLAW");
        return simulate(kind, seed, std::env::var("FLAW").ok().map(named), true).0.unwrap();
    }
    let seeds = setting("SEEDS").unwrap_or(quick_seeds);
    let (failure, counts) = search(kind, 0..seeds, None);
    if let Some((seed, failure)) = failure {
        panic!("seed {seed}: {failure}\nTo see it happen: make sim SEED={seed}");
    }
    println!("{seeds} seeds passed. In them:");
    counts.iter().for_each(|(what, count)| println!("{count:>12} {what}"));
    for what in wanted {
        assert!(counts.get(what) > Some(&0) || seeds < quick_seeds, "there were no {what}");
    }
}

#[test]
fn every_planted_flaw_is_caught() {
    for flaw in Flaw::ALL {
        // These show in one seed of hundreds or thousands, so the search starts at one that has shown them.
        let first = match flaw {
            Flaw::NoSecondLook => 8426,
            Flaw::HalfParcelLost => 510,
            Flaw::ParcelTakenTwice => 642,
            _ => 0,
        };
        let kind = if Flaw::OF_THE_EXCHANGE.contains(&flaw) { Kind::Cluster } else { Kind::OneShard };
        let (seed, failure) =
            search(kind, first..first + SEARCH, Some(flaw)).0.unwrap_or_else(|| panic!("{flaw:?} was not caught"));
        assert_eq!(simulate(kind, seed, None, false).0, Ok(()), "seed {seed} fails with no flaw too");
        let failure: String = failure.chars().take(90).collect();
        println!("{:<20} caught at seed {seed:<5} {failure}", format!("{flaw:?}"));
    }
}

#[test]
fn a_seed_replays_the_same() {
    let fingerprints = || {
        (0..20)
            .map(|seed| {
                simulate(if seed < 17 { Kind::OneShard } else { Kind::Cluster }, seed, None, false).1.fingerprint
            })
            .collect::<Vec<_>>()
    };
    let first = fingerprints();
    assert_eq!(first, fingerprints());
    assert_ne!(first[0], first[1]);
}
