//! `tine query`.

use super::Printer;
use crate::{
    data::{Error, ErrorKind, Result, check_name},
    server::{Remote, Settings},
};
use std::time::Duration;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The query's name in the topology
    name: String,
    /// The text that it gets as `args`
    #[arg(default_value = "", allow_negative_numbers = true)]
    args: String,
}

pub(super) fn execute(arguments: &Arguments, settings: &Settings) -> Result<()> {
    check_name("query", &arguments.name, 200)?;
    let body = ask(settings, &format!("/drpc/{}", arguments.name), Some(arguments.args.as_bytes()))?;
    let mut printer = Printer::new();
    let printed = printer.line(body);
    printer.finish(printed)
}

/// Asks the daemon at `--listen`.
pub(super) fn ask(settings: &Settings, path: &str, body: Option<&[u8]>) -> Result<Vec<u8>> {
    let address = settings.listen.as_ref().ok_or_else(|| Error::invalid("--listen must be the daemon's address"))?;
    let remote = Remote::new(settings, settings.query_timeout + Duration::from_secs(30))?;
    remote.ask(&address.replace("0.0.0.0", "127.0.0.1"), path, body).map_err(|error| match error.kind() {
        ErrorKind::Unavailable => error.advise("Start it, or give its address with --listen"),
        _ => error,
    })
}
