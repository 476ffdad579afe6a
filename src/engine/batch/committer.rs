//! Steps 3 to 5 of a batch: write, commit and publish, one batch after another. [`Committer::finish`] has their order.
//!
//! While a shard runs, only the committer writes to its store and its ledger. After any failure it returns and undoes
//! nothing, since a failed commit may have succeeded all the same. Recovery finds out which it was.

use super::{
    checks::Checker,
    corrections::CorrectionSender,
    failures::FailureJudge,
    outcome::{Outcome, closing_after, fills_after, warn_of_several_batches},
    pipeline::{Input, Pending, Pipeline},
    process::Processed,
    purge::Purger,
    sizing::Usage,
};
use crate::{
    base::{Error, Result, Txid, planted},
    data::Arena,
    engine::{
        Engine,
        committed::Committed,
        exchange::{self, Announcer},
        monitor::PhaseTimes,
        outbox::{self, Outbox},
    },
    ledger::{Description, Head, Transaction},
    logical::LedgerKind,
    runtime::{Batch, Effects, Wait},
    state::{
        ChangedCells, ChangelogWriter, Checkpoint, Planned, SwitchStage, WriteBatch, filling_views,
        journal::{self, BatchWriter},
    },
};
use std::{sync::Arc, time::Duration};
use tokio::{sync::mpsc::UnboundedReceiver, time::Instant};

/// How often an idle job records positions that have moved with no records, and checks its ledger.
const IDLE_CHECK: Duration = Duration::from_secs(10);

/// Why the committer has stopped.
pub(crate) struct Failure {
    pub error: Error,
    /// What the failed batch took. `None` if the failure came between batches.
    pub batch: Option<Usage>,
}

impl Failure {
    fn between_batches(error: Error) -> Self {
        Self { error, batch: None }
    }
}

pub(crate) struct Committer<'a> {
    engine: &'a Engine,
    pipeline: &'a Pipeline<'a>,
    /// The last checkpoint that the ledger is known to have committed.
    head: Head,
    outbox: Outbox<'a>,
    checker: Checker<'a>,
    corrections: CorrectionSender,
    purger: Purger,
    journal: BatchWriter,
    changelog: ChangelogWriter,
    /// When the transaction of the batch in hand began, if it has.
    transaction_began: Option<Instant>,
}

impl<'a> Committer<'a> {
    pub fn new(
        engine: &'a Engine,
        pipeline: &'a Pipeline<'a>,
        ledger: &Description,
        head: Head,
        outbox: Outbox<'a>,
        checker: Checker<'a>,
    ) -> Self {
        let memory = engine.share().cluster.memory.batches;
        Self {
            engine,
            pipeline,
            corrections: CorrectionSender::default(),
            purger: Purger::new(&head.checkpoint, memory),
            head,
            outbox,
            checker,
            journal: BatchWriter::default(),
            changelog: ChangelogWriter::new(ledger.min_stale_bytes, memory / 32),
            transaction_began: None,
        }
    }

    /// Commits batches until the batcher has no more, or something fails. This future must not be dropped before then.
    pub async fn run(mut self, mut batches: UnboundedReceiver<Result<Pending>>) -> Result<(), Failure> {
        while let Some(pending) = self.next_batch(&mut batches).await.map_err(Failure::between_batches)? {
            self.finish_and_measure(pending).await?;
            // The batcher now acknowledges the spouts, and has room for another batch.
            self.pipeline.committed.send_replace(self.head.checkpoint.clone());
            self.outbox.make_room(&self.pipeline.wind_down).await.map_err(Failure::between_batches)?;
        }
        self.close().await.map_err(Failure::between_batches)
    }

