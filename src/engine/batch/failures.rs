//! Hands the failing rows of views to `on_error`, once it is sure that their queries fail on them.
//!
//! A view that is filling has only a part of its input. With several shards, an insert may overtake the delete before it.
//! So a row can fail for a moment that the input never had, as when a subquery seems to have two rows. Such a failure is
//! **held** as a cell, where the row's delete cancels it. What is left is judged once the shard is **at rest**: no view is
//! filling, and no row is on its way between shards. A job's only shard must also have caught up, since a new view starts with
//! its answer for no input, in which `1 / count(*)` fails.

use super::pipeline::Input;
use crate::{
    base::{Result, planted, put_signed_64},
    format::BadRecord,
    plan::Plan,
    runtime::{Batch, Effects, FlowView, RowFailure, Spill, SpillingValues, is_piece},
    state::{Cell, Checkpoint, Fills, HeldFailures, Key, Reader, StateId, filling_views, put_bytes},
};
use std::collections::{BTreeMap, BTreeSet};

/// The most cells that one batch takes up in order to judge them.
const PAGE_CELLS: usize = 4096;

/// A held row, as its cell has it.
#[derive(Debug, PartialEq)]
struct HeldRow<'a> {
    weight: i64,
    cause: &'a [u8],
    json: &'a [u8],
}

impl<'a> HeldRow<'a> {
    fn decode(value: &'a [u8]) -> Result<Self> {
        let mut reader = Reader(value);
        Ok(Self { weight: reader.time()?, cause: reader.bytes()?, json: reader.0 })
    }

    fn encode(&self) -> Vec<u8> {
        let mut value = Vec::new();
        put_signed_64(&mut value, self.weight);
        put_bytes(&mut value, self.cause);
        value.extend_from_slice(self.json);
        value
    }
}

/// A row's cell. It has the id of the view's state, so that a view which was reset is not blamed for the row.
fn cell_of(view: StateId, row: u128) -> Key {
    StateId::HELD_FAILURES.key_of(&[&view.key(&[]), &row.to_be_bytes()])
}

/// One batch's dealings with failing rows.
pub(super) struct FailureJudge<'a> {
    plan: &'a Plan,
    batch: &'a Batch,
    /// The views that are still filling after the batch, or have ended that with no input yet.
    filling: BTreeSet<String>,
    is_at_rest: bool,
    held: Option<HeldFailures>,
}

impl<'a> FailureJudge<'a> {
    /// `earlier` is the checkpoint of the batch before, and `fills` are those that go on after this one.
    pub fn new(plan: &'a Plan, batch: &'a Batch, input: &Input, earlier: &Checkpoint, fills: &Fills) -> Self {
        let filling = filling_views(if batch.has_input() { fills } else { &earlier.fills });
        Self { plan, batch, filling, is_at_rest: input.is_at_rest, held: earlier.held_failures }
    }

    /// Judges or holds the batch's own failures, and at rest judges a page of earlier ones. Gives what is held after that.
    pub async fn run(mut self, effects: &mut Effects) -> Result<Option<HeldFailures>> {
        if !effects.failures.is_empty() {
            self.take_new(std::mem::take(&mut effects.failures), effects).await?;
        }
        if self.held.is_some() && self.is_at_rest {
            self.judge_page(effects).await?;
        }
        Ok(self.held)
    }

    /// With `skip`, a row that failed for a moment is only counted, which is not worth a pause.
    fn must_hold(&self, view: &FlowView) -> bool {
        let has_rows_in_flight = self.plan.shards() > 1 && !self.is_at_rest;
        let is_partial = has_rows_in_flight || view.views.iter().any(|view| self.filling.contains(view));
        is_partial && (view.on_error.stops || view.on_error.dead_letters.is_some()) && !planted!(JudgedInFlight)
    }

