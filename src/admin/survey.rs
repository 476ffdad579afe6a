//! What a start would make of a stored job, found without changing anything.

use crate::{
    base::{Result, Warning},
    engine::{admit_edits, describe_kept, input_warnings, open_spout, redefined_states},
    plan::Plan,
    spout::Environment,
    state::{Checkpoint, Fate},
};

/// Gives `tell` a line for each state and spout. Fails and warns as the start would.
///
/// `truth` is the ledger's last checkpoint, or `None` if the job has never run.
pub(crate) async fn survey(
    plan: &Plan,
    environment: &Environment,
    deployment: &str,
    truth: Option<&Checkpoint>,
    mut tell: impl FnMut(String) -> Result<()>,
) -> Result<Vec<Warning>> {
    let fates = match truth {
        Some(truth) => plan.fates(&truth.manifest),
        None => plan.states.iter().map(|state| (state.name.clone(), Fate::New)).collect(),
    };
    let redefined = truth.map(|truth| redefined_states(plan, truth)).transpose()?.unwrap_or_default();
    for (state, fate) in fates {
        tell(match fate {
            Fate::New => format!("state {state}: new"),
            Fate::Kept(changes) if redefined.contains(&state) => format!(
                "state {state}: its meaning changes. Its rows are {}, as the earlier topology made them. \
                 `tine diff` shows what this one would have made",
                describe_kept(&changes)
            ),
            Fate::Kept(changes) => format!("state {state}: {}", describe_kept(&changes)),
            Fate::Incompatible(change) => format!("state {state}: incompatible, because {change}"),
        })?;
    }
    if let Some(truth) = truth {
        let stored = &truth.manifest.identity;
        stored.check_settings(Some(deployment), Some(plan.shards()))?;
        admit_edits(plan, truth)?;
    } else {
        plan.warnings.check_new_job()?;
    }
    for node in &plan.spouts {
        let position = truth.and_then(|truth| truth.positions.get(&*node.name));
        let mut spout = open_spout(node, environment).await?;
        spout.seek(position.cloned()).await.map_err(|error| node.blame(error))?;
        spout.verify().await.map_err(|error| node.blame(error))?;
        tell(format!("spout {}: {}", node.name, if position.is_some() { "kept" } else { "new" }))?;
    }
    let Some(truth) = truth else { return Ok(Vec::new()) };
    Ok([input_warnings(plan, truth), plan.warnings_of_stored(&truth.manifest)].concat())
}
