//! One job and its two daemons, each on a small disk of its own.

use crate::{audit, bank, kafka, ports, relay::Relay, timed};
use nix::{sys::signal::Signal, unistd::Pid};
use std::{
    fs::File,
    path::PathBuf,
    process::{Child, Command},
    time::{Duration, Instant},
};

pub const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(3);
const PATIENCE: Duration = Duration::from_secs(180);

/// The body of a 200 answer. With `body` it is a POST.
pub fn ask(address: &str, path: &str, body: Option<&str>) -> Option<String> {
    let agent = ureq::Agent::config_builder().proxy(None).timeout_global(Some(Duration::from_millis(500)));
    let agent = agent.build().new_agent();
    let url = format!("http://{address}{path}");
    body.map_or_else(|| agent.get(&url).call(), |body| agent.post(&url).send(body))
        .ok()?
        .body_mut()
        .read_to_string()
        .ok()
}

pub struct Daemon {
    pub disk: PathBuf,
    address: String,
    process: Option<Child>,
}

impl Daemon {
    pub fn signal(&self, signal: Signal) {
        let pid = Pid::from_raw(self.process.as_ref().unwrap().id().cast_signed());
        nix::sys::signal::kill(pid, signal).unwrap();
    }

    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().and_then(|()| process.wait()).unwrap();
        }
    }

    /// Its exit status, if it ends within the time.
    pub fn wait(&mut self, time: Duration) -> Option<i32> {
        let began = Instant::now();
        loop {
            if let Some(status) = self.process.as_mut()?.try_wait().unwrap() {
                self.process = None;
                return Some(status.code().unwrap_or(-1));
            }
            if began.elapsed() >= time {
                return None;
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.disk.with_extension("log")).unwrap_or_default()).into_owned()
    }

    pub fn last_words(&self) -> String {
        self.log().lines().last().unwrap_or_default().to_owned()
    }

    /// Its last batch, if it is the owner.
    fn txid(&self) -> Option<u64> {
        let status: serde_json::Value = serde_json::from_str(&ask(&self.address, "/v1/status", None)?).unwrap();
        status["committed_txid"].as_u64().filter(|_| status["phase"] == "running")
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill();
    }
}

pub struct Job {
    pub name: String,
    pub mode: &'static str,
    pub shards: i32,
    pub folder: PathBuf,
    pub relay: Relay,
    pub daemons: [Daemon; 2],
    owner: usize,
}

impl Job {
    pub fn new(mode: &'static str, index: u16, relay: Relay) -> Self {
        let folder = PathBuf::from(std::env::var("CHAOS_DIR").expect("run this with `make chaos`")).join(mode);
        let (shards, topology) = match (mode, include_str!("bank.yaml")) {
            ("shards", topology) => {
                (4, topology.replace("      - file: {path: posted.jsonl}\n", "").replace("${MODE}", "opaque"))
            }
            (_, topology) => (1, topology.to_owned()),
        };
        std::fs::write(folder.join("bank.yaml"), format!("shards: {shards}\n{topology}")).unwrap();
        let name = format!("bank-{mode}");
        for topic in
            ["transfers", "posted", "balances", "dead"].into_iter().chain(timed::STREAMS.map(|(topic, _)| topic))
        {
            kafka::create_topic(&format!("{name}-{topic}"), if topic == "transfers" { bank::PARTITIONS } else { 3 });
        }
        // Small segments, so that compaction is at work all through the run.
        let compacts = [("cleanup.policy", "compact"), ("segment.ms", "5000"), ("min.cleanable.dirty.ratio", "0.01")];
        kafka::create_topic_with(&format!("{name}-tine-ledger"), shards, &compacts);
        let daemons = [("a", 0), ("b", 1)].map(|(disk, number)| Daemon {
            disk: folder.join(disk),
            address: format!("127.0.0.1:{}", ports::first_spare() + 2 * index + number),
            process: None,
        });
        Self { name, mode, shards, folder, relay, daemons, owner: 0 }
    }

    pub fn addresses(&self) -> [String; 2] {
        self.daemons.each_ref().map(|daemon| daemon.address.clone())
    }

    pub fn owner(&mut self) -> &mut Daemon {
        &mut self.daemons[self.owner]
    }

    /// Starts the daemons that a fault has ended. None may end by itself.
    pub fn supervise(&mut self) {
        for daemon in &mut self.daemons {
            assert_eq!(daemon.wait(Duration::ZERO), None, "a daemon ended: {}", daemon.last_words());
            if daemon.process.is_none() {
                let log = File::options().create(true).append(true).open(daemon.disk.with_extension("log")).unwrap();
                let mut command = Command::new(env!("CARGO_BIN_EXE_tine"));
                command.args([
                    "run",
                    "bank.yaml",
                    "--memory",
                    &format!("{}MiB", 24 * self.shards),
                    "--failover-timeout",
                    "4s",
                ]);
                command.args(["--transaction-timeout", &format!("{}s", TRANSACTION_TIMEOUT.as_secs())]);
                command.args(["--listen", &daemon.address, "--brokers", &ports::relayed_brokers()]);
                command.env("JOB", &self.name).env("MODE", self.mode).env("TINE_KAFKA_CLIENT_ID", &self.name);
                command.arg("--data-dir").arg(&daemon.disk).current_dir(&self.folder).stderr(log);
                daemon.process = Some(command.spawn().unwrap());
            }
        }
    }

    fn wait_until(&mut self, what: &str, mut probe: impl FnMut(&mut Self) -> Option<u64>) -> u64 {
        let began = Instant::now();
        loop {
            self.supervise();
            if let Some(txid) = probe(self) {
                return txid;
            }
            assert!(began.elapsed() < PATIENCE, "{}: never saw {what}", self.mode);
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    /// Waits until a daemon has committed twice, and takes it for the owner. Gives its last batch.
    pub fn wait_for_progress(&mut self) -> u64 {
        let mut first = [None; 2];
        self.wait_until("another commit", |job| {
            // Where both own shards, either may be struck next.
            let turn = if job.shards == 1 { 0 } else { fastrand::usize(..2) };
            [turn, 1 - turn].into_iter().find_map(|index| {
                let txid = job.daemons[index].txid()?;
                job.owner = index;
                (txid > *first[index].get_or_insert(txid) + 1).then_some(txid)
            })
        })
    }

    pub fn wait_for_legs(&mut self, legs: u64) -> u64 {
        self.wait_until("the last transfer", |job| {
            let mut answers = job.addresses().into_iter().filter_map(|address| audit::balances(&address));
            answers.find(|(_, balances)| audit::totals(balances).0 >= legs).map(|(txid, _)| txid)
        })
    }

    pub fn end(&mut self) {
        // A last bad record may be in a batch after the last transfer's.
        std::thread::sleep(Duration::from_secs(3));
        for daemon in &mut self.daemons {
            daemon.signal(Signal::SIGTERM);
            assert_eq!(daemon.wait(PATIENCE), Some(0), "{}", daemon.last_words());
        }
    }

    pub fn logged(&self, text: &str) -> usize {
        self.daemons.iter().map(|daemon| daemon.log().matches(text).count()).sum()
    }
}
