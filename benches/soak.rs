//! Runs windows, views that close, `ttl` and queries at a steady rate.
//!
//! Memory, open files and disk must level off, and every total must be exact.
//! `make soak` runs it for MINUTES, 30 by default. It calls none of Tine's code.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../integration-tests/support/kafka.rs"]
mod kafka;
mod resident;
#[path = "../integration-tests/support/setting.rs"]
mod setting;

use serde_json::{Value, json};
use std::{
    collections::BTreeMap,
    path::Path,
    process::{Child, Command},
    time::{Duration, Instant},
};

const PARTITIONS: i32 = 4;
const TICK: Duration = Duration::from_millis(100);
const TICKS_A_MINUTE: u32 = 600;
const PAYMENTS_A_TICK: u64 = 300;
const FIRST_MS: u64 = 1_740_000_000_000;
/// The most that a peak of the last third may be, against that of the middle third.
const LEVEL: f64 = 1.15;
const MEMORY_MIB: f64 = 128.0;

/// Asked in turn, one with each tick.
const PATHS: [&str; 5] = ["/metrics", "/v1/status", "/v1/activity", "/v1/state/totals", "/v1/state/users"];

/// Dropping it is `kill -9`.
struct Daemon {
    child: Child,
    address: String,
    data_dir: tempfile::TempDir,
}

/// What the daemon takes at one moment.
#[derive(Clone, Copy)]
struct Usage {
    memory_mib: f64,
    open_files: f64,
    disk_mib: f64,
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if self.child.kill().is_ok() {
            self.child.wait().ok();
        }
    }
}

impl Daemon {
    /// Returns once the daemon is ready.
    fn start(job: &str) -> Self {
        let data_dir = tempfile::tempdir().unwrap();
        let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let mut command = Command::new(env!("CARGO_BIN_EXE_tine"));
        command.args(["run", concat!(env!("CARGO_MANIFEST_DIR"), "/benches/jobs/soak.yaml")]);
        command.arg("--memory").arg(format!("{MEMORY_MIB}MiB"));
        command.args(["--log-level", "error", "--listen", &address, "--brokers", &kafka::brokers()]);
        command.arg("--data-dir").arg(data_dir.path()).env("JOB", job);
        let daemon = Self { child: command.spawn().unwrap(), address, data_dir };
        wait_until("a ready daemon", || daemon.get("/readyz").is_some());
        daemon
    }

    fn get(&self, path: &str) -> Option<String> {
        let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
        agent.get(format!("http://{}{path}", self.address)).call().ok()?.body_mut().read_to_string().ok()
    }

    fn rows(&self, state: &str) -> Value {
        let answer = self.get(&format!("/v1/state/{state}")).unwrap();
        serde_json::from_str::<Value>(&answer).unwrap()["rows"].take()
    }

    fn usage(&self) -> Usage {
        let process = Path::new("/proc").join(self.child.id().to_string());
        let statm = std::fs::read_to_string(process.join("statm")).unwrap();
        let resident_pages: f64 = statm.split(' ').nth(1).unwrap().parse().unwrap();
        let files = glob::glob(&format!("{}/**/*", self.data_dir.path().display())).unwrap().flatten();
        let bytes: u64 = files.filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum();
        Usage {
            memory_mib: resident_pages / 256.0,
            open_files: process.join("fd").read_dir().unwrap().count() as f64,
            disk_mib: bytes as f64 / 1_048_576.0,
        }
    }
}

fn wait_until(what: &str, mut has_come: impl FnMut() -> bool) {
    let began = Instant::now();
    while !has_come() {
        assert!(began.elapsed() < Duration::from_secs(300), "never saw {what}");
        std::thread::sleep(TICK);
    }
}

#[derive(Default)]
struct Total {
    count: u64,
    cents: u64,
}

/// Sends the job's input, and keeps each merchant's total.
struct Customers {
    sender: kafka::Sender,
    topic: String,
    random: fastrand::Rng,
    totals: BTreeMap<String, Total>,
}

impl Customers {
    fn new(topic: String) -> Self {
        Self { sender: kafka::Sender::new(&[]), topic, random: fastrand::Rng::with_seed(1), totals: BTreeMap::new() }
    }

    fn random_merchant(&mut self) -> String {
        format!("m{:03}", self.random.u32(..900))
    }

    /// Sends one tick's payments, of which one in ten goes twice, and a bad record.
    fn send_tick(&mut self, tick: u32) {
        let ts = FIRST_MS + (TICK * tick).as_millis() as u64;
        let first_id = u64::from(tick) * PAYMENTS_A_TICK;
        for id in first_id..first_id + PAYMENTS_A_TICK {
            let merchant = self.random_merchant();
            let user = id / 20 + self.random.u64(..500);
            let cents = self.random.u64(1..10_000);
            let payment = json!({"id": id, "merchant": merchant, "user": user, "cents": cents, "ts": ts}).to_string();
            let copies = if id % 10 == 0 { 2 } else { 1 };
            for _ in 0..copies {
                self.sender.send(&self.topic, self.random.i32(0..PARTITIONS), &payment);
            }
            let total = self.totals.entry(merchant).or_default();
            total.count += 1;
            total.cents += cents;
        }
        self.sender.send(&self.topic, 0, "not a payment");
    }

