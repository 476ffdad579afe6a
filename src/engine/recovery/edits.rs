//! What a start makes of an edited topology: what it tells the user, and whether rows between shards survive.

use super::admission::drain_first;
use crate::{
    base::{Error, Result},
    plan::Plan,
    state::{Changes, Checkpoint, Manifest},
};

/// For `validate --connect`.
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

pub(super) fn log_changes(state: &str, changes: &Changes) {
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
            "An early version stored the field `{field}` of state `{state}` without the types that it compares. If you have \
             changed those since the last run, its values are now wrong: remove the field, run the job, and add it again"
        );
    }
}

/// Refuses an edit after which partial results that may be in the exchange would be misread.
pub(super) fn check_partials(plan: &Plan, truth: &Checkpoint, edited: &Manifest) -> Result<()> {
    let Some(exchange) = &truth.exchange else { return Ok(()) };
    for crossing in plan.program.crossings.iter().filter(|crossing| exchange.crossings.contains_key(&crossing.name)) {
        let Some(state) = crossing.combined_state() else { continue };
        let Some(before) = truth.manifest.states.get(state) else { continue };
        if let Some(field) = edited.state(state)?.shape.ambiguous_field(&before.shape) {
            let cause = format!(
                "the edit changes the partial results of `{field}` that shards send each other as {}",
                crossing.name
            );
            return Err(Error::invalid(cause).advise(&drain_first(plan)));
        }
    }
    Ok(())
}
