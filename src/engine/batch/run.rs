//! Runs the stages of a program, for one batch or one query.
//!
//! A stage runs its partitions side by side, over the finished output of the stages before it. With no channels
//! between stages, nothing can deadlock. A partition reads its senders in order, so the rows of a key keep their order,
//! whichever task finishes first.

use super::sizing::BYTES_A_RECORD;
use crate::{
    base::{Error, Result, hide_secrets},
    data::Chunk,
    engine::exchange::{self, EdgeChunk, Rows, SetAside},
    format::BadRecord,
    plan::{Program, Stage},
    runtime::{Batch, Chain, Counter, Effects, ErrorPolicy, Outlet, SpoutNode, Task, TimerService},
    spout::Part,
    state::Key,
};
use futures::future::Either;
use std::{collections::BTreeMap, sync::Arc};
use tokio_util::task::AbortOnDropHandle;

/// How much of a row that is set aside the log shows.
const LOGGED_BYTES: usize = 2000;

/// One run of a program.
pub(crate) struct Run<'a> {
    program: &'a Program,
    batch: &'a Arc<Batch>,
    /// For each stage and partition, what it has yet to read. The batch's memory counts it.
    pub inboxes: Vec<Vec<Vec<Part>>>,
    /// What the stages that have run leave for the commit.
    pub effects: Effects,
    /// How many shards the exchange routes rows to.
    pub(super) shards: usize,
    /// By shard, how many rows the batch has sent to it.
    sent_rows: BTreeMap<usize, usize>,
    /// Whether this shard's own spouts gave the batch any records.
    pub(super) has_spout_input: bool,
}

/// The timers of a running stage.
struct StageTimers<'a> {
    service: TimerService,
    /// The name of the step that has them, for errors.
    step: &'a str,
}

impl<'a> Run<'a> {
    pub fn new(program: &'a Program, batch: &'a Arc<Batch>) -> Self {
        let inboxes = program.stages.iter().map(|stage| empty_inboxes(stage.partitions)).collect();
        Self {
            program,
            batch,
            inboxes,
            effects: Effects::default(),
            shards: 1,
            sent_rows: BTreeMap::new(),
            has_spout_input: batch.has_input(),
        }
    }

    /// Deals a spout's records to the partitions of the stage that reads it.
    pub(super) fn take_from_spout(&mut self, stage: usize, spout: &SpoutNode, parts: Vec<Part>) -> Result<()> {
        let shares = split_evenly(parts, self.program.stages[stage].partitions)?;
        let records: usize = shares.iter().flatten().map(Part::len).sum();
        self.effects.count(Counter::RecordsIn, &spout.name, records as u64);
        let memory = shares.iter().flatten().map(Part::memory).sum();
        self.batch.memory.grow(memory).map_err(|error| spout.blame(error))?;
        self.inboxes[stage] = shares;
        Ok(())
    }

    /// Deals the rows from the exchange to the partitions of their stages.
    pub(super) fn receive(&mut self, rows: Rows) -> Result<()> {
        for EdgeChunk { edge, chunk } in rows {
            let edge = &self.program.exchange_edges[edge];
            let mut outlet = Outlet::new(edge.routing.clone(), edge.side, self.inboxes[edge.stage].len());
            outlet.push(&chunk, 0, self.batch)?;
            self.deliver(edge.stage, outlet);
        }
        Ok(())
    }

    /// Counts a row as a bad record of its step, and sends it to that step's dead letters, or else to the log.
    pub(super) fn set_aside(&mut self, SetAside { edge, row, cause }: SetAside) -> Result<()> {
        let edge = &self.program.exchange_edges[edge];
        let policy = match self.program.stages[edge.stage].steps.first() {
            Some(step) => ErrorPolicy { stops: false, ..step.on_error.clone() },
            None => ErrorPolicy { stops: false, ..ErrorPolicy::fixed(&edge.name) },
        };
        let payload = edge.rows.show(&row)?;
        if policy.dead_letters.is_none() {
            let shown = String::from_utf8_lossy(&payload[..payload.len().min(LOGGED_BYTES)]);
            tracing::warn!("Setting aside the row {}: {cause}", hide_secrets(&shown));
        }
        let bad = BadRecord { place: None, cause: cause.to_string(), payload: &payload, metadata: None };
        policy.handle(&bad, self.batch, &mut self.effects)
    }

    /// Runs one stage to its end, and passes its output on. `spout` is the spout that the stage reads, if it reads one.
    pub async fn stage(&mut self, index: usize, spout: Option<&Arc<SpoutNode>>) -> Result<()> {
        let stage = &self.program.stages[index];
        self.begin_users_stores(stage).await?;
        let mut tasks = self.new_tasks(index);
        let timers = self.start_timers(stage, &mut tasks).await?;
        for task in self.run_tasks(index, tasks, spout).await? {
            self.pass_on(stage, task)?;
        }
        if let Some(timers) = timers {
            self.finish_timers(timers).await?;
        }
        assert!(self.effects.timers.is_empty(), "a step with no timers has set one, which a later stage would store");
        self.commit_users_stores(stage).await
    }

