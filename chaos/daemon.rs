//! One daemon's process, its log, and what it answers over HTTP.

use crate::bank::{Balance, Balances};
use nix::{sys::signal::Signal, unistd::Pid};
use serde::Deserialize;
use serde_json::value::RawValue;
use std::{
    fs::File,
    path::PathBuf,
    process::{Child, Command},
    time::{Duration, Instant},
};

/// The body of a 200 answer that comes within half a second. With `body` the request is a POST.
pub fn ask(address: &str, path: &str, body: Option<&str>) -> Option<String> {
    let config = ureq::Agent::config_builder().proxy(None).timeout_global(Some(Duration::from_millis(500)));
    let agent = config.build().new_agent();
    let url = format!("http://{address}{path}");
    let response = match body {
        Some(body) => agent.post(&url).send(body),
        None => agent.get(&url).call(),
    };
    response.ok()?.body_mut().read_to_string().ok()
}

/// A row of the state `balances`, and of the topic that follows it.
#[derive(Deserialize)]
pub struct BalanceRow {
    pub account: String,
    legs: u64,
    balance: Box<RawValue>,
}

impl BalanceRow {
    pub fn balance(&self) -> Balance {
        Balance { legs: self.legs, cents: cents(&self.balance) }
    }
}

/// Reads an amount from its digits, of which two follow the point.
pub fn cents(amount: &RawValue) -> i64 {
    amount.get().replace(['"', '.'], "").parse().unwrap()
}

/// The balances after one batch. A later batch's snapshot is the greater.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Snapshot {
    pub txid: u64,
    pub balances: Balances,
}

impl Snapshot {
    /// Asks a daemon for its snapshot. Gives `None` while it does not answer.
    pub fn ask(address: &str) -> Option<Self> {
        #[derive(Deserialize)]
        struct Answer {
            txid: u64,
            rows: Vec<BalanceRow>,
        }
        let answer: Answer = serde_json::from_str(&ask(address, "/v1/state/balances", None)?).unwrap();
        let balances = answer.rows.iter().map(|row| (row.account.clone(), row.balance())).collect();
        Some(Self { txid: answer.txid, balances })
    }

    /// The sum of all accounts.
    pub fn total(&self) -> Balance {
        Balance {
            legs: self.balances.values().map(|balance| balance.legs).sum(),
            cents: self.balances.values().map(|balance| balance.cents).sum(),
        }
    }
}

/// A daemon keeps its disk, address and log through every restart. Dropping it is `kill -9`.
pub struct Daemon {
    pub disk: PathBuf,
    pub address: String,
    process: Option<Child>,
}

impl Daemon {
    pub fn new(disk: PathBuf, port: u16) -> Self {
        Self { disk, address: format!("127.0.0.1:{port}"), process: None }
    }

    /// Whether it has a process that was neither killed nor seen to end.
    pub fn is_started(&self) -> bool {
        self.process.is_some()
    }

    /// Runs `tine run` with this daemon's address, disk and log.
    pub fn start(&mut self, mut command: Command) {
        let log = File::options().create(true).append(true).open(self.log_file()).unwrap();
        command.args(["--listen", &self.address]).arg("--data-dir").arg(&self.disk).stderr(log);
        self.process = Some(command.spawn().unwrap());
    }

    pub fn signal(&self, signal: Signal) {
        let pid = Pid::from_raw(self.process.as_ref().unwrap().id().cast_signed());
        nix::sys::signal::kill(pid, signal).unwrap();
    }

    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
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

    fn log_file(&self) -> PathBuf {
        self.disk.with_extension("log")
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.log_file()).unwrap_or_default()).into_owned()
    }

    pub fn last_words(&self) -> String {
        self.log().lines().last().unwrap_or_default().to_owned()
    }

    /// Its last batch, if it is the owner.
    pub fn txid(&self) -> Option<u64> {
        let status: serde_json::Value = serde_json::from_str(&ask(&self.address, "/v1/status", None)?).unwrap();
        if status["phase"] == "running" { status["committed_txid"].as_u64() } else { None }
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill();
    }
}
