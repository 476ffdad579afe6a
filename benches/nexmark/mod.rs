//! Nexmark's queries 0 to 22, from Kafka to Kafka, in Tine and in Flink SQL. Postgres judges every run.
//!
//! QUERY picks queries, and EVENTS sets the length of the race. With `EVENTS=0` there is only the short check.

mod events;
mod flink_tables;
mod output;
mod query;

use crate::{
    follower::{SILENCE, committed_reader},
    options::runs,
    process::Process,
    results::Spread,
    setting::setting,
    source::Answer,
    system::{Run, System, TINE, start_jvm},
};
use events::{Events, write_side_input};
use flink_tables::flink_tables;
use output::Output;
use query::{Dialect, Query};
use rdkafka::{Message, consumer::BaseConsumer};
use serde_json::{Map, Value as Json, json};
use std::{fs, time::Duration};

const FLINK: &str = "flink";
/// Each query first runs over so many events. That warms the JVM up, and a second such run shows what starting a job costs.
const CHECK_EVENTS: usize = 100_000;
const RACE_EVENTS: u64 = 3_000_000;
const INTERVAL: Duration = Duration::from_secs(1);

/// What one run cost.
#[derive(Clone, Copy)]
struct Cost {
    cpu: f64,
    peak_mib: f64,
}

pub fn run() -> Json {
    let is_chosen = |name| System::chosen().iter().any(|system| system.name == name);
    let has_tine = is_chosen(TINE);
    let mut flink = is_chosen(FLINK).then(|| start_jvm("flink-sql", "Nexmark"));
    let check = Events::new(CHECK_EVENTS);
    let race_events = setting("EVENTS").unwrap_or(RACE_EVENTS) as usize;
    let race = (race_events > 0).then(|| Events::new(race_events));
    let mut figures = Map::new();
    for query in Query::chosen() {
        println!("{}", query.name);
        let short = Trial::new(&query, &check);
        let long = race.as_ref().map(|race| Trial::new(&query, race));
        let mut figure = json!({});
        if has_tine {
            figure[TINE] = measure(TINE, &short, long.as_ref(), |trial| Ok(trial.run_tine()));
        }
        if let Some(jvm) = &mut flink {
            figure[FLINK] = measure(FLINK, &short, long.as_ref(), |trial| trial.run_flink(jvm));
        }
        figures.insert(query.name.to_owned(), figure);
    }
    let mean = compare(&figures, "events_a_cpu_second");
    let mean_after_start = compare(&figures, "events_a_cpu_second_after_start");
    json!({"events": race_events, "runs": runs(), "mean": mean, "mean_after_start": mean_after_start, "queries": figures})
}

/// The geometric mean of Tine's rate over Flink's, in the queries that both have run.
fn compare(figures: &Map<String, Json>, rate: &str) -> Option<f64> {
    let ratio = |figure: &Json| Some(figure[TINE][rate]["median"].as_f64()? / figure[FLINK][rate]["median"].as_f64()?);
    let ratios: Vec<f64> = figures.values().filter_map(ratio).collect();
    let least = ratios.iter().copied().reduce(f64::min)?;
    let mean = (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
    println!("{rate}: tine has {mean:.2} times flink's by the geometric mean, and at least {least:.2} times");
    Some(mean)
}

/// Gives one system's figures for a query. `run` fails with the system's reason if that refuses the query.
fn measure(
    system: &str,
    short: &Trial,
    long: Option<&Trial>,
    mut run: impl FnMut(&Trial) -> Result<Cost, String>,
) -> Json {
    if let Err(reason) = run(short) {
        println!("  {system:<6} refuses it: {reason}");
        return json!({"refused": reason});
    }
    let Some(long) = long else {
        println!("  {system:<6} gives Postgres's answer");
        return json!({});
    };
    let start = run(short).unwrap();
    let costs: Vec<Cost> = (0..runs()).map(|_| run(long).unwrap()).collect();
    let events = long.events.count as f64;
    let rate = Spread::of(costs.iter().map(|cost| events / cost.cpu));
    let after_start =
        Spread::of(costs.iter().map(|cost| (events - short.events.count as f64) / (cost.cpu - start.cpu)));
    let peak = Spread::of(costs.iter().map(|cost| cost.peak_mib));
    println!(
        "  {system:<6}{:>24} k events a CPU-second, and{:>24} after the start.{:>6.0} MiB",
        rate.thousands(),
        after_start.thousands(),
        peak.median
    );
    json!({"events_a_cpu_second": rate, "events_a_cpu_second_after_start": after_start, "peak_mib": peak})
}

/// A query over some events, with its right answer.
struct Trial<'a> {
    query: &'a Query,
    events: &'a Events,
    answer: Answer,
}

impl<'a> Trial<'a> {
    fn new(query: &'a Query, events: &'a Events) -> Self {
        Self { query, events, answer: events.answer(query) }
    }

    fn new_run(&self) -> Run {
        let run = Run::new(&self.events.input, INTERVAL);
        write_side_input(run.folder.path());
        run
    }

    fn run_tine(&self) -> Cost {
        let run = self.new_run();
        let tine = run.tine(&self.query.topology, "\"$@\"");
        let mut reading = self.read_answer(&run, TINE);
        let cost = Cost { cpu: tine.cpu_seconds(), peak_mib: tine.peak_mib() };
        drop(tine);
        reading.expect_no_more();
        cost
    }

    fn run_flink(&self, jvm: &mut Process) -> Result<Cost, String> {
        let run = self.new_run();
        let tables = flink_tables(self.query);
        let sql = self.query.sql(Dialect::FLINK);
        for (file, text) in [("tables.sql", &tables[..]), ("query.sql", &sql), ("key", self.query.key())] {
            fs::write(run.folder.path().join(file), text).unwrap();
        }
        jvm.forget_peak();
        let before = jvm.cpu_seconds();
        jvm.tell(&run.request(self.query.name, true));
        let verdict = jvm.wait_for("planned: ");
        if verdict != "ok" {
            assert!(self.query.is_beyond_flink(), "{verdict}");
            jvm.stop_job();
            return Err(verdict);
        }
        let mut reading = self.read_answer(&run, FLINK);
        let cost = Cost { cpu: jvm.cpu_seconds() - before, peak_mib: jvm.peak_mib() };
        jvm.stop_job();
        reading.expect_no_more();
        Ok(cost)
    }

    /// Returns as soon as the committed output is the right answer.
    fn read_answer(&self, run: &Run, system: &str) -> Reading {
        let mut reading = Reading { consumer: committed_reader(&run.output()), output: Output::of(self.query) };
        while reading.output.answer != self.answer {
            if !reading.next(SILENCE) {
                assert_eq!(reading.output.answer, self.answer, "{system} stopped short of the answer");
            }
        }
        reading
    }
}

/// A run's output topic, and what has been read of it.
struct Reading {
    consumer: BaseConsumer,
    output: Output,
}

impl Reading {
    /// Takes one record, and gives whether one came in time.
    fn next(&mut self, timeout: Duration) -> bool {
        let Some(message) = self.consumer.poll(timeout) else { return false };
        let message = message.unwrap();
        self.output.apply(message.key(), message.payload());
        true
    }

    /// Reads what a job that has ended committed after its answer, and checks that the answer stands.
    fn expect_no_more(&mut self) {
        let answer = self.output.answer;
        while self.next(Duration::from_millis(200)) {}
        assert_eq!(self.output.answer, answer, "the output went on after the right answer");
    }
}
