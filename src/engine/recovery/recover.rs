//! The one way into running: for start-up, a failed batch, a commit of unknown outcome and a takeover.

use super::{
    admission::{admit, identity, open_ledger, open_spout, refuse_half_resharded, stable_head},
    inputs::{self, input_warnings},
    means::confirm_means_in,
    restore::{Restored, Restorer},
};
use crate::{
    base::{Error, Result, Txid, planted, reset_command},
    engine::{Engine, Goal, committed::Committed, monitor::Phase, outbox::Outbox},
    kafka::Limits,
    ledger::{Description, End, Head, Inbox},
    spout::{Idle, OpenSpout},
    state::{Checkpoint, Exchanged, Fate, Identity, Manifest, Position, journal::Stored},
    topology::LedgerKind,
};
use std::{collections::BTreeMap, sync::Arc, time::Duration};
use tokio_util::sync::CancellationToken;

/// A shard that is owned, restored and published.
pub(crate) struct Recovered {
    pub head: Head,
    /// In the plan's order, each at its committed position.
    pub spouts: Vec<Box<dyn OpenSpout>>,
    /// Where there are several shards, with how long the exchange keeps records.
    pub inbox: Option<(Box<dyn Inbox>, Duration)>,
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
            Fate::Kept(changes) => super::edits::log_changes(&state, &changes),
            _ => tracing::warn!(
                "The state `{state}` is new, and starts empty. To count earlier records too, see `tine reset --help`"
            ),
        }
    }
}

impl Engine {
    /// No write of an earlier batch may still be under way. With `is_damaged`, the store is not believed.
    pub async fn recover(&self, is_damaged: bool) -> Result<Recovered> {
        self.calls.close();
        self.calls.wait().await;
        let mut stored = if is_damaged { Stored::Nothing } else { Stored::read(&*self.store).await? };
        // One shard finds out for all whether a spout is refused.
        let shard = self.environment.shard;
        let is_first = shard.index == 0 && self.goal != Goal::Drain;
        let mut spouts = if is_first { self.open_spouts(None).await? } else { Vec::new() };
        let description = open_ledger(&*self.ledger, &stored, true).await?;
        let description = description.ok_or_else(|| Error::unavailable("the new ledger topic is not there yet"))?;
        self.monitor.activity.warn(description.warnings.clone());
        let identity = identity(shard.count, &self.deployment, &description);
        let seen = stable_head(&*self.ledger, &description).await?;
        if seen.is_none() && stored.last().is_none() {
            self.ledger.check_first_start().await?;
        }
        if let Some(truth) = seen.as_ref().map(|head| &head.checkpoint).or(stored.last()) {
            let mut manifest = self.admit(&identity, truth)?;
            if stored.last().is_some() {
                confirm_means_in(&*self.store, &self.plan, &truth.manifest, &mut manifest).await?;
            }
        }

        if self.acquire(&description, is_damaged).await? {
            stored = Stored::read(&*self.store).await?;
        }
        self.monitor.enter(Phase::Recovering, None);
        self.ledger.fence(&description).await?;
        let found = self.ledger.head(if planted!(StableEndIsTruth) { End::Stable } else { End::True }).await?;
        let mut truth = match (&found, stored.last()) {
            (Some(head), _) => head.checkpoint.clone(),
            (None, None) => Checkpoint::first(Manifest::new(identity.clone()), self.clock.now_ms()),
            (None, Some(last)) => {
                return Err(Error::failed(format!(
                    "the ledger is empty, and the store has batch {}. Nothing was changed. {}",
                    last.txid,
                    self.ledger.start_afresh()
                )));
            }
        };
        if shard.has_peers() || self.goal == Goal::Drain {
            spouts = self.open_spouts(Some(&truth)).await?;
        }
        let mut manifest = self.admit(&identity, &truth)?;
        manifest.identity.ledger.learn(&identity.ledger);
        self.earliest_time(truth.time_ms)?;
        let mut is_replay = !truth.planned.is_empty();
        if let Some(head) = &found {
            is_replay |= self.restore(&description, &stored, head).await?;
            confirm_means_in(&*self.store, &self.plan, &truth.manifest, &mut manifest).await?;
            warn_of_new(truth.manifest.fates(&self.plan.shapes()));
        }

        // A `ttl` or a distinct count that an edit has removed leaves its hidden state behind.
        let gone = truth.manifest.states.iter().filter(|(name, _)| !manifest.states.contains_key(*name));
        truth.dropped.extend(gone.map(|(_, state)| state.id));
        truth.manifest = Arc::new(manifest);
        truth.inputs = inputs::named(&self.plan);
        for (node, spout) in self.plan.spouts.iter().zip(&mut spouts) {
            let position = resume(&mut **spout, truth.txid, truth.positions.get(&*node.name)).await;
            let position = position.map_err(|error| node.blame(error))?;
            truth.positions.entry(node.name.to_string()).or_insert(position);
        }
        (truth.owner, truth.is_resharding) = (self.address.clone(), self.goal == Goal::Drain);
        let inbox = if shard.has_peers() { Some(self.open_exchange(&description, &mut truth).await?) } else { None };
        // New states and where new spouts start are fixed now, so that a restart before any input finds the same.
        let head = match &found {
            Some(head) if head.checkpoint == truth => head.clone(),
            _ => Head { offset: self.ledger.record(truth.clone()).await?, checkpoint: truth },
        };
        if found.is_none() && self.plan.ledger == LedgerKind::Kafka {
            self.restore(&description, &stored, &head).await?;
        }

        self.monitor.saw_positions(&self.plan, &head.checkpoint.positions);
        self.plan.users_states().for_each(|state| state.recover());
        let committed = Committed::new(&head.checkpoint, self.store.snapshot().await?);
        let outbox = Outbox::recover(self, &committed, &head.checkpoint.receipts).await?;
        self.monitor.saw_own(self.address.clone());
        self.monitor.publish(committed, self.store.size());
        Ok(Recovered { head, spouts, inbox, outbox, is_replay, limits: description.limits })
    }

