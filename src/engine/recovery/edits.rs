//! What a start makes of an edited topology: what it tells the user, and whether rows between shards survive.

use crate::{
    base::{Error, Result},
    plan::Plan,
    state::{Changes, Checkpoint, Fate, Manifest},
};

/// What an edit does to a state that is kept, in words, for `validate --connect`.
pub(crate) fn describe_kept(Changes { added, widened, removed, unchecked }: &Changes) -> String {
    let mut text = "kept".to_owned();
    for (fields, fate) in [
        (added, "start empty"),
        (widened, "are widened"),
        (removed, "lose their values"),
        (unchecked, "stay right only if the types that they compare are unchanged"),
    ] {
        if !fields.is_empty() {
            text += &format!(", and these fields {fate}: {}", fields.join(", "));
        }
    }
    text
}

/// Tells the user what an admitted edit does to each state. Admission has refused every fate but kept and new.
pub(super) fn log_fates(plan: &Plan, stored: &Manifest) {
    for (state, fate) in plan.fates(stored) {
        if let Fate::Kept(changes) = fate {
            log_changes(&state, &changes);
        } else if plan.state(&state).is_ok_and(|state| state.view.is_none()) {
            tracing::warn!(
                "The state `{state}` is new, and starts empty. To count earlier records too, stop the job and run \
                 `tine recompute` with `--state {state}`"
            );
        }
    }
}

fn log_changes(state: &str, changes: &Changes) {
    for field in &changes.added {
        tracing::warn!("The field `{field}` of state `{state}` is new, and starts empty");
    }
    for field in &changes.widened {
        tracing::info!("The field `{field}` of state `{state}` is widened, and keeps its values");
    }
    for field in &changes.removed {
        tracing::warn!("The field `{field}` of state `{state}` is removed, and its values are dropped");
    }
    for field in &changes.unchecked {
        tracing::warn!(
            "An early version stored the field `{field}` of state `{state}` without the types that it compares. If you \
             have changed those since the last run, its values are now wrong: remove the field, run the job, and add \
             it again"
        );
    }
}

/// Refuses an edit after which partial results that may be in the exchange would be misread.
pub(super) fn check_partials(plan: &Plan, truth: &Checkpoint, edited: &Manifest) -> Result<()> {
    let Some(exchange) = &truth.exchange else { return Ok(()) };
    for edge in plan.program.exchange_edges.iter().filter(|edge| exchange.edges.contains_key(&edge.name)) {
        let Some(state) = edge.rows.combined_state() else { continue };
        let Some(before) = truth.manifest.states.get(state) else { continue };
        if let Some(field) = edited.state(state)?.shape.ambiguous_field(&before.shape) {
            let cause = format!(
                "the edit changes the partial results of `{field}` that shards send each other as {}",
                edge.name
            );
            return Err(Error::invalid(cause).advise(&drain_first(plan)));
        }
    }
    Ok(())
}

/// Refuses an edit that removes or changes an exchange edge which may have rows on their way.
pub(super) fn check_exchange_edges(plan: &Plan, truth: &Checkpoint) -> Result<()> {
    let Some(exchange) = &truth.exchange else { return Ok(()) };
    for (name, id) in &exchange.edges {
        let is_kept = plan.program.exchange_edges.iter().any(|edge| edge.takes(*id));
        if !is_kept {
            return Err(Error::invalid(format!(
                "the edit changes the rows that shards send each other as {name}. {}",
                drain_first(plan)
            )));
        }
    }
    Ok(())
}

/// The cure for a change that rows in the exchange would not survive.
pub(crate) fn drain_first(plan: &Plan) -> String {
    format!(
        "Some may be on their way: stop the job, and first run `tine reshard` with `--to {}` on the topology as it \
         last ran",
        plan.shards()
    )
}
