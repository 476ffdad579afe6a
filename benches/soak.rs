//! Runs windows, `ttl` and queries at a steady rate. Memory, open files and disk must level off, and every total be exact.
//!
//! `make soak` runs it for MINUTES, 30 by default. It calls none of Tine's code.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../integration-tests/support/kafka.rs"]
mod kafka;

use serde_json::{Value, json};
use std::{
    collections::BTreeMap,
    path::Path,
    process::{Child, Command},
    time::{Duration, Instant},
};

const PARTITIONS: i32 = 4;
const TICK: Duration = Duration::from_millis(100);
const PAYMENTS_A_TICK: u64 = 300;
const FIRST_MS: u64 = 1_740_000_000_000;
/// The most that a peak of the last third may be, against that of the middle third.
const LEVEL: f64 = 1.15;

struct Daemon(Child, String);

impl Drop for Daemon {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

impl Daemon {
    fn get(&self, path: &str) -> Option<String> {
        let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
        agent.get(format!("http://{}{path}", self.1)).call().ok()?.body_mut().read_to_string().ok()
    }

    fn rows(&self, state: &str) -> Value {
        serde_json::from_str::<Value>(&self.get(&format!("/v1/state/{state}")).unwrap()).unwrap()["rows"].take()
    }

    /// MiB of memory, open files, and MiB of disk.
    fn usage(&self, folder: &Path) -> [f64; 3] {
        let process = Path::new("/proc").join(self.0.id().to_string());
        let pages: f64 =
            std::fs::read_to_string(process.join("statm")).unwrap().split(' ').nth(1).unwrap().parse().unwrap();
        let files = glob::glob(&format!("{}/**/*", folder.display())).unwrap().flatten();
        let bytes: u64 = files.filter_map(|file| file.metadata().ok()).map(|file| file.len()).sum();
        [pages / 256.0, process.join("fd").read_dir().unwrap().count() as f64, bytes as f64 / 1_048_576.0]
    }
}

fn wait_until(what: &str, mut has_come: impl FnMut() -> bool) {
    let began = Instant::now();
    while !has_come() {
        assert!(began.elapsed() < Duration::from_secs(300), "never saw {what}");
        std::thread::sleep(TICK);
    }
}

fn main() {
    let minutes = std::env::var("MINUTES").map_or(30, |text| text.parse::<u32>().expect("MINUTES must be a number"));
    let name = kafka::unique("soak");
    let folder = tempfile::tempdir().unwrap();
    for end in ["in", "out"].iter() {
        kafka::create_topic(&format!("{name}-{end}"), PARTITIONS);
    }
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let mut command = Command::new(env!("CARGO_BIN_EXE_tine"));
    command.args(["run", concat!(env!("CARGO_MANIFEST_DIR"), "/benches/jobs/soak.yaml"), "--memory", "128MiB"]);
    command.args(["--log-level", "error", "--listen", &address, "--brokers", &kafka::brokers(), "--data-dir"]);
    let daemon = Daemon(command.arg(folder.path()).env("JOB", &name).spawn().unwrap(), address);
    wait_until("a ready daemon", || daemon.get("/readyz").is_some());

    let sender = kafka::Sender::new(&[]);
    let topic = format!("{name}-in");
    let mut random = fastrand::Rng::with_seed(1);
    let mut totals = BTreeMap::new();
    let mut samples = Vec::new();
    let ticks = minutes * 600;
    let began = Instant::now();
    println!("minute  memory MiB  open files  disk MiB");
    for tick in 0..ticks {
        let ts = FIRST_MS + (TICK * tick).as_millis() as u64;
        for id in (u64::from(tick) * PAYMENTS_A_TICK..).take(PAYMENTS_A_TICK as usize) {
            let merchant = format!("m{:03}", random.u32(..900));
            let user = id / 20 + random.u64(..500);
            let cents = random.u64(1..10_000);
            let payment = json!({"id": id, "merchant": merchant, "user": user, "cents": cents, "ts": ts}).to_string();
            // Some are sent twice.
            for _ in 0..1 + u8::from(id % 10 == 0) {
                sender.send(&topic, random.i32(0..PARTITIONS), &payment);
            }
            let (count, sum) = totals.entry(merchant).or_insert((0, 0));
            *count = *count + 1;
            *sum = *sum + cents;
        }
        sender.send(&topic, 0, "not a payment");
        let other =
            ["/metrics", "/v1/status", "/v1/activity", "/v1/state/totals", "/v1/state/users"][tick as usize % 5];
        for path in [&format!("/drpc/total/m{:03}", random.u32(..900)), other] {
            assert!(daemon.get(path).is_some(), "{path} was not answered");
        }
        samples.extend((tick % 10 == 0).then(|| daemon.usage(folder.path())));
        if let Some([memory, files, disk]) = samples.last().filter(|_| tick % 600 == 599) {
            println!("{:>6}{memory:>12.0}{files:>12}{disk:>10.0}", (tick + 1) / 600);
        }
        std::thread::sleep((began + TICK * (tick + 1)).saturating_duration_since(Instant::now()));
    }

    // A last payment of nothing, an hour later in each partition, closes every window that has money in it.
    let last =
        json!({"id": -1, "merchant": "z", "user": 0, "cents": 0, "ts": FIRST_MS + u64::from(minutes + 60) * 60_000});
    for partition in 0..PARTITIONS {
        sender.send(&topic, partition, last.to_string());
    }
    sender.flush();
    totals.insert("z".to_owned(), (1, 0));
    let (count, cents) = totals.values().fold((0, 0), |sum, total| (sum.0 + total.0, sum.1 + total.1));
    let fired = [("session", cents), ("sliding", 3 * cents), ("tumbling", cents)]
        .map(|(kind, cents)| json!({"kind": kind, "cents": cents}));
    wait_until("the windows' exact sums", || daemon.rows("fired") == json!(fired));
    let row = |(merchant, (count, cents))| json!({"merchant": merchant, "count": count, "cents": cents});
    assert!(daemon.rows("totals") == Value::from_iter(totals.into_iter().map(row)), "the totals differ");
    println!("{count} payments: the totals and the sums of all windows are exact");

    let thirds = Vec::from_iter(samples.chunks(samples.len().div_ceil(3)));
    let is_level = |(index, what): (usize, &str)| {
        let [middle, last] = [1, 2].map(|third| thirds[third].iter().map(|sample| sample[index]).fold(0.0, f64::max));
        println!("{what}: at most {middle:.0} in the middle third, and {last:.0} in the last");
        last <= LEVEL * middle
    };
    assert!(
        Vec::from_iter(["memory", "open files", "disk"].into_iter().enumerate().map(is_level)) == [true; 3],
        "one has not levelled off"
    );
}
