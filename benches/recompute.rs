//! What a recompute costs beside the job's own backlog, and for how long the job is down. The edit changes every key.

use crate::{
    options::runs,
    results::Spread,
    source::Source,
    system::Run,
    workload::{self, Backlog, Workload},
};
use nix::sys::signal::Signal;
use serde_json::{Value as Json, json};
use std::time::{Duration, Instant};

/// So many records come between the long part and the switch.
const RECORDS_MEANWHILE: usize = 20_000;

struct Figures {
    /// The CPU time of both commands, over that of the job for its backlog.
    cpu_ratio: f64,
    /// From the SIGTERM to the new job's first commit of input.
    seconds_down: f64,
}

pub fn run() -> Json {
    let few = Workload::KEYED_TOTALS.with_records(3_000_000);
    let mut all = Vec::new();
    for workload in [few, few.with_records(10 * few.records), Workload::MANY_KEYS, Workload::PAYMENTS] {
        let backlog = workload.backlog();
        let figures = Vec::from_iter((0..runs()).map(|_| measure(&backlog)));
        let cpu_ratio = Spread::of(figures.iter().map(|each| each.cpu_ratio));
        let seconds_down = Spread::of(figures.iter().map(|each| each.seconds_down));
        println!(
            "{:>9} {:>9} records, {:>8} keys: {:.2} times the job's CPU, and down for {:.1} s",
            workload.job.name().unwrap(),
            backlog.records,
            workload.keys,
            cpu_ratio.median,
            seconds_down.median
        );
        all.push(json!({"records": backlog.records, "keys": workload.keys, "cpu_ratio": cpu_ratio, "seconds_down": seconds_down}));
    }
    all.into()
}

fn measure(backlog: &Backlog) -> Figures {
    let edition = |added: u8| backlog.workload.job.topology().replace("sum(amount)", &format!("sum(amount + {added})"));
    assert_ne!(edition(1), edition(2));
    let run = Run::new(&backlog.topic, Duration::from_millis(100));
    let own_cpu = run.tine(&edition(1), "\"$@\" --until-idle").run_to_end().cpu;
    let mut daemon = run.tine(&edition(1), "\"$@\" --log-level debug");
    daemon.wait_for("Running");
    std::fs::write(run.folder.path().join("old.yaml"), edition(1)).unwrap();
    std::fs::write(run.folder.path().join("job.yaml"), edition(2)).unwrap();
    let preparing = run.command("recompute", "\"$@\" --old old.yaml").run_to_end();

    let mut source = Source::new(backlog.workload);
    let sender = workload::sender();
    let mut send = |records| {
        for _ in 0..records {
            source.send(&sender, &backlog.topic);
        }
        sender.flush();
    };
    send(RECORDS_MEANWHILE);
    daemon.wait_for("Committed batch");
    let began = Instant::now();
    daemon.end_with(Signal::SIGTERM);
    let switching = run.command("recompute", "\"$@\" --old old.yaml --yes").run_to_end();
    send(1);
    let mut daemon = run.tine(&edition(2), "\"$@\" --log-level debug");
    // The batches that delete the old cells may have no records.
    while daemon.wait_for("Committed batch").contains(": 0 records") {}
    Figures { cpu_ratio: (preparing.cpu + switching.cpu) / own_cpu, seconds_down: began.elapsed().as_secs_f64() }
}
