//! Step 2 of a batch: its stages in order, one task a partition, each over the finished output of those before.
//!
//! A receiver reads its senders in order, so the rows of a key keep their order, whichever task finishes first.

use crate::{
    base::{Error, Result, Txid, hide_secrets, planted},
    data::Chunk,
    engine::exchange::{self, Rows, SetAside},
    format::BadRecord,
    plan::{Plan, Program, Stage},
    runtime::{Batch, Chain, Counter, Effects, ErrorPolicy, Outlet, Task, TimerService, Wait},
    spout::Part,
    state::Key,
    topology::SpoutNode,
};
use std::{sync::Arc, time::Duration};
use tokio::{sync::watch, time::Instant};
use tokio_util::task::AbortOnDropHandle;

/// How much of a row that is set aside the log shows.
const LOGGED_BYTES: usize = 2000;

/// How far the committer has come.
#[derive(Clone, Copy)]
pub(crate) struct Progress {
    pub written: Txid,
    /// This batch may touch users' stores: the one before has committed, and its own input is recorded.
    pub cleared: Txid,
}

/// One run of a program.
pub(crate) struct Run<'a> {
    program: &'a Program,
    batch: &'a Arc<Batch>,
    /// For each stage and partition, what it has yet to read. Its memory is counted.
    pub inboxes: Vec<Vec<Vec<Part>>>,
    pub effects: Effects,
    shards: usize,
    has_own_input: bool,
}

/// `parts` is by spout, and `received` is from the exchange. Also gives the time that the stages took.
pub(super) async fn process(
    plan: Arc<Plan>,
    batch: Arc<Batch>,
    mut parts: Vec<Vec<Part>>,
    received: Rows,
    set_aside: Vec<SetAside>,
    mut progress: watch::Receiver<Progress>,
) -> Result<(Effects, Duration)> {
    let (mut run, mut time) = (Run::new(&plan.program, &batch), Duration::ZERO);
    let has_received = !received.is_empty();
    parts.resize_with(plan.spouts.len(), Vec::new);
    if plan.shards() > 1 {
        (run.shards, run.has_own_input) = (plan.shards() as usize, parts.iter().flatten().any(|part| part.len() > 0));
        run.receive(received)?;
        for row in set_aside {
            run.set_aside(row)?;
        }
    }
    for (index, stage) in plan.program.stages.iter().enumerate() {
        if let Some(spout) = stage.spout {
            let (node, dealt) = (&plan.spouts[spout], deal(std::mem::take(&mut parts[spout]), stage.partitions)?);
            run.effects.count(
                Counter::RecordsIn,
                &node.name,
                dealt.iter().flatten().map(Part::len).sum::<usize>() as u64,
            );
            batch
                .memory
                .grow(dealt.iter().flatten().map(Part::memory).sum())
                .map_err(|error| blame(Some(node), error))?;
            run.inboxes[index] = dealt;
        }
    }
    for &index in &plan.program.order {
        let stage = &plan.program.stages[index];
        let is_its_turn = |progress: &Progress| match stage.waits() {
            Wait::Nothing => true,
            Wait::Written => progress.written.next() >= batch.txid || planted!(NoWaitForWrite),
            Wait::Committed => progress.cleared >= batch.txid,
        };
        progress.wait_for(is_its_turn).await.map(drop).map_err(|_| Error::failed("the batch was dropped"))?;
        let began = Instant::now();
        let outcome = run.stage(index, stage.spout.map(|spout| &plan.spouts[spout])).await;
        let is_past_exchange = |error: &Error| stage.level > 0 && has_received && exchange::is_about_rows(error);
        outcome.map_err(|error| if is_past_exchange(&error) { error.past_exchange() } else { error })?;
        time += began.elapsed();
    }
    Ok((run.effects, time))
}

impl<'a> Run<'a> {
    pub fn new(program: &'a Program, batch: &'a Arc<Batch>) -> Self {
        let inboxes = program.stages.iter().map(|stage| (0..stage.partitions).map(|_| Vec::new()).collect()).collect();
        Self { program, batch, inboxes, effects: Effects::default(), shards: 1, has_own_input: batch.has_input() }
    }

