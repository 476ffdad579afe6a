//! The latency of word count's query, while the job takes in half its top rate.

use crate::{
    latency::at_rate,
    results::Percentiles,
    source::Source,
    system::{Run, System, TINE},
    workload::{self, PARTITIONS, Workload},
};
use serde_json::{Value as Json, json};
use std::time::{Duration, Instant};

const LOAD: Duration = Duration::from_secs(10);

pub fn run() -> Json {
    let workload = Workload::WORD_COUNT.with_records(1_000_000);
    let backlog = workload.backlog();
    let rate = backlog.records as f64 / System::new(TINE).drain(&backlog).wall / 2.0;
    let mut source = Source::new(workload);
    let sentences: Vec<_> = (0..100_000).map(|_| source.next().payload.to_vec()).collect();

    let input = workload.with_records(0).backlog();
    let run = Run::new(&input.topic, Duration::from_millis(100));
    let mut daemon = run.tine(&workload.job.topology(), "\"$@\"");
    let address = daemon.wait_for("Listening on ");
    daemon.wait_for("Running");
    let began = Instant::now();
    let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
    let get = |path: &str| agent.get(format!("{address}{path}")).call().unwrap().body_mut().read_to_string().unwrap();
    let mut millis = Vec::new();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let sender = workload::sender();
            let mut records = (0..PARTITIONS).cycle().zip(sentences.iter().cycle());
            at_rate(rate, LOAD, || {
                let (partition, sentence) = records.next().unwrap();
                sender.send(&input.topic, partition, sentence);
            });
        });
        while began.elapsed() < LOAD {
            let asked = Instant::now();
            assert!(get(&format!("/drpc/count/w{}", millis.len())).starts_with("[["));
            millis.push(asked.elapsed().as_secs_f64() * 1e3);
            std::thread::sleep(Duration::from_millis(4));
        }
    });
    let status: Json = serde_json::from_str(&get("/v1/status")).unwrap();
    let taken = status["spouts"]["input"]["records"].as_f64().unwrap() / began.elapsed().as_secs_f64();
    let queries = millis.len();
    let Percentiles { p50, p99 } = Percentiles::of(millis);
    println!("  DRPC: p50 {p50:.2} ms and p99 {p99:.2} ms over {queries} queries");
    println!("  The producer aimed at {:.0} k records a second, and {:.0} k were committed", rate / 1e3, taken / 1e3);
    json!({"p50_ms": p50, "p99_ms": p99, "aimed_records_a_second": rate, "committed_records_a_second": taken})
}
