//! Whether a daemon may run a job: checked before it joins the owners, fences anyone or changes anything.

use super::{
    edits::{check_exchange_edges, check_partials},
    history::refuse_superseded,
    views::check_views,
};
use crate::{
    base::{Error, Result, reset_command},
    ledger::{Description, End, Head, Ledger},
    plan::Plan,
    runtime::SpoutNode,
    spout::{Environment, Idle, OpenSpout},
    state::{Checkpoint, Identity, LedgerId, Manifest, journal::Stored},
};

/// What the checkpoints of this daemon's job must say of themselves.
pub(crate) fn identity(shards: u32, deployment: &str, description: &Description) -> Identity {
    Identity { shards, deployment: deployment.to_owned(), ledger: description.id.clone() }
}

/// Opens the ledger that the store belongs to. `None` if there is none and `may_create` is false.
pub(crate) async fn open_ledger(ledger: &dyn Ledger, stored: &Stored, may_create: bool) -> Result<Option<Description>> {
    let Some(last) = stored.last() else { return ledger.open(may_create).await };
    let stored_identity = &last.manifest.identity;
    let Some(description) = ledger.open(false).await? else {
        return Err(missing_ledger(ledger, &stored_identity.ledger));
    };
    refuse_remade_topic(ledger, &stored_identity.ledger, &description.id)?;
    identity(stored_identity.shards, &stored_identity.deployment, &description).check(stored_identity)?;
    // An exchange that was deleted is made again, so that a reset can go on from it.
    if may_create && stored_identity.shards > 1 && description.exchange.is_none() {
        return ledger.open(true).await;
    }
    Ok(Some(description))
}

fn missing_ledger(ledger: &dyn Ledger, stored: &LedgerId) -> Error {
    let cure = match stored {
        LedgerId::Local => "Set `ledger: local`, or give this job its own --data-dir".to_owned(),
        LedgerId::Kafka { .. } => format!("Check --brokers. {}", ledger.start_afresh()),
    };
    Error::invalid(format!("the data folder belongs to {stored}, and Kafka has no ledger topic for this job. {cure}"))
}

/// Refuses a ledger topic that has the name and the cluster of the store's, and another id.
fn refuse_remade_topic(ledger: &dyn Ledger, stored: &LedgerId, found: &LedgerId) -> Result<()> {
    if let LedgerId::Kafka { cluster, topic } = stored
        && let LedgerId::Kafka { cluster: cluster_now, topic: topic_now } = found
        && cluster == cluster_now
        && topic.contradicts(topic_now)
    {
        return Err(Error::invalid(format!(
            "the ledger topic was deleted and made again: the data folder belongs to the one with id {topic}, and \
             Kafka's has id {topic_now}. If the job has started afresh on another machine, delete this data folder. {}",
            ledger.start_afresh()
        )));
    }
    Ok(())
}

/// The last checkpoint that readers see, without fencing. It may be behind the truth.
///
/// Fails if that checkpoint was meant for another topic, which proves that this topic lacks earlier records.
pub(crate) async fn stable_head(ledger: &dyn Ledger, description: &Description) -> Result<Option<Head>> {
    let Some(head) = ledger.head(End::Stable).await? else { return Ok(None) };
    let meant_for = &head.checkpoint.manifest.identity.ledger;
    if meant_for.contradicts(&description.id) && description.id != LedgerId::Local {
        return Err(Error::invalid(format!(
            "the ledger topic was made again under a running job, or is a copy, so it may lack state: its last \
             checkpoint was meant for {meant_for}. {}",
            ledger.start_afresh()
        )));
    }
    Ok(Some(head))
}

/// Opens a spout, and names it in any error. Only the first shard reads a spout that is not Kafka's.
pub(crate) async fn open_spout(node: &SpoutNode, environment: &Environment) -> Result<Box<dyn OpenSpout>> {
    if environment.shard.index > 0 && !node.factory.kind().uses_kafka {
        return Ok(Box::new(Idle));
    }
    node.factory.open(&node.name, environment).await.map_err(|error| node.blame(error))
}

/// The manifest that the plan needs. Refuses an edit that the stored job does not survive.
pub(crate) fn admit_edits(plan: &Plan, truth: &Checkpoint) -> Result<Manifest> {
    refuse_superseded(plan, truth)?;
    refuse_removed_spouts(plan, truth)?;
    check_views(plan, truth)?;
    let manifest = plan.manifest_from(&truth.manifest)?;
    check_partials(plan, truth, &manifest)?;
    check_exchange_edges(plan, truth)?;
    Ok(manifest)
}

/// A spout that is gone may only have been renamed, and would then read its input a second time.
fn refuse_removed_spouts(plan: &Plan, truth: &Checkpoint) -> Result<()> {
    let is_in_plan = |name: &str| plan.spouts.iter().any(|spout| &*spout.name == name);
    let Some(gone) = truth.positions.keys().find(|name| !is_in_plan(name)) else { return Ok(()) };
    let forget = reset_command(format_args!("--spout {gone}"));
    let cure = match plan.spouts.iter().find(|spout| !truth.positions.contains_key(&*spout.name)) {
        None => format!("Undo the edit, or forget its position with {forget}"),
        Some(new) => format!(
            "If `{}` is the same spout, hand it that position with {}. Or forget the position with {forget}",
            new.name,
            reset_command(format_args!("--spout {gone} --as {}", new.name))
        ),
    };
    Err(Error::invalid(format!("the spout `{gone}` is no longer in the topology. {cure}")))
}

pub(super) fn refuse_half_resharded(truth: &Checkpoint) -> Result<()> {
    if truth.is_resharding {
        return Err(Error::invalid("a reshard of this job is under way, or was cut short. Run `tine reshard` again")
            .advise("To give it up, run that with the job's present number of shards"));
    }
    Ok(())
}

/// Refuses a job that has never run, if its topology would plainly give a wrong answer. It makes no ledger.
pub(super) async fn refuse_doubtful_new_job(plan: &Plan, ledger: &dyn Ledger, stored: &Stored) -> Result<()> {
    let Err(refusal) = plan.warnings.check_new_job() else { return Ok(()) };
    let has_run = match open_ledger(ledger, stored, false).await? {
        Some(description) => stored.last().is_some() || stable_head(ledger, &description).await?.is_some(),
        None => false,
    };
    if has_run { Ok(()) } else { Err(refusal) }
}
