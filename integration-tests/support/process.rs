//! Runs `tine` in a folder of its own.

use super::{eventually, json, kafka};
use nix::{sys::signal::Signal, unistd::Pid};
use std::{
    io::{BufRead, BufReader},
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::mpsc::{self, Receiver},
    time::Instant,
};

pub struct Project {
    folder: tempfile::TempDir,
    pub variables: Vec<(String, String)>,
    /// The `tine` that later commands run. At first it is the checkout's.
    pub binary: PathBuf,
}

pub struct Outcome {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Runs a command to its end.
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { status: output.status.code().unwrap_or(-1), stdout, stderr }
    }

    /// Gives what it printed.
    #[track_caller]
    pub fn succeeds(self) -> String {
        assert_eq!(self.status, 0, "{}", self.stderr);
        self.stdout
    }

    /// It ended with one message, which has all these parts.
    #[track_caller]
    pub fn fails(&self, status: i32, parts: &[&str]) {
        let errors: Vec<&str> = self.stderr.split("error: ").skip(1).collect();
        assert!(self.status == status && !self.stderr.contains("panicked"), "status {}: {}", self.status, self.stderr);
        assert!(self.stderr.lines().filter(|line| line.starts_with("error: ")).count() == 1, "{}", self.stderr);
        for part in parts.iter() {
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
        super::output_of(Command::new("cp").args(["-r", &from]).arg(self.folder.path()), b"");
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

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

    pub fn start(&self, flags: &str) -> Daemon {
        self.start_command(&format!("run job.yaml {flags}"))
    }

    pub fn start_command(&self, arguments: &str) -> Daemon {
        Daemon::spawn(self.command(&format!("{arguments} --log-level debug")))
    }
}

/// Dropping it is `kill -9`.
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
        std::thread::spawn(move || stderr.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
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

    pub fn address(&mut self) -> String {
        const MARK: &str = "Listening on http://";
        let logged = self.log.split_once(MARK).and_then(|(_, rest)| rest.lines().next()).map(str::to_owned);
        logged.unwrap_or_else(|| self.wait_for(MARK))
    }

    pub fn get(&mut self, path: &str) -> (u16, String) {
        let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().new_agent();
        let mut response = agent.get(format!("http://{}{path}", self.address())).call().unwrap();
        (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
    }

    pub fn status(&mut self) -> serde_json::Value {
        json(self.get("/v1/status").1)
    }

    /// Waits until this process has committed so many records of a spout.
    #[track_caller]
    pub fn await_records(&mut self, spout: &str, count: u64) {
        eventually("the last commit", || (self.status()["spouts"][spout]["records"] == count).then_some(()));
    }

    /// `series` is a metric's name and labels, as `/metrics` prints them.
    pub fn metric(&mut self, series: &str) -> Option<f64> {
        self.get("/metrics").1.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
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
