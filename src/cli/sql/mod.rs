//! `tine sql`: one `SELECT` over the committed state, or a prompt for many. It only reads, so it can run beside a daemon.

mod ask;
mod prompt;
mod table;

use super::load::load_daemon;
use crate::{
    base::{Error, Result},
    runtime::Patience,
    server::Settings,
    topology::Registry,
};
use ask::{Asker, OutputFormat};
use std::{
    io::{self, IsTerminal, Read},
    path::PathBuf,
};

/// More of stdin than this is not read. It is more than any query may have, so that is then refused.
const MAX_STDIN_BYTES: u64 = 1 << 20;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The topology's YAML file
    pub topology: PathBuf,
    /// The SELECT. Without one, a terminal gets a prompt, and else stdin has the query
    query: Option<String>,
    /// The value of $1, then of $2, and so on, or \N for null
    #[arg(long = "param", value_name = "VALUE", allow_hyphen_values = true)]
    parameters: Vec<String>,
    /// How rows are printed. Default: table in a terminal, and else json
    #[arg(long, value_enum)]
    format: Option<OutputFormat>,
}

pub(super) async fn execute(arguments: &Arguments, settings: Settings, registry: &Registry) -> Result<()> {
    let default_format = if io::stdout().is_terminal() { OutputFormat::Table } else { OutputFormat::Json };
    let asker = Asker {
        daemon: load_daemon(&arguments.topology, settings, registry)?,
        format: arguments.format.unwrap_or(default_format),
    };
    let sql = match &arguments.query {
        Some(sql) => sql.clone(),
        None if !io::stdin().is_terminal() => io::read_to_string(io::stdin().take(MAX_STDIN_BYTES))
            .map_err(|cause| Error::invalid(format!("can't read a query from stdin: {cause}")).caused_by(cause))?,
        None if arguments.parameters.is_empty() => return prompt::converse(&asker).await,
        None => return Err(Error::invalid("--param needs a query. Give one after the topology's file")),
    };
    let parameters = Vec::from_iter(arguments.parameters.iter().map(|text| (text != "\\N").then(|| text.clone())));
    asker.ask(sql.trim_start_matches('\u{FEFF}'), &parameters, &Patience::until(None)).await
}
