//! The steps of recovery, in their order. [The folder's module](super) says what each is for.

use super::{
    admission::{admit_edits, identity, open_ledger, refuse_doubtful_new_job, refuse_half_resharded, stable_head},
    edits::log_fates,
    history::note_history,
    inputs::{input_warnings, named_inputs},
    restore::{Restored, Restorer},
    resume::{OpenExchange, open_exchange, open_spouts, resume_spouts},
    standby::follow,
    untyped_avg::confirm_means_in,
    views::begin_fills,
};
use crate::{
    base::{Error, Result, Txid, planted},
    engine::{Engine, Goal, clock_skew::earliest_time, committed::Committed, monitor::Phase, outbox::Outbox},
    ledger::{Description, End, Head},
    logical::LedgerKind,
    spout::OpenSpout,
    state::{Checkpoint, FORMAT, Identity, Manifest, SwitchStage, journal::Stored},
};
use std::{sync::Arc, time::Duration};
use tokio_util::sync::CancellationToken;

/// How often a shard looks at whether a recompute's switch has ended.
const SWITCH_POLL: Duration = Duration::from_millis(50);

/// A shard that is owned, restored and published.
pub(crate) struct Recovered<'a> {
    /// The ledger's last checkpoint. The store stands at its batch.
    pub head: Head,
    /// In the plan's order, each at its committed position.
    pub spouts: Vec<Box<dyn OpenSpout>>,
    /// `None` where there is only one shard.
    pub exchange: Option<OpenExchange>,
    pub outbox: Outbox<'a>,
    pub next_batch: NextBatch,
    pub description: Description,
}

/// What is known of the store's files.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum StoreHealth {
    #[default]
    Sound,
    /// A read has found damage. Recovery believes nothing that the store says, and rebuilds it.
    Damaged,
    /// The store was rebuilt and nothing has committed since, so more damage is fatal.
    JustRebuilt,
}

/// Whether the next batch has been tried before. Only the count of replays depends on it.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum NextBatch {
    #[default]
    New,
    Retry,
}

/// Whether the shard's checkpoint has suited the plan since the daemon started.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Admission {
    #[default]
    Pending,
    /// If a later checkpoint does not suit it, another daemon has brought in an edit.
    Granted,
}

/// Recovers a shard. No write of an earlier batch may still be under way.
pub(crate) async fn recover<'a>(
    engine: &'a Engine,
    health: StoreHealth,
    admission: &mut Admission,
) -> Result<Recovered<'a>> {
    // Step 1: wait.
    engine.calls.close();
    engine.calls.wait().await;

    // Step 2: admit. Shard 0 opens its spouts now, so that a missing topic is refused before any owner is fenced.
    let stored = match health {
        StoreHealth::Sound | StoreHealth::JustRebuilt => Stored::read(&*engine.store).await?,
        StoreHealth::Damaged => Stored::Nothing,
    };
    let shard = engine.environment.shard;
    let mut spouts = Vec::new();
    if shard.index == 0 && !engine.goal.is_drain() {
        spouts = open_spouts(engine, None).await?;
    }
    let mut recovery = Recovery::open(engine, stored).await?;
    recovery.admit_before_fencing(*admission).await?;
    *admission = Admission::Granted;

    // Step 3: acquire.
    recovery.acquire(health).await?;

    // Step 4: fence, and read the truth.
    let found = recovery.fence().await?;
    let mut truth = match &found {
        Some(head) => head.checkpoint.clone(),
        None => recovery.first_checkpoint()?,
    };
    if shard.has_peers() || engine.goal.is_drain() {
        // The shard's part of the memory is known only now, and so is what a drain has to read.
        spouts = open_spouts(engine, Some(&truth)).await?;
    }
    let mut manifest = recovery.admit_after_fencing(&truth)?;

    // Step 5: restore.
    let mut next_batch = if truth.planned.is_empty() { NextBatch::New } else { NextBatch::Retry };
    if let Some(head) = &found {
        if let Restored::Settled { undid: true } = recovery.restore(head).await? {
            next_batch = NextBatch::Retry;
        }
        confirm_means_in(&*engine.store, &engine.plan, &truth.manifest, &mut manifest).await?;
        if !engine.plan.is_replay() {
            log_fates(&engine.plan, &truth.manifest);
        }
    }

    // Step 6: resume.
    let last = truth.clone();
    note_this_start(engine, &mut truth, manifest);
    upgrade_if_all_can(engine, &mut truth).await?;
    resume_spouts(engine, &mut spouts, &mut truth).await?;
    note_history(&engine.plan, engine.goal, &last, &mut truth)?;
    let mut exchange = None;
    if shard.has_peers() {
        exchange = Some(open_exchange(engine, &recovery.description, &mut truth).await?);
    }
    let head = recovery.commit_start(found, truth).await?;

    // Step 7: publish.
    let outbox = publish(engine, &head.checkpoint).await?;
    Ok(Recovered { head, spouts, exchange, outbox, next_batch, description: recovery.description })
}

