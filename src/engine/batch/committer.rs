//! Steps 3 to 5 of a batch: write, commit and publish, one batch after another.

use super::{
    pipeline::{EmptyCut, ExchangeInput, Input, Pending, Pipeline},
    process::Processed,
    sizing::Usage,
    sweep::Sweeper,
};
use crate::{
    base::{Error, Result, Txid, planted},
    data::Arena,
    engine::{
        Engine,
        committed::Committed,
        exchange::{self, Announcer},
        outbox::{self, Outbox},
    },
    ledger::{Head, Transaction},
    runtime::{Batch, Effects, Wait},
    state::{Cell, Checkpoint, Closing, Key, Planned, Receipts, journal},
    topology::LedgerKind,
};
use std::{sync::Arc, time::Duration};
use tokio::{sync::mpsc::UnboundedReceiver, time::Instant};

/// How often an idle job records positions that have moved with no records.
const IDLE_NOTE: Duration = Duration::from_secs(10);

pub(crate) struct Failure {
    pub error: Error,
    /// The batch that it befell, if it befell one.
    pub batch: Option<Usage>,
}

pub(crate) struct Committer<'a> {
    engine: &'a Engine,
    pipeline: &'a Pipeline<'a>,
    head: Head,
    outbox: Outbox,
    sweeper: Sweeper,
    /// The keys that the last batch deleted. Their cells leave the store with the next write.
    deleted: Vec<Key>,
    /// When the transaction of the batch in hand began.
    began: Option<Instant>,
}

impl<'a> Committer<'a> {
    pub fn new(engine: &'a Engine, pipeline: &'a Pipeline<'a>, head: Head, outbox: Outbox) -> Self {
        let sweeper = Sweeper::new(&head.checkpoint, engine.share().cluster.memory.batches);
        Self { engine, pipeline, head, outbox, sweeper, deleted: Vec::new(), began: None }
    }

    pub async fn run(mut self, mut batches: UnboundedReceiver<Result<Pending>>) -> Result<(), Failure> {
        let between_batches = |error| Failure { error, batch: None };
        loop {
            let Some(pending) = self.next(&mut batches).await.map_err(between_batches)? else { break };
            let (txid, memory, records) = (
                pending.batch.txid,
                pending.batch.memory.clone(),
                if pending.batch.has_input() { pending.input.records } else { pending.batch.page_len },
            );
            let (cut_time, changes) = (pending.input.cut_time, self.head.checkpoint.changes);
            let outcome = self.finish(pending).await;
            let usage = Usage {
                records,
                peak_memory: memory.peak(),
                cut_time,
                cells: (self.head.checkpoint.changes - changes) as usize,
                commit_time: self.began.take().map_or(Duration::ZERO, |began| began.elapsed()),
                is_fixed: self.is_recorded(txid),
            };
            drop(memory);
            match outcome {
                Ok(()) => self.pipeline.sizer.after_commit(&usage),
                Err(error) if self.head.checkpoint.txid == txid => return Err(between_batches(error)),
                Err(error) => return Err(Failure { error, batch: Some(usage) }),
            }
            self.pipeline.committed.send_replace(self.head.checkpoint.clone());
            self.outbox.make_room(self.engine, &self.pipeline.wind_down).await.map_err(between_batches)?;
        }
        self.outbox.drain(self.engine, &self.pipeline.wind_down).await.map_err(between_batches)?;
        self.note_idle_positions().await.map_err(between_batches)?;
        // With no batch in doubt, `tine state` can trust the store when Kafka is away.
        journal::settle(&*self.engine.store, &self.head.checkpoint).await.map_err(between_batches)
    }

    /// Waits for the next batch, and meanwhile does what an idle job must.
    async fn next(&mut self, batches: &mut UnboundedReceiver<Result<Pending>>) -> Result<Option<Pending>> {
        let mut noted_at = Instant::now();
        loop {
            let patience = if self.outbox.is_waiting() { outbox::POLL } else { IDLE_NOTE };
            if let Ok(next) = tokio::time::timeout(patience, batches.recv()).await {
                return next.transpose();
            }
            self.outbox.apply(self.engine).await?;
            if noted_at.elapsed() >= IDLE_NOTE {
                self.note_idle_positions().await?;
                self.engine.ledger.check_end().await?;
                noted_at = Instant::now();
            }
        }
    }