    /// Closes every window that has money in it, by a payment of nothing in each partition, an hour after the last.
    fn close_windows(&mut self, minutes: u32) {
        let ts = FIRST_MS + u64::from(minutes + 60) * 60_000;
        let last = json!({"id": -1, "merchant": "z", "user": 0, "cents": 0, "ts": ts});
        for partition in 0..PARTITIONS {
            self.sender.send(&self.topic, partition, last.to_string());
        }
        self.sender.flush();
        self.totals.insert("z".to_owned(), Total { count: 1, cents: 0 });
    }
}

/// Sends payments and queries at a steady rate. Gives the daemon's usage at each second.
fn soak(daemon: &Daemon, customers: &mut Customers, minutes: u32) -> Vec<Usage> {
    let mut samples = Vec::new();
    let began = Instant::now();
    println!("minute  memory MiB  open files  disk MiB");
    for tick in 0..minutes * TICKS_A_MINUTE {
        customers.send_tick(tick);
        let query = format!("/drpc/total/{}", customers.random_merchant());
        for path in [&query, PATHS[tick as usize % PATHS.len()]] {
            assert!(daemon.get(path).is_some(), "{path} was not answered");
        }
        if tick % 10 == 0 {
            samples.push(daemon.usage());
        }
        let ticks_done = tick + 1;
        if ticks_done % TICKS_A_MINUTE == 0 {
            let Usage { memory_mib, open_files, disk_mib } = samples[samples.len() - 1];
            println!("{:>6}{memory_mib:>12.0}{open_files:>12}{disk_mib:>10.0}", ticks_done / TICKS_A_MINUTE);
        }
        std::thread::sleep((began + TICK * ticks_done).saturating_duration_since(Instant::now()));
    }
    samples
}

fn check_totals(daemon: &Daemon, totals: &BTreeMap<String, Total>) {
    let count: u64 = totals.values().map(|total| total.count).sum();
    let cents: u64 = totals.values().map(|total| total.cents).sum();
    // Each payment is in three sliding windows of the step, and in two of the view.
    let fired = json!([
        {"kind": "session", "cents": cents},
        {"kind": "sliding", "cents": 3 * cents},
        {"kind": "tumbling", "cents": cents},
        {"kind": "view of a join", "cents": cents},
        {"kind": "view of frames", "cents": cents},
        {"kind": "view of hops", "cents": 2 * cents},
        {"kind": "view of sessions", "cents": cents},
    ]);
    wait_until("the windows' exact sums", || daemon.rows("fired") == fired);
    let mut rows = Vec::new();
    for (merchant, total) in totals {
        rows.push(json!({"merchant": merchant, "count": total.count, "cents": total.cents}));
    }
    assert!(daemon.rows("totals") == Value::from(rows), "the totals differ");
    println!("{count} payments: the totals and the sums of all windows are exact");
}

/// Prints a figure's peaks in the last two thirds of the run, and says whether it has levelled off.
fn is_level(what: &str, samples: &[Usage], figure: fn(&Usage) -> f64) -> bool {
    let thirds = Vec::from_iter(samples.chunks(samples.len().div_ceil(3)));
    let peak = |third: &[Usage]| third.iter().map(figure).fold(0.0, f64::max);
    let middle = peak(thirds[1]);
    let last = peak(thirds[2]);
    println!("{what}: at most {middle:.0} in the middle third, and {last:.0} in the last");
    last <= LEVEL * middle
}

fn main() {
    let minutes = u32::try_from(setting::setting("MINUTES").unwrap_or(30)).unwrap();
    let name = kafka::unique("soak");
    kafka::create_topic(&format!("{name}-in"), PARTITIONS);
    kafka::create_topic(&format!("{name}-out"), PARTITIONS);
    let daemon = Daemon::start(&name);
    let mut customers = Customers::new(format!("{name}-in"));
    let samples = soak(&daemon, &mut customers, minutes);
    customers.close_windows(minutes);
    check_totals(&daemon, &customers.totals);

    let memory = is_level("memory", &samples, |usage| usage.memory_mib);
    let open_files = is_level("open files", &samples, |usage| usage.open_files);
    let disk = is_level("disk", &samples, |usage| usage.disk_mib);
    let peak = resident::peak_mib(daemon.child.id()).expect("the daemon has ended");
    println!("Memory peaked at {peak:.0} MiB");
    assert!(memory && open_files && disk, "one has not levelled off");
    assert!(peak <= MEMORY_MIB + resident::ALLOWANCE_MIB, "that is more than --memory {MEMORY_MIB}MiB allows");
}
