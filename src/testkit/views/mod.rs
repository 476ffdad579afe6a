//! Random views over random changes, judged by a real Postgres after every round of those.
//!
//! A seed makes one query, and chooses how its job runs: its partitions, its batches, its crashes, and whether the view is
//! there from the start or fills itself later.

mod history;
mod judge;
mod queries;
mod rows;
mod scalars;

use crate::base::{Flaw, PostgresServer, SeedGroups, panicked, seeds_to_run, setting};
use fastrand::Rng;
use history::History;
use judge::judge;
use parking_lot::Mutex;
use std::{
    collections::BTreeMap,
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
};

/// How many seeds run where SEEDS is not set.
const QUICK_SEEDS: u64 = 600;
/// So many seeds in a row share their input.
const SEEDS_A_HISTORY: u64 = 10;

#[derive(Default)]
struct Findings {
    /// What went wrong, by seed.
    failures: BTreeMap<u64, String>,
    /// How many views have had a row after some round.
    with_rows: u64,
}

/// Runs seeds on every core, until so many have failed.
fn search(server: &PostgresServer, seeds: Range<u64>, flaw: Option<Flaw>, most_failures: usize) -> Findings {
    let groups = SeedGroups::new(seeds, SEEDS_A_HISTORY);
    let findings = Mutex::new(Findings::default());
    let work = || {
        Flaw::plant(flaw);
        let session = server.session();
        History::create_tables(&session);
        while findings.lock().failures.len() < most_failures {
            let Some((input_seed, seeds)) = groups.take() else { break };
            let history = History::new(&mut Rng::with_seed(input_seed));
            history.load(&session);
            for seed in seeds {
                let mut random = Rng::with_seed(seed);
                let views = queries::views(&mut random);
                let outcome = catch_unwind(AssertUnwindSafe(|| judge(&views, &history, &session, &mut random)));
                let mut findings = findings.lock();
                match outcome.unwrap_or_else(|panic| Err(panicked(&*panic).to_string())) {
                    Ok(has_had_rows) => findings.with_rows += u64::from(has_had_rows),
                    Err(failure) => {
                        findings.failures.insert(seed, format!("{}\n    {failure}", views.for_postgres()));
                    }
                }
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            std::thread::Builder::new().stack_size(64 << 20).spawn_scoped(scope, work).unwrap();
        }
    });
    findings.into_inner()
}

#[test]
fn views_agree_with_postgres() {
    let seeds = seeds_to_run(QUICK_SEEDS);
    let count = seeds.end - seeds.start;
    let most_failures = setting("FAILURES").unwrap_or(10) as usize;
    let Findings { failures, with_rows } = search(&PostgresServer::start(26460), seeds, None, most_failures);
    for (seed, failure) in &failures {
        println!("seed {seed}: {failure}");
    }
    assert!(failures.is_empty(), "To see one alone: make sql OF=views SEED=n");
    println!("{count} views agree with Postgres, and {with_rows} of them give rows");
    assert!(count < QUICK_SEEDS || 100 * with_rows >= 80 * count, "too few views give rows for the test to say much");
}

#[test]
fn a_flaw_in_each_operator_is_caught() {
    let server = PostgresServer::start(26480);
    for flaw in Flaw::OF_VIEWS {
        let Some((seed, failure)) = search(&server, 0..5 * QUICK_SEEDS, Some(flaw), 1).failures.pop_first() else {
            panic!("{flaw:?} was not caught");
        };
        assert!(search(&server, seed..seed + 1, None, 1).failures.is_empty(), "seed {seed} fails with no flaw too");
        println!("{flaw:?} is caught at seed {seed}: {failure}");
    }
}
