//! A daemon under the usual limit of 1,024 open files.

use crate::support::{Daemon, Payments, eventually, kafka};
use std::{
    io::{Read, Write},
    net::TcpStream,
    process::Command,
};

/// `limit` is an option of the shell's `ulimit`.
fn start_under(job: &Payments, limit: &str, flags: &str) -> Daemon {
    let tine = job.project.command(&format!("run job.yaml {flags}"));
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", &format!(r#"ulimit {limit} && exec "$@""#), "sh"]).arg(tine.get_program()).args(tine.get_args());
    shell.current_dir(job.project.path("")).envs(job.project.variables.clone());
    Daemon::spawn(shell)
}

#[test]
fn idle_connections_are_capped_and_time_out() {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let mut job = Payments::new("opaque");
    let mut daemon = start_under(&job, "-n 1024", "");
    let address = daemon.address();
    daemon.wait_for("Running");
    let mut tap = TcpStream::connect(&address).unwrap();
    tap.set_read_timeout(Some(kafka::TIMEOUT)).unwrap();
    tap.write_all(b"GET /v1/tap/payments HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    tap.read_exact(&mut [0]).unwrap();

    let connect = |_| TcpStream::connect_timeout(&address.parse().unwrap(), kafka::TIMEOUT).unwrap();
    let mut idle: Vec<TcpStream> = (0..1050).map(connect).collect();
    assert_eq!(daemon.get("/healthz").status, 200);
    assert!(daemon.metric("process_open_fds").unwrap() < 512.0);
    job.send(100);
    daemon.await_records("payments", 100);
    let mut tapped = Vec::new();
    while !String::from_utf8_lossy(&tapped).contains("merchant") {
        let mut piece = [0; 1024];
        let length = tap.read(&mut piece).unwrap();
        assert!(length > 0, "the tap was closed before the idle connections");
        tapped.extend_from_slice(&piece[..length]);
    }

    let mut newest = idle.pop().unwrap();
    newest.set_read_timeout(Some(kafka::TIMEOUT)).unwrap();
    newest.read_to_end(&mut Vec::new()).expect("the daemon never closed an idle connection");
}

#[test]
fn many_shards_run_under_a_low_soft_limit() {
    let mut job = Payments::new("opaque");
    job.project.edit("interval: 20ms}", "interval: 500ms}\nshards: 8");
    job.send(100);
    let mut daemon = start_under(&job, "-S -n 128", "--failover-timeout 30s");
    daemon.await_records("payments", 100);
    assert!(daemon.metric("process_open_fds").unwrap() > 128.0);
    let dump = || job.project.tine("state dump job.yaml totals").stdout;
    eventually("the last payment", || (dump() == job.expected()).then_some(()));
}
