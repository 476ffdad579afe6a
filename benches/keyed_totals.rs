//! Keyed totals from a backlog in real Kafka: Tine with its default settings, against a bare reader of the same topic.
//!
//! `make bench` runs it. RECORDS, KEYS, RUNS and COMPRESSION change the load, and LONGER=1 leaves out the long backlog.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../integration-tests/support/kafka.rs"]
mod kafka;

use nix::sys::{
    resource::{UsageWho, getrusage},
    time::TimeValLike,
};
use std::{collections::BTreeMap, process::Command, time::Instant};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const TINE: &str = env!("CARGO_BIN_EXE_tine");
const PARTITIONS: i32 = 6;
const TOPOLOGY: &str = "
name: ${JOB}
spouts:
  payments:
    kafka: {topics: [${INPUT}]}
    fields:
      merchant: string
      amount: decimal(18,2)
      ts: timestamp
streams:
  totals:
    from: payments
    steps:
      - filter: amount > 0
      - group_by: [merchant]
      - persistent_aggregate:
          state: totals
          fields: {count: count(*), total: sum(amount)}
    to:
      kafka: {topic: ${JOB}-totals, key: [merchant]}
";

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["read", topic] => {
            let mut settings = tine::Settings::default();
            settings.brokers = kafka::brokers();
            println!("{}", tine::bench::read_topic(&settings, topic).unwrap());
        }
        // The system reports the peak memory of all children together, so each run gets a parent of its own.
        ["measure", program, ref arguments @ ..] => {
            assert!(Command::new(program).args(arguments).status().unwrap().success());
            let usage = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap();
            println!("{} {}", (usage.user_time() + usage.system_time()).num_microseconds(), usage.max_rss());
        }
        _ => compare(),
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap_or_else(|_| panic!("{name} must be a number")))
}

fn compare() {
    let (records, keys, runs) = (setting("RECORDS", 10_000_000), setting("KEYS", 10_000), setting("RUNS", 3));
    let mut lengths = vec![records, records * setting("LONGER", 10)];
    lengths.dedup();
    println!(
        "{:<13}{:>12}{:>34}{:>13}{:>10}",
        "", "backlog", "M records a CPU-second (range)", "M a second", "peak MiB"
    );
    let mut peaks = Vec::new();
    for records in lengths {
        let backlog = Backlog::produce(records, keys);
        let (bare, tine): (Vec<_>, Vec<_>) = (0..runs).map(|_| (backlog.read_bare(), backlog.run_tine())).unzip();
        let (bare, tine) = (report("bare reader", records, &bare), report("tine", records, &tine));
        println!("  Tine handles {:.0}% as many records a CPU-second as the bare reader", 100.0 * bare.cpu / tine.cpu);
        peaks.push(tine.peak_mib);
        kafka::delete_topic(&backlog.topic);
    }
    if let [short, long] = peaks[..] {
        println!("The longer backlog takes {:+.1}% memory", 100.0 * (long / short - 1.0));
    }
}

#[derive(Clone, Copy)]
struct Cost {
    cpu: f64,
    wall: f64,
    peak_mib: f64,
}

/// Prints and gives the medians.
fn report(system: &str, records: u64, runs: &[Cost]) -> Cost {
    let sorted = |figure: fn(&Cost) -> f64| {
        let mut figures: Vec<f64> = runs.iter().map(figure).collect();
        figures.sort_by(f64::total_cmp);
        figures
    };
    let (cpu, middle, millions) = (sorted(|run| run.cpu), runs.len() / 2, records as f64 / 1e6);
    let median =
        Cost { cpu: cpu[middle], wall: sorted(|run| run.wall)[middle], peak_mib: sorted(|run| run.peak_mib)[middle] };
    let rate =
        format!("{:.2} ({:.2} to {:.2})", millions / median.cpu, millions / cpu[cpu.len() - 1], millions / cpu[0]);
    println!("{system:<13}{records:>12}{rate:>34}{:>13.2}{:>10.0}", millions / median.wall, median.peak_mib);
    median
}