    /// Waits for the next batch, and meanwhile does what an idle job must.
    async fn next_batch(&mut self, batches: &mut UnboundedReceiver<Result<Pending>>) -> Result<Option<Pending>> {
        let mut checked_at = Instant::now();
        loop {
            self.end_switch_if_delivered().await?;
            self.note_doubtful_checks();
            let patience = if self.outbox.is_waiting() { outbox::POLL } else { IDLE_CHECK };
            if let Ok(next) = tokio::time::timeout(patience, batches.recv()).await {
                return next.transpose();
            }
            self.outbox.apply().await?;
            if checked_at.elapsed() >= IDLE_CHECK {
                self.record_empty_cut().await?;
                self.engine.ledger.check_end().await?;
                checked_at = Instant::now();
            }
        }
    }

    /// Leaves the shard in order after its last batch.
    async fn close(&mut self) -> Result<()> {
        self.outbox.drain(&self.pipeline.wind_down).await?;
        self.end_switch_if_delivered().await?;
        self.record_empty_cut().await?;
        self.checker.show(self.engine.monitor.is_drained());
        // With no batch in doubt, `tine state` can trust the store when Kafka is away.
        journal::settle(&*self.engine.store, &self.head.checkpoint).await
    }

    /// Takes a recompute's mark away once the sinks have all its corrections. Then all shards read input again.
    async fn end_switch_if_delivered(&mut self) -> Result<()> {
        let is_delivering = self.head.checkpoint.switch.is_some_and(|switch| switch.stage == SwitchStage::Delivering);
        if is_delivering && !self.outbox.is_waiting() {
            self.amend(Checkpoint { switch: None, ..self.head.checkpoint.clone() }).await?;
            self.pipeline.committed.send_replace(self.head.checkpoint.clone());
        }
        Ok(())
    }

    fn note_doubtful_checks(&self) {
        let mut since = self.pipeline.checks_in_doubt_since.lock();
        *since = if self.checker.is_in_doubt() { since.or(Some(Instant::now())) } else { None };
    }

    /// Finishes a batch, and measures what it took, so that the sizer can grow or shrink later ones.
    async fn finish_and_measure(&mut self, pending: Pending) -> Result<(), Failure> {
        let txid = pending.batch.txid;
        let memory = pending.batch.memory.clone();
        let records = if pending.batch.has_input() { pending.input.records } else { pending.batch.stream().page_len };
        let expiries = if pending.batch.has_input() { None } else { Some(pending.batch.stream().most_expiries()) };
        let had_allowance = expiries.is_some() && pending.batch.stream().affordable_expiries > 0;
        let cut_time = pending.input.cut_time;
        let changes_before = self.head.checkpoint.changes;

        let outcome = self.finish(pending).await;

        let usage = Usage {
            records,
            peak_memory: memory.peak(),
            cut_time,
            commit_time: self.transaction_began.take().map_or(Duration::ZERO, |began| began.elapsed()),
            cells: (self.head.checkpoint.changes - changes_before) as usize,
            expiries,
            had_allowance,
            is_recorded: self.is_recorded(txid),
        };
        let has_committed = self.head.checkpoint.txid == txid;
        match outcome {
            Ok(()) => {
                self.pipeline.sizer.after_commit(&usage);
                Ok(())
            }
            Err(error) if has_committed => Err(Failure::between_batches(error)),
            Err(error) => Err(Failure { error, batch: Some(usage) }),
        }
    }

