//! Notices a spout that reads other topics than it did.
//!
//! That may be an edit. It may also be a copy of the topology that kept its name, and so adds to the first job's
//! totals.

use crate::{base::Warning, plan::Plan, state::Checkpoint};
use std::collections::{BTreeMap, BTreeSet};

/// What the checkpoint records: by spout, the topics or the pattern that the topology names.
pub(super) fn named_inputs(plan: &Plan) -> BTreeMap<String, BTreeSet<String>> {
    let inputs = plan.spouts.iter().map(|spout| (spout.name.to_string(), spout.factory.inputs()));
    inputs.filter(|(_, inputs)| !inputs.is_empty()).collect()
}

/// A warning for each spout that reads other topics than the checkpoint says.
pub(crate) fn input_warnings(plan: &Plan, last: &Checkpoint) -> Vec<Warning> {
    let list = |inputs: &BTreeSet<String>| inputs.iter().cloned().collect::<Vec<_>>().join(", ");
    let mut warnings = Vec::new();
    for spout in &plan.spouts {
        let Some(position) = last.positions.get(&*spout.name) else { continue };
        let now = spout.factory.inputs();
        // Early checkpoints record no inputs, so those are guessed from the position.
        let before = last.inputs.get(&*spout.name).cloned().unwrap_or_else(|| spout.factory.likely_inputs(position));
        if before != now {
            let message = format!(
                "The spout `{}` of the job `{}` has read [{}], and this topology has it read [{}] into the same state. \
                 If this is meant to be another job, stop it now, and give its topology a `name` of its own",
                spout.name,
                plan.name,
                list(&before),
                list(&now)
            );
            warnings.push(Warning { name: "changed-input", message });
        }
    }
    warnings
}
