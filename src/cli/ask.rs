//! The commands that ask a running daemon: `tine query`, `tine tap` and `tine health`.

use super::printer::{Printer, print_lines};
use crate::{
    base::{Error, ErrorKind, Result, check_name},
    server::{Remote, Settings},
};
use std::{
    io::{BufRead, BufReader},
    time::Duration,
};

/// A tap has no end of its own.
const FOR_EVER: Duration = Duration::from_secs(10 * 366 * 86_400);

#[derive(clap::Args)]
pub(super) struct Query {
    /// The query's name in the topology
    name: String,
    /// The text that it gets as `args`
    #[arg(default_value = "", allow_negative_numbers = true)]
    args: String,
}

#[derive(clap::Args)]
pub(super) struct Tap {
    /// The name of a stream or a spout
    stream: String,
    /// The most rows a second
    #[arg(long, value_name = "N", default_value_t = 100)]
    rate: usize,
    /// End after so many rows
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

pub(super) fn query(Query { name, args }: &Query, settings: &Settings) -> Result<()> {
    check_name("query", name, 200)?;
    let (path, timeout) = (format!("/drpc/{name}"), settings.query_timeout + Duration::from_secs(30));
    print_lines([ask(settings, timeout, |remote, address| remote.ask(address, &path, Some(args.as_bytes())))?])
}

pub(super) fn tap(Tap { stream, rate, limit }: &Tap, settings: &Settings) -> Result<()> {
    check_name("stream", stream, 200)?;
    let body = ask(settings, FOR_EVER, |remote, address| {
        remote.open(address, &format!("/v1/tap/{stream}?rate={rate}"), None)
    })?;
    tracing::info!("Tapping {stream}. Rows show as their batches commit");
    let mut printer = Printer::new();
    let outcome =
        BufReader::new(body.into_reader()).split(b'\n').take(limit.unwrap_or(usize::MAX)).try_for_each(|row| {
            printer.line(row.map_err(|_| Error::failed("the daemon has ended, or the connection was cut"))?)?;
            printer.flush()
        });
    printer.finish(outcome)
}

pub(super) fn health(settings: &Settings) -> Result<()> {
    let answer = ask(settings, Duration::from_secs(5), |remote, address| remote.ask(address, "/readyz", None));
    let answer = answer.map_err(|error| error.within("not ready"))?;
    print_lines([answer.trim_ascii()])
}

/// Asks the daemon at `--listen`.
fn ask<T>(settings: &Settings, timeout: Duration, request: impl FnOnce(&Remote, &str) -> Result<T>) -> Result<T> {
    let address = settings.listen.as_ref().ok_or_else(|| Error::invalid("--listen must be the daemon's address"))?;
    request(&Remote::new(settings, timeout)?, &address.replace("0.0.0.0", "127.0.0.1")).map_err(|error| {
        let is_absent = error.kind() == ErrorKind::Unavailable && error.to_string().starts_with("no answer");
        if is_absent { error.advise("Start it, or give its address with --listen") } else { error }
    })
}
