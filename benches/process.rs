//! A child process, and what it has cost as the kernel counts it.

use crate::resident::{self, ALLOWANCE_MIB};
use nix::{sys::signal::Signal, unistd::Pid};
use std::{
    fs,
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
    time::Duration,
};

/// The unit of times in `/proc`.
const TICKS_A_SECOND: f64 = 100.0;

pub struct Usage {
    pub peak_mib: f64,
    /// In seconds.
    pub cpu: f64,
}

/// Dropping it is `kill -9`.
pub struct Process {
    child: Child,
    stdout: BufReader<ChildStdout>,
    /// Its `--memory`, if it is today's Tine. An excess is printed when it is dropped.
    pub memory_mib: Option<f64>,
    /// The last peak that could be read, which is gone once the process has ended.
    seen_peak_mib: f64,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { stdout: BufReader::new(child.stdout.take().unwrap()), child, memory_mib: None, seen_peak_mib: 0.0 }
    }

    fn proc_path(&self, file: &str) -> String {
        format!("/proc/{}/{file}", self.child.id())
    }

    /// The CPU time of all its threads, in user and system mode. It can still be read once the process has ended.
    pub fn cpu_seconds(&self) -> f64 {
        let stat = fs::read_to_string(self.proc_path("stat")).unwrap();
        let (_pid_and_name, fields) = stat.rsplit_once(") ").unwrap();
        let user_and_system = fields.split(' ').skip(11).take(2);
        user_and_system.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / TICKS_A_SECOND
    }

    /// The most that was resident since the start, or since [`Self::forget_peak`].
    pub fn peak_mib(&self) -> f64 {
        resident::peak_mib(self.child.id()).expect("the process has ended")
    }

    /// Gives whether it is still running.
    fn note_peak(&mut self) -> bool {
        let Some(peak) = resident::peak_mib(self.child.id()) else { return false };
        self.seen_peak_mib = peak;
        true
    }

    /// Waits for it to end well, and gives the last peak that could be read and its CPU time.
    pub fn run_to_end(mut self) -> Usage {
        while self.note_peak() {
            std::thread::sleep(Duration::from_millis(5));
        }
        let cpu = self.cpu_seconds();
        let said = std::io::read_to_string(&mut self.stdout).unwrap();
        assert!(self.child.wait().unwrap().success(), "{said}");
        Usage { peak_mib: self.seen_peak_mib, cpu }
    }

    pub fn forget_peak(&self) {
        fs::write(self.proc_path("clear_refs"), "5").unwrap();
    }

    /// Sends a signal, and waits for the end.
    pub fn end_with(mut self, signal: Signal) {
        self.note_peak();
        nix::sys::signal::kill(Pid::from_raw(self.child.id().cast_signed()), signal).unwrap();
        std::io::copy(&mut self.stdout, &mut std::io::sink()).unwrap();
    }

    pub fn tell(&mut self, line: &str) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    /// Has a peer's JVM end its job, and stay for the next.
    pub fn stop_job(&mut self) {
        self.tell("stop");
        self.wait_for("stopped");
    }

    /// Gives the rest of the next line of its output that has `text`.
    pub fn wait_for(&mut self, text: &str) -> String {
        let mut heard = String::new();
        while let Some(Ok(line)) = (&mut self.stdout).lines().next() {
            self.note_peak();
            match line.split_once(text) {
                Some((_, rest)) => return rest.to_owned(),
                None => heard = line,
            }
        }
        panic!("it ended before it said {text:?}. Its last line was: {heard}");
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.note_peak();
        let peak = self.seen_peak_mib;
        if let Some(memory) = self.memory_mib
            && peak > memory + ALLOWANCE_MIB
        {
            let excess = peak - memory - ALLOWANCE_MIB;
            println!("  EXCESS: {peak:.0} MiB is {excess:.0} more than --memory {memory}MiB allows");
        }
        if self.child.kill().is_ok() {
            self.child.wait().ok();
        }
    }
}
