//! A child process, and what it has cost as the kernel counts it.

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
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { stdout: BufReader::new(child.stdout.take().unwrap()), child }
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
        self.peak_if_running().expect("the process has ended")
    }

    fn peak_if_running(&self) -> Option<f64> {
        let status = fs::read_to_string(self.proc_path("status")).unwrap();
        let (_, peak) = status.split_once("VmHWM:")?;
        let kib = peak.split_whitespace().next().unwrap();
        Some(kib.parse::<f64>().unwrap() / 1024.0)
    }

    /// Waits for it to end well, and gives the last peak that could be read and its CPU time.
    pub fn run_to_end(mut self) -> Usage {
        let mut peak_mib = 0.0;
        while let Some(peak) = self.peak_if_running() {
            peak_mib = peak;
            std::thread::sleep(Duration::from_millis(5));
        }
        let cpu = self.cpu_seconds();
        let said = std::io::read_to_string(&mut self.stdout).unwrap();
        assert!(self.child.wait().unwrap().success(), "{said}");
        Usage { peak_mib, cpu }
    }

    pub fn forget_peak(&self) {
        fs::write(self.proc_path("clear_refs"), "5").unwrap();
    }

    /// Sends a signal, and waits for the end.
    pub fn end_with(mut self, signal: Signal) {
        nix::sys::signal::kill(Pid::from_raw(self.child.id().cast_signed()), signal).unwrap();
        std::io::copy(&mut self.stdout, &mut std::io::sink()).unwrap();
    }

    pub fn tell(&mut self, line: &str) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    /// Gives the rest of the next line of its output that has `text`.
    pub fn wait_for(&mut self, text: &str) -> String {
        let mut heard = String::new();
        for line in (&mut self.stdout).lines().map_while(Result::ok) {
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
        if self.child.kill().is_ok() {
            self.child.wait().ok();
        }
    }
}
