//! Moves money through the release binary and three real brokers, while faults strike both. `make chaos` runs it.
//!
//! It calls none of Tine's code: it starts the binary, asks it over HTTP, and reads its output as any consumer would.
//! FAULTS sets the faults in each mode, SEED their order, and FAULT=name and MODE=name keep to one kind.

mod audit;
#[path = "../integration-tests/support/background.rs"]
mod background;
mod bank;
mod daemon;
mod faults;
mod job;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../integration-tests/support/kafka.rs"]
mod kafka;
mod ports;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../integration-tests/support/relay.rs"]
mod relay;
#[path = "../integration-tests/support/setting.rs"]
mod setting;
mod timed;
mod views;

use faults::Fault;
use job::Job;

use setting::setting;
use std::{collections::BTreeMap, time::Instant};

/// Each mode has a job of its own, and all run at once.
const MODES: [&str; 3] = ["opaque", "transactional", "shards"];

/// Whether the environment variable is `name`, or is not set.
fn is_chosen(variable: &str, name: &str) -> bool {
    match std::env::var(variable) {
        Ok(chosen) => chosen == name,
        Err(_) => true,
    }
}

fn main() {
    let faults = setting("FAULTS").unwrap_or(200);
    let seed = setting("SEED").unwrap_or(1);
    let relay = ports::start_relay();
    let mut runs = Vec::new();
    for (index, mode) in (0_u16..).zip(MODES) {
        if is_chosen("MODE", mode) {
            let relay = relay.clone();
            let seed = 3 * seed + u64::from(index);
            runs.push(std::thread::spawn(move || run(Job::new(mode, index, relay), faults, seed)));
        }
    }
    let reports: Vec<_> = runs.into_iter().map(|run| run.join()).collect();
    for report in reports.iter().flatten() {
        println!("\n{report}");
    }
    assert!(reports.iter().all(Result::is_ok), "chaos found a fault");
}

/// Strikes a job with so many faults, checks all that it has done, and gives a report.
fn run(mut job: Job, faults: u64, seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut tally = BTreeMap::<Fault, u64>::new();
    let customers = bank::start_customers(&job.name, seed);
    let auditor = audit::Auditor::start(&job);
    job.wait_for_progress();
    let deck = Fault::deck(random.fork()).filter(|fault| is_chosen("FAULT", &format!("{fault:?}")));
    for (number, fault) in (1..=faults).zip(deck) {
        let began = Instant::now();
        fault.strike(&mut job, &mut random);
        let txid = job.wait_for_progress();
        auditor.assert_balanced();
        *tally.entry(fault).or_default() += 1;
        let name = format!("{fault:?}");
        let seconds = began.elapsed().as_secs_f64();
        println!("{:<13} {number:>4} {name:<16} going again after {seconds:>4.1} s, at batch {txid}", job.mode);
    }
    let audited = job.audit();
    let books = customers.finish();
    let txid = job.wait_for_legs(2 * books.transfers);
    let queries = auditor.finish();
    audit::check_state(&job, &books);
    job.end();
    audit::check_output(&job, &books);
    views::check(&job.name, &books);
    let timed = timed::check(&job.name, &books);
    let undos = job.logged("Undid batch");
    let forwards = job.logged("Rolling the store");
    let rebuilds = job.logged("Rebuilding the store");
    if tally.len() == faults::KINDS {
        assert!(undos > 0 && forwards > 0 && rebuilds > 0, "the faults never reached a path of recovery");
    }
    format!(
        "{}: survived {faults} faults {tally:?}\n  {} transfers and {} bad records in {txid} batches, none lost or repeated\n  \
         {timed} rows of windows, joins and lookups by event time, all as in the model\n  \
         {audited} states audited; {queries} answers to queries; {undos} undos, {forwards} roll forwards, {rebuilds} rebuilds",
        job.mode, books.transfers, books.bad_records
    )
}
