//! Logs, plain or JSON, on standard error. Standard output is kept for data.

use super::{progress, settings::Layers};
use crate::base::{Error, Result, excerpt};
use std::{
    io::{self, IsTerminal, Write},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};
use tracing::Level;
use tracing_subscriber::{filter::Targets, prelude::*};

/// Whether Tine's own logger is installed and writes JSON. The last error must then be a JSON line too.
static IS_JSON: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, PartialEq)]
enum LogFormat {
    Plain,
    Json,
}

/// Standard error, with the progress bar taken away during each write.
struct Stderr;

impl Write for Stderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        progress::suspend(|| io::stderr().write_all(line))?;
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Installs the process's logger. A program that has set up its own logging keeps it.
pub(super) fn start(layers: &Layers, default_level: Level) -> Result<()> {
    let level = layers.parse("log_level", parse_level)?.unwrap_or(default_level);
    let format = layers.parse("log_format", parse_format)?.unwrap_or(LogFormat::Plain);
    // Other crates log only warnings and errors, since the SQL parser's debug log would bury Tine's.
    let filter =
        Targets::new().with_default(level.min(Level::WARN)).with_targets([("tine", level), ("librdkafka", level)]);
    let logs = tracing_subscriber::fmt::layer().with_writer(|| Stderr).with_target(false).log_internal_errors(false);
    let logs = match format {
        LogFormat::Plain => {
            let is_colored = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
            logs.with_ansi(is_colored).boxed()
        }
        LogFormat::Json => logs.json().flatten_event(true).boxed(),
    };
    let is_installed = tracing_subscriber::registry().with(logs.with_filter(filter)).try_init().is_ok();
    IS_JSON.store(is_installed && format == LogFormat::Json, Relaxed);
    Ok(())
}

/// Prints the error that ends the process.
pub(super) fn report(error: &Error) {
    if IS_JSON.load(Relaxed) {
        tracing::error!("{error}");
    } else {
        writeln!(io::stderr(), "error: {error}").ok();
    }
}

fn parse_level(text: &str) -> Result<Level> {
    text.parse::<Level>().map_err(|cause| {
        Error::invalid(format!("{} is not a log level. Use error, warn, info or debug", excerpt(text))).caused_by(cause)
    })
}

fn parse_format(text: &str) -> Result<LogFormat> {
    match text {
        "plain" | "text" => Ok(LogFormat::Plain),
        "json" => Ok(LogFormat::Json),
        _ => Err(Error::invalid(format!("{} is not a log format. Use plain or json", excerpt(text)))),
    }
}
