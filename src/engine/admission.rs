//! Whether a daemon may run a job: checked before it joins the owners, fences anyone or changes anything.

use crate::{
    data::{Error, Result},
    ledger::{Description, Ledger},
    plan::Plan,
    state::{Checkpoint, Identity, LedgerId, Manifest, journal::Stored},
};

pub(super) fn identity(deployment: &str, description: &Description) -> Identity {
    Identity { shards: 1, deployment: deployment.to_owned(), ledger: description.id.clone() }
}

/// Opens the ledger that the store belongs to. `None` if there is none and `may_create` is false.
pub(super) async fn open_ledger(ledger: &dyn Ledger, stored: &Stored, may_create: bool) -> Result<Option<Description>> {
    let Some(last) = stored.last() else { return ledger.open(may_create).await };
    let theirs = &last.manifest.identity;
    let description = ledger.open(false).await?.ok_or_else(|| {
        let cure = match theirs.ledger {
            LedgerId::Local => "Set `ledger: local`, or give this job its own --data-dir",
            LedgerId::Kafka { .. } => "Check --brokers, or delete the data folder to start afresh",
        };
        Error::invalid(format!(
            "the data folder belongs to {}, and Kafka has no ledger topic for this job. {cure}",
            theirs.ledger
        ))
    })?;
    identity(&theirs.deployment, &description).check(theirs).map(|()| Some(description))
}

/// The manifest that the plan needs, and what is new in it. Refuses an edit that the stored job does not survive.
pub(super) fn admit(plan: &Plan, identity: &Identity, truth: &Checkpoint) -> Result<(Manifest, Vec<String>)> {
    identity.check(&truth.manifest.identity)?;
    if let Some(gone) = truth.positions.keys().find(|name| plan.spouts.iter().all(|spout| *spout.name != ***name)) {
        return Err(Error::invalid(format!(
            "the spout `{gone}` is no longer in the topology, and under another name it would read its records again. \
             Undo the edit, or give the topology a new `name` to start it afresh"
        )));
    }
    truth.manifest.edited(&plan.shapes())
}