    async fn finish(&mut self, Pending { batch, work, mut input }: Pending) -> Result<()> {
        let (engine, txid) = (self.engine, batch.txid);
        if engine.plan.program.stages.iter().any(|stage| stage.waits() == Wait::Committed) {
            self.record_input(&batch).await?;
            self.pipeline.commit_progress.send_modify(|progress| progress.cleared = txid);
        }
        let Processed { mut effects, time: process_time } = work.await??;
        let receipts = self.outbox.stage(&batch, std::mem::take(&mut effects.outputs.outbox)).await?;
        self.sweeper.sweep(&batch).await?;
        self.record_input(&batch).await?;

        let (cells, records) = (batch.cells.take_changes(), std::mem::take(&mut effects.outputs.topics));
        let parcels = self.parcels(&batch, &input, &mut effects);
        let mut checkpoint = self.checkpoint(&batch, &mut input, &effects, cells.len(), receipts)?;
        let transaction = Arc::new(Transaction { cells, records, parcels });
        let began = *self.began.insert(Instant::now());
        // Both run to their end, even if one fails.
        let (write_time, prepared) =
            futures::join!(self.write(&transaction.cells, &checkpoint), engine.ledger.prepare(transaction.clone()));
        if write_time.is_err() {
            engine.ledger.abandon().await;
        }
        let write_time = write_time?;
        prepared?;
        if planted!(PublishBeforeCommit) {
            engine.monitor.publish(Committed::new(&checkpoint, engine.store.snapshot().await?), 0);
        }
        if planted!(OutboxBeforeCommit) {
            self.outbox.apply(engine).await?;
        }
        if engine.plan.ledger == LedgerKind::Kafka {
            // Batches that were cut meanwhile can still ride along: the ledger's checkpoint is the one that counts.
            checkpoint.planned = self.planned_after(txid);
        }
        let offset = engine.ledger.commit(checkpoint.clone()).await?;
        let commit_time = began.elapsed();
        self.head = Head { checkpoint, offset };
        self.deleted =
            transaction.cells.iter().filter(|(_, cell)| cell.value.is_none()).map(|(key, _)| key.clone()).collect();
        self.pipeline.planned.lock().retain(|plan| plan.txid > txid);
        tracing::debug!("Committed batch {txid}: {} records, {} cells", input.records, transaction.cells.len());
        drop(transaction);

        engine.monitor.saw_positions(&engine.plan, &self.head.checkpoint.positions);
        engine.monitor.count_commit(&effects, engine.clock.now_ms());
        let snapshot = engine.store.snapshot().await?;
        engine.monitor.publish(Committed::new(&self.head.checkpoint, snapshot), engine.store.size());
        self.outbox.apply(engine).await?;
        let publish_time = began.elapsed() - commit_time;
        engine.monitor.time_phases([input.cut_time, process_time, write_time, commit_time, publish_time]);
        Ok(())
    }

    /// Aborted records and markers move a spout too. Were that not stored, retention would seem to pass unread records.
    async fn note_idle_positions(&mut self) -> Result<()> {
        let (last, idle) = (&self.head.checkpoint, self.pipeline.empty_cut.lock().take());
        let Some(EmptyCut { input: Input { positions, exchange, .. }, .. }) = idle.filter(|cut| cut.after == last.txid)
        else {
            return Ok(());
        };
        let moved = Checkpoint { positions, exchange: exchange.map(|exchange| exchange.position), ..last.clone() };
        if moved == *last { Ok(()) } else { self.amend(moved).await }
    }

    /// One for each shard that the batch has rows for, and for every shard if its marks have moved.
    fn parcels(&self, batch: &Batch, input: &Input, effects: &mut Effects) -> Vec<(u32, Arena)> {
        let (Some(ExchangeInput { draft, .. }), shard) = (&input.exchange, self.engine.environment.shard) else {
            return Vec::new();
        };
        let (mut sent, clocks) = (self.pipeline.announced.lock(), batch.clocks.lock().clone());
        let marks = Announcer(&self.engine.plan).announce(&sent, draft.clone(), clocks, &batch.fronts, batch.time_ms);
        if std::mem::replace(&mut *sent, marks) != *sent {
            (0..shard.count).for_each(|receiver| _ = effects.parcels.entry(receiver).or_default());
        }
        let (head, bodies) = (exchange::head(batch.time_ms, &sent), std::mem::take(&mut effects.parcels).into_iter());
        bodies.map(|(receiver, body)| (receiver, exchange::pack(shard.index, &head, &body))).collect()
    }

