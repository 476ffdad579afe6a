//! From produce to committed output at a fixed rate, and then the CPU that an idle job takes.

use crate::{
    kafka,
    options::runs,
    results::{Percentiles, Spread},
    source::Source,
    system::{BARE, Run, System},
    workload::{self, Backlog, Workload},
};
use parking_lot::Mutex;
use serde_json::{Map, Value as Json, json};
use std::time::{Duration, Instant};

const RATE: f64 = 20_000.0;
const INTERVAL: Duration = Duration::from_millis(100);
const SETTLING: Duration = Duration::from_secs(4);
const MEASURED: Duration = Duration::from_secs(5);
const IDLE: Duration = Duration::from_secs(10);
const WORKLOAD: Workload = Workload::KEYED_TOTALS;

/// Calls `send` for each record as it falls due.
pub fn at_rate(rate: f64, time: Duration, mut send: impl FnMut()) {
    let began = Instant::now();
    let mut sent = 0;
    while began.elapsed() < time {
        let due = (began.elapsed().as_secs_f64() * rate) as u64;
        for _ in sent..due {
            send();
        }
        sent = due;
        std::thread::sleep(Duration::from_millis(2));
    }
}

pub fn run() -> Json {
    let warm_up = WORKLOAD.with_records(1_000_000).backlog();
    let mut figures = Map::new();
    println!("{:<14}{:>10}{:>24}{:>22}", "", "p50, ms", "p99, ms", "idle, % of a core");
    for mut system in System::chosen().into_iter().filter(|system| system.name != BARE) {
        system.drain(&warm_up);
        let input = WORKLOAD.with_records(0).backlog();
        let run = Run::of(system.name, &input.topic, INTERVAL);
        system.start(&run, WORKLOAD);
        let stretches: Vec<_> = measure(&run, &input, system.name).into_iter().map(Percentiles::of).collect();
        let p50 = Spread::of(stretches.iter().map(|millis| millis.p50 * 1e3));
        let p99 = Spread::of(stretches.iter().map(|millis| millis.p99 * 1e3));
        std::thread::sleep(Duration::from_secs(2));
        let before = system.process().cpu_seconds();
        std::thread::sleep(IDLE);
        let idle = 100.0 * (system.process().cpu_seconds() - before) / IDLE.as_secs_f64();
        system.stop();
        println!("{:<14}{:>10.0}{:>24}{idle:>22.1}", system.name, p50.median / 1e3, p99.thousands());
        figures.insert(system.name.to_owned(), json!({"p50_micros": p50, "p99_micros": p99, "idle_percent": idle}));
    }
    json!({"records_a_second": RATE, "interval_ms": INTERVAL.as_millis() as u64, "systems": figures})
}

/// Each record's milliseconds until a committed count takes it in, for each of several stretches of one load.
fn measure(run: &Run, input: &Backlog, system: &str) -> Vec<Vec<f64>> {
    let mut follower = run.follower(WORKLOAD);
    let mut source = Source::new(WORKLOAD);
    let sender = workload::sender();
    let sent_at = Mutex::new(vec![Vec::new(); WORKLOAD.keys as usize]);
    let mut send = || {
        let mut sent_at = sent_at.lock();
        let key = source.send(&sender, &input.topic);
        sent_at[key].push(Instant::now());
    };
    // The load starts once the job has.
    send();
    follower.next(3 * kafka::TIMEOUT).unwrap();
    let from = Instant::now() + SETTLING;
    let mut stretches = vec![Vec::new(); runs() as usize];
    std::thread::scope(|scope| {
        let sending =
            scope.spawn(|| at_rate(RATE, SETTLING + MEASURED * (runs() as u32) + Duration::from_secs(2), send));
        while !sending.is_finished() {
            let Some(update) = follower.next(INTERVAL) else { continue };
            let sent_at = sent_at.lock();
            for &at in &sent_at[update.key][update.before as usize..update.after as usize] {
                if at >= from
                    && let Some(millis) = stretches.get_mut((at - from).div_duration_f64(MEASURED) as usize)
                {
                    millis.push(at.elapsed().as_secs_f64() * 1e3);
                }
            }
        }
    });
    follower.follow_to(source.answer(), system);
    stretches
}