/// Runs a program, and gives its cost and what it printed.
fn measure(prepare: impl FnOnce(&mut Command) -> &mut Command) -> (Cost, String) {
    let (mut command, began) = (Command::new(std::env::current_exe().unwrap()), Instant::now());
    let output = prepare(command.arg("measure")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_utf8(output.stdout).unwrap();
    let mut words: Vec<&str> = text.split_whitespace().collect();
    let [peak_kib, cpu_micros] = [(); 2].map(|()| words.pop().unwrap().parse::<f64>().unwrap());
    (Cost { cpu: cpu_micros / 1e6, wall: began.elapsed().as_secs_f64(), peak_mib: peak_kib / 1024.0 }, words.join(" "))
}

struct Backlog {
    topic: String,
    records: u64,
    /// The last output record that each merchant must have.
    answers: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl Backlog {
    /// JSON records of about 115 bytes and six fields, with keys spread evenly over all partitions.
    fn produce(records: u64, keys: u64) -> Self {
        let (topic, mut random) = (kafka::unique("backlog"), fastrand::Rng::with_seed(1));
        kafka::create_topic(&topic, PARTITIONS);
        let compression = std::env::var("COMPRESSION").unwrap_or_else(|_| "none".to_owned());
        let sender = kafka::Sender::new(&[("linger.ms", "20"), ("compression.type", &compression)]);
        let (mut totals, money) =
            (vec![(0, 0); keys as usize], |cents: u64| format!("{}.{:02}", cents / 100, cents % 100));
        for id in 0..records {
            let (key, cents, user, second) =
                (random.u64(..keys), random.u64(1..50_000), random.u32(..1_000_000), id % 60);
            let total = &mut totals[key as usize];
            *total = (total.0 + 1, total.1 + cents);
            let json = format!(
                r#"{{"id":"p{id:09}","merchant":"m{key:05}","amount":{},"ts":"2025-03-01T10:00:{second:02}Z","user":{user},"country":"DE"}}"#,
                money(cents)
            );
            sender.send(&topic, (id % PARTITIONS as u64) as i32, json);
        }
        sender.flush();
        let answers = totals.iter().enumerate().filter(|(_, (count, _))| *count > 0).map(|(key, &(count, cents))| {
            let row = format!(r#"{{"merchant":"m{key:05}","count":{count},"total":{}}}"#, money(cents));
            (format!("m{key:05}").into_bytes(), row.into_bytes())
        });
        Self { topic, records, answers: answers.collect() }
    }

    fn read_bare(&self) -> Cost {
        let (cost, count) =
            measure(|command| command.arg(std::env::current_exe().unwrap()).args(["read", &self.topic]));
        assert_eq!(count, self.records.to_string());
        cost
    }

    fn run_tine(&self) -> Cost {
        let (job, folder) = (kafka::unique("bench"), tempfile::tempdir().unwrap());
        let output = format!("{job}-totals");
        kafka::create_topic(&output, PARTITIONS);
        std::fs::write(folder.path().join("job.yaml"), TOPOLOGY).unwrap();
        let arguments =
            [TINE, "run", "job.yaml", "--until-idle", "--listen", "127.0.0.1:0", "--brokers", &kafka::brokers()];
        let (cost, _) =
            measure(|command| command.args(arguments).current_dir(&folder).env("JOB", &job).env("INPUT", &self.topic));
        let last =
            kafka::read_committed(&output).into_iter().map(|record| (record.key.unwrap(), record.payload.unwrap()));
        assert!(last.collect::<BTreeMap<_, _>>() == self.answers, "Tine's totals are wrong");
        [output, format!("{job}-tine-ledger")].iter().for_each(|topic| kafka::delete_topic(topic));
        cost
    }
}