    /// Takes one batch from being processed to being published.
    async fn finish(&mut self, pending: Pending) -> Result<()> {
        let Pending { batch, work, mut input } = pending;
        let txid = batch.txid;
        assert_eq!(txid, self.head.checkpoint.txid.next(), "txids are consecutive");

        // Step 2 ends. The failing rows, the outbox and the purger then add their cells to those that the stages have changed.
        self.clear_for_users_stores(txid).await?;
        let Processed { mut effects, time: process_time } = work.await??;
        let fills = fills_after(&self.head.checkpoint, &effects);
        let judge = FailureJudge::new(&self.engine.plan, &batch, &input, &self.head.checkpoint, &fills);
        let held_failures = judge.run(&mut effects).await?;
        self.checker.judge(&batch, &mut effects, &fills, &self.head.checkpoint).await?;
        let switch =
            self.corrections.send(&self.engine.plan, self.head.checkpoint.switch, &batch, &mut effects).await?;
        let receipts = self.outbox.stage(&batch, std::mem::take(&mut effects.outputs.outbox)).await?;
        if self.engine.goal.purges() {
            self.purger.purge(&batch).await?;
        }
        // The input is recorded as late as can be, since until then a batch that outgrows memory can be cut smaller.
        self.record_input(txid).await?;

        let cells = Arc::new(batch.cells.take_changes());
        let changes = cells.len();
        if let Some(exchange) = &mut input.exchange
            && held_failures.is_some()
        {
            exchange.draft.withhold_ends();
        }
        let exchange_messages = self.exchange_messages(&batch, &input, &mut effects);
        warn_of_several_batches(self.engine, &input, &effects);
        let outcome = Outcome {
            changes,
            planned: self.planned_after(txid),
            closing: closing_after(&self.engine.plan, &self.head.checkpoint, &batch, &input, &effects)?,
            fills,
            held_failures,
            receipts,
            dropped: self.purger.dropped.clone(),
            switch,
        };
        let mut checkpoint = outcome.into_checkpoint(&self.head, &batch, &mut input);
        let changelog = self.changelog_records(&batch, &cells, &mut checkpoint).await?;
        let transaction =
            Transaction { changelog, records: std::mem::take(&mut effects.outputs.topics), exchange_messages };
        let began = Instant::now();
        self.transaction_began = Some(began);

        // Step 3.
        let write_time = self.write_and_send(cells, transaction, &checkpoint).await?;
        if planted!(PublishBeforeCommit) {
            self.engine.monitor.publish(Committed::new(&checkpoint, self.engine.store.snapshot().await?), 0);
        }
        if planted!(OutboxBeforeCommit) {
            self.outbox.apply().await?;
        }

        // Step 4.
        self.commit(checkpoint).await?;
        let commit_time = began.elapsed();
        let mebibytes = batch.memory.peak() >> 20;
        tracing::debug!("Committed batch {txid}: {} records, {changes} cells, {mebibytes} MiB", input.records);

        // Step 5.
        self.checker.show(input.is_at_rest);
        self.publish(&effects, input.cut_time + process_time + commit_time).await?;
        self.engine.monitor.time_phases(PhaseTimes {
            cut: input.cut_time,
            process: process_time,
            write: write_time,
            commit: commit_time,
            publish: began.elapsed() - commit_time,
        });
        self.pipeline.cache.fill_filter().await
    }

    /// A batch's records for the changelog. Its checkpoint learns which blocks those are.
    async fn changelog_records(
        &mut self,
        batch: &Batch,
        cells: &ChangedCells,
        checkpoint: &mut Checkpoint,
    ) -> Result<WriteBatch> {
        if self.engine.plan.ledger == LedgerKind::Local {
            return Ok(WriteBatch::default());
        }
        match &mut checkpoint.changelog {
            Some(extent) => {
                let before = batch.cells.before().await?;
                let records = self.changelog.batch(extent, batch.txid, self.head.offset, cells, &*before).await?;
                // What a user has dropped must not stay in old blocks until the job has churned enough.
                if checkpoint.dropped.is_empty() && !self.head.checkpoint.dropped.is_empty() {
                    extent.is_copy_due = true;
                }
                Ok(records)
            }
            None => Ok(self.changelog.changes(None, batch.txid, cells)),
        }
    }

    /// Lets a batch's stages touch users' stores. No recovery undoes that, so the batch's input is recorded first.
    async fn clear_for_users_stores(&mut self, txid: Txid) -> Result<()> {
        if self.engine.plan.program.stages.iter().any(|stage| stage.waits() == Wait::Committed) {
            self.record_input(txid).await?;
            self.pipeline.commit_progress.send_modify(|progress| progress.cleared = txid);
        }
        Ok(())
    }