/// What the steps of one recovery share.
struct Recovery<'a> {
    engine: &'a Engine,
    description: Description,
    /// What the job's checkpoints must say of their shards, deployment and ledger.
    identity: Identity,
    /// What the store said of itself before it was restored.
    stored: Stored,
}

impl<'a> Recovery<'a> {
    /// Opens the ledger that the store belongs to, or makes one for a new job.
    async fn open(engine: &'a Engine, stored: Stored) -> Result<Self> {
        refuse_doubtful_new_job(&engine.plan, &*engine.ledger, &stored).await?;
        engine.monitor.activity.warn(engine.plan.warnings.certain.clone());
        let Some(description) = open_ledger(&*engine.ledger, &stored, true).await? else {
            return Err(Error::unavailable("the new ledger topic is not there yet"));
        };
        engine.monitor.activity.warn(description.warnings.clone());
        let identity = identity(engine.environment.shard.count, &engine.deployment, &description);
        Ok(Self { engine, description, identity, stored })
    }

    /// Checks the plan against the last checkpoint that can be had without disturbing a running owner.
    async fn admit_before_fencing(&self, admission: Admission) -> Result<()> {
        let engine = self.engine;
        let seen = stable_head(&*engine.ledger, &self.description).await?;
        let Some(last) = seen.as_ref().map(|head| &head.checkpoint).or(self.stored.last()) else {
            return engine.ledger.check_first_start().await;
        };
        let mut manifest = self.admit(last, admission)?;
        if self.stored.last().is_some() {
            confirm_means_in(&*engine.store, &engine.plan, &last.manifest, &mut manifest).await?;
        }
        Ok(())
    }

    /// Checks the plan and this machine's clock against the truth, and gives the manifest to run with.
    fn admit_after_fencing(&self, truth: &Checkpoint) -> Result<Manifest> {
        let mut manifest = self.admit(truth, Admission::Granted)?;
        manifest.identity.ledger.learn(&self.identity.ledger);
        earliest_time(self.engine, truth.time_ms)?;
        Ok(manifest)
    }

    fn admit(&self, last: &Checkpoint, admission: Admission) -> Result<Manifest> {
        let engine = self.engine;
        if engine.goal != Goal::DrainToReshard {
            refuse_half_resharded(last)?;
        }
        self.identity.check(&last.manifest.identity)?;
        let may_be_rolling_out = admission == Admission::Granted && engine.environment.shard.has_peers();
        let manifest = match admit_edits(&engine.plan, last) {
            // The refusal would advise to drop what the edit has added.
            Err(refusal) if may_be_rolling_out => {
                let message =
                    "another daemon has run the shard with an edited topology. Give this daemon that topology too";
                return Err(Error::unavailable(message).caused_by(refusal));
            }
            outcome => outcome?,
        };
        engine.monitor.activity.warn(input_warnings(&engine.plan, last));
        engine.monitor.activity.warn(engine.plan.warnings_of_stored(&last.manifest));
        Ok(manifest)
    }

    /// Waits until this daemon is the owner. If another is, the store follows the ledger meanwhile.
    async fn acquire(&mut self, health: StoreHealth) -> Result<()> {
        let engine = self.engine;
        let acquired = CancellationToken::new();
        let acquiring = async {
            let _ends_standing_by = acquired.drop_guard_ref();
            engine.ownership.acquire().await
        };
        // Both run to their end, so that no write of the standby is left under way.
        let (outcome, has_followed) = futures::join!(acquiring, self.stand_by(health, &acquired));
        outcome?;
        if has_followed? {
            // A rebuild may have gone on for long after the group had spoken, so the group is asked again.
            engine.ownership.acquire().await?;
            self.stored = Stored::read(&*engine.store).await?;
        }
        Ok(())
    }

    /// Follows the ledger until the shard is `acquired`, if another daemon turns out to own it. Gives whether it did.
    async fn stand_by(&self, health: StoreHealth, acquired: &CancellationToken) -> Result<bool> {
        if acquired.run_until_cancelled(self.engine.ownership.standing_by()).await.is_none() {
            return Ok(false);
        }
        if health == StoreHealth::Damaged {
            self.engine.store.clear().await?;
        }
        follow(self.engine, &self.description, acquired).await;
        Ok(true)
    }

    /// Fences all earlier owners, and then reads the ledger's last checkpoint. A new job has none.
    async fn fence(&self) -> Result<Option<Head>> {
        self.engine.monitor.enter(Phase::Recovering, None);
        self.engine.ledger.fence(&self.description).await?;
        let end = if planted!(StableEndIsTruth) { End::Stable } else { End::True };
        let head = self.engine.ledger.head(end).await?;
        match head.as_ref().and_then(|head| head.checkpoint.switch) {
            Some(switch) if self.engine.environment.shard.index > 0 && !planted!(NoWaitForSwitch) => {
                self.wait_for_switch(switch.id).await?;
                self.engine.ledger.head(end).await
            }
            _ => Ok(head),
        }
    }

