//! Logs, plain or JSON, on standard error.

use super::settings::Layers;
use crate::base::{Error, Result, excerpt};
use std::{
    io::{IsTerminal, Write},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};
use tracing::Level;
use tracing_subscriber::{filter::Targets, prelude::*};

static IS_JSON: AtomicBool = AtomicBool::new(false);

struct Stderr;

impl Write for Stderr {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        super::progress::aside(|| std::io::stderr().write_all(line)).map(|()| line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

pub(super) fn start(layers: &Layers, default_level: &str) -> Result<()> {
    let level = |text: &str| {
        text.parse::<Level>().map_err(|_| {
            Error::invalid(format!("{} is not a log level. Use error, warn, info or debug", excerpt(text)))
        })
    };
    let format = |text: &str| match text {
        "plain" | "text" | "json" => Ok(text == "json"),
        _ => Err(Error::invalid(format!("{} is not a log format. Use plain or json", excerpt(text)))),
    };
    let level = layers.parse("log_level", level)?.map_or_else(|| level(default_level), Ok)?;
    let is_json = layers.parse("log_format", format)?.unwrap_or(false);
    // The SQL parser's debug log would bury Tine's.
    let filter =
        Targets::new().with_default(level.min(Level::WARN)).with_targets([("tine", level), ("librdkafka", level)]);
    let logs = tracing_subscriber::fmt::layer().with_writer(|| Stderr).with_target(false).log_internal_errors(false);
    let is_colored = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let logs = if is_json { logs.json().flatten_event(true).boxed() } else { logs.with_ansi(is_colored).boxed() };
    // A program that has set up its own logging keeps it.
    let started = tracing_subscriber::registry().with(logs.with_filter(filter)).try_init();
    IS_JSON.store(is_json && started.is_ok(), Relaxed);
    Ok(())
}

/// The error that ends the process.
pub(super) fn report(error: &Error) {
    if IS_JSON.load(Relaxed) {
        tracing::error!("{error}");
    } else {
        writeln!(std::io::stderr(), "error: {error}").ok();
    }
}
