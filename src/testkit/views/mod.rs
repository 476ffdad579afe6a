//! Random views over random changes, judged by a real Postgres after every round of those.
//!
//! A seed makes one query, and chooses how its job runs: its partitions, its batches, its crashes, and whether the view is
//! there from the start or fills itself later. Views that close have queries and input of their own.

mod asked;
mod dialects;
mod history;
mod judge;
mod over;
mod queries;
mod rows;
mod scalars;
mod timed_judge;
mod timed_queries;

use crate::base::{Flaw, PostgresServer, PostgresSession, SeedGroups, panicked, seeds_to_run, setting};
use fastrand::Rng;
use history::History;
use judge::judge;
use parking_lot::Mutex;
use std::{
    collections::BTreeMap,
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
};
use timed_judge::{Events, judge_timed};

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

/// The input that some seeds share, which also stands for the kind of their queries.
trait Input {
    /// So many of a hundred queries must give rows, for the test to say much.
    const PERCENT_WITH_ROWS: u64 = 80;

    /// Makes a session ready for any number of inputs.
    fn prepare(_session: &PostgresSession) {}

    /// Makes one, and gives it to Postgres.
    fn load(random: &mut Rng, session: &PostgresSession) -> Self;

    /// Makes a query, whose text goes to `sql`. Gives whether its view has ever had a row, or else what is wrong.
    fn judge(&self, sql: &mut String, session: &PostgresSession, random: &mut Rng) -> Result<bool, String>;
}

impl Input for History {
    fn prepare(session: &PostgresSession) {
        Self::create_tables(session);
    }

    fn load(random: &mut Rng, session: &PostgresSession) -> Self {
        let history = Self::new(random);
        history.load(session);
        history
    }

    fn judge(&self, sql: &mut String, session: &PostgresSession, random: &mut Rng) -> Result<bool, String> {
        let views = queries::views(random);
        *sql = format!("{:?}", views.for_tine());
        judge(&views, self, session, random)
    }
}

/// A history whose states are asked for parts of their keys.
struct Ranges(History);

impl Input for Ranges {
    const PERCENT_WITH_ROWS: u64 = 40;

    fn prepare(session: &PostgresSession) {
        History::create_tables(session);
    }

    fn load(random: &mut Rng, session: &PostgresSession) -> Self {
        Self(Input::load(random, session))
    }

    fn judge(&self, sql: &mut String, session: &PostgresSession, random: &mut Rng) -> Result<bool, String> {
        asked::ask_by_key(sql, &self.0, session, random)
    }
}

impl Input for Events {
    fn load(random: &mut Rng, session: &PostgresSession) -> Self {
        let events = Self::new(random);
        events.load(session);
        events
    }

    fn judge(&self, sql: &mut String, session: &PostgresSession, random: &mut Rng) -> Result<bool, String> {
        let query = timed_queries::timed_query(random);
        *sql = dialects::for_tine(&query.sql);
        judge_timed(&query, self, session, random)
    }
}

/// Runs seeds on every core, until so many have failed.
fn search<I: Input>(server: &PostgresServer, seeds: Range<u64>, flaw: Option<Flaw>, most_failures: usize) -> Findings {
    let groups = SeedGroups::new(seeds, SEEDS_A_HISTORY);
    let findings = Mutex::new(Findings::default());
    let work = || {
        Flaw::plant(flaw);
        let session = server.session();
        session.run("SET timezone = 'UTC'");
        I::prepare(&session);
        while findings.lock().failures.len() < most_failures {
            let Some((input_seed, seeds)) = groups.take() else { break };
            let input = I::load(&mut Rng::with_seed(input_seed), &session);
            for seed in seeds {
                let mut sql = String::new();
                let outcome =
                    catch_unwind(AssertUnwindSafe(|| input.judge(&mut sql, &session, &mut Rng::with_seed(seed))));
                let mut findings = findings.lock();
                match outcome.unwrap_or_else(|panic| Err(panicked(&*panic).to_string())) {
                    Ok(has_had_rows) => findings.with_rows += u64::from(has_had_rows),
                    Err(failure) => {
                        findings.failures.insert(seed, format!("{sql}\n    {failure}"));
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

/// `name` is what picks the test in `make sql`.
fn check_agreement<I: Input>(name: &str, port: u16) {
    let seeds = seeds_to_run(QUICK_SEEDS);
    let count = seeds.end - seeds.start;
    let most_failures = setting("FAILURES").unwrap_or(10) as usize;
    let Findings { failures, with_rows } = search::<I>(&PostgresServer::start(port), seeds, None, most_failures);
    for (seed, failure) in &failures {
        println!("seed {seed}: {failure}");
    }
    assert!(failures.is_empty(), "To see one alone: make sql OF={name} SEED=n");
    println!("{count} {name} agree with Postgres, and {with_rows} of them give rows");
    assert!(count < QUICK_SEEDS || 100 * with_rows >= I::PERCENT_WITH_ROWS * count, "too few give rows");
}

fn check_caught<I: Input>(flaws: &[Flaw], port: u16) {
    let server = PostgresServer::start(port);
    for &flaw in flaws {
        let Some((seed, failure)) = search::<I>(&server, 0..5 * QUICK_SEEDS, Some(flaw), 1).failures.pop_first() else {
            panic!("{flaw:?} was not caught");
        };
        let alone = search::<I>(&server, seed..seed + 1, None, 1);
        assert!(alone.failures.is_empty(), "seed {seed} fails with no flaw too");
        println!("{flaw:?} is caught at seed {seed}: {failure}");
    }
}

#[test]
fn views_agree_with_postgres() {
    check_agreement::<History>("views", 26460);
}

#[test]
fn closings_agree_with_postgres() {
    check_agreement::<Events>("closings", 26470);
}

#[test]
fn ranges_agree_with_postgres() {
    check_agreement::<Ranges>("ranges", 26465);
}

#[test]
fn a_flaw_in_each_operator_is_caught() {
    check_caught::<History>(&Flaw::OF_VIEWS, 26480);
}

#[test]
fn a_flaw_in_each_way_to_close_is_caught() {
    check_caught::<Events>(&Flaw::OF_CLOSING, 26490);
}