    fn admit(&self, identity: &Identity, truth: &Checkpoint) -> Result<Manifest> {
        if self.goal != Goal::Drain {
            refuse_half_resharded(truth)?;
        }
        let manifest = admit(&self.plan, identity, truth)?;
        self.monitor.activity.warn(input_warnings(&self.plan, truth));
        Ok(manifest)
    }

    /// A drain reads only batches that are recorded, so it works even if a spout's topic is gone or was made again.
    async fn open_spouts(&self, truth: Option<&Checkpoint>) -> Result<Vec<Box<dyn OpenSpout>>> {
        let environment = self.share();
        let mut spouts = Vec::<Box<dyn OpenSpout>>::new();
        for node in &self.plan.spouts {
            let has_nothing_to_read = |truth: &Checkpoint| {
                let is_recorded = truth.planned.iter().any(|batch| batch.until.contains_key(&*node.name));
                self.goal == Goal::Drain && truth.positions.contains_key(&*node.name) && !is_recorded
            };
            if node.factory.kind().uses_kafka && truth.is_some_and(has_nothing_to_read) {
                spouts.push(Box::new(Idle));
            } else {
                spouts.push(open_spout(node, &environment).await?);
            }
        }
        Ok(spouts)
    }

    /// Waits until this daemon is the owner. Gives whether its store has followed the ledger meanwhile.
    async fn acquire(&self, description: &Description, is_damaged: bool) -> Result<bool> {
        let acquired = CancellationToken::new();
        let acquiring = async {
            let _ends_following = acquired.drop_guard_ref();
            self.ownership.acquire().await
        };
        let following = async {
            if acquired.run_until_cancelled(self.ownership.standing_by()).await.is_none() {
                return Ok(false);
            }
            if is_damaged {
                self.store.clear().await?;
            }
            self.follow(description, &acquired).await;
            Ok::<_, Error>(true)
        };
        let (outcome, has_followed) = futures::join!(acquiring, following);
        outcome?;
        let has_followed = has_followed?;
        if has_followed {
            // A rebuild may have gone on for long after the group had spoken.
            self.ownership.acquire().await?;
        }
        Ok(has_followed)
    }

    /// Notes in the checkpoint where this plan's rows may cross.
    async fn open_exchange(
        &self,
        description: &Description,
        truth: &mut Checkpoint,
    ) -> Result<(Box<dyn Inbox>, Duration)> {
        let (topic, keeps) = description
            .exchange
            .as_ref()
            .ok_or_else(|| Error::unavailable("the new exchange topic is not there yet"))?;
        let exchange = truth
            .exchange
            .get_or_insert_with(|| Exchanged::new(topic.clone(), 0, self.plan.shards(), self.clock.now_ms()));
        if exchange.topic.contradicts(topic) {
            return Err(Error::failed(format!(
                "the exchange topic was deleted, and the rows that were unread in it are lost. To start afresh, run {}",
                reset_command("--all")
            )));
        }
        exchange.topic.learn(topic);
        exchange.crossings =
            self.plan.program.crossings.iter().map(|crossing| (crossing.name.clone(), crossing.id)).collect();
        Ok((self.ledger.inbox(exchange.offset).await?, *keeps))
    }

    pub fn restorer<'a>(&'a self, description: &'a Description, report: &'a (dyn Fn(String) + Sync)) -> Restorer<'a> {
        let (store, ledger, clock, backlog) = (&*self.store, &*self.ledger, &*self.clock, &self.monitor.backlog);
        Restorer { store, ledger, description, clock, backlog, report }
    }

    /// Gives whether it undid the batch that comes next.
    async fn restore(&self, description: &Description, stored: &Stored, head: &Head) -> Result<bool> {
        let report = |news: String| self.monitor.enter(Phase::Recovering, Some(news));
        let restorer = self.restorer(description, &report);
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