    /// Deals the rows from other shards to the partitions of their stages.
    fn receive(&mut self, rows: Rows) -> Result<()> {
        for (crossing, chunk) in rows {
            let crossing = &self.program.crossings[crossing];
            let mut outlet = Outlet::new(crossing.routing.clone(), crossing.side, self.inboxes[crossing.stage].len());
            outlet.push(&chunk, 0, self.batch)?;
            self.deliver(crossing.stage, outlet);
        }
        Ok(())
    }

    fn deliver(&mut self, stage: usize, outlet: Outlet) {
        let inboxes = self.inboxes[stage].iter_mut().zip(outlet.chunks);
        inboxes.for_each(|(inbox, chunks)| inbox.extend(chunks.into_iter().map(Part::Rows)));
    }

    /// Counts it as a bad record of its step, and sends it to that step's dead letters. If it has none, the log gets it.
    fn set_aside(&mut self, SetAside { crossing, row, cause }: SetAside) -> Result<()> {
        let crossing = &self.program.crossings[crossing];
        let rejects = match self.program.stages[crossing.stage].steps.first() {
            Some(step) => ErrorPolicy { stops: false, ..step.rejects.clone() },
            None => ErrorPolicy { step: crossing.name.as_str().into(), dead_letters: None, stops: false },
        };
        let payload = crossing.describe(&row)?;
        if rejects.dead_letters.is_none() {
            let shown = String::from_utf8_lossy(&payload[..payload.len().min(LOGGED_BYTES)]);
            tracing::warn!("Setting aside the row {}: {cause}", hide_secrets(&shown));
        }
        let mut task = Task {
            batch: self.batch.clone(),
            partition: 0,
            partitions: 1,
            has_input: true,
            probes: Vec::new(),
            outlets: Vec::new(),
            due: Default::default(),
            effects: Effects::default(),
        };
        rejects.handle(&BadRecord { place: None, cause: cause.to_string(), payload: &payload }, &mut task)?;
        self.effects.absorb(task.effects);
        Ok(())
    }

    /// Adds an outlet's rows to the parcels.
    fn send(&mut self, crossing: usize, outlet: Outlet) -> Result<()> {
        let crossing = &self.program.crossings[crossing];
        for (shard, chunk) in
            (0..).zip(outlet.chunks).flat_map(|(shard, chunks)| chunks.into_iter().map(move |chunk| (shard, chunk)))
        {
            let body = self.effects.parcels.entry(shard).or_default();
            let before = body.len();
            exchange::add_rows(body, crossing.id, crossing.parts(), &chunk)?;
            self.batch.memory.shrink(chunk.memory());
            self.batch.memory.grow(body.len() - before)?;
        }
        Ok(())
    }

    pub async fn stage(&mut self, index: usize, spout: Option<&Arc<SpoutNode>>) -> Result<()> {
        let (stages, batch) = (&self.program.stages, self.batch);
        let (stage, partitions) = (&stages[index], stages[index].partitions);
        self.tell_stores(stage, false).await?;
        let timers = stage.steps.first().and_then(|step| Some((step, step.access.timers.as_ref()?)));
        let timed =
            timers.and_then(|(step, state)| Some((step, batch.timed.iter().find(|timed| timed.state == *state)?)));
        let (mut waking, mut dues, mut runs) = (None, Vec::new().into_iter(), Vec::new());
        if let Some((step, timed)) = timed {
            let started = TimerService::start(timed, batch, partitions)
                .await
                .map_err(|error| error.in_step(&step.rejects.step))?;
            (waking, dues) = (Some((step, started.0)), started.1.into_iter());
        }
        // Past an exchange, a batch that brought a stage no rows is none of its business.
        let has_input = if stage.level == 0 {
            self.has_own_input
        } else {
            self.inboxes[index].iter().any(|inbox| !inbox.is_empty())
        };
        for (partition, parts) in std::mem::take(&mut self.inboxes[index]).into_iter().enumerate() {
            let outlets = stage.outlets.iter().map(|edge| match edge.crossing {
                Some(_) => Outlet::across(edge.routing.clone(), self.shards),
                None => Outlet::new(edge.routing.clone(), edge.side, stages[edge.stage].partitions),
            });
            let task = Task {
                batch: batch.clone(),
                partition,
                partitions,
                has_input,
                probes: stage.probes.clone(),
                outlets: outlets.collect(),
                due: dues.next().unwrap_or_default(),
                effects: Effects::default(),
            };
            runs.push(run(Chain::start(&stage.steps, task)?, spout.cloned(), parts));
        }
        // The first partition runs here, so that a stage of one costs no task.
        let mut runs = runs.into_iter();
        let (first, mut tasks) = (runs.next(), Vec::new());
        let others: Vec<_> =
            runs.map(|run| AbortOnDropHandle::new(tokio::spawn(batch.calls.track_future(run)))).collect();
        if let Some(first) = first {
            tasks.push(first.await?);
        }
        for other in others {
            tasks.push(other.await??);
        }
        for task in tasks {
            self.effects.absorb(task.effects);
            for (edge, outlet) in stage.outlets.iter().zip(task.outlets) {
                match edge.crossing {
                    Some(crossing) => self.send(crossing, outlet)?,
                    None => self.deliver(edge.stage, outlet),
                }
            }
        }
        if let Some((step, waking)) = waking {
            let is_left_open = waking.finish(std::mem::take(&mut self.effects.timers), batch).await;
            if is_left_open.map_err(|error| error.in_step(&step.rejects.step))? {
                self.effects.final_cursor = Some(Key::new());
            }
        }
        self.tell_stores(stage, true).await
    }

