//! What can be done with a job without running it: a look at what is stored, and a reset.

use super::{daemon::Daemon, owners::Owners, remote::Remote};
use crate::{
    admin::{Inspector, Reset, survey},
    base::{Error, Result, Shard, Txid, Warning},
    cluster::Spare,
    engine::{Committed, Read, Scattered, ShardView, ShardViews, SystemClock, WallClock},
    ledger::KafkaLedger,
    logical::LedgerKind,
    state::{DataFolder, Entry, StateShape},
};
use async_trait::async_trait;
use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};
use tokio_util::task::AbortOnDropHandle;

impl Daemon {
    /// Says what a reset would change, a line for each change. It disturbs no running daemon.
    pub async fn preview_reset(&self, reset: &Reset) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        for shard in Shard::all(self.plan.shards()) {
            let inspector = self.inspector(shard, Vec::new())?;
            let head = inspector.head().await?.ok_or_else(|| inspector.never_ran())?;
            head.checkpoint.manifest.identity.check_settings(Some(&self.settings.deployment), Some(shard.count))?;
            let preview = reset.apply(&self.plan, &self.environment(shard), &head, SystemClock.now_ms()).await?;
            lines.push(preview.lines);
        }
        Ok(each_once(lines))
    }

    /// Resets each shard of the stored job, wholly or not at all, and gives a line for each change. Txids go on from
    /// the last.
    ///
    /// It is refused while a daemon runs the job. Output that was written stays where it is.
    pub async fn reset(&self, reset: &Reset) -> Result<Vec<String>> {
        // A reset that is wrong is refused before it makes a folder or joins the owners.
        self.preview_reset(reset).await?;
        let folder = self.lock_stopped()?;
        let engines = self.assemble(&folder, Spare::Fails, None).await?;
        let outcome = futures::future::try_join_all(engines.iter().map(|engine| engine.reset(reset))).await;
        futures::future::join_all(engines.iter().map(|engine| engine.ownership.release())).await;
        outcome.map(each_once)
    }

    /// Locks the data folder, and fails at once if a daemon has it.
    pub(super) fn lock_stopped(&self) -> Result<DataFolder> {
        let folder = DataFolder::try_lock(&self.settings.data_dir, &self.plan.name)?;
        folder
            .ok_or_else(|| Error::failed("a daemon is running on this data folder. Stop it first. Nothing was changed"))
    }

    /// Checks the brokers and topics, and tells what a start would make of each stored state and position of the
    /// first shard.
    pub(crate) async fn survey(&self, mut tell: impl FnMut(String) -> Result<()>) -> Result<Vec<Warning>> {
        let shard = Shard { index: 0, count: self.plan.shards() };
        let inspector = self.inspector(shard, self.plan.sink_topics.clone())?;
        let (mut warnings, head) = match inspector.ledger_and_head().await? {
            Some((description, head)) => (description.warnings, head),
            None => (Vec::new(), None),
        };
        let truth = head.as_ref().map(|head| &head.checkpoint);
        match truth {
            Some(truth) => {
                tell(format!("ledger: kept, at batch {}", truth.txid))?;
                inspector.check_means(&truth.manifest).await?;
            }
            None => tell("ledger: new".to_owned())?,
        }
        warnings.extend(survey(&self.plan, &self.environment(shard), &self.settings.deployment, truth, tell).await?);
        Ok(warnings)
    }

    /// The committed state, whether or not daemons run the job. `scratch` is an empty folder, for rebuilds.
    pub(crate) async fn inspect(&self, scratch: &Path) -> Result<Committed> {
        let count = self.plan.shards();
        let inspectors =
            Shard::all(count).map(|shard| self.inspector(shard, Vec::new())).collect::<Result<Vec<_>>>()?;
        let stored = match &inspectors[..] {
            [only] => {
                let committed = only.committed(scratch).await?;
                committed.manifest.identity.check_settings(None, Some(1))?;
                return Ok(committed);
            }
            [first, ..] => first.head().await?.ok_or_else(|| first.never_ran())?.checkpoint.manifest,
            [] => return Err(Error::failed("the topology has no shards")),
        };
        stored.identity.check_settings(None, Some(count))?;
        let ledger = KafkaLedger::new(&self.cluster, &self.plan.name, Shard { index: 0, count }, Vec::new())?;
        self.owners.reach_others(ledger, Remote::new(&self.settings, self.settings.query_timeout)?);
        let views = Inspected { owners: self.owners.clone(), inspectors, scratch: scratch.to_owned() };
        let manifest = self.plan.manifest_from(&stored)?;
        Ok(Scattered::committed(self.plan.clone(), Arc::new(manifest), Arc::new(views)))
    }

    /// An inspector of one shard. It fails to open the ledger if one of `sink_topics` is missing.
    pub(super) fn inspector(&self, shard: Shard, sink_topics: Vec<Arc<str>>) -> Result<Inspector> {
        let plan = self.plan.clone();
        let ledger = if plan.ledger == LedgerKind::Kafka {
            Some(KafkaLedger::new(&self.cluster, &plan.name, shard, sink_topics)?)
        } else {
            None
        };
        let store_path = DataFolder::store_path(&self.settings.data_dir, &plan.name, shard.index);
        Ok(Inspector {
            plan,
            store_path,
            store_memory: self.cluster.memory.store,
            backlog: self.backlog.of_shard(shard.index),
            ledger,
        })
    }
}

/// The shards' lines about a reset, without repeats: most of what one shard says, they all say.
fn each_once(by_shard: Vec<Vec<String>>) -> Vec<String> {
    let mut seen = BTreeSet::new();
    let mut lines = Vec::new();
    for line in by_shard.into_iter().flatten() {
        if seen.insert(line.clone()) {
            lines.push(line);
        }
    }
    lines
}

/// Reads each shard from its owner if that answers, or else from the ledger.
struct Inspected {
    owners: Owners,
    inspectors: Vec<Inspector>,
    scratch: PathBuf,
}

#[async_trait]
impl ShardViews for Inspected {
    async fn open(&self, shard: u32) -> Result<Box<dyn ShardView>> {
        let owner = self.owners.open(shard).await?;
        // A read of nothing shows whether the owner answers.
        let shape = StateShape { kind: String::new(), key: Vec::new(), aggregates: Vec::new() };
        let probe =
            Read { state: String::new(), shape, limit: None, takes_pages: true, views: Vec::new(), keys: Vec::new() };
        if owner.read(&probe).await.is_ok() {
            return Ok(Box::new(KeptPinned::new(owner.into(), probe)));
        }
        Ok(Box::new(self.inspectors[shard as usize].committed(&self.scratch.join(shard.to_string())).await?))
    }
}

/// A view of an owner's batch that lasts however long its reader pauses, as for a pager or for another shard's rebuild.
struct KeptPinned {
    view: Arc<dyn ShardView>,
    _renewal: AbortOnDropHandle<()>,
}

impl KeptPinned {
    fn new(view: Arc<dyn ShardView>, probe: Read) -> Self {
        let renewed = view.clone();
        let renewal = tokio::spawn(async move {
            loop {
                tokio::time::sleep(Duration::from_millis(250)).await;
                // The next real read reports an owner that has gone.
                renewed.read(&probe).await.ok();
            }
        });
        Self { view, _renewal: AbortOnDropHandle::new(renewal) }
    }
}

#[async_trait]
impl ShardView for KeptPinned {
    async fn read(&self, read: &Read) -> Result<(Txid, Vec<Entry>)> {
        self.view.read(read).await
    }
}
