//! Output for targets outside Kafka. It commits as cells of its batch, is applied afterwards, and a later batch
//! deletes it. So a target sees only committed rows, and by its recorded txid sees them once.
//!
//! The batch that deletes them also commits the target's receipt. So a target that later loses them is found out.

mod cells;
mod queue;

use super::{committed::Committed, context::Engine};
use crate::{
    base::{Error, Result, planted},
    runtime::Batch,
    sink::{self, Job, Lines},
    state::{Key, Receipts},
    topology::LedgerKind,
};
use queue::{Output, Queue};
use std::{collections::BTreeMap, time::Duration};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// How often an outbox that holds batches is looked at.
pub(super) const POLL: Duration = Duration::from_millis(50);
/// How long a start and an end wait for deliveries.
const BRIEFLY: Duration = Duration::from_secs(3);

pub(crate) struct Outbox {
    /// By the name of the target.
    queues: BTreeMap<String, Queue>,
    /// The cells of the batches that were applied since the last one was staged.
    applied: Vec<Key>,
    has_trouble: bool,
    /// With more bytes than this waiting, no further batch commits.
    limit: usize,
}

impl Outbox {
    /// Applies what the committed state still holds: a crash may have come between its commit and that.
    pub async fn recover(engine: &Engine, committed: &Committed, receipts: &Receipts) -> Result<Self> {
        let mut stored = cells::read(&engine.plan, &*committed.snapshot).await?;
        if planted!(OutboxNotRecovered) {
            stored.clear();
        }
        engine.monitor.metrics.outbox_rows.set(stored.iter().map(|(_, output)| output.rows as i64).sum());
        let job = Job {
            lineage: committed.manifest.lineage,
            shard: engine.environment.shard.index,
            is_alone: engine.plan.ledger == LedgerKind::Local,
            folder: engine.folder.clone(),
            receipt: None,
        };
        let job_of = |name: &str| Job { receipt: receipts.get(name).copied(), ..job.clone() };
        // First, since preparing a sink would make a table that was dropped anew.
        for (name, target) in &engine.plan.targets {
            target.check_receipt(&job_of(name)).await?;
        }
        for sink in &engine.plan.sinks {
            sink.prepare().await?;
        }
        let limit = engine.share().cluster.memory.outbox;
        let mut outbox = Self { queues: BTreeMap::new(), applied: Vec::new(), has_trouble: false, limit };
        for (name, target) in &engine.plan.targets {
            let prepared = target.prepare(&job_of(name), committed.txid).await?;
            engine.monitor.activity.warn(prepared.warnings);
            let queue = Queue::new(target.clone(), Job { receipt: prepared.receipt, ..job.clone() });
            outbox.queues.insert(name.clone(), queue);
        }
        for (name, output) in stored {
            match outbox.queues.get_mut(&name) {
                Some(queue) => queue.push(output),
                None => outbox.adopt(engine, &job, name, output).await?,
            }
        }
        outbox.apply_briefly(engine).await?;
        Ok(outbox)
    }

    /// Deals with the output for a sink that an edit has removed.
    async fn adopt(&mut self, engine: &Engine, job: &Job, name: String, output: Output) -> Result<()> {
        let txid = output.txid;
        for target in engine.plan.targets.values() {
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

    pub fn is_waiting(&self) -> bool {
        self.bytes() > 0
    }

    fn bytes(&self) -> usize {
        self.queues.values().map(|queue| queue.bytes).sum()
    }

    /// Deletes the cells that were applied, and adds the batch's own. Gives the receipts for its checkpoint.
    pub async fn stage(&mut self, batch: &Batch, outputs: Vec<Lines>) -> Result<Receipts> {
        batch.cells.delete(std::mem::take(&mut self.applied)).await.map_err(|error| error.in_step("the outbox"))?;
        let mut targets = BTreeMap::<String, (Vec<u8>, u64)>::new();
        for Lines { target, content, rows } in outputs {
            let (all, count) = targets.entry(target.name().to_owned()).or_default();
            all.extend(content);
            *count += rows;
        }
        for (name, (content, rows)) in targets {
            let output = cells::write(batch, &name, content, rows).await;
            let output = output.map_err(|error| error.in_step(&format!("the sink {name}")))?;
            self.queues.get_mut(&name).expect("each target of the plan has a queue").push(output);
        }
        Ok(self.queues.iter().filter_map(|(name, queue)| Some((name.clone(), queue.job.receipt?))).collect())
    }

    /// Hands each target that is there its batches. Call it only once all that was staged has committed.
    pub async fn apply(&mut self, engine: &Engine) -> Result<()> {
        self.show_rows(engine);
        let taken = futures::future::try_join_all(self.queues.values_mut().map(Queue::deliver)).await?;
        self.applied.extend(taken.into_iter().flatten());
        self.show_rows(engine);
        let trouble = self.queues.values().find_map(Queue::trouble);
        if std::mem::replace(&mut self.has_trouble, trouble.is_some()) || self.has_trouble {
            engine.monitor.note(trouble.map(|cause| format!("Output waits in the outbox: {cause}")));
        }
        Ok(())
    }

    fn show_rows(&self, engine: &Engine) {
        engine.monitor.metrics.outbox_rows.set(self.queues.values().map(|queue| queue.rows as i64).sum());
    }

    /// Waits until the outbox has room for another batch.
    pub async fn make_room(&mut self, engine: &Engine, stop: &CancellationToken) -> Result<()> {
        self.apply_down_to(self.limit, engine, stop).await
    }

    /// Waits until the outbox is empty. The next start applies what `stop` leaves.
    pub async fn drain(&mut self, engine: &Engine, stop: &CancellationToken) -> Result<()> {
        self.apply_down_to(0, engine, stop).await?;
        self.apply_briefly(engine).await
    }

    /// Gives targets that are there a few seconds to take all that waits.
    async fn apply_briefly(&mut self, engine: &Engine) -> Result<()> {
        let began = Instant::now();
        self.apply(engine).await?;
        while self.is_waiting() && !self.has_trouble && began.elapsed() < BRIEFLY {
            tokio::time::sleep(POLL).await;
            self.apply(engine).await?;
        }
        Ok(())
    }

    async fn apply_down_to(&mut self, bytes: usize, engine: &Engine, stop: &CancellationToken) -> Result<()> {
        while self.bytes() > bytes && stop.run_until_cancelled(tokio::time::sleep(POLL)).await.is_some() {
            self.apply(engine).await?;
        }
        Ok(())
    }
}