    /// Waits until the first shard no longer has a recompute's mark.
    ///
    /// A recompute commits for all shards under the first one's fence, so until then it may yet change this shard. After
    /// the switch, this shard's output could overtake the corrections.
    async fn wait_for_switch(&self, id: u64) -> Result<()> {
        let first = self.engine.ledger.partition(0)?;
        while first.head(End::True).await?.and_then(|head| head.checkpoint.switch).is_some_and(|own| own.id == id) {
            let reason = "Waiting for shard 0 to end the switch of a recompute";
            self.engine.monitor.enter(Phase::Recovering, Some(reason.to_owned()));
            tokio::time::sleep(SWITCH_POLL).await;
        }
        Ok(())
    }

    /// The truth of a job whose ledger is empty.
    fn first_checkpoint(&self) -> Result<Checkpoint> {
        if let Some(last) = self.stored.last() {
            return Err(Error::failed(format!(
                "the ledger is empty, and the store has batch {}. Nothing was changed. {}",
                last.txid,
                self.engine.ledger.start_afresh()
            )));
        }
        Ok(Checkpoint::first(Manifest::new(self.identity.clone()), self.engine.clock.now_ms()))
    }

    /// Brings the store to `head`, and leaves it whole. Gives how it got there.
    async fn restore(&self, head: &Head) -> Result<Restored> {
        let report = |news: String| self.engine.monitor.enter(Phase::Recovering, Some(news));
        let restorer = Restorer::of(self.engine, &self.description, &report);
        let restored = restorer.restore(&self.stored, head).await?;
        if let Restored::Replayed { since_ms } = restored {
            // A later batch lets compaction remove cells of this one, which the replay may so have missed.
            let latest = self.engine.ledger.head(End::True).await?;
            let is_unmoved = latest.is_some_and(|latest| latest.checkpoint.is_same_batch(&head.checkpoint));
            if !is_unmoved && !planted!(NoSecondLook) {
                return Err(Error::unavailable("another daemon committed while the store was being restored"));
            }
            restorer.finish(&head.checkpoint, since_ms).await?;
        }
        Ok(restored)
    }

    /// Commits the checkpoint that this start has made of the one that it `found`, if they differ.
    ///
    /// That fixes the ids of new states and where new spouts start, so a restart before any input finds the same.
    async fn commit_start(&self, found: Option<Head>, checkpoint: Checkpoint) -> Result<Head> {
        let is_new_job = found.is_none();
        if let Some(found) = found {
            assert!(found.checkpoint.is_same_batch(&checkpoint), "recovery amends the last batch, and makes no other");
            if found.checkpoint == checkpoint {
                return Ok(found);
            }
        }
        let offset = self.engine.ledger.record(checkpoint.clone()).await?;
        let head = Head { checkpoint, offset };
        // A new job's store needs the first checkpoint too. The local ledger has just written it there.
        if is_new_job && self.engine.plan.ledger == LedgerKind::Kafka {
            self.restore(&head).await?;
        }
        Ok(head)
    }
}

/// Puts this start's manifest, inputs and owner in the checkpoint.
fn note_this_start(engine: &Engine, checkpoint: &mut Checkpoint, manifest: Manifest) {
    // A `ttl` or a distinct count that an edit has removed leaves its hidden state behind, for batches to purge.
    for (name, state) in &checkpoint.manifest.states {
        if !manifest.states.contains_key(name) {
            checkpoint.dropped.push(state.id);
        }
    }
    begin_fills(&engine.plan, engine.environment.shard, checkpoint);
    checkpoint.manifest = Arc::new(manifest);
    checkpoint.inputs = named_inputs(&engine.plan);
    engine.monitor.saw_owner(std::mem::replace(&mut checkpoint.owner, engine.address.clone()));
    checkpoint.is_resharding = engine.goal == Goal::DrainToReshard;
    // The fence has ended a recompute that was still copying, and the other shards have waited for the first.
    checkpoint.switch.take_if(|switch| engine.environment.shard.index > 0 || switch.stage == SwitchStage::Copying);
}

/// Moves the shard to this build's format, unless a daemon that may have to take it over could not read that.
async fn upgrade_if_all_can(engine: &Engine, checkpoint: &mut Checkpoint) -> Result<()> {
    let format = checkpoint.manifest.format;
    // A reshard runs while the daemons are stopped, and so can't tell what they are.
    if format == FORMAT || engine.goal.is_drain() {
        return Ok(());
    }
    if !engine.ownership.are_all_up_to_date().await? {
        tracing::info!("Writing format {format}, since a daemon of an earlier release is among the owners");
        return Ok(());
    }
    if checkpoint.txid > Txid(0) {
        tracing::info!("Moving from format {format} to format {FORMAT}, which earlier releases can't read");
    }
    checkpoint.upgrade();
    Ok(())
}

/// Shows the restored state to the outbox's targets and to queries.
async fn publish<'a>(engine: &'a Engine, last: &Checkpoint) -> Result<Outbox<'a>> {
    engine.monitor.saw_positions(&engine.plan, &last.positions);
    for state in engine.plan.users_states() {
        state.recover();
    }
    let committed = Committed::new(last, engine.store.snapshot().await?);
    let outbox = Outbox::recover(engine, &committed, &last.receipts).await?;
    engine.monitor.became_owner(engine.address.clone());
    engine.monitor.publish(committed, engine.store.size());
    Ok(outbox)
}
