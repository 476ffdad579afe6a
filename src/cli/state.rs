//! `tine state list`, `get` and `dump`.

use super::Printer;
use crate::{
    data::{Error, Field, Result},
    engine::Query,
    plan::Plan,
    server::{Daemon, Settings},
    topology::Registry,
};
use std::path::PathBuf;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Print each state's name, key and fields
    List {
        /// The topology's YAML file
        topology: PathBuf,
    },
    /// Print one key's row. The exit status is 1 if there is none
    Get {
        #[command(flatten)]
        state: Which,
        /// A value for each field of the key, or \N for null
        #[arg(allow_negative_numbers = true)]
        key: Vec<String>,
    },
    /// Print every row, in key order
    Dump(Which),
}

#[derive(clap::Args)]
pub(super) struct Which {
    /// The topology's YAML file
    topology: PathBuf,
    /// The state's name
    state: String,
    /// Add each row's txid and previous value
    #[arg(long)]
    cells: bool,
}

pub(super) async fn execute(command: &Command, settings: &Settings, registry: &Registry) -> Result<()> {
    let mut printer = Printer::new();
    let outcome = match command {
        Command::List { topology } => list(&super::load_plan(topology, registry)?, &mut printer),
        Command::Get { state, key } => print_rows(state, Some(key), settings, registry, &mut printer).await,
        Command::Dump(state) => print_rows(state, None, settings, registry, &mut printer).await,
    };
    printer.finish(outcome)
}

fn list(plan: &Plan, printer: &mut Printer) -> Result<()> {
    let quote = |text: &str| serde_json::Value::from(text).to_string();
    let object = |fields: &[Field]| {
        fields
            .iter()
            .map(|field| format!("{}:{}", quote(&field.name), quote(&field.ty.to_string())))
            .collect::<Vec<_>>()
            .join(",")
    };
    plan.states.iter().try_for_each(|state| {
        let (key, fields) = state.fields.split_at(state.key.len());
        printer.line(format!(
            r#"{{"state":{},"key":{{{}}},"fields":{{{}}}}}"#,
            quote(&state.name),
            object(key),
            object(fields)
        ))
    })
}

async fn print_rows(
    which: &Which,
    key: Option<&[String]>,
    settings: &Settings,
    registry: &Registry,
    printer: &mut Printer,
) -> Result<()> {
    let daemon = Daemon::planned(super::load_plan(&which.topology, registry)?, settings.clone())?;
    let state = daemon.plan.state(&which.state)?;
    if key.is_some_and(|key| key.len() < state.key.len()) {
        return Err(Error::invalid(format!(
            "the key of `{}` is [{}]. Give a value for each field",
            state.name, state.key
        )));
    }
    let mut query = Query::new(state, key.unwrap_or_default())?;
    query.with_cells = which.cells;
    let scratch = tempfile::tempdir().map_err(|cause| Error::io("make a folder in", &std::env::temp_dir(), &cause))?;
    let committed = daemon.inspect(scratch.path()).await;
    let (committed, mut is_found) = (committed.map_err(|error| error.for_topology(&which.topology))?, false);
    let print = |row: &[u8]| {
        is_found = true;
        printer.line(row)
    };
    committed.rows(&query, print).await?;
    if key.is_some() && !is_found {
        let when = if daemon.plan.shards() == 1 { format!(", as of batch {}", committed.txid) } else { String::new() };
        return Err(Error::failed(format!("`{}` has no such key{when}", state.name)));
    }
    Ok(())
}