    /// One task for each partition of a stage.
    fn new_tasks(&self, index: usize) -> Vec<Task> {
        let stage = &self.program.stages[index];
        // A stage past an exchange has input only if the batch brought rows to that very stage.
        let has_input = if stage.depth == 0 {
            self.has_spout_input
        } else {
            self.inboxes[index].iter().any(|inbox| !inbox.is_empty())
        };
        let new_task = |partition| Task {
            partition,
            partitions: stage.partitions,
            has_input,
            probes: stage.probes.clone(),
            ..Task::new(self.batch.clone(), self.new_outlets(stage))
        };
        (0..stage.partitions).map(new_task).collect()
    }

    fn new_outlets(&self, stage: &Stage) -> Vec<Outlet> {
        let outlets = stage.outlets.iter().map(|edge| match edge.exchange_edge {
            Some(_) => Outlet::across(edge.routing.clone(), self.shards),
            None => Outlet::new(edge.routing.clone(), edge.side, self.program.stages[edge.stage].partitions),
        });
        outlets.collect()
    }

    /// Hands each task its due timers. Only a stage's first step can have timers.
    async fn start_timers(&self, stage: &'a Stage, tasks: &mut [Task]) -> Result<Option<StageTimers<'a>>> {
        let Some(first) = stage.steps.first() else { return Ok(None) };
        let Some(state) = &first.access.timers else { return Ok(None) };
        let timers = self.batch.stream().timers.iter().find(|timers| timers.keyspace == *state);
        let timers = timers.expect("a step's timers are declared");
        let step = &*first.on_error.step;
        let (service, due_by_partition) =
            TimerService::start(timers, self.batch, stage.partitions).await.map_err(|error| error.in_step(step))?;
        for (task, due) in tasks.iter_mut().zip(due_by_partition) {
            task.due = due;
        }
        Ok(Some(StageTimers { service, step }))
    }

    /// Stores the timers that the stage's tasks have set.
    async fn finish_timers(&mut self, StageTimers { service, step }: StageTimers<'_>) -> Result<()> {
        let set = std::mem::take(&mut self.effects.timers);
        let has_final_timers_left = service.finish(set, self.batch).await.map_err(|error| error.in_step(step))?;
        if has_final_timers_left {
            // Any cursor asks for another final page of the same state.
            self.effects.final_cursor = Some(Key::new());
        }
        Ok(())
    }

    /// Runs a stage's tasks side by side over its inboxes, and gives them back in order of partition.
    async fn run_tasks(&mut self, index: usize, tasks: Vec<Task>, spout: Option<&Arc<SpoutNode>>) -> Result<Vec<Task>> {
        let steps = &self.program.stages[index].steps;
        let inboxes = std::mem::take(&mut self.inboxes[index]);
        assert_eq!(inboxes.len(), tasks.len(), "a stage runs once, with an inbox for each partition");
        let mut chains = Vec::new();
        let mut has_busy_chain = false;
        for (task, inbox) in tasks.into_iter().zip(inboxes) {
            let is_busy = !inbox.is_empty() || !task.due.is_empty();
            let chain = run_chain(Chain::start(steps, task)?, spout.cloned(), inbox);
            // The idle partitions and one busy one run on this tokio task, so that a small batch wakes no other thread.
            if is_busy && has_busy_chain {
                let spawned = AbortOnDropHandle::new(self.batch.spawn(chain));
                chains.push(Either::Left(async { spawned.await? }));
            } else {
                chains.push(Either::Right(chain));
            }
            has_busy_chain |= is_busy;
        }
        let mut finished = Vec::new();
        for chain in chains {
            finished.push(chain.await?);
        }
        Ok(finished)
    }

    /// Takes a finished task's effects, and hands its rows to later stages and to the exchange.
    fn pass_on(&mut self, stage: &Stage, task: Task) -> Result<()> {
        assert!(task.due.timers.is_empty(), "a step that is woken takes its timers, or they would be lost");
        self.effects.absorb(task.effects);
        for (edge, outlet) in stage.outlets.iter().zip(task.outlets) {
            match edge.exchange_edge {
                Some(exchange_edge) => self.send(exchange_edge, outlet)?,
                None => self.deliver(edge.stage, outlet),
            }
        }
        Ok(())
    }

    /// Adds an outlet's rows to the inboxes of a stage of this shard.
    fn deliver(&mut self, stage: usize, outlet: Outlet) {
        for (inbox, chunks) in self.inboxes[stage].iter_mut().zip(outlet.chunks) {
            inbox.extend(chunks.into_iter().map(Part::Rows));
        }
    }

    /// Adds an outlet's rows to the exchange messages of the shards that they are routed to.
    fn send(&mut self, edge: usize, outlet: Outlet) -> Result<()> {
        let edge = &self.program.exchange_edges[edge];
        for (shard, chunks) in outlet.chunks.into_iter().enumerate() {
            for chunk in chunks {
                let body = self.effects.exchanged.entry(shard as u32).or_default();
                let len_before = body.len();
                exchange::add_rows(body, edge.id, edge.rows.parts(), &chunk)?;
                self.batch.memory.shrink(chunk.memory());
                self.batch.memory.grow(body.len() - len_before)?;
                // The receiver can't make the message smaller, so this shard's batches are sized for its needs too.
                let sent_rows = self.sent_rows.entry(shard).or_default();
                *sent_rows += chunk.len();
                self.batch.memory.raise_peak(*sent_rows * BYTES_A_RECORD);
            }
        }
        Ok(())
    }

    /// Tells each user's store that the stage writes that the batch begins.
    async fn begin_users_stores(&self, stage: &Stage) -> Result<()> {
        let txid = self.batch.txid.0;
        for step in &stage.steps {
            let Some(store) = step.access.store.clone() else { continue };
            let outcome = self.batch.call_user(move || store.begin_commit(txid)).await;
            outcome.map_err(|error| error.in_step(&step.on_error.step))?;
        }
        Ok(())
    }

    /// Tells each user's store that the stage writes that it has had all of the batch.
    async fn commit_users_stores(&self, stage: &Stage) -> Result<()> {
        let txid = self.batch.txid.0;
        for step in &stage.steps {
            let Some(store) = step.access.store.clone() else { continue };
            let outcome = self.batch.call_user(move || store.commit(txid)).await;
            outcome.map_err(|error| error.in_step(&step.on_error.step))?;
            if let Some(state) = &step.access.writes {
                self.batch.stream().written_states.lock().push(state.clone());
            }
        }
        Ok(())
    }
}

fn empty_inboxes(partitions: usize) -> Vec<Vec<Part>> {
    (0..partitions).map(|_| Vec::new()).collect()
}

/// Consecutive shares of about as many records each, so that reading the shares in order keeps the records' order.
fn split_evenly(parts: Vec<Part>, partitions: usize) -> Result<Vec<Vec<Part>>> {
    let total = parts.iter().map(Part::len).sum::<usize>().max(1);
    let mut shares = empty_inboxes(partitions);
    let mut records_before = 0;
    for part in parts {
        let pieces = match part {
            Part::Rows(chunk) => chunk.split(total.div_ceil(partitions))?.into_iter().map(Part::Rows).collect(),
            whole @ (Part::Records(_) | Part::Decoded(_)) => vec![whole],
        };
        for piece in pieces {
            // A piece goes to the share that its middle record falls in.
            let middle = records_before + piece.len() / 2;
            let share = (middle * partitions / total).min(partitions - 1);
            records_before += piece.len();
            shares[share].push(piece);
        }
    }
    Ok(shares)
}

/// Pushes one partition's inbox through its chain of operators.
async fn run_chain(mut chain: Chain, spout: Option<Arc<SpoutNode>>, inbox: Vec<Part>) -> Result<Task> {
    for (index, part) in inbox.into_iter().enumerate() {
        if index > 0 {
            tokio::task::yield_now().await;
        }
        if let Err(error) = push_part(&mut chain, spout.as_deref(), part) {
            return Err(match &spout {
                Some(spout) => spout.blame(error),
                None => error,
            });
        }
    }
    chain.finish().await
}

fn push_part(chain: &mut Chain, spout: Option<&SpoutNode>, part: Part) -> Result<()> {
    let memory = part.memory();
    let chunk = decode(part, spout, &mut chain.task)?;
    chain.task.batch.memory.shrink(memory);
    chain.push(chunk)
}

/// The rows of a part. Its bad records go to the spout's error policy.
fn decode(part: Part, spout: Option<&SpoutNode>, task: &mut Task) -> Result<Chunk> {
    let decoded = match part {
        Part::Rows(chunk) => return Ok(chunk),
        Part::Decoded(decoded) => decoded,
        Part::Records(records) => match spout.and_then(|spout| spout.decoder.as_ref()) {
            Some(decoder) => decoder.decode(&records, task.batch.time_ms)?,
            None => return Err(Error::failed("it has no format for its records")),
        },
    };
    if let Some(spout) = spout {
        for bad in decoded.bad_records() {
            spout.on_error.handle(&bad, &task.batch, &mut task.effects)?;
        }
        task.effects.count(Counter::Tombstones, &spout.name, decoded.tombstones);
        task.effects.count(Counter::KeptTombstones, &spout.name, decoded.kept_tombstones);
    }
    Ok(decoded.chunk)
}
