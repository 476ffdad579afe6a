//! What a start adds to the job's [`History`]: where new spouts begin, and what each result means from now on.

use crate::{
    base::{Error, Result},
    engine::Goal,
    logical::NodeId,
    plan::Plan,
    state::{Beginning, Checkpoint, Fate, History, Provenance, StoredMeaning},
};
use std::{collections::BTreeMap, sync::Arc};

/// The stored states that the plan would make something else of than the job has so far.
pub(crate) fn redefined_states(plan: &Plan, last: &Checkpoint) -> Result<Vec<String>> {
    let mut redefined = Vec::new();
    for state in plan.states.iter().filter(|state| last.manifest.states.contains_key(&state.name)) {
        if let Some(provenance) = last.history.results.get(&state.name)
            && provenance.meaning.differs_from(&plan.meaning_of_state(&state.name)?.stored())
        {
            redefined.push(state.name.clone());
        }
    }
    Ok(redefined)
}

/// Refuses the topology that a recompute has just replaced, which a supervisor or a standby may well still have.
pub(super) fn refuse_superseded(plan: &Plan, last: &Checkpoint) -> Result<()> {
    if let Some(signature) = last.history.switched_to
        && signature != plan.signature()?
    {
        return Err(Error::invalid("a recompute has switched the job to another topology, which has not run yet")
            .advise("Start that one first. To go back, recompute with the two files swapped"));
    }
    Ok(())
}

/// Brings a checkpoint's history up to date. `last` is the checkpoint as it was before this start.
pub(super) fn note_history(plan: &Plan, goal: Goal, last: &Checkpoint, checkpoint: &mut Checkpoint) -> Result<()> {
    let mut spouts = last.history.spouts.clone();
    for (spout, position) in checkpoint.positions.iter().filter(|(spout, _)| !last.positions.contains_key(*spout)) {
        spouts.entry(spout.clone()).or_insert_with(|| Beginning::At(position.clone()));
    }
    let stands_at_beginning = |spout: &str| match spouts.get(spout) {
        Some(Beginning::At(start)) => checkpoint.positions.get(spout) == Some(start),
        Some(Beginning::Reset { .. }) | None => false,
    };
    let is_unread = |node| plan.spouts_upstream([node]).iter().all(|spout| stands_at_beginning(&spout.name));

    // Upstream results come first, since a view that fills itself is whole if they are.
    let mut by_node = Vec::from_iter(plan.results()?);
    by_node.sort_by_key(|(_, (node, _))| *node);
    let fates = plan.fates(&last.manifest);
    let mut results = BTreeMap::new();
    for (name, (node, meaning)) in by_node {
        let is_whole = match fates.get(&name) {
            _ if is_unread(node) => true,
            Some(Fate::Kept(changes)) => changes.added.is_empty() && stays_whole(&last.history, &name, &meaning),
            Some(Fate::New | Fate::Incompatible(_)) => fills_itself_whole(plan, &name, node, &results),
            None => {
                let is_partial =
                    |state: &&str| results.get(*state).is_some_and(|upstream: &Provenance| !upstream.is_whole);
                stays_whole(&last.history, &name, &meaning) && !plan.states_upstream(node).iter().any(is_partial)
            }
        };
        results.insert(name, Provenance { meaning, is_whole });
    }
    for state in redefined_states(plan, last)?.into_iter().filter(|state| !results[state].is_whole) {
        tracing::warn!(
            "The meaning of state `{state}` has changed, and it keeps what the earlier topology made of it. To count \
             earlier records the new way too, stop the job and run `tine recompute`, with the earlier file as `--old`"
        );
    }
    let switched_to = if goal.is_drain() { last.history.switched_to } else { None };
    checkpoint.history = Arc::new(History { spouts, results, switched_to });
    Ok(())
}

/// The results of a job that has had no history so far are taken to be whole.
fn stays_whole(history: &History, name: &str, meaning: &StoredMeaning) -> bool {
    match history.results.get(name) {
        Some(provenance) => provenance.is_whole && !provenance.meaning.differs_from(meaning),
        None => history.is_empty(),
    }
}

fn fills_itself_whole(plan: &Plan, name: &str, node: NodeId, results: &BTreeMap<String, Provenance>) -> bool {
    let is_whole = |state: &str| state == name || results.get(state).is_some_and(|provenance| provenance.is_whole);
    let view = plan.state(name).ok().and_then(|state| state.view.as_ref());
    view.is_some_and(|view| view.unstored_input().is_none()) && plan.states_upstream(node).into_iter().all(is_whole)
}
