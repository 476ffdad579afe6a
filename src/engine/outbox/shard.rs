//! The outbox of one shard: a queue for each target, and the cells that wait to be deleted.

use super::{
    cells::{self, Output},
    queue::Queue,
};
use crate::{
    base::{Error, Result, Txid, planted},
    engine::{Engine, committed::Committed},
    logical::LedgerKind,
    runtime::Batch,
    sink::{self, Job, Lines, SinkWriter},
    state::{Key, Receipts},
};
use std::{collections::BTreeMap, time::Duration};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// How often an outbox that holds batches is looked at.
pub(crate) const POLL: Duration = Duration::from_millis(50);
/// How long a start and an end wait for deliveries.
const BRIEFLY: Duration = Duration::from_secs(3);

pub(crate) struct Outbox<'a> {
    engine: &'a Engine,
    /// By the name of the target.
    queues: BTreeMap<String, Queue>,
    /// The batch that is staged and has not committed. Nothing may be applied while there is one.
    staged: Option<Txid>,
    /// The cells of the output that targets have taken. The next batch deletes them.
    applied: Vec<Key>,
    /// A target is away or slow, and the monitor has been told.
    has_trouble: bool,
    /// With more bytes than this waiting, no further batch commits.
    max_bytes: usize,
}

/// All that one batch has for one target, from any number of sinks and tasks.
#[derive(Default)]
struct Joined {
    content: Vec<u8>,
    rows: u64,
}

impl<'a> Outbox<'a> {
    /// Prepares the targets, and applies what the committed state still holds for them.
    pub async fn recover(engine: &'a Engine, committed: &Committed, receipts: &Receipts) -> Result<Self> {
        let mut stored = cells::read(&engine.plan, &*committed.snapshot).await?;
        if planted!(OutboxNotRecovered) {
            stored.clear();
        }
        engine.monitor.saw_outbox_rows(stored.iter().map(|(_, output)| output.rows).sum());
        let job = Job {
            lineage: committed.manifest.lineage,
            shard: engine.environment.shard.index,
            is_alone: engine.plan.ledger == LedgerKind::Local,
            folder: engine.folder.clone(),
            receipt: None,
        };
        let queues = prepare_targets(engine, &job, committed.txid, receipts).await?;
        let max_bytes = engine.share().cluster.memory.outbox;
        let mut outbox = Self { engine, queues, staged: None, applied: Vec::new(), has_trouble: false, max_bytes };
        for (name, output) in stored {
            match outbox.queues.get_mut(&name) {
                Some(queue) => queue.push(output),
                None => outbox.adopt(&job, name, output).await?,
            }
        }
        outbox.apply_briefly().await?;
        Ok(outbox)
    }

    /// Deals with the output for a sink that an edit has removed.
    async fn adopt(&mut self, job: &Job, name: String, output: Output) -> Result<()> {
        let txid = output.txid;
        for target in self.engine.plan.targets.values() {
            if target.neighbour_lacks(job, &name, txid).await? {
                let cause = format!("the sink {name} is no longer in the topology, and has yet to take batch {txid}");
                return Err(Error::invalid(cause).advise("Undo the edit until `tine_outbox_rows` is 0"));
            }
        }
        if let Some(target) = sink::former_target(&name) {
            self.queues.entry(name).or_insert(Queue::new(target, job.clone())).push(output);
        } else {
            tracing::warn!("The former sink {name} is gone, so it may lack its last batch, {txid}");
            self.applied.extend(output.keys);
        }
        Ok(())
    }

    /// Whether a target has yet to take some output.
    pub fn is_waiting(&self) -> bool {
        self.bytes() > 0
    }

    fn bytes(&self) -> usize {
        self.queues.values().map(|queue| queue.bytes).sum()
    }

    /// Makes a batch delete the cells that were applied, and add its own output. Gives the receipts for its checkpoint.
    pub async fn stage(&mut self, batch: &Batch, outputs: Vec<Lines>) -> Result<Receipts> {
        assert_eq!(self.staged, None, "a batch is staged once the one before has committed");
        self.staged = Some(batch.txid);
        let applied = self.applied.drain(..).collect();
        batch.cells.delete(applied).await.map_err(|error| error.in_step("the outbox"))?;
        let mut by_target = BTreeMap::<String, Joined>::new();
        for lines in outputs {
            let joined = by_target.entry(lines.target.name().to_owned()).or_default();
            joined.content.extend(lines.content);
            joined.rows += lines.rows;
        }
        for (name, Joined { content, rows }) in by_target {
            let output = cells::write(batch, &name, content, rows).await;
            let output = output.map_err(|error| error.in_step(&format!("the sink {name}")))?;
            self.queues.get_mut(&name).expect("each target of the plan has a queue").push(output);
        }
        Ok(self.queues.iter().filter_map(|(name, queue)| Some((name.clone(), queue.job.receipt?))).collect())
    }

