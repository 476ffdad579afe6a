//! The job that a replay is compared with. It may be running, and is never fenced.
//!
//! A shard's states reflect rows that are on their way, so no set of positions matches a busy job of several shards.
//! Its daemons are asked to stop reading for a moment, until all shards are at rest.

use super::{
    pause::{Daemons, Pause},
    table::States,
    workspace::Workspace,
};
use crate::{
    admin::{Inspector, join_checkpoints},
    base::{Error, ErrorKind, Result},
    engine::{Committed, Unread, admit_edits, are_timers_due, confirm_means, redefined_states, unread},
    ledger::Head,
    plan::Plan,
    state::{Checkpoint, Exchanged, Fate, filling_views},
};
use std::{collections::BTreeSet, sync::Arc, time::Duration};
use tokio::time::Instant;

/// For how long shards get to come to rest, if their daemons answer and if they don't.
const PATIENCE: Duration = Duration::from_secs(60);
const PATIENCE_WITH_NO_ANSWER: Duration = Duration::from_secs(5);
/// How often a look that has failed for a passing cause is taken again.
const RETRIES: u32 = 3;
const LOOK_PAUSE: Duration = Duration::from_millis(50);

pub(crate) struct Job {
    /// The topology that it is said to run.
    pub plan: Arc<Plan>,
    /// By shard.
    pub inspectors: Vec<Inspector>,
    pub daemons: Box<dyn Daemons>,
}

/// A job after one batch of each shard, at which its states hold just what the input up to its positions comes to.
pub(crate) struct AtRest {
    pub(super) shards: Vec<Checkpoint>,
    /// What those say together.
    pub(super) joined: Checkpoint,
    pub(super) states: States,
}

/// What one look at a job finds.
enum Look {
    AtRest(Box<AtRest>),
    Busy(Vec<Head>),
}

impl AtRest {
    /// `shards` has each shard's checkpoint with its cells.
    pub(super) fn new(plan: &Arc<Plan>, shards: Vec<(Checkpoint, Committed)>) -> Result<Self> {
        let (shards, cells): (Vec<_>, Vec<_>) = shards.into_iter().unzip();
        for checkpoint in &shards {
            check_running(plan, checkpoint)?;
        }
        let joined = join_checkpoints(plan, &Vec::from_iter(&shards))?;
        Ok(Self { shards, joined, states: States { plan: plan.clone(), shards: cells } })
    }

    /// As in "as of batch 7".
    pub(super) fn describe_batches(&self) -> String {
        match &self.shards[..] {
            [only] => format!("batch {}", only.txid),
            all => format!(
                "the shards' batches {}",
                Vec::from_iter(all.iter().map(|each| each.txid.to_string())).join(", ")
            ),
        }
    }
}

impl Job {
    /// The last checkpoint of each shard.
    pub async fn checkpoints(&self) -> Result<Vec<Checkpoint>> {
        let mut checkpoints = Vec::new();
        for inspector in &self.inspectors {
            let head = inspector.head().await?.ok_or_else(|| inspector.never_ran())?;
            head.checkpoint.manifest.identity.check_settings(None, Some(self.plan.shards()))?;
            checkpoints.push(head.checkpoint);
        }
        Ok(checkpoints)
    }

    /// Where the job stands now, at rest or not. A replay goes there first, so that little is left for after a pause.
    pub async fn position(&self) -> Result<Checkpoint> {
        let checkpoints = self.checkpoints().await?;
        for checkpoint in &checkpoints {
            check_running(&self.plan, checkpoint)?;
        }
        join_checkpoints(&self.plan, &Vec::from_iter(&checkpoints))
    }

    pub async fn at_rest(&self, workspace: &Workspace) -> Result<AtRest> {
        let mut began = Instant::now();
        let mut retries = RETRIES;
        let pause = Pause::new(&*self.daemons);
        loop {
            workspace.check_stop()?;
            let heads = match pause.during(self.look(&pause, workspace)).await {
                Ok(Look::AtRest(at_rest)) => return Ok(*at_rest),
                Ok(Look::Busy(heads)) => heads,
                // A busy job may rewrite its ledger under a reader.
                Err(error) if error.kind() == ErrorKind::Unavailable && retries > 0 => {
                    retries -= 1;
                    began = Instant::now();
                    continue;
                }
                Err(error) => return Err(error),
            };
            let mut failure = None;
            for address in BTreeSet::from_iter(heads.iter().filter_map(|head| head.checkpoint.owner.clone())) {
                if let Err(error) = pause.add(address).await {
                    failure = Some(error);
                }
            }
            let has_answer = !pause.is_empty().await;
            let patience = if has_answer && failure.is_none() { PATIENCE } else { PATIENCE_WITH_NO_ANSWER };
            if began.elapsed() > patience {
                pause.end().await;
                return Err(self.restless(has_answer, failure));
            }
            tokio::time::sleep(LOOK_PAUSE).await;
        }
    }

