//! Random expressions, judged by a real Postgres.
//!
//! A seed makes one expression, which both run over the same eight rows. Each row must give the same value, or fail in
//! both, or fall under a difference that the docs list. Values must be equal to the last digit.

mod differences;
mod grammar;
mod judge;
mod released;
mod server;
mod values;

use crate::{
    base::{Flaw, SeedGroups, panicked, seeds_to_run, setting},
    expr::FieldTypes,
};
use fastrand::Rng;
use grammar::sample;
use judge::{Input, Verdict, judge};
use parking_lot::Mutex;
use server::Server;
use std::{
    collections::BTreeMap,
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
};

/// How many seeds run where SEEDS is not set.
const QUICK_SEEDS: u64 = 3000;
/// So many seeds in a row share their input.
const SEEDS_AN_INPUT: u64 = 50;

#[derive(Default)]
struct Findings {
    /// What went wrong, by seed.
    failures: BTreeMap<u64, String>,
    /// How many rows got each verdict.
    verdicts: BTreeMap<Verdict, u64>,
}

/// Runs seeds on every core, until so many have failed.
fn search(server: &Server, seeds: Range<u64>, flaw: Option<Flaw>, most_failures: usize) -> Findings {
    let groups = SeedGroups::new(seeds, SEEDS_AN_INPUT);
    let findings = Mutex::new(Findings::default());
    let work = || {
        Flaw::plant(flaw);
        let session = server.session();
        while findings.lock().failures.len() < most_failures {
            let Some((input_seed, seeds)) = groups.take() else { break };
            let input = Input::new(&mut Rng::with_seed(input_seed), &session);
            for seed in seeds {
                let (kind, sample) = sample(&mut Rng::with_seed(seed));
                let types = if seed % 2 == 0 { FieldTypes::Free } else { FieldTypes::Pinned };
                let outcome = catch_unwind(AssertUnwindSafe(|| judge(kind, &sample, types, &input, &session)));
                let outcome = outcome.unwrap_or_else(|panic| Err(panicked(&*panic).to_string()));
                let mut findings = findings.lock();
                match outcome {
                    Ok(verdicts) => {
                        for verdict in verdicts {
                            *findings.verdicts.entry(verdict).or_default() += 1;
                        }
                    }
                    Err(failure) => {
                        findings.failures.insert(seed, format!("{}\n    {failure}", sample.tine));
                    }
                }
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    findings.into_inner()
}

#[test]
fn expressions_agree_with_postgres() {
    let seeds = seeds_to_run(QUICK_SEEDS);
    let most_failures = setting("FAILURES").unwrap_or(10) as usize;
    let Findings { failures, verdicts } = search(&Server::start(26400), seeds.clone(), None, most_failures);
    for (seed, failure) in &failures {
        println!("seed {seed}: {failure}");
    }
    let rows: u64 = verdicts.values().sum();
    let percent = |verdict| 100.0 * verdicts.get(&verdict).copied().unwrap_or(0) as f64 / rows as f64;
    println!("{} expressions, over {rows} rows:", seeds.end - seeds.start);
    for &verdict in verdicts.keys() {
        println!("{:>7.3}% {verdict:?}", percent(verdict));
    }
    assert!(failures.is_empty(), "To see one alone: make sql OF=expressions SEED=n");
    if seeds.end - seeds.start >= QUICK_SEEDS {
        assert!(percent(Verdict::SameValue) >= 80.0, "too few rows give a value for the test to say much");
        assert!(percent(Verdict::Difference) + percent(Verdict::Limit) < 2.0, "too many rows differ");
    }
}

#[test]
fn each_wrong_answer_of_the_past_is_caught() {
    let server = Server::start(26420);
    for flaw in Flaw::OF_EXPRESSIONS {
        let Some((seed, failure)) = search(&server, 0..QUICK_SEEDS, Some(flaw), 1).failures.pop_first() else {
            panic!("{flaw:?} was not caught");
        };
        assert!(search(&server, seed..seed + 1, None, 1).failures.is_empty(), "seed {seed} fails with no flaw too");
        println!("{flaw:?} is caught at seed {seed}: {failure}");
    }
}