    /// Notes that the staged batch has committed, so that its output may be applied.
    pub fn note_commit(&mut self, txid: Txid) {
        assert_eq!(self.staged, Some(txid), "the batch that commits is the one that was staged");
        self.staged = None;
    }

    /// Hands each target its batches, for as long as it keeps up.
    pub async fn apply(&mut self) -> Result<()> {
        assert!(self.staged.is_none() || planted!(OutboxBeforeCommit), "a target is handed only committed batches");
        self.report_rows();
        let taken = futures::future::try_join_all(self.queues.values_mut().map(Queue::deliver)).await?;
        self.applied.extend(taken.into_iter().flatten());
        self.report_rows();
        self.report_trouble();
        Ok(())
    }

    fn report_rows(&self) {
        self.engine.monitor.saw_outbox_rows(self.queues.values().map(|queue| queue.rows).sum());
    }

    fn report_trouble(&mut self) {
        let stuck = |sink: &SinkWriter| {
            let queue = self.queues.get(sink.target()?.name())?;
            queue.trouble().map(|_| (sink.label.to_string(), queue.rows))
        };
        self.engine.monitor.saw_stuck_sinks(self.engine.plan.sinks.iter().filter_map(stuck).collect());
        match self.queues.values().find_map(Queue::trouble) {
            Some(cause) => {
                self.has_trouble = true;
                self.engine.monitor.note(Some(format!("Output waits in the outbox: {cause}")));
            }
            None if self.has_trouble => {
                self.has_trouble = false;
                self.engine.monitor.note(None);
            }
            None => {}
        }
    }

    /// Waits until the outbox has room for another batch, or `stop` is cancelled.
    pub async fn make_room(&mut self, stop: &CancellationToken) -> Result<()> {
        self.apply_down_to(self.max_bytes, stop).await
    }

    /// Waits until the outbox is empty. The next start applies what `stop` leaves.
    pub async fn drain(&mut self, stop: &CancellationToken) -> Result<()> {
        self.apply_down_to(0, stop).await?;
        self.apply_briefly().await
    }

    /// Gives targets that are there a few seconds to take all that waits.
    async fn apply_briefly(&mut self) -> Result<()> {
        let began = Instant::now();
        self.apply().await?;
        while self.is_waiting() && !self.has_trouble && began.elapsed() < BRIEFLY {
            tokio::time::sleep(POLL).await;
            self.apply().await?;
        }
        Ok(())
    }

    async fn apply_down_to(&mut self, bytes: usize, stop: &CancellationToken) -> Result<()> {
        while self.bytes() > bytes {
            if stop.run_until_cancelled(tokio::time::sleep(POLL)).await.is_none() {
                break;
            }
            self.apply().await?;
        }
        Ok(())
    }
}

/// Checks and prepares the plan's sinks and targets, and gives an empty queue for each target.
async fn prepare_targets(
    engine: &Engine,
    job: &Job,
    committed: Txid,
    receipts: &Receipts,
) -> Result<BTreeMap<String, Queue>> {
    let job_of = |name: &str| Job { receipt: receipts.get(name).copied(), ..job.clone() };
    // Receipts are checked first, since preparing a sink would make a dropped table anew.
    for (name, target) in &engine.plan.targets {
        target.check_receipt(&job_of(name)).await?;
    }
    for sink in &engine.plan.sinks {
        sink.prepare().await?;
    }
    let mut queues = BTreeMap::new();
    for (name, target) in &engine.plan.targets {
        let prepared = target.prepare(&job_of(name), committed).await?;
        engine.monitor.activity.warn(prepared.warnings);
        queues.insert(name.clone(), Queue::new(target.clone(), Job { receipt: prepared.receipt, ..job.clone() }));
    }
    Ok(queues)
}
