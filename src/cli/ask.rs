//! The commands that ask a running daemon: `tine query`, `tine tap` and `tine health`.

use super::printer::{Printer, print_lines};
use crate::{
    base::{Error, Result, check_name},
    server::{Remote, RemoteError, Settings},
};
use std::{
    io::{BufRead, BufReader},
    time::Duration,
};

/// The timeout of a tap, which has no end of its own.
const FOR_EVER: Duration = Duration::from_secs(10 * 366 * 86_400);

#[derive(clap::Args)]
pub(super) struct QueryArguments {
    /// The query's name in the topology
    name: String,
    /// The text that it gets as `args`. Default: empty text
    #[arg(default_value = "", allow_negative_numbers = true)]
    args: String,
    /// Print an object with the batch and the columns' names too
    #[arg(long)]
    columns: bool,
}

#[derive(clap::Args)]
pub(super) struct TapArguments {
    /// The name of a stream or a spout
    stream: String,
    /// The most rows a second
    #[arg(long, value_name = "N", default_value_t = 100)]
    rate: usize,
    /// End after so many rows
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

pub(super) fn query(QueryArguments { name, args, columns }: &QueryArguments, settings: &Settings) -> Result<()> {
    check_name("query", name, 200)?;
    let address = daemon_address(settings)?;
    // The daemon's own timeout should come first, since its message says more.
    let remote = Remote::new(settings, settings.query_timeout + Duration::from_secs(30))?;
    let path = format!("/drpc/{name}{}", if *columns { "?columns=true" } else { "" });
    let answer = remote.ask(&address, &path, Some(args.as_bytes())).map_err(with_advice)?;
    print_lines([answer.trim_ascii_end()])
}

pub(super) fn tap(TapArguments { stream, rate, limit }: &TapArguments, settings: &Settings) -> Result<()> {
    check_name("stream", stream, 200)?;
    let address = daemon_address(settings)?;
    let remote = Remote::new(settings, FOR_EVER)?;
    let body = remote.open(&address, &format!("/v1/tap/{stream}?rate={rate}"), None).map_err(with_advice)?;
    tracing::info!("Tapping {stream}. Rows show as their batches commit");
    let mut printer = Printer::new();
    let outcome = print_rows(BufReader::new(body.into_reader()), limit.unwrap_or(usize::MAX), &mut printer);
    printer.finish(outcome)
}

/// Prints each line of a tap as soon as it comes.
fn print_rows(rows: impl BufRead, limit: usize, printer: &mut Printer) -> Result<()> {
    for row in rows.split(b'\n').take(limit) {
        let row =
            row.map_err(|cause| Error::failed("the daemon has ended, or the connection was cut").caused_by(cause))?;
        printer.line(row)?;
        printer.flush()?;
    }
    Ok(())
}

pub(super) fn health(settings: &Settings) -> Result<()> {
    let answer = ask_readiness(settings).map_err(|error| error.within("not ready"))?;
    print_lines([answer.trim_ascii()])
}

fn ask_readiness(settings: &Settings) -> Result<Vec<u8>> {
    let address = daemon_address(settings)?;
    let remote = Remote::new(settings, Duration::from_secs(5))?;
    remote.ask(&address, "/readyz", None).map_err(with_advice)
}

/// The address of `--listen`. A daemon that listens on all interfaces is asked on loopback.
fn daemon_address(settings: &Settings) -> Result<String> {
    match &settings.listen {
        Some(address) => Ok(address.replace("0.0.0.0", "127.0.0.1")),
        None => Err(Error::invalid("--listen must be the daemon's address")),
    }
}

fn with_advice(failure: RemoteError) -> Error {
    match failure {
        RemoteError::NoAnswer(error) => error.advise("Start it, or give its address with --listen"),
        RemoteError::Refused(error) => error,
    }
}