    async fn tell_stores(&self, stage: &Stage, has_ended: bool) -> Result<()> {
        for (step, store) in stage.steps.iter().filter_map(|step| Some((step, step.access.store.clone()?))) {
            let txid = self.batch.txid.0;
            let told = self
                .batch
                .call_user(move || if has_ended { store.commit(txid) } else { store.begin_commit(txid) })
                .await;
            told.map_err(|error| error.in_step(&step.rejects.step))?;
            self.batch.written_states.lock().extend(step.access.writes.clone().filter(|_| has_ended));
        }
        Ok(())
    }
}

/// Consecutive shares of about as many records each, so that reading the shares in order keeps the records' order.
fn deal(parts: Vec<Part>, partitions: usize) -> Result<Vec<Vec<Part>>> {
    let total = parts.iter().map(Part::len).sum::<usize>().max(1);
    let (mut shares, mut before) = ((0..partitions).map(|_| Vec::new()).collect::<Vec<_>>(), 0);
    for part in parts {
        let pieces = match part {
            Part::Rows(chunk) => chunk.split(total.div_ceil(partitions))?.into_iter().map(Part::Rows).collect(),
            records => vec![records],
        };
        for piece in pieces {
            let middle = before + piece.len() / 2;
            before += piece.len();
            shares[(middle * partitions / total).min(partitions - 1)].push(piece);
        }
    }
    Ok(shares)
}

async fn run(mut chain: Chain, spout: Option<Arc<SpoutNode>>, parts: Vec<Part>) -> Result<Task> {
    for (index, part) in parts.into_iter().enumerate() {
        if index > 0 {
            tokio::task::yield_now().await;
        }
        let memory = part.memory();
        let chunk = rows(part, spout.as_deref(), &mut chain.task).inspect(|_| chain.task.batch.memory.shrink(memory));
        chunk.and_then(|chunk| chain.push(chunk)).map_err(|error| blame(spout.as_ref(), error))?;
    }
    chain.finish().await
}

fn rows(part: Part, spout: Option<&SpoutNode>, task: &mut Task) -> Result<Chunk> {
    let decoded = match (part, spout.and_then(|spout| spout.decoder.as_ref())) {
        (Part::Rows(chunk), _) => return Ok(chunk),
        (Part::Decoded(decoded), _) => decoded,
        (Part::Records(records), Some(decoder)) => decoder.decode(&records, task.batch.time_ms)?,
        (Part::Records(_), None) => return Err(Error::failed("it has no format for its records")),
    };
    if let Some(spout) = spout {
        decoded.bad_records().try_for_each(|bad| spout.rejects.handle(&bad, task))?;
        task.effects.count(Counter::Tombstones, &spout.name, decoded.tombstones);
    }
    Ok(decoded.chunk)
}

fn blame(spout: Option<&Arc<SpoutNode>>, error: Error) -> Error {
    match spout {
        Some(spout) => spout.blame(error),
        None => error,
    }
}
