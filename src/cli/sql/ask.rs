//! Runs one query, and prints its answer.

use super::table::Table;
use crate::{
    base::{Budget, Error, Result},
    cli::{printer::Printer, progress, scratch::scratch},
    data::Chunk,
    engine::{BatchesRead, BoundSelect, Committed, SystemClock, WallClock},
    format::{JsonEncoder, SpreadsheetCsv},
    runtime::Patience,
    server::Daemon,
    sql::Parameter,
};
use itertools::Itertools;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum OutputFormat {
    Table,
    Json,
    Csv,
}

pub(super) struct Asker {
    pub daemon: Daemon,
    pub format: OutputFormat,
}

impl Asker {
    pub async fn ask(&self, sql: &str, parameters: &[Parameter], patience: &Patience) -> Result<()> {
        let plan = self
            .daemon
            .plan
            .select(sql, parameters, SystemClock.now_ms())
            .map_err(|error| pointing_into(sql, error))?;
        plan.check_parameters(parameters.len())?;
        let select = BoundSelect::new(plan, parameters);
        let scratch = scratch()?;
        let committed = progress::during(&self.daemon.backlog, self.daemon.inspect(scratch.path())).await?;
        let mut printer = Printer::new();
        let outcome = self.print(&select, &committed, patience, &mut printer).await;
        printer.finish(outcome)
    }

    async fn print(
        &self,
        select: &BoundSelect,
        committed: &Committed,
        patience: &Patience,
        printer: &mut Printer,
    ) -> Result<()> {
        // This process runs no batches, so the query has their memory.
        let memory = Budget::new(self.daemon.cluster.memory.batches).reserve();
        let run =
            async |each: &mut dyn FnMut(Chunk) -> Result<()>| select.run(committed, &memory, patience, each).await;
        let fields = &select.plan.fields;
        match self.format {
            OutputFormat::Json => {
                let encoder = JsonEncoder::new(fields, false);
                run(&mut |chunk| printer.lines(encoder.objects(&chunk, fields))).await
            }
            OutputFormat::Csv => {
                let csv = SpreadsheetCsv::new(fields)?;
                // The header waits for the first rows, so that a query which fails before those prints nothing.
                let mut header = Some(csv.header());
                run(&mut |chunk| printer.lines(header.take().into_iter().chain(csv.lines(&chunk)))).await?;
                printer.lines(header)
            }
            OutputFormat::Table => {
                let mut table = Table::new(fields);
                run(&mut |chunk| printer.lines(table.add(&chunk))).await?;
                printer.lines(table.flush())?;
                let rows = if table.rows == 1 { "row" } else { "rows" };
                printer.line(format!("({} {rows}{})", table.rows, as_of(committed.batches_read())))
            }
        }
    }
}

fn as_of(batches: BatchesRead) -> String {
    match batches {
        BatchesRead { txid: None, .. } => String::new(),
        BatchesRead { txid: Some(txid), txids: None } => format!(", as of batch {txid}"),
        BatchesRead { txids: Some(txids), .. } => {
            format!(", as of batch {}", txids.iter().map(|(shard, txid)| format!("{txid} of shard {shard}")).join(", "))
        }
    }
}

/// Adds the line of the query that an error is about, with a mark under the fault.
fn pointing_into(sql: &str, error: Error) -> Error {
    /// So many characters of a long line are shown on each side of the fault.
    const SHOWN: usize = 60;
    let Some((line, column)) = error.place_in(sql) else { return error };
    let skipped = column.saturating_sub(SHOWN);
    let shown = sql.lines().nth(line - 1).unwrap_or_default().chars().skip(skipped).take(2 * SHOWN);
    let shown: String = shown.map(|character| if character.is_control() { ' ' } else { character }).collect();
    let mark = " ".repeat(column - skipped - 1) + "^";
    Error::invalid(format!("line {line}, column {column}: {error}\n  {shown}\n  {mark}")).with_source_of(&error)
}
