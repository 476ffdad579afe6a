//! The systems, each behind the same two calls: start a job, and stop it.

use crate::{
    follower::Follower,
    kafka,
    options::chosen,
    process::Process,
    results,
    workload::{Backlog, PARTITIONS, Workload},
};
use rdkafka::consumer::{BaseConsumer, Consumer};
use std::{
    fs::File,
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

pub const BARE: &str = "bare-reader";
pub const TINE: &str = "tine";
/// The last release of Tine.
pub const RELEASED: &str = "released";
pub const PEERS: [&str; 3] = ["kafka-streams", "flink", "trident"];

/// Today's Tine.
const PROGRAM: &str = env!("CARGO_BIN_EXE_tine");
/// What `--memory` is unless it is set.
const DEFAULT_MIB: f64 = 512.0;

/// One run's names, folder and output topic, all of which go with it.
pub struct Run {
    pub name: String,
    pub folder: tempfile::TempDir,
    /// The binary that [`Self::tine`] starts.
    program: PathBuf,
    input: String,
    interval: Duration,
}

impl Run {
    pub fn new(input: &str, interval: Duration) -> Self {
        let name = kafka::unique("bench");
        let folder = tempfile::tempdir().unwrap();
        let run = Self { name, folder, program: PROGRAM.into(), input: input.to_owned(), interval };
        kafka::create_topic(&run.output(), PARTITIONS);
        run
    }

    /// A run for a system, which may be another build of Tine.
    pub fn of(system: &str, input: &str, interval: Duration) -> Self {
        let mut run = Self::new(input, interval);
        if system == RELEASED {
            run.program = results::folder().join("peers").join(RELEASED);
            assert!(run.program.exists(), "the release is not built. Use `make bench`");
        }
        run
    }

    /// What the broker holds in the job's own topics: Tine's ledger, or a peer's changelogs and repartitions.
    pub fn ledger_bytes(&self) -> u64 {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/kafka"));
        command.args(["tool", "LogDirsCommand", "--describe"]).env("KAFKA_BROKERS", kafka::brokers());
        let said = String::from_utf8(command.output().unwrap().stdout).unwrap();
        let json: serde_json::Value = serde_json::from_str(said.lines().last().unwrap()).unwrap();
        let mut bytes = 0;
        for partition in json["brokers"][0]["logDirs"][0]["partitions"].as_array().unwrap() {
            let suffix = partition["partition"].as_str().unwrap().strip_prefix(&self.name);
            if suffix.is_some_and(|suffix| !suffix.starts_with("-out-")) {
                bytes += partition["size"].as_u64().unwrap();
            }
        }
        bytes
    }

    pub fn output(&self) -> String {
        format!("{}-out", self.name)
    }

    pub fn follower(&self, workload: Workload) -> Follower {
        Follower::new(&self.output(), workload)
    }

    /// The line that has a peer's JVM start a job.
    pub fn request(&self, job: &str, has_large_state: bool) -> String {
        let Self { name, input, .. } = self;
        let interval = self.interval.as_millis();
        format!(
            "{job} {} {name} {input} {interval} {has_large_state} {}",
            kafka::brokers(),
            self.folder.path().display()
        )
    }

    /// Starts `tine run` through a shell line in which `$@` stands for it. Its log is its output.
    pub fn tine(&self, topology: &str, line: &str) -> Process {
        std::fs::write(self.folder.path().join("job.yaml"), topology).unwrap();
        self.command("run", &line.replace("\"$@\"", "\"$@\" --listen 127.0.0.1:0"))
    }

    /// As [`Self::tine`], for any command on the topology that was last run.
    pub fn command(&self, words: &str, line: &str) -> Process {
        let mut command = Command::new("sh");
        command
            .args(["-c", &format!("exec {line} 2>&1"), "sh"])
            .arg(&self.program)
            .args(words.split(' '))
            .arg("job.yaml");
        command.args(["--brokers", &kafka::brokers()]).current_dir(&self.folder);
        let interval = format!("{}ms", self.interval.as_millis());
        command.env("JOB", &self.name).env("INPUT", &self.input).env("INTERVAL", interval);
        // The release does not check them by itself.
        command.env("TINE_KAFKA_CHECK_CRCS", "true");
        let mut process = Process::start(&mut command);
        if self.program == Path::new(PROGRAM) {
            process.memory_mib = Some(memory_mib(line));
        }
        process
    }
}

/// The `--memory` of a command line, which gives it in MiB.
fn memory_mib(line: &str) -> f64 {
    let Some((_, rest)) = line.split_once("--memory ") else { return DEFAULT_MIB };
    let (mebibytes, _) = rest.split_once("MiB").unwrap();
    mebibytes.parse().unwrap()
}

impl Drop for Run {
    fn drop(&mut self) {
        let metadata =
            kafka::config(&[]).create::<BaseConsumer>().unwrap().fetch_metadata(None, kafka::TIMEOUT).unwrap();
        let topics = metadata.topics().iter().map(|topic| topic.name());
        for topic in topics.filter(|topic| topic.starts_with(&self.name)) {
            kafka::delete_topic(topic);
        }
    }
}

/// The size of all files under a path. Those that vanish meanwhile count as empty.
fn disk_bytes(path: &Path) -> u64 {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| disk_bytes(&entry.path())).sum(),
        Err(_) => path.metadata().map_or(0, |file| file.len()),
    }
}

