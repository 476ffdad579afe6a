//! The one way into running: for start-up, a failed batch, a commit of unknown outcome and a takeover.

use super::{
    Committed, Engine, Phase,
    admission::{admit, identity, open_ledger, open_spout},
    outbox::Outbox,
    restore::{Restored, Restorer},
};
use crate::{
    data::{Error, Result, Txid, planted},
    kafka::Limits,
    ledger::{Description, End, Head},
    spout::OpenSpout,
    state::{Checkpoint, Fate, Manifest, Position, journal::Stored},
    topology::LedgerKind,
};
use std::{collections::BTreeMap, sync::Arc};

/// A shard that is owned, restored and published.
pub(super) struct Recovered {
    pub head: Head,
    /// In the plan's order, each at its committed position.
    pub spouts: Vec<Box<dyn OpenSpout>>,
    pub outbox: Outbox,
    /// Whether the next batch is one that had been tried before.
    pub is_replay: bool,
    pub limits: Limits,
}

/// The spout may not have heard of the last commit, and must before it is told that the rest was dropped.
async fn resume(spout: &mut dyn OpenSpout, committed: Txid, position: Option<&Position>) -> Result<Position> {
    if let Some(position) = position.filter(|_| committed > Txid(0)) {
        spout.ack(committed, position.clone()).await?;
    }
    spout.seek(position.cloned()).await
}

fn warn_of_new(fates: BTreeMap<String, Fate>) {
    for (state, fate) in fates {
        match fate {
            Fate::Kept(fields) => fields
                .iter()
                .for_each(|field| tracing::warn!("The field `{field}` of state `{state}` is new, and starts empty")),
            _ => tracing::warn!("The state `{state}` is new, and starts empty"),
        }
    }
}

impl Engine {
    /// No write of an earlier batch may still be under way. With `is_damaged`, the store is not believed.
    pub(super) async fn recover(&self, is_damaged: bool) -> Result<Recovered> {
        self.calls.close();
        self.calls.wait().await;
        let stored = if is_damaged { Stored::Nothing } else { Stored::read(&*self.store).await? };
        let mut spouts = Vec::new();
        for node in &self.plan.spouts {
            spouts.push(open_spout(node, &self.environment).await?);
        }
        let description = open_ledger(&*self.ledger, &stored, true).await?;
        let description = description.ok_or_else(|| Error::unavailable("the new ledger topic is not there yet"))?;
        let identity = identity(&self.deployment, &description);
        let seen = self.ledger.head(End::Stable).await?;
        if let Some(truth) = seen.as_ref().map(|head| &head.checkpoint).or(stored.last()) {
            admit(&self.plan, &identity, truth)?;
        }

        self.ownership.acquire().await?;
        self.monitor.enter(Phase::Recovering, None);
        self.ledger.fence(&description).await?;
        let found = self.ledger.head(if planted!(StableEndIsTruth) { End::Stable } else { End::True }).await?;
        let mut truth = match (&found, stored.last()) {
            (Some(head), _) => head.checkpoint.clone(),
            (None, None) => Checkpoint::first(Manifest::new(identity.clone()), self.clock.now_ms()),
            (None, Some(last)) => {
                let cure = "Nothing was changed. To start afresh, delete the data folder";
                return Err(Error::failed(format!(
                    "the ledger is empty, and the store has batch {}. {cure}",
                    last.txid
                )));
            }
        };
        let manifest = admit(&self.plan, &identity, &truth)?;
        let mut is_replay = !truth.planned.is_empty();
        if let Some(head) = &found {
            is_replay |= self.restore(&description, &stored, head).await?;
            warn_of_new(truth.manifest.fates(&self.plan.shapes()));
        }

        // A `ttl` that an edit has removed leaves its times behind.
        let gone = truth.manifest.states.iter().filter(|(name, _)| !manifest.states.contains_key(*name));
        truth.dropped.extend(gone.map(|(_, state)| state.id));
        truth.manifest = Arc::new(manifest);
        for (node, spout) in self.plan.spouts.iter().zip(&mut spouts) {
            let position = resume(&mut **spout, truth.txid, truth.positions.get(&*node.name)).await;
            let position = position.map_err(|error| node.blame(error))?;
            truth.positions.entry(node.name.to_string()).or_insert(position);
        }
        // New states and where new spouts start are fixed now, so that a restart before any input finds the same.
        let head = match &found {
            Some(head) if head.checkpoint == truth => head.clone(),
            _ => Head { offset: self.ledger.record(truth.clone()).await?, checkpoint: truth },
        };
        if found.is_none() && self.plan.ledger == LedgerKind::Kafka {
            self.restore(&description, &stored, &head).await?;
        }

        self.plan.users_states().for_each(|state| state.recover());
        let committed = Committed::new(&head.checkpoint, self.store.snapshot().await?);
        let outbox = Outbox::recover(self, &committed).await?;
        self.monitor.publish(committed, self.store.size());
        Ok(Recovered { head, spouts, outbox, is_replay, limits: description.limits })
    }

    /// Gives whether it undid the batch that comes next.
    async fn restore(&self, description: &Description, stored: &Stored, head: &Head) -> Result<bool> {
        let report = |news: String| self.monitor.enter(Phase::Recovering, Some(news));
        let restorer =
            Restorer { store: &*self.store, ledger: &*self.ledger, description, clock: &*self.clock, report: &report };
        match restorer.restore(stored, head).await? {
            Restored::Settled { undid } => Ok(undid),
            Restored::Replayed { since_ms } => {
                // A later batch lets compaction remove cells of this one, which the replay may so have missed.
                let now = self.ledger.head(End::True).await?;
                if !now.is_some_and(|now| now.checkpoint.is_same_batch(&head.checkpoint)) && !planted!(NoSecondLook) {
                    return Err(Error::unavailable("another daemon committed while the store was being restored"));
                }
                restorer.finish(head, since_ms).await.map(|()| false)
            }
        }
    }
}
