//! The order in which a batch runs its stages.
//!
//! A stage follows those that feed it. A stage that reads a state also follows the state's writer, and so sees this
//! batch's writes, unless the writer is downstream of it.

use super::program::Stage;
use crate::{
    base::{Error, Result},
    runtime::Step,
};
use std::collections::BTreeSet;

/// A step that reads a state, and must follow that state's writer.
struct WaitingReader<'a> {
    stage: usize,
    step: &'a Step,
    state: &'a str,
    writers_stage: usize,
}

pub(super) fn stage_order(stages: &[Stage]) -> Result<Vec<usize>> {
    // By stage, those that must run before it.
    let mut needs = vec![BTreeSet::new(); stages.len()];
    for (from, stage) in stages.iter().enumerate() {
        for edge in &stage.outlets {
            needs[edge.stage].insert(from);
        }
    }
    let readers = waiting_readers(stages);
    for reader in &readers {
        needs[reader.stage].insert(reader.writers_stage);
    }

    let mut order = Vec::new();
    let mut is_done = vec![false; stages.len()];
    loop {
        let is_ready = |&stage: &usize| !is_done[stage] && needs[stage].iter().all(|&needed| is_done[needed]);
        // What can run ahead of the batch before goes first.
        let Some(next) = (0..stages.len()).filter(is_ready).min_by_key(|&stage| stages[stage].waits()) else { break };
        is_done[next] = true;
        order.push(next);
    }
    if let Some(WaitingReader { step, state, .. }) = readers.iter().find(|reader| !is_done[reader.stage]) {
        let cause = format!(
            "it waits for `{state}` to be written, whose writer waits in a circle for a state that this stream writes"
        );
        let cure = "Put both queries in one stream, before both writers";
        return Err(Error::invalid(cause).advise(cure).within(&step.on_error.step).about(state));
    }
    assert_eq!(order.len(), stages.len(), "only a reader can close a circle");
    Ok(order)
}

fn waiting_readers(stages: &[Stage]) -> Vec<WaitingReader<'_>> {
    let upstream = upstream_stages(stages);
    let mut readers = Vec::new();
    for (index, stage) in stages.iter().enumerate() {
        for step in &stage.steps {
            let Some(state) = &step.access.reads else { continue };
            let writes = |stage: &Stage| stage.steps.iter().any(|step| step.access.writes.as_ref() == Some(state));
            if let Some(writers_stage) = stages.iter().position(writes)
                && !upstream[writers_stage].contains(&index)
            {
                readers.push(WaitingReader { stage: index, step, state, writers_stage });
            }
        }
    }
    readers
}

/// By stage, all the stages whose rows reach it.
fn upstream_stages(stages: &[Stage]) -> Vec<BTreeSet<usize>> {
    let mut upstream = vec![BTreeSet::new(); stages.len()];
    for (from, stage) in stages.iter().enumerate() {
        let mut reached = upstream[from].clone();
        reached.insert(from);
        for edge in &stage.outlets {
            upstream[edge.stage].extend(&reached);
        }
    }
    upstream
}
