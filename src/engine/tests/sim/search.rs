//! The simulation's tests: searches over seeds for a failure, with and without a planted flaw.

use super::{check::CheckResult, cluster, simulator::Trace, storm};
use crate::base::{Flaw, setting};
use parking_lot::Mutex;
use std::{
    collections::BTreeMap,
    ops::Range,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

/// How many seeds run where SEEDS is not set.
const QUICK_SEEDS: u64 = 100;
/// A flaw that hides for more seeds than this counts as missed.
const SEARCH: u64 = 20_000;

/// Which job a seed runs.
#[derive(Clone, Copy)]
enum Kind {
    OneShard,
    Cluster,
}

/// Runs one seed. The trace is printed as it happens if SEED names that seed.
fn simulate(kind: Kind, seed: u64, flaw: Option<Flaw>) -> (CheckResult, Trace) {
    let is_verbose = setting("SEED") == Some(seed);
    Flaw::plant(flaw);
    // The engine draws its attempt ids from this generator.
    fastrand::seed(seed);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    match kind {
        Kind::OneShard => runtime.block_on(storm::run(seed, is_verbose)),
        Kind::Cluster => runtime.block_on(cluster::run(seed, is_verbose)),
    }
}

/// What a search has found.
#[derive(Default)]
struct Findings {
    /// What went wrong, by seed.
    failures: BTreeMap<u64, String>,
    /// How often each kind of event happened, over all seeds.
    counts: BTreeMap<&'static str, u64>,
}

/// Runs seeds in order, on every core, until one fails.
fn search(kind: Kind, seeds: Range<u64>, flaw: Option<Flaw>) -> Findings {
    let next = AtomicU64::new(seeds.start);
    let findings = Mutex::new(Findings::default());
    let work = || {
        while findings.lock().failures.is_empty() {
            let seed = next.fetch_add(1, Relaxed);
            if !seeds.contains(&seed) {
                break;
            }
            if flaw == Some(Flaw::NoWaitForSwitch) && !cluster::has_recompute(seed) {
                continue;
            }
            let (result, trace) = simulate(kind, seed, flaw);
            let mut findings = findings.lock();
            if let Err(failure) = result {
                findings.failures.insert(seed, failure);
            }
            for (what, count) in trace.counts {
                *findings.counts.entry(what).or_default() += count;
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            std::thread::Builder::new().stack_size(16 << 20).spawn_scoped(scope, work).unwrap();
        }
    });
    findings.into_inner()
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
    assert_seeds_pass(Kind::OneShard, QUICK_SEEDS, &wanted);
}

#[test]
fn no_seed_loses_or_repeats_anything_across_shards() {
    let wanted = [
        "rows that crossed the exchange",
        "moves of a shard",
        "crashes",
        "topologies that were refused",
        "reshards",
        "reshards cut short",
        "reshards given up",
        "views checked",
        "rows judged in a pause",
        "recomputes",
        "recomputes cut short",
        "shards taken in a switch",
    ];
    assert_seeds_pass(Kind::Cluster, QUICK_SEEDS / 4, &wanted);
}

/// Each of the events that are `wanted` must happen in some seed, or the seeds would pass for too little.
fn assert_seeds_pass(kind: Kind, quick_seeds: u64, wanted: &[&str]) {
    if let Some(seed) = setting("SEED") {
        let named = |name: String| {
            Flaw::OF_THE_PROTOCOL.into_iter().find(|flaw| format!("{flaw:?}") == name).expect("no such FLAW")
        };
        let (result, _) = simulate(kind, seed, std::env::var("FLAW").ok().map(named));
        result.unwrap();
        return;
    }
    let seeds = setting("SEEDS").unwrap_or(quick_seeds);
    let first_seed = setting("FIRST_SEED").unwrap_or(0);
    let end = first_seed + seeds;
    let Findings { failures, mut counts } = search(kind, first_seed..end, None);
    if let Some((seed, failure)) = failures.first_key_value() {
        panic!("seed {seed}: {failure}\nTo see it happen: make sim SEED={seed}");
    }
    println!("{seeds} seeds passed. In them:");
    for (what, count) in &counts {
        println!("{count:>12} {what}");
    }
    if seeds < quick_seeds {
        return;
    }
    // Any change of the engine deals the seeds anew, so a rare event may need a few more.
    let mut next_seed = end;
    while let Some(what) = wanted.iter().find(|what| counts.get(*what) <= Some(&0)) {
        assert!(next_seed < end + 8 * quick_seeds, "there were no {what}");
        let more = search(kind, next_seed..next_seed + 4, None);
        assert_eq!(more.failures, BTreeMap::new());
        counts.extend(more.counts.into_iter().filter(|&(_, count)| count > 0));
        next_seed += 4;
    }
}

/// Where a rare flaw was last caught, which saves minutes. If a change deals the seeds anew, the search goes on from there.
fn first_seed_for(flaw: Flaw) -> u64 {
    match flaw {
        Flaw::NoAgeLimit => 27,
        Flaw::NoHoleCheck => 31,
        Flaw::HalfMessageLost | Flaw::MessageTakenTwice => 120,
        Flaw::NoWaitForSwitch => 123,
        _ => 0,
    }
}

#[test]
fn every_planted_flaw_is_caught() {
    for flaw in Flaw::OF_THE_PROTOCOL {
        let kind = if Flaw::OF_THE_EXCHANGE.contains(&flaw) { Kind::Cluster } else { Kind::OneShard };
        let first = first_seed_for(flaw);
        let Some((seed, failure)) = search(kind, first..first + SEARCH, Some(flaw)).failures.pop_first() else {
            panic!("{flaw:?} was not caught");
        };
        let (without_flaw, _) = simulate(kind, seed, None);
        assert_eq!(without_flaw, Ok(()), "seed {seed} fails with no flaw too");
        let failure: String = failure.chars().take(90).collect();
        println!("{:<20} caught at seed {seed:<5} {failure}", format!("{flaw:?}"));
    }
}

#[test]
fn a_seed_replays_the_same() {
    let fingerprint = |seed| {
        let kind = if seed < 17 { Kind::OneShard } else { Kind::Cluster };
        let (_, trace) = simulate(kind, seed, None);
        trace.fingerprint
    };
    let first: Vec<u64> = (0..20).map(fingerprint).collect();
    let second: Vec<u64> = (0..20).map(fingerprint).collect();
    assert_eq!(first, second);
    assert_ne!(first[0], first[1]);
}
