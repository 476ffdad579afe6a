//! Runs `tine` in a folder of its own.

use super::{
    helpers::{json, output_of},
    kafka::{self, eventually},
};
use nix::{sys::signal::Signal, unistd::Pid};
use std::{
    io::{BufRead, BufReader},
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::mpsc::{self, Receiver},
    time::Instant,
};

/// A temporary folder with a topology, and the environment that `tine` gets there.
pub struct Project {
    folder: tempfile::TempDir,
    pub variables: Vec<(String, String)>,
    /// The `tine` that later commands run. At first it is the checkout's.
    pub binary: PathBuf,
}

/// How a command ended. Its status is -1 if a signal ended it.
pub struct Outcome {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Runs a command to its end.
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let stdout = String::from_utf8(output.stdout).unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        Self { status: output.status.code().unwrap_or(-1), stdout, stderr }
    }

    /// Asserts that the command succeeded, and gives what it printed.
    #[track_caller]
    pub fn succeeds(self) -> String {
        assert_eq!(self.status, 0, "{}", self.stderr);
        self.stdout
    }

    /// Asserts that the command ended with this status and one message, which has all these parts.
    #[track_caller]
    pub fn fails(&self, status: i32, parts: &[&str]) {
        let errors: Vec<&str> = self.stderr.split("error: ").skip(1).collect();
        assert!(self.status == status && !self.stderr.contains("panicked"), "status {}: {}", self.status, self.stderr);
        assert!(self.stderr.lines().filter(|line| line.starts_with("error: ")).count() == 1, "{}", self.stderr);
        for part in parts {
            assert!(errors.concat().contains(part), "no {part:?} in: {}", self.stderr);
        }
    }

    /// The first `tine reset` that its message names, as arguments that act.
    #[track_caller]
    pub fn named_reset(&self) -> String {
        let (_, rest) =
            self.stderr.split_once("`tine reset ").unwrap_or_else(|| panic!("no reset in: {}", self.stderr));
        format!("reset {} --yes", rest.split('`').next().unwrap())
    }
}

impl Project {
    /// The topology's name is the variable JOB, and it talks to the tests' Kafka.
    pub fn on_kafka(name: &str, rest: &str) -> Self {
        Self::new(&format!("name: ${{JOB}}\n{rest}")).with("JOB", name).with("TINE_BROKERS", &kafka::brokers())
    }

    /// The topology is `job.yaml`.
    pub fn new(topology: &str) -> Self {
        let binary = env!("CARGO_BIN_EXE_tine").into();
        let project = Self { folder: tempfile::tempdir().unwrap(), variables: Vec::new(), binary };
        project.write("job.yaml", topology);
        project.with("TINE_LISTEN", "127.0.0.1:0")
    }

    pub fn with(mut self, variable: &str, value: &str) -> Self {
        self.variables.push((variable.to_owned(), value.to_owned()));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    /// Copies a folder of the repository into the project.
    pub fn copy(&self, folder: &str) {
        let from = format!("{}/{folder}/.", env!("CARGO_MANIFEST_DIR"));
        output_of(Command::new("cp").args(["-r", &from]).arg(self.folder.path()), b"");
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Replaces the first `old` in the topology, which must have one.
    #[track_caller]
    pub fn edit(&self, old: &str, new: &str) {
        assert!(self.read("job.yaml").contains(old));
        self.write("job.yaml", self.read("job.yaml").replacen(old, new, 1));
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(arguments.split_whitespace()).current_dir(&self.folder).env_clear().envs(self.variables.clone());
        command
    }

    pub fn tine(&self, arguments: &str) -> Outcome {
        Outcome::of(&mut self.command(arguments))
    }

    /// Runs `tine sql` on the topology.
    pub fn sql(&self, query: &str, flags: &str) -> Outcome {
        Outcome::of(self.command(&format!("sql job.yaml {flags}")).arg("--").arg(query))
    }

    pub fn start(&self, flags: &str) -> Daemon {
        self.start_command(&format!("run job.yaml {flags}"))
    }

    pub fn start_command(&self, arguments: &str) -> Daemon {
        Daemon::spawn(self.command(&format!("{arguments} --log-level debug")))
    }
}

/// A daemon's answer over HTTP.
#[derive(Debug, PartialEq)]
pub struct Response {
    pub status: u16,
    pub body: String,
}

impl Response {
    fn of(outcome: Result<ureq::http::Response<ureq::Body>, ureq::Error>) -> Self {
        let mut response = outcome.unwrap();
        Self { status: response.status().as_u16(), body: response.body_mut().read_to_string().unwrap() }
    }
}

/// An HTTP client that takes no proxy, and no status for an error.
pub(super) fn agent() -> ureq::Agent {
    ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().new_agent()
}

/// A `tine` that runs beside the test. Dropping it is `kill -9`.
pub struct Daemon {
    child: Child,
    lines: Receiver<String>,
    /// Its log, as far as the test has waited.
    pub log: String,
}

impl Daemon {
    pub fn spawn(mut command: Command) -> Self {
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let stderr = BufReader::new(child.stderr.take().unwrap());
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            for line in stderr.lines().map_while(Result::ok) {
                if sender.send(line).is_err() {
                    break;
                }
            }
        });
        Self { child, lines, log: String::new() }
    }

