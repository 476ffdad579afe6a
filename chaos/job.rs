//! One job and its two daemons, each on a small disk of its own.

use crate::{
    bank,
    daemon::{Daemon, Snapshot},
    kafka, ports,
    relay::Relay,
    timed, views,
};
use nix::sys::signal::Signal;
use std::{
    path::PathBuf,
    process::Command,
    time::{Duration, Instant},
};

pub const TRANSACTION_TIMEOUT: Duration = Duration::from_secs(3);
const PATIENCE: Duration = Duration::from_secs(180);

/// The job's totals, tables, views, `dedup` and states of event time.
const AUDITED: [&str; 11] =
    ["seen", "balances", "tumbling", "sliding", "sessions", "joined", "table", "paid", "received", "netted", "richest"];

/// Makes a job's topics: its input, its outputs and its ledger.
fn create_topics(job: &str, shards: i32) {
    kafka::create_topic(&format!("{job}-transfers"), bank::PARTITIONS);
    let timed_topics = timed::STREAMS.map(|(topic, _)| topic);
    for topic in ["posted", "balances", "dead"].into_iter().chain(timed_topics).chain(views::TOPICS) {
        kafka::create_topic(&format!("{job}-{topic}"), 3);
    }
    // Segments are small, so that compaction is at work all through the run.
    let compacts = [("cleanup.policy", "compact"), ("segment.ms", "5000"), ("min.cleanable.dirty.ratio", "0.01")];
    kafka::create_topic_with(&format!("{job}-tine-ledger"), shards, &compacts);
}

pub struct Job {
    pub name: String,
    /// `opaque`, `transactional` or `shards`.
    pub mode: &'static str,
    pub shards: i32,
    pub folder: PathBuf,
    pub relay: Relay,
    daemons: [Daemon; 2],
    /// The index of the daemon that was last seen to commit. Faults strike that one.
    owner: usize,
}

impl Job {
    /// `index` is the job's place among those that run at once, and picks its daemons' ports.
    pub fn new(mode: &'static str, index: u16, relay: Relay) -> Self {
        let folder = PathBuf::from(std::env::var("CHAOS_DIR").expect("run this with `make chaos`")).join(mode);
        let mut topology = include_str!("bank.yaml").to_owned();
        let mut shards = 1;
        if mode == "shards" {
            // Shards can't share a file sink.
            topology = topology.replace("      - file: {path: posted.jsonl}\n", "").replace("${MODE}", "opaque");
            shards = 4;
        }
        std::fs::write(folder.join("bank.yaml"), format!("shards: {shards}\n{topology}")).unwrap();
        let name = format!("bank-{mode}");
        create_topics(&name, shards);
        let port = ports::first_spare() + 2 * index;
        let daemons = [Daemon::new(folder.join("a"), port), Daemon::new(folder.join("b"), port + 1)];
        Self { name, mode, shards, folder, relay, daemons, owner: 0 }
    }

    pub fn addresses(&self) -> [String; 2] {
        self.daemons.each_ref().map(|daemon| daemon.address.clone())
    }

    pub fn owner(&mut self) -> &mut Daemon {
        &mut self.daemons[self.owner]
    }

    /// A command of `tine` on the job, with what both daemons have in common.
    fn command(&self, name: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tine"));
        command.args([name, "bank.yaml"]).current_dir(&self.folder);
        command.args(["--memory", &format!("{}MiB", 24 * self.shards)]);
        command.args(["--failover-timeout", "4s"]);
        command.args(["--transaction-timeout", &format!("{}s", TRANSACTION_TIMEOUT.as_secs())]);
        command.args(["--brokers", &ports::relayed_brokers()]);
        command.env("JOB", &self.name).env("MODE", self.mode).env("TINE_KAFKA_CLIENT_ID", &self.name);
        command
    }

    /// Starts the daemons that a fault has ended. None may end by itself.
    fn supervise(&mut self) {
        for index in 0..self.daemons.len() {
            let daemon = &mut self.daemons[index];
            assert_eq!(daemon.wait(Duration::ZERO), None, "a daemon ended: {}", daemon.last_words());
            if !daemon.is_started() {
                let command = self.command("run");
                self.daemons[index].start(command);
            }
        }
    }

    /// Keeps the daemons running until `probe` gives a txid.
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
        let mut first_txids = [None; 2];
        self.wait_until("another commit", |job| {
            // Where both own shards, either may be struck next.
            let turn = if job.shards == 1 { 0 } else { fastrand::usize(..2) };
            for index in [turn, 1 - turn] {
                let Some(txid) = job.daemons[index].txid() else { continue };
                job.owner = index;
                let first_txid = *first_txids[index].get_or_insert(txid);
                if txid > first_txid + 1 {
                    return Some(txid);
                }
            }
            None
        })
    }

    /// Waits until a daemon's balances have so many legs. Gives the batch that they are of.
    pub fn wait_for_legs(&mut self, legs: u64) -> u64 {
        self.wait_until("the last transfer", |job| {
            let mut snapshots = job.addresses().into_iter().filter_map(|address| Snapshot::ask(&address));
            let whole = snapshots.find(|snapshot| snapshot.total().legs >= legs)?;
            Some(whole.txid)
        })
    }

    /// Runs `tine audit` beside the daemons, from a machine with no store. Gives how many states it has compared.
    pub fn audit(&self) -> usize {
        let output = self.command("audit").args(["--data-dir", "auditor"]).output().unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        assert!(output.status.success(), "{}: {report}{}", self.mode, String::from_utf8_lossy(&output.stderr));
        println!("{report}");
        let is_right = |subject: &str| {
            report.lines().any(|line| line.starts_with(subject) && line.ends_with("as the input gives"))
        };
        // Across shards, the `dedup` before the table lets any of a key's versions come last.
        for state in AUDITED.into_iter().filter(|&state| state != "table" || self.mode != "shards") {
            assert!(is_right(&format!("state {state}: ")), "{state}");
        }
        assert!(is_right("history of table: "));
        AUDITED.len()
    }

    /// Ends both daemons cleanly.
    pub fn end(&mut self) {
        // A last bad record may be in a batch after the last transfer's.
        std::thread::sleep(Duration::from_secs(3));
        for daemon in &mut self.daemons {
            daemon.signal(Signal::SIGTERM);
            assert_eq!(daemon.wait(PATIENCE), Some(0), "{}", daemon.last_words());
        }
    }

    /// How often the daemons have logged `text`.
    pub fn logged(&self, text: &str) -> usize {
        self.daemons.iter().map(|daemon| daemon.log().matches(text).count()).sum()
    }
}