    /// Writes a batch to the store while its transaction is sent to the ledger. Gives how long the write took.
    async fn write_and_send(
        &mut self,
        cells: Arc<ChangedCells>,
        transaction: Transaction,
        checkpoint: &Checkpoint,
    ) -> Result<Duration> {
        let ledger = &self.engine.ledger;
        // Both run to their end even if one fails, so that nothing lands later.
        let (written, sent) = futures::join!(self.write(cells, checkpoint), ledger.prepare(Arc::new(transaction)));
        match written {
            Ok(write_time) => {
                sent?;
                Ok(write_time)
            }
            Err(error) => {
                ledger.abandon().await;
                Err(error)
            }
        }
    }

    /// Puts a batch in the store, where it is in doubt until it commits.
    async fn write(&mut self, cells: Arc<ChangedCells>, checkpoint: &Checkpoint) -> Result<Duration> {
        let txid = checkpoint.txid;
        assert_eq!(txid, self.pipeline.committed_txid().next(), "a batch is written once the one before is published");
        assert!(
            self.is_recorded(txid) || !self.has_input_to_record(txid) || planted!(InputNotRecorded),
            "batch {txid} would be written before its input is recorded"
        );
        let began = Instant::now();
        let write = self.journal.batch(cells.clone(), checkpoint, &self.head.checkpoint);
        // Under the Kafka ledger the write need not be synced: a store that loses it rolls forward.
        let must_sync = self.engine.plan.ledger == LedgerKind::Local && !planted!(NoSync);
        self.engine.store.write(write, must_sync).await?;
        tracing::debug!("Wrote batch {txid} to the store");
        self.pipeline.cache.absorb(&cells, Arc::new(checkpoint.floors.clone()));
        self.pipeline.fills.lock().clone_from(&checkpoint.fills);
        self.pipeline.commit_progress.send_modify(|progress| progress.written = txid);
        Ok(began.elapsed())
    }

    /// Commits the transaction that was sent, with its checkpoint. This is the commit point.
    async fn commit(&mut self, mut checkpoint: Checkpoint) -> Result<()> {
        let txid = checkpoint.txid;
        assert_eq!(txid, self.pipeline.commit_progress.borrow().written, "a batch commits once it is written");
        if self.engine.plan.ledger == LedgerKind::Kafka {
            // Batches that were cut during the write can still ride along, since only the ledger's checkpoint counts.
            checkpoint.planned = self.planned_after(txid);
        }
        let offset = self.engine.ledger.commit(checkpoint.clone()).await?;
        // The views of a new job have nothing to fill themselves with.
        if txid > Txid(1) {
            for view in filling_views(&self.head.checkpoint.fills).difference(&filling_views(&checkpoint.fills)) {
                tracing::info!("The view `{view}` is ready");
            }
        }
        self.head = Head { checkpoint, offset };
        self.outbox.note_commit(txid);
        self.pipeline.planned.lock().retain(|planned| planned.txid > txid);
        Ok(())
    }

    /// Shows the batch that has just committed to the metrics, to queries and to the outbox's targets.
    async fn publish(&mut self, effects: &Effects, took: Duration) -> Result<()> {
        let engine = self.engine;
        engine.monitor.saw_positions(&engine.plan, &self.head.checkpoint.positions);
        engine.monitor.count_commit(effects, engine.clock.now_ms(), took);
        let snapshot = engine.store.snapshot().await?;
        engine.monitor.publish(Committed::new(&self.head.checkpoint, snapshot), engine.store.size());
        self.outbox.apply().await
    }

