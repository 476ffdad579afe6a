//! `tine state list`, `get`, `dump` and `verify`. They only read, so they can run beside a daemon.

use super::{
    load::load_daemon,
    printer::{Printer, print_lines},
    progress,
    scratch::scratch,
};
use crate::{
    admin::Verdict,
    base::{Error, Result},
    data::Field,
    engine::Query,
    plan::Plan,
    server::{Daemon, Settings},
    topology::Registry,
};
use std::path::{Path, PathBuf};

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
        state: StateArguments,
        /// A value for each field of the key, or \N for null
        #[arg(allow_negative_numbers = true)]
        key: Vec<String>,
    },
    /// Print every row, in key order
    Dump(StateArguments),
    /// Compare this machine's stores with the ledger, cell by cell. The exit status is 1 if they differ
    Verify {
        /// The topology's YAML file
        topology: PathBuf,
    },
}

impl Command {
    pub fn topology(&self) -> &Path {
        match self {
            Self::List { topology } | Self::Verify { topology } => topology,
            Self::Get { state, .. } | Self::Dump(state) => &state.topology,
        }
    }
}

#[derive(clap::Args)]
pub(super) struct StateArguments {
    /// The topology's YAML file
    topology: PathBuf,
    /// The state's name
    state: String,
    /// Add each row's txid and previous value
    #[arg(long)]
    cells: bool,
}

pub(super) async fn execute(command: &Command, settings: Settings, registry: &Registry) -> Result<()> {
    let daemon = load_daemon(command.topology(), settings, registry)?;
    let mut printer = Printer::new();
    let outcome = match command {
        Command::List { .. } => list(&daemon.plan, &mut printer),
        Command::Get { state, key } => print_rows(&daemon, state, Some(key), &mut printer).await,
        Command::Dump(state) => print_rows(&daemon, state, None, &mut printer).await,
        // `finish` would turn a difference into success if the reader has gone.
        Command::Verify { .. } => return verify(&daemon).await,
    };
    printer.finish(outcome)
}

async fn verify(daemon: &Daemon) -> Result<()> {
    let scratch = scratch()?;
    let verdicts = progress::during(&daemon.backlog, daemon.verify(scratch.path())).await?;
    let mut lines = Vec::new();
    let mut wrong = 0;
    for (shard, verdict) in verdicts.iter().enumerate() {
        let Some(Verdict { txid, is_compared, states }) = verdict else {
            lines.push(format!("shard {shard}: no store here"));
            continue;
        };
        lines.push(format!("shard {shard}, as of batch {txid}"));
        for (state, findings) in states {
            let cells = findings.cells;
            if findings.wrong > 0 {
                lines.push(format!("  {state}: {} of {cells} cells differ", findings.wrong));
            } else if *is_compared {
                lines.push(format!("  {state}: {cells} cells, all as in the ledger"));
            } else {
                lines.push(format!("  {state}: {cells} cells can be read. The local ledger has no copy to compare"));
            }
            lines.extend(findings.examples.iter().map(|example| format!("    {example}")));
            wrong += findings.wrong;
        }
    }
    print_lines(lines)?;
    if wrong > 0 {
        let cure = "Stop the job, and move its data folder away: the next start rebuilds it from the ledger";
        return Err(Error::failed(format!("{wrong} cells differ from the ledger")).advise(cure));
    }
    Ok(())
}

fn list(plan: &Plan, printer: &mut Printer) -> Result<()> {
    for state in plan.states.iter() {
        let (key, fields) = state.fields.split_at(state.key.len());
        let name = json_string(&state.name);
        printer.line(format!(r#"{{"state":{name},"key":{},"fields":{}}}"#, json_types(key), json_types(fields)))?;
    }
    Ok(())
}

/// A JSON object of each field's name and type. It is written by hand to keep the fields in their order.
fn json_types(fields: &[Field]) -> String {
    let member = |field: &Field| format!("{}:{}", json_string(&field.name), json_string(&field.ty.to_string()));
    format!("{{{}}}", Vec::from_iter(fields.iter().map(member)).join(","))
}

fn json_string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Prints the row of one whole key, or with no key every row.
async fn print_rows(
    daemon: &Daemon,
    arguments: &StateArguments,
    key: Option<&[String]>,
    printer: &mut Printer,
) -> Result<()> {
    let state = daemon.plan.state(&arguments.state)?;
    if key.is_some_and(|key| key.len() < state.key.len()) {
        return Err(Error::invalid(format!(
            "the key of `{}` is [{}]. Give a value for each field",
            state.name, state.key
        )));
    }
    let values = key.unwrap_or_default();
    let mut query = match Query::new(state, values) {
        Ok(query) => query,
        // HTTP takes a key as `field=value`, so users may try that here.
        Err(error) if values.iter().any(|value| value.contains('=')) => {
            return Err(error.advise("Give the values alone, in the key's order"));
        }
        Err(error) => return Err(error),
    };
    query.with_cells = arguments.cells;
    let scratch = scratch()?;
    let committed = progress::during(&daemon.backlog, daemon.inspect(scratch.path())).await?;
    let mut is_found = false;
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