/// What one run over a backlog cost.
#[derive(Clone, Copy)]
pub struct Cost {
    /// Seconds of CPU time.
    pub cpu: f64,
    /// Seconds from the start to the whole answer.
    pub wall: f64,
    pub peak_mib: f64,
    /// Seconds from the start to the first output.
    pub first_commit: f64,
    pub ledger_bytes: u64,
    pub store_bytes: u64,
}

pub struct System {
    pub name: &'static str,
    /// A peer's JVM lives through all its runs, and so stays warm.
    process: Option<Process>,
}

impl System {
    /// Those that SYSTEM asks for.
    pub fn chosen() -> Vec<Self> {
        chosen("SYSTEM", &[&[BARE, TINE, RELEASED], &PEERS[..]].concat()).into_iter().map(Self::new).collect()
    }

    pub fn new(name: &'static str) -> Self {
        Self { name, process: None }
    }

    pub fn process(&mut self) -> &mut Process {
        self.process.as_mut().unwrap()
    }

    /// Starts the job. Gives the CPU time that the system's process had used before.
    pub fn start(&mut self, run: &Run, workload: Workload) -> f64 {
        let mut before = 0.0;
        if let Some(jvm) = &self.process {
            jvm.forget_peak();
            before = jvm.cpu_seconds();
        }
        match self.name {
            BARE => {
                let mut reader = Command::new(std::env::current_exe().unwrap());
                self.process = Some(Process::start(reader.args(["read", &run.input])));
            }
            TINE | RELEASED => self.process = Some(run.tine(&workload.job.topology(), "\"$@\"")),
            peer => {
                let request =
                    run.request(workload.job.name().expect("the peers lack this job"), workload.has_large_state());
                self.process.get_or_insert_with(|| start_jvm(peer, "Main")).tell(&request);
            }
        }
        before
    }

    pub fn stop(&mut self) {
        if PEERS.contains(&self.name) {
            self.process().stop_job();
        } else {
            self.process = None;
        }
    }

    /// Runs until the whole answer has committed, and checks it.
    pub fn drain(&mut self, backlog: &Backlog) -> Cost {
        let run = Run::of(self.name, &backlog.topic, Duration::from_secs(1));
        let mut follower = run.follower(backlog.workload);
        let began = Instant::now();
        let before = self.start(&run, backlog.workload);
        match self.name {
            BARE => assert_eq!(self.process().wait_for("read "), backlog.records.to_string()),
            name => follower.follow_to(backlog.answer, name),
        }
        let cpu = self.process().cpu_seconds() - before;
        let wall = began.elapsed().as_secs_f64();
        // Flink's checkpoints are to it what the ledger is to the others.
        let checkpoint_bytes = disk_bytes(&run.folder.path().join("checkpoints"));
        let cost = Cost {
            cpu,
            wall,
            peak_mib: self.process().peak_mib(),
            first_commit: follower.first_at.map_or(f64::NAN, |at| (at - began).as_secs_f64()),
            store_bytes: disk_bytes(run.folder.path()).saturating_sub(checkpoint_bytes),
            ledger_bytes: run.ledger_bytes() + checkpoint_bytes,
        };
        self.stop();
        cost
    }
}

/// Starts a class of a peer that `scripts/peers` has built.
pub fn start_jvm(peer: &str, class: &str) -> Process {
    let built = results::folder().join("peers").join(peer);
    assert!(built.join("classes").exists(), "{peer} is not built. Use `make bench`");
    let log = File::options().create(true).append(true).open(built.join("log")).unwrap();
    let mut command = Command::new("java");
    // The collector that costs the least CPU, and a heap that may stay small.
    command.args(["-Xmx1g", "-XX:+UseParallelGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]);
    command.args(["--add-opens=java.base/java.util=ALL-UNNAMED", "--add-opens=java.base/java.lang=ALL-UNNAMED"]);
    command.arg("-cp").arg(format!("{0}/classes:{0}/lib/*", built.display())).arg(format!("tine.peers.{class}"));
    Process::start(command.current_dir(built).stderr(log))
}

/// The bare reader's process. It stays until it is killed, so that its memory can be read.
pub fn read_bare(topic: &str) {
    let mut settings = tine::Settings::default();
    settings.brokers = kafka::brokers();
    println!("read {}", tine::bench::read_topic(&settings, topic).unwrap());
    std::io::copy(&mut std::io::stdin(), &mut std::io::sink()).ok();
}
