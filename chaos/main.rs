//! Moves money through the release binary and three real brokers, while faults strike both. `make chaos` runs it.
//!
//! It calls none of Tine's code: it starts the binary, asks it over HTTP, and reads its output as any consumer would.
//! FAULTS sets the faults in each mode, SEED their order, and FAULT=name and MODE=name keep to one kind.

mod audit;
mod bank;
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

use faults::Fault;
use job::Job;

use setting::setting;
use std::{collections::BTreeMap, time::Instant};

fn main() {
    let faults = setting("FAULTS").unwrap_or(200);
    let seed = setting("SEED").unwrap_or(1);
    let relay = ports::start_relay();
    let is_chosen = |(mode, _): &(&str, u16)| std::env::var("MODE").map_or(true, |chosen| chosen == *mode);
    let runs =
        [("opaque", 0), ("transactional", 1), ("shards", 2)].into_iter().filter(is_chosen).map(|(mode, index)| {
            let relay = relay.clone();
            std::thread::spawn(move || run(Job::new(mode, index, relay), faults, 3 * seed + u64::from(index)))
        });
    let reports: Vec<_> = runs.collect::<Vec<_>>().into_iter().map(|run| run.join()).collect();
    for report in reports.iter().flatten() {
        println!("\n{report}");
    }
    assert!(reports.iter().all(Result::is_ok), "chaos found a fault");
}

fn run(mut job: Job, faults: u64, seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut tally = BTreeMap::<Fault, u64>::new();
    let customers = bank::Customers::start(&job.name, seed);
    let auditor = audit::Auditor::start(job.addresses(), job.shards == 1);
    let is_chosen = |fault: &Fault| std::env::var("FAULT").map_or(true, |name| name == format!("{fault:?}"));
    job.wait_for_progress();
    for (number, fault) in (1..=faults).zip(Fault::deck(random.fork()).filter(is_chosen)) {
        let began = Instant::now();
        fault.strike(&mut job, &mut random);
        let txid = job.wait_for_progress();
        auditor.assert_balanced();
        *tally.entry(fault).or_default() += 1;
        let name = format!("{fault:?}");
        let seconds = began.elapsed().as_secs_f64();
        println!("{:<13} {number:>4} {name:<16} going again after {seconds:>4.1} s, at batch {txid}", job.mode);
    }
    let books = customers.finish();
    let txid = job.wait_for_legs(2 * books.transfers);
    let queries = auditor.finish();
    audit::check_state(&job, &books);
    job.end();
    audit::check_output(&job, &books);
    let timed = timed::check(&job.name, &books);
    let [undos, forwards, rebuilds] =
        ["Undid batch", "Rolling the store", "Rebuilding the store"].map(|what| job.logged(what));
    assert!(tally.len() < 11 || undos.min(forwards).min(rebuilds) > 0, "the faults never reached a path of recovery");
    format!(
        "{}: survived {faults} faults {tally:?}\n  {} transfers and {} bad records in {txid} batches, none lost or repeated\n  \
         {timed} rows of windows, joins and lookups by event time, all as in the model\n  \
         {queries} answers to queries; {undos} undos, {forwards} roll forwards, {rebuilds} rebuilds",
        job.mode, books.transfers, books.bad_records
    )
}
