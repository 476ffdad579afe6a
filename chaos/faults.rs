//! The faults. Each returns once it has been mended, so that the job can go on.

use crate::{
    job::{Job, TRANSACTION_TIMEOUT},
    kafka,
};
use fastrand::Rng;
use nix::sys::signal::Signal;
use parking_lot::Mutex;
use rdkafka::consumer::{BaseConsumer, Consumer};
use std::{
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
    process::Command,
    thread::sleep,
    time::{Duration, Instant},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Kill,
    /// The owner stays away until its standby has taken over.
    Failover,
    Terminate,
    /// The owner is stopped by SIGSTOP until past the transaction timeout.
    Stall,
    CutConnections,
    LostCommitReply,
    FullDisk,
    DeletedStore,
    DamagedStore,
    KilledBroker,
    /// A broker that ends cleanly hands its partitions to others, and gets them back later.
    LeaderChange,
}

/// How many kinds of fault there are.
pub const KINDS: usize = 11;

/// How often each kind comes in 25 faults.
const WEIGHTS: [(Fault, usize); KINDS] = [
    (Fault::Kill, 5),
    (Fault::Failover, 2),
    (Fault::Terminate, 1),
    (Fault::Stall, 3),
    (Fault::CutConnections, 3),
    (Fault::LostCommitReply, 3),
    (Fault::FullDisk, 2),
    (Fault::DeletedStore, 1),
    (Fault::DamagedStore, 3),
    (Fault::KilledBroker, 1),
    (Fault::LeaderChange, 1),
];

impl Fault {
    /// Faults without end, shuffled 25 at a time, so that even a short run has every kind.
    pub fn deck(mut random: Rng) -> impl Iterator<Item = Self> {
        std::iter::repeat_with(move || {
            let mut cards: Vec<_> = WEIGHTS.iter().flat_map(|&(fault, times)| vec![fault; times]).collect();
            random.shuffle(&mut cards);
            cards
        })
        .flatten()
    }

    pub fn strike(self, job: &mut Job, random: &mut Rng) {
        let mut up_to = |millis| Duration::from_millis(random.u64(..millis));
        sleep(up_to(300));
        let disk = job.owner().disk.clone();
        let store = disk.join(&job.name);
        match self {
            Self::Kill => job.owner().kill(),
            Self::Failover => {
                job.owner().kill();
                sleep(Duration::from_secs(5));
            }
            Self::Terminate => {
                job.owner().signal(Signal::SIGTERM);
                assert_eq!(job.owner().wait(kafka::TIMEOUT), Some(0), "{}", job.owner().last_words());
            }
            Self::Stall => {
                job.owner().signal(Signal::SIGSTOP);
                sleep(TRANSACTION_TIMEOUT + Duration::from_millis(600) + up_to(2500));
                job.owner().signal(Signal::SIGCONT);
            }
            Self::CutConnections => {
                let time = up_to(4000);
                job.relay.cut_client(&job.name, time);
                sleep(time);
            }
            Self::LostCommitReply => {
                // Past the timeout the client gives up. Short of it, the client asks again.
                let time = TRANSACTION_TIMEOUT / 2 + up_to(3500);
                job.relay.lose_commit_reply(&job.name, time);
                sleep(time);
            }
            Self::FullDisk => fill_disk(job),
            Self::DeletedStore => {
                job.owner().kill();
                let folder = if random.bool() { store } else { store.join("shard-0") };
                fs::remove_dir_all(folder).unwrap();
            }
            Self::DamagedStore => {
                job.owner().kill();
                damage(&store.join("shard-0/rocksdb"), random);
            }
            Self::KilledBroker => strike_broker(random.u8(1..4), "KILL"),
            Self::LeaderChange => strike_broker(random.u8(1..4), "TERM"),
        }
    }
}

/// RocksDB sets room aside for its log and frees old files, so the disk is kept full until the daemon notices.
fn fill_disk(job: &mut Job) {
    let disk = job.owner().disk.clone();
    let ballast = disk.join("ballast");
    let began = Instant::now();
    let mut file = File::create(&ballast).unwrap();
    let mut status = None;
    while status.is_none() && began.elapsed() < 3 * kafka::TIMEOUT {
        while file.write_all(&[0; 1 << 12]).is_ok() {}
        status = job.owner().wait(Duration::from_millis(20));
    }
    let words = job.owner().last_words();
    assert!(status == Some(1) && words.contains("is full"), "{} ended with {status:?}: {words}", disk.display());
    fs::remove_file(ballast).unwrap();
}

/// Deletes one of RocksDB's files, cuts it short, or overwrites up to 20 of its bytes.
fn damage(folder: &Path, random: &mut Rng) {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let holds_data = |path: &PathBuf| {
        let name = path.file_name().unwrap().to_string_lossy();
        name.ends_with(".sst") || name.ends_with(".log") || name.starts_with("MANIFEST") || name == "CURRENT"
    };
    let file = random.choice(paths.filter(holds_data).collect::<Vec<_>>()).unwrap();
    let mut bytes = fs::read(&file).unwrap();
    let at = random.usize(..=bytes.len().saturating_sub(1));
    match random.u8(..3) {
        0 => return fs::remove_file(file).unwrap(),
        1 => bytes.truncate(at),
        2.. => {
            for byte in bytes.iter_mut().skip(at).take(20) {
                *byte = random.u8(..);
            }
        }
    }
    fs::write(file, bytes).unwrap();
}

fn kafka_script(arguments: &[&str]) {
    let status = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/kafka")).args(arguments).status();
    assert!(status.unwrap().success());
}

/// Whether all three replicas of every partition are in sync.
fn is_all_in_sync(client: &BaseConsumer) -> bool {
    let Ok(metadata) = client.fetch_metadata(None, kafka::TIMEOUT) else { return false };
    let mut partitions = metadata.topics().iter().flat_map(|topic| topic.partitions());
    partitions.all(|partition| partition.isr().len() == 3)
}

/// Ends a broker and brings it back. The jobs take turns, since three replicas survive the loss of only one.
fn strike_broker(node: u8, signal: &str) {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    let node = node.to_string();
    kafka_script(&["signal", &node, signal]);
    sleep(Duration::from_secs(5));
    kafka_script(&["revive", &node]);
    let client = kafka::config(&[]).create::<BaseConsumer>().unwrap();
    let began = Instant::now();
    while !is_all_in_sync(&client) {
        assert!(began.elapsed() < 3 * kafka::TIMEOUT, "node {node} never caught up");
        sleep(Duration::from_millis(300));
    }
}