    async fn look(&self, pause: &Pause<'_>, workspace: &Workspace) -> Result<Look> {
        let mut stores = Vec::new();
        for inspector in &self.inspectors {
            stores.push(inspector.open_store().await?);
        }
        let read_heads = || {
            futures::future::try_join_all(
                self.inspectors.iter().zip(&stores).map(|(one, (_, stored))| one.true_head(stored)),
            )
        };
        let heads = read_heads().await?;
        if let Some(view) = heads.iter().find_map(|head| filling_views(&head.checkpoint.fills).pop_first()) {
            return Err(Error::invalid(format!(
                "the view `{view}` is still filling itself. Let the job run, and try again"
            )));
        }
        let Some(heard) = self.progress_heard(&heads, workspace).await? else { return Ok(Look::Busy(heads)) };
        // A shard may have taken rows from a batch of another that came after that one's head.
        let is_same = |(head, later): (&Head, Head)| head.checkpoint.is_same_batch(&later.checkpoint);
        if heads.len() > 1 && !heads.iter().zip(read_heads().await?).all(is_same) {
            return Ok(Look::Busy(heads));
        }
        pause.end().await;

        let mut shards = Vec::new();
        for (shard, inspector) in self.inspectors.iter().enumerate() {
            let folder = workspace.folder.join(format!("shard-{shard}-{:x}", fastrand::u64(..)));
            let snapshot = inspector.stored_at(&stores[shard], &heads[shard], &folder).await?;
            let checkpoint = heads[shard].checkpoint.clone();
            check_running(&self.plan, &checkpoint)?;
            let mut manifest = self.plan.manifest_from(&checkpoint.manifest)?;
            confirm_means(&*snapshot, &self.plan, &checkpoint.manifest, &mut manifest).await?;
            let cells = Committed { manifest: Arc::new(manifest), ..Committed::new(&checkpoint, snapshot) };
            if are_timers_due(&self.plan, &checkpoint, heard[shard].as_ref(), &*cells.snapshot).await? {
                return Ok(Look::Busy(heads));
            }
            shards.push((checkpoint, cells));
        }
        Ok(Look::AtRest(Box::new(AtRest::new(&self.plan, shards)?)))
    }

    /// For each shard, the others' progress. `None` if one has yet to take rows that were sent to it.
    async fn progress_heard(&self, heads: &[Head], workspace: &Workspace) -> Result<Option<Vec<Option<Exchanged>>>> {
        let of_shard = async |(inspector, head): (&Inspector, &Head)| match &inspector.ledger {
            Some(ledger) => unread(&self.plan, ledger, &workspace.environment.cluster, &head.checkpoint).await,
            None => Ok(Unread::NoRows(None)),
        };
        let mut heard = Vec::new();
        for unread in futures::future::try_join_all(self.inspectors.iter().zip(heads).map(of_shard)).await? {
            let Unread::NoRows(progress) = unread else { return Ok(None) };
            heard.push(progress);
        }
        Ok(Some(heard))
    }

    fn restless(&self, has_answer: bool, failure: Option<Error>) -> Error {
        let cause = "the job has rows on their way between shards or timers to fire, so no position matches its states";
        if has_answer && failure.is_none() {
            return Error::invalid(format!("{cause}. It did not come to rest in a pause of a minute"))
                .advise("See what holds it up in /v1/status");
        }
        let asking =
            failure.map_or("No daemon has an address".to_owned(), |error| format!("Asked for a pause: {error}"));
        Error::invalid(cause).advise(&asking).advise(
            "If the job runs, give each daemon an address that this machine reaches, with --listen or --advertise. If it \
             is stopped, let it catch up with `tine run --until-idle`",
        )
    }
}

/// How a topology differs from the one that a shard last ran, as far as its states can tell.
pub(crate) fn why_not_running(plan: &Plan, last: &Checkpoint) -> Result<Option<String>> {
    if let Some(spout) = plan.spouts.iter().find(|spout| !last.positions.contains_key(&*spout.name)) {
        return Ok(Some(format!("the job has no position for the spout `{}`", spout.name)));
    }
    if let Some(spout) = last.positions.keys().find(|name| plan.spouts.iter().all(|spout| *spout.name != ***name)) {
        return Ok(Some(format!("the job also has a spout `{spout}`")));
    }
    for (state, fate) in plan.fates(&last.manifest) {
        match fate {
            Fate::Kept(changes) if changes.added.is_empty() && changes.removed.is_empty() => {}
            Fate::Kept(_) => return Ok(Some(format!("the state `{state}` has other fields"))),
            Fate::New => return Ok(Some(format!("the job has no state `{state}`"))),
            Fate::Incompatible(change) => return Ok(Some(format!("the state `{state}` differs: {change}"))),
        }
    }
    Ok(redefined_states(plan, last)?.first().map(|state| format!("the state `{state}` has another meaning")))
}

/// Whether a shard's history has just the states and sinks of a topology, with their meanings.
pub(crate) fn has_results_of(plan: &Plan, last: &Checkpoint) -> Result<bool> {
    let stored = last.history.results.iter().map(|(name, provenance)| (name, &provenance.meaning));
    Ok(plan.results()?.iter().map(|(name, (_, meaning))| (name, meaning)).eq(stored))
}

fn check_running(plan: &Plan, last: &Checkpoint) -> Result<()> {
    if let Some(difference) = why_not_running(plan, last)? {
        return Err(Error::invalid(format!("the job last ran another topology, or was reset since: {difference}"))
            .advise("Give the file that it runs. For an edit, use `tine diff NEW.yaml --old OLD.yaml`"));
    }
    admit_edits(plan, last).map(drop)
}
