//! What a processed batch comes to, besides its cells and its output: above all, its checkpoint.

use super::pipeline::Input;
use crate::{
    base::Result,
    engine::Engine,
    ledger::Head,
    plan::Plan,
    runtime::{Batch, Counter, Effects},
    state::{Checkpoint, Closing, Fills, Floors, HeldFailures, Planned, Receipts, StateId, Switch},
};

/// What the committer's own work on a batch leaves for its checkpoint.
pub(super) struct Outcome {
    /// How many cells the batch has changed.
    pub changes: usize,
    pub planned: Vec<Planned>,
    pub closing: Closing,
    pub fills: Fills,
    pub held_failures: Option<HeldFailures>,
    pub receipts: Receipts,
    pub dropped: Vec<StateId>,
    pub switch: Option<Switch>,
}

impl Outcome {
    /// The checkpoint of the batch after `head`. It takes the positions and watermarks out of `input`.
    pub fn into_checkpoint(self, head: &Head, batch: &Batch, input: &mut Input) -> Checkpoint {
        let Self { changes, planned, closing, fills, held_failures, receipts, dropped, switch } = self;
        let earlier = &head.checkpoint;
        let mut floors = Floors::clone(&batch.cells.floors());
        floors.retain(|id| batch.manifest.states.values().any(|state| state.id == id));
        Checkpoint {
            txid: batch.txid,
            attempt: Checkpoint::new_attempt(),
            time_ms: batch.time_ms,
            set_back: earlier.set_back,
            ledger_offset: head.offset,
            changes: earlier.changes + changes as u64,
            changelog: earlier.changelog.clone(),
            positions: std::mem::take(&mut input.positions),
            inputs: earlier.inputs.clone(),
            watermarks: std::mem::take(&mut input.watermarks),
            planned,
            closing,
            fills,
            held_failures,
            floors,
            receipts,
            dropped,
            needed_from: earlier.needed_from,
            exchange: input.exchange.take().map(|exchange| exchange.position),
            owner: earlier.owner.clone(),
            is_resharding: earlier.is_resharding,
            switch,
            history: earlier.history.clone(),
            manifest: batch.manifest.clone(),
        }
    }
}

/// The fills that go on after a batch.
pub(super) fn fills_after(earlier: &Checkpoint, effects: &Effects) -> Fills {
    let mut fills = earlier.fills.clone();
    for (fill, last_cell) in &effects.fills {
        match last_cell {
            Some(cell) => fills.insert(fill.clone(), cell.to_vec()),
            None => fills.remove(fill),
        };
    }
    fills
}

/// How far the states with `emit: final` have come after a batch.
pub(super) fn closing_after(
    plan: &Plan,
    earlier: &Checkpoint,
    batch: &Batch,
    input: &Input,
    effects: &Effects,
) -> Result<Closing> {
    let Some(page) = &batch.stream().final_page else {
        return Ok(if input.has_finite_records { Closing::NotBegun } else { earlier.closing.clone() });
    };
    if let Some(cursor) = &effects.final_cursor {
        return Ok(Closing::Emitting { state: page.state, after: Some(cursor.to_vec()) });
    }
    let mut final_states: Vec<StateId> = Vec::new();
    for name in &plan.final_states {
        final_states.push(batch.manifest.state(name)?.id);
    }
    let next_state = final_states.into_iter().skip_while(|state| *state != page.state).nth(1);
    Ok(match next_state {
        Some(state) => Closing::Emitting { state, after: None },
        None => Closing::Done,
    })
}

/// Gives the warnings that hold for files only once their rows take more than one batch.
pub(super) fn warn_of_several_batches(engine: &Engine, input: &Input, effects: &Effects) {
    let warnings = &engine.plan.warnings.of_several_batches;
    if warnings.is_empty() {
        return;
    }
    let activity = &engine.monitor.activity;
    let earlier = activity.recent();
    let reads_again = input.has_finite_records && earlier.total(Counter::RecordsIn) > 0;
    for (stream, warning) in warnings {
        // The end of the input closes windows and brings final rows in batches of their own.
        let emits_again = earlier.count(Counter::StreamRows, stream) > 0
            && effects.counts.get(&(Counter::StreamRows, stream.clone())).is_some_and(|&rows| rows > 0);
        if reads_again || emits_again || effects.final_cursor.is_some() {
            activity.warn([warning.clone()]);
        }
    }
}
