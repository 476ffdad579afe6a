//! A topic that is full before anything reads it, and runs over it.

use crate::{
    cost::{Cost, measure, report},
    kafka, setting,
};
use std::{collections::BTreeMap, process::Command};

pub const PARTITIONS: i32 = 6;

pub struct Backlog {
    pub topic: String,
    pub records: u64,
}

/// One run of a topology, with a name, a folder and an output topic of its own.
pub struct Job {
    pub name: String,
    folder: tempfile::TempDir,
}

impl Job {
    pub fn new(topology: &str) -> Self {
        let job = Self { name: kafka::unique("bench"), folder: tempfile::tempdir().unwrap() };
        kafka::create_topic(&format!("{}-out", job.name), PARTITIONS);
        std::fs::write(job.folder.path().join("job.yaml"), topology).unwrap();
        job
    }

    /// Gives a command the arguments of `tine run`.
    pub fn run<'a>(&self, command: &'a mut Command, input: &str) -> &'a mut Command {
        command.args(["run", "job.yaml", "--listen", "127.0.0.1:0", "--brokers", &kafka::brokers()]);
        command.current_dir(&self.folder).env("JOB", &self.name).env("INPUT", input)
    }

    /// Each key's last record in one of its topics, unless that is a tombstone.
    pub fn last_records(&self, suffix: &str) -> BTreeMap<Vec<u8>, Vec<u8>> {
        let records = kafka::read_committed(&format!("{}-{suffix}", self.name)).into_iter();
        let last: BTreeMap<_, _> = records.map(|record| (record.key.unwrap(), record.payload)).collect();
        last.into_iter().filter_map(|(key, payload)| Some((key, payload?))).collect()
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            ["out", "tine-ledger"].iter().for_each(|suffix| kafka::delete_topic(&format!("{}-{suffix}", self.name)));
        }
    }
}

pub fn sender() -> kafka::Sender {
    let compression = std::env::var("COMPRESSION").unwrap_or_else(|_| "none".to_owned());
    kafka::Sender::new(&[("linger.ms", "20"), ("compression.type", &compression)])
}

impl Backlog {
    pub fn produce(records: u64, mut record: impl FnMut(u64) -> String) -> Self {
        let (topic, sender) = (kafka::unique("backlog"), sender());
        kafka::create_topic(&topic, PARTITIONS);
        (0..records).for_each(|id| sender.send(&topic, (id % PARTITIONS as u64) as i32, record(id)));
        sender.flush();
        Self { topic, records }
    }

    fn read_bare(&self) -> Cost {
        let (cost, count) =
            measure(|command| command.arg(std::env::current_exe().unwrap()).args(["read", &self.topic]));
        assert_eq!(count, self.records.to_string());
        cost
    }

    pub fn run_tine(&self, topology: &str) -> (Cost, Job) {
        let job = Job::new(topology);
        (measure(|command| job.run(command.arg(env!("CARGO_BIN_EXE_tine")), &self.topic).arg("--until-idle")).0, job)
    }

    /// Runs the bare reader and Tine by turns, checks Tine's output, and gives its median cost.
    pub fn compare(&self, topology: &str, answers: &BTreeMap<Vec<u8>, Vec<u8>>) -> Cost {
        let turn = |_| {
            let (bare, (tine, job)) = (self.read_bare(), self.run_tine(topology));
            assert!(job.last_records("out") == *answers, "Tine's answers are wrong");
            (bare, tine)
        };
        let (bare, tine): (Vec<_>, Vec<_>) = (0..setting("RUNS", 5)).map(turn).unzip();
        println!(
            "{:<13}{:>12}{:>34}{:>13}{:>10}",
            "", "backlog", "M records a CPU-second (range)", "M a second", "peak MiB"
        );
        let (bare, tine) = (report("bare reader", self.records, &bare), report("tine", self.records, &tine));
        println!("  Tine handles {:.0}% as many records a CPU-second as the bare reader", 100.0 * bare.cpu / tine.cpu);
        tine
    }
}

impl Drop for Backlog {
    fn drop(&mut self) {
        kafka::delete_topic(&self.topic);
    }
}
