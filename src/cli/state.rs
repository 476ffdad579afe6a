//! `tine state list`, `get`, `dump` and `verify`.

use super::{load::load_daemon, printer::Printer, progress, scratch::scratch};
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
        state: Which,
        /// A value for each field of the key, or \N for null
        #[arg(allow_negative_numbers = true)]
        key: Vec<String>,
    },
    /// Print every row, in key order
    Dump(Which),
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
            Self::Get { state: which, .. } | Self::Dump(which) => &which.topology,
        }
    }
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

pub(super) async fn execute(command: &Command, settings: Settings, registry: &Registry) -> Result<()> {
    let (daemon, mut printer) = (load_daemon(command.topology(), settings, registry)?, Printer::new());
    let outcome = match command {
        Command::List { .. } => list(&daemon.plan, &mut printer),
        Command::Get { state, key } => print_rows(&daemon, state, Some(key), &mut printer).await,
        Command::Dump(state) => print_rows(&daemon, state, None, &mut printer).await,
        Command::Verify { .. } => return verify(&daemon).await,
    };
    printer.finish(outcome)
}

async fn verify(daemon: &Daemon) -> Result<()> {
    let (scratch, mut lines, mut wrong) = (scratch()?, Vec::new(), 0);
    let verdicts = progress::during(&daemon.backlog, daemon.verify(scratch.path())).await?;
    for (shard, verdict) in verdicts.iter().enumerate() {
        let Some(Verdict { txid, is_compared, states }) = verdict else {
            lines.push(format!("shard {shard}: no store here"));
            continue;
        };
        lines.push(format!("shard {shard}, as of batch {txid}"));
        for (state, findings) in states {
            lines.push(match (findings.wrong, is_compared) {
                (0, true) => format!("  {state}: {} cells, all as in the ledger", findings.cells),
                (0, false) => {
                    format!("  {state}: {} cells can be read. The local ledger has no copy to compare", findings.cells)
                }
                (wrong, _) => format!("  {state}: {wrong} of {} cells differ", findings.cells),
            });
            lines.extend(findings.examples.iter().map(|example| format!("    {example}")));
            wrong += findings.wrong;
        }
    }
    super::printer::print_lines(lines)?;
    if wrong > 0 {
        let cure = "Stop the job, and move its data folder away: the next start rebuilds it from the ledger";
        return Err(Error::failed(format!("{wrong} cells differ from the ledger")).advise(cure));
    }
    Ok(())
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

async fn print_rows(daemon: &Daemon, which: &Which, key: Option<&[String]>, printer: &mut Printer) -> Result<()> {
    let state = daemon.plan.state(&which.state)?;
    if key.is_some_and(|key| key.len() < state.key.len()) {
        return Err(Error::invalid(format!(
            "the key of `{}` is [{}]. Give a value for each field",
            state.name, state.key
        )));
    }
    let bare = |error: Error| {
        if key.into_iter().flatten().any(|value| value.contains('=')) {
            error.advise("Give the values alone, in the key's order")
        } else {
            error
        }
    };
    let mut query = Query::new(state, key.unwrap_or_default()).map_err(bare)?;
    query.with_cells = which.cells;
    let scratch = scratch()?;
    let (committed, mut is_found) = (progress::during(&daemon.backlog, daemon.inspect(scratch.path())).await?, false);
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
