//! Keeps count of the rows of each check, and acts on those.
//!
//! A check is judged once its view has filled itself. With several shards it may have rows only because others are on their
//! way, so a new count is shown only when the shard is at rest. One that lasts makes the shard ask for a pause.

use crate::{
    base::{Budget, Error, Result, counted},
    engine::{Engine, committed::Committed},
    runtime::{Batch, Check, CheckRows, Effects, OnFailure, Patience, Wanted},
    state::{Checkpoint, Fills, filling_views},
};
use std::sync::Arc;

pub(crate) struct Checker<'a> {
    engine: &'a Engine,
    /// In the plan's order.
    tallies: Vec<Tally<'a>>,
}

struct Tally<'a> {
    check: &'a Check,
    /// As of the last batch that was judged. The examples are those that were last added.
    rows: CheckRows,
    /// The count that the monitor was last given.
    shown: i64,
    is_filled: bool,
}

impl<'a> Checker<'a> {
    /// The engine's store must stand at `last`.
    pub async fn new(engine: &'a Engine, last: &Checkpoint) -> Result<Self> {
        let mut tallies = Vec::new();
        let committed = Committed::new(last, engine.store.snapshot().await?);
        for check in engine.plan.checks() {
            let rows = stored_rows(engine, check, &committed).await?;
            let shown = engine.monitor.status().checks.get(&*check.name).map_or(0, |&rows| rows as i64);
            tallies.push(Tally { check, rows, shown, is_filled: is_filled(engine, check, &last.fills)? });
        }
        let mut checker = Self { engine, tallies };
        checker.show(false);
        Ok(checker)
    }

    /// Counts a batch's changes, and fails if a check forbids it to commit. `fills` are those that go on after it.
    pub async fn judge(
        &mut self,
        batch: &Batch,
        effects: &mut Effects,
        fills: &Fills,
        last: &Checkpoint,
    ) -> Result<()> {
        for Tally { check, rows, is_filled: has_filled, .. } in &mut self.tallies {
            let change = effects.checks.remove(&check.name).unwrap_or_default();
            *rows = CheckRows { count: rows.count + change.count, examples: change.examples };
            *has_filled = is_filled(self.engine, check, fills)?;
            // A drain reads no new input, and the command that it is part of may be the very cure.
            if check.on_failure == OnFailure::Stop && rows.count > 0 && *has_filled && !self.engine.goal.is_drain() {
                if rows.examples.is_empty() {
                    let before = Committed::new(last, batch.cells.before().await?);
                    rows.examples = stored_rows(self.engine, check, &before).await?.examples;
                }
                return Err(refusal(check, rows, batch));
            }
        }
        Ok(())
    }

    /// Gives the monitor the counts of the last batch, which has committed, as far as they can be trusted.
    pub fn show(&mut self, is_at_rest: bool) {
        let is_trusted = is_at_rest || self.engine.plan.shards() == 1;
        for Tally { check, rows, shown, is_filled } in &mut self.tallies {
            if is_trusted && *is_filled {
                *shown = rows.count;
            }
            self.engine.monitor.saw_check(
                &check.name,
                (*shown).max(0) as u64,
                rows.examples.first().map(String::as_str),
            );
        }
    }

    /// Whether some count waits for the shard to be at rest.
    pub fn is_in_doubt(&self) -> bool {
        self.tallies.iter().any(|tally| tally.is_filled && tally.rows.count != tally.shown)
    }
}

fn is_filled(engine: &Engine, check: &Check, fills: &Fills) -> Result<bool> {
    let filling = filling_views(fills);
    Ok(engine.plan.state(&check.name)?.views().iter().all(|view| !filling.contains(view)))
}

async fn stored_rows(engine: &Engine, check: &Check, committed: &Committed) -> Result<CheckRows> {
    let (fields, start) = engine.plan.scan_of(engine.plan.state(&check.name)?).expect("a check is a stored view");
    let mut scan = start(&committed.manifest, Wanted::all(&fields))?;
    let budget = Budget::new(engine.environment.cluster.memory.batches);
    let new_reading = || committed.batch(Arc::default(), 0, Arc::new(budget.reserve()), Patience::until(None));
    let mut rows = CheckRows::default();
    while let Some(chunk) = scan.next(&new_reading()).await? {
        rows.add(&chunk, &fields);
    }
    Ok(rows)
}

fn refusal(check: &Check, CheckRows { count, examples }: &CheckRows, batch: &Batch) -> Error {
    let rows = counted(*count as u64, "row");
    let among = if *count as usize > examples.len() { ", among them" } else { ":" };
    let cause = format!(
        "the check `{}` would have {rows} after batch {}{among} {}",
        check.name,
        batch.txid,
        examples.join(", ")
    );
    Error::failed(cause).advise(
        "The batch was not committed. To go on, run the job with `on_failure: alert` until later input or a narrower query \
         has emptied the check",
    )
}