    /// The records of a batch's exchange messages, by receiving shard. Each shard that the batch has rows for gets a
    /// message, and every shard does if this one's progress has moved.
    fn exchange_messages(&self, batch: &Batch, input: &Input, effects: &mut Effects) -> Vec<(u32, Arena)> {
        let Some(exchange) = &input.exchange else { return Vec::new() };
        let shard = self.engine.environment.shard;
        let mut bodies = std::mem::take(&mut effects.exchanged);
        let mut announced = self.pipeline.announced.lock();
        let clocks = batch.stream().clocks.lock().clone();
        let announcer = Announcer::new(&self.engine.plan);
        let progress =
            announcer.announce(&announced, exchange.draft.clone(), clocks, &batch.stream().next_timers, batch.time_ms);
        if progress != *announced {
            *announced = progress;
            for receiver in 0..shard.count {
                bodies.entry(receiver).or_default();
            }
        }
        let head = exchange::encode_head(batch.time_ms, &announced);
        bodies.into_iter().map(|(receiver, body)| (receiver, exchange::pack(shard.index, &head, &body))).collect()
    }

    /// Puts a transactional batch's input in the ledger, unless it rode there in an earlier batch's checkpoint.
    async fn record_input(&mut self, txid: Txid) -> Result<()> {
        if self.is_recorded(txid) || planted!(InputNotRecorded) {
            return Ok(());
        }
        let planned = self.planned_after(self.head.checkpoint.txid);
        if planned.iter().any(|planned| planned.txid == txid) {
            self.amend(Checkpoint { planned, ..self.head.checkpoint.clone() }).await?;
            tracing::debug!("Recorded the input of batch {txid}");
        }
        Ok(())
    }

    /// The inputs of later batches that the checkpoint of `txid` should record.
    ///
    /// Those are the inputs that are recorded already, that of the batch in hand, and those that may ride along. A
    /// recorded batch can't be cut again smaller, so it rides along only if a batch as large has fitted in memory.
    fn planned_after(&self, txid: Txid) -> Vec<Planned> {
        let last_recorded = self.head.checkpoint.planned.last().map_or(Txid(0), |planned| planned.txid);
        let required_until = last_recorded.max(self.head.checkpoint.txid.next());
        let mut to_record = Vec::new();
        for planned in self.pipeline.planned.lock().iter().filter(|planned| planned.txid > txid) {
            let records = planned.records.values().copied().max().unwrap_or(0);
            if planned.txid > required_until && !self.pipeline.sizer.is_proven(records) {
                break;
            }
            to_record.push(planned.clone());
        }
        to_record
    }

    fn has_input_to_record(&self, txid: Txid) -> bool {
        self.pipeline.planned.lock().iter().any(|planned| planned.txid == txid)
    }

    fn is_recorded(&self, txid: Txid) -> bool {
        self.head.checkpoint.planned.iter().any(|planned| planned.txid == txid)
    }

    /// Commits the positions of a cut that found no records, if they have moved.
    ///
    /// Aborted records and transaction markers move a spout too. Were that not stored, retention would seem to pass
    /// unread records.
    async fn record_empty_cut(&mut self) -> Result<()> {
        let Some(cut) = self.pipeline.empty_cut.lock().take() else { return Ok(()) };
        let last = &self.head.checkpoint;
        if cut.after != last.txid {
            return Ok(());
        }
        let exchange = cut.input.exchange.map(|exchange| exchange.position);
        let moved = Checkpoint { positions: cut.input.positions, exchange, ..last.clone() };
        if moved != *last {
            self.amend(moved).await?;
        }
        Ok(())
    }

    /// Commits the last batch's checkpoint again, with more in it.
    async fn amend(&mut self, checkpoint: Checkpoint) -> Result<()> {
        assert!(checkpoint.is_same_batch(&self.head.checkpoint), "only the last batch's checkpoint is amended");
        let offset = self.engine.ledger.record(checkpoint.clone()).await?;
        self.head = Head { checkpoint, offset };
        Ok(())
    }
}