    /// The inputs to record with a batch: those that are recorded already, and those that may be.
    ///
    /// A recorded batch can't be cut again smaller, so one rides along only if a batch as large has fitted in memory.
    fn planned_after(&self, txid: Txid) -> Vec<Planned> {
        let recorded =
            self.head.checkpoint.planned.last().map_or(Txid(0), |plan| plan.txid).max(self.head.checkpoint.txid.next());
        let fits = |plan: &&Planned| {
            plan.txid <= recorded || self.pipeline.sizer.is_proven(plan.records.values().copied().max().unwrap_or(0))
        };
        self.pipeline.planned.lock().iter().filter(|plan| plan.txid > txid).take_while(fits).cloned().collect()
    }

    fn is_recorded(&self, txid: Txid) -> bool {
        self.head.checkpoint.planned.iter().any(|plan| plan.txid == txid)
    }

    /// Commits the last batch's checkpoint again, with more in it.
    async fn amend(&mut self, checkpoint: Checkpoint) -> Result<()> {
        self.head = Head { offset: self.engine.ledger.record(checkpoint.clone()).await?, checkpoint };
        Ok(())
    }

    /// Puts a transactional batch's input in the ledger, unless it rode there with an earlier batch.
    async fn record_input(&mut self, batch: &Batch) -> Result<()> {
        let planned = self.planned_after(self.head.checkpoint.txid);
        if self.is_recorded(batch.txid)
            || planned.iter().all(|plan| plan.txid != batch.txid)
            || planted!(InputNotRecorded)
        {
            return Ok(());
        }
        self.amend(Checkpoint { planned, ..self.head.checkpoint.clone() }).await?;
        tracing::debug!("Recorded the input of batch {}", batch.txid);
        Ok(())
    }

    fn checkpoint(
        &self,
        batch: &Batch,
        input: &mut Input,
        effects: &Effects,
        changes: usize,
        receipts: Receipts,
    ) -> Result<Checkpoint> {
        let earlier = &self.head.checkpoint;
        let closing = match (&batch.final_page, &effects.final_cursor) {
            (None, _) if input.has_finite_records => Closing::NotBegun,
            (None, _) => earlier.closing.clone(),
            (Some(page), Some(cursor)) => Closing::Emitting { state: page.state, after: Some(cursor.to_vec()) },
            (Some(page), None) => {
                let ids = self.engine.plan.final_states.iter().map(|name| Ok(batch.manifest.state(name)?.id));
                let next = ids.collect::<Result<Vec<_>>>()?.into_iter().skip_while(|id| *id != page.state).nth(1);
                next.map_or(Closing::Done, |state| Closing::Emitting { state, after: None })
            }
        };
        Ok(Checkpoint {
            txid: batch.txid,
            attempt: Checkpoint::new_attempt(),
            time_ms: batch.time_ms,
            set_back: earlier.set_back,
            ledger_offset: self.head.offset,
            changes: earlier.changes + changes as u64,
            positions: std::mem::take(&mut input.positions),
            inputs: earlier.inputs.clone(),
            watermarks: std::mem::take(&mut input.watermarks),
            planned: self.planned_after(batch.txid),
            closing,
            receipts,
            dropped: self.sweeper.dropped.clone(),
            needed_from: earlier.needed_from,
            exchange: input.exchange.take().map(|exchange| exchange.position),
            owner: earlier.owner.clone(),
            is_resharding: earlier.is_resharding,
            manifest: batch.manifest.clone(),
        })
    }

    /// Under the Kafka ledger the write need not be synced: a store that loses it rolls forward.
    async fn write(&self, cells: &[(Key, Cell)], checkpoint: &Checkpoint) -> Result<Duration> {
        let began = Instant::now();
        let write = journal::batch(cells, checkpoint, &self.head.checkpoint, &self.deleted);
        self.engine.store.write(write, self.engine.plan.ledger == LedgerKind::Local && !planted!(NoSync)).await?;
        tracing::debug!("Wrote batch {} to the store", checkpoint.txid);
        self.pipeline.cache.absorb(cells);
        self.pipeline.commit_progress.send_modify(|progress| progress.written = checkpoint.txid);
        Ok(began.elapsed())
    }
}