    /// Gives the rest of the next log line that has `text`.
    #[track_caller]
    pub fn wait_for(&mut self, text: &str) -> String {
        let deadline = Instant::now() + 2 * kafka::TIMEOUT;
        loop {
            let line = self.lines.recv_timeout(deadline.saturating_duration_since(Instant::now()));
            let line = line.unwrap_or_else(|_| panic!("the daemon never logged {text:?}"));
            self.log += &format!("{line}\n");
            if let Some((_, rest)) = line.split_once(text) {
                return rest.to_owned();
            }
        }
    }

    /// Waits until the log has `text`, even if an earlier wait has passed that line.
    #[track_caller]
    pub fn wait_until_logged(&mut self, text: &str) {
        if !self.log.contains(text) {
            self.wait_for(text);
        }
    }

    /// Makes `wait_for` look only at what is logged from now on.
    pub fn catch_up(&mut self) -> &str {
        self.log.extend(self.lines.try_iter().map(|line| line + "\n"));
        &self.log
    }

    pub fn signal(&self, signal: Signal) {
        nix::sys::signal::kill(Pid::from_raw(self.child.id().cast_signed()), signal).unwrap();
    }

    pub fn end_with(self, signal: Signal) -> Outcome {
        self.signal(signal);
        self.end()
    }

    /// Waits for it to end by itself.
    pub fn end(mut self) -> Outcome {
        let status = eventually("the daemon's end", || self.child.try_wait().unwrap()).code().unwrap_or(-1);
        self.log.extend(self.lines.iter().map(|line| line + "\n"));
        Outcome { status, stdout: String::new(), stderr: self.log.clone() }
    }

    /// Where it serves HTTP, once it has logged that.
    pub fn address(&mut self) -> String {
        const PREFIX: &str = "Listening on http://";
        match self.log.split_once(PREFIX) {
            Some((_, rest)) => rest.lines().next().unwrap().to_owned(),
            None => self.wait_for(PREFIX),
        }
    }

    pub fn get(&mut self, path: &str) -> Response {
        Response::of(agent().get(format!("http://{}{path}", self.address())).call())
    }

    pub fn post(&mut self, path: &str, body: impl ToString) -> Response {
        Response::of(agent().post(format!("http://{}{path}", self.address())).send(body.to_string()))
    }

    pub fn status(&mut self) -> serde_json::Value {
        json(self.get("/v1/status").body)
    }

    /// Waits until this process has committed so many records of a spout.
    #[track_caller]
    pub fn await_records(&mut self, spout: &str, count: u64) {
        eventually("the last commit", || (self.status()["spouts"][spout]["records"] == count).then_some(()));
    }

    /// `series` is a metric's name and labels, as `/metrics` prints them.
    pub fn metric(&mut self, series: &str) -> Option<f64> {
        let metrics = self.get("/metrics").body;
        metrics.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
        if std::thread::panicking() {
            eprintln!("The daemon's log:\n{}", self.catch_up());
        }
    }
}