    async fn take_new(&mut self, failures: Vec<RowFailure>, effects: &mut Effects) -> Result<()> {
        let mut netted = BTreeMap::<Key, (&FlowView, HeldRow<'_>)>::new();
        for RowFailure { step, id, json, cause, weight } in &failures {
            let view = self.plan.views().iter().find(|view| view.on_error.step == *step).expect("the step is a view");
            let row = HeldRow { weight: 0, cause: cause.as_bytes(), json };
            let key = cell_of(self.batch.manifest.state(&view.name)?.id, *id);
            netted.entry(key).or_insert((view, row)).1.weight += weight;
        }
        let cells = &self.batch.cells;
        let mut stored = SpillingValues::new(cells.load(netted.keys().collect()).await?, cells).await?;
        for (index, (view, mut row)) in netted.into_values().enumerate() {
            if let Some(value) = stored.cells.value(index) {
                row.weight += HeldRow::decode(value)?.weight;
                self.count_removed();
            }
            let mut value = None;
            if !self.must_hold(view) {
                self.report(view, &row, effects)?;
            } else if row.weight != 0 {
                value = Some(row.encode());
                self.held.get_or_insert(HeldFailures { rows: 0, since_ms: self.batch.time_ms }).rows += 1;
            }
            stored.set(index, value.as_deref(), Spill::Late)?;
        }
        self.held.take_if(|held| held.rows == 0);
        stored.store(cells).await
    }

    async fn judge_page(&mut self, effects: &mut Effects) -> Result<()> {
        let cells = &self.batch.cells;
        let page_len = PAGE_CELLS.min(self.batch.stream().page_len);
        let page = cells.before().await?.scan(&StateId::HELD_FAILURES.key(&[]), None, page_len).await?;
        let mut keys = Vec::new();
        for (key, cell) in &page {
            if !Cell::decode(cell)?.value.is_some_and(is_piece) {
                keys.push(key);
            }
        }
        let mut stored = SpillingValues::new(cells.load(keys.iter().collect()).await?, cells).await?;
        for (index, key) in keys.into_iter().enumerate() {
            let Some(value) = stored.cells.value(index) else { continue };
            if let Some(view) = self.view_of(key) {
                self.report(view, &HeldRow::decode(value)?, effects)?;
            }
            stored.set(index, None, Spill::Late)?;
            self.count_removed();
        }
        self.held.take_if(|held| held.rows == 0 || page.is_empty());
        stored.store(cells).await
    }

    /// `None` if the cell's view has been reset or removed since.
    fn view_of(&self, cell: &[u8]) -> Option<&'a FlowView> {
        let states = &self.batch.manifest.states;
        let owns = |view: &&FlowView| states.get(&view.name).is_some_and(|state| state.id.owns(&cell[StateId::LEN..]));
        self.plan.views().iter().find(owns)
    }

    fn count_removed(&mut self) {
        if let Some(held) = &mut self.held {
            held.rows = held.rows.saturating_sub(1);
        }
    }

    /// A row with no positive weight has only ceased to fail.
    fn report(&self, view: &FlowView, row: &HeldRow<'_>, effects: &mut Effects) -> Result<()> {
        if row.weight <= 0 {
            return Ok(());
        }
        let bad = BadRecord {
            place: None,
            cause: String::from_utf8_lossy(row.cause).into_owned(),
            payload: row.json,
            metadata: None,
        };
        view.on_error.handle(&bad, self.batch, effects).map_err(|error| error.in_step(&view.on_error.step))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GOLDEN: &[u8] = b"\x01\x03why{}";

    /// Golden: users' stores hold these.
    #[test]
    fn stored_bytes() {
        let row = HeldRow { weight: -1, cause: b"why", json: b"{}" };
        assert_eq!(row.encode(), GOLDEN);
        assert_eq!(HeldRow::decode(GOLDEN).unwrap(), row);
        assert_eq!(cell_of(StateId::FIRST_USER, 7)[..], [&b"\0\0\0\x02\0\0\0\x10"[..], &[0; 15], &[7]].concat());
    }

    #[test]
    fn fuzz_held_rows() {
        crate::base::fuzz(&[GOLDEN], |bytes| HeldRow::decode(bytes).is_ok());
    }
}
