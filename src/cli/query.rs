//! `tine query`.

use super::Printer;
use crate::{
    data::{Error, Result, check_name},
    server::Settings,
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
    let address = settings.listen.as_ref().ok_or_else(|| Error::invalid("--listen must be the daemon's address"))?;
    let timeout = settings.query_timeout + Duration::from_secs(30);
    let agent = ureq::Agent::config_builder()
        .http_status_as_error(false)
        .proxy(None)
        .timeout_global(Some(timeout))
        .build()
        .new_agent();
    let no_answer = |cause| {
        Error::failed(format!(
            "no answer from a daemon at {address} ({cause}). Start it, or give its address with --listen"
        ))
    };
    let mut response =
        agent.post(format!("http://{address}/drpc/{}", arguments.name)).send(&arguments.args).map_err(no_answer)?;
    let body = response.body_mut().with_config().limit(1 << 30).read_to_string().map_err(no_answer)?;
    if response.status().is_success() {
        let mut printer = Printer::new();
        let printed = printer.line(body);
        return printer.finish(printed);
    }
    let json: serde_json::Value = serde_json::from_str(&body).unwrap_or_default();
    let message =
        json["error"].as_str().map_or_else(|| format!("{address} answered {}", response.status()), str::to_owned);
    Err(if response.status() == 404 { Error::invalid(message) } else { Error::failed(message) })
}
