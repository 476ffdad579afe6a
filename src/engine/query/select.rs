//! Runs a `SELECT` over one committed batch.
//!
//! A query is a view that is filled once, and whose operators keep their cells in memory. Unlike in a batch, all stages are
//! alive together, and each page of a scan goes as far as it can before the next is read. So a query holds what its
//! operators keep, and not what it scans.
//!
//! A view is right wherever its batches end, so a join may work off its rows at any time. It holds them until one input
//! has ended, and from then on lets those of the other pass. An inner join reads both by turns, so the smaller ends first.

use crate::{
    base::{Budget, Error, ErrorKind, Reservation, Result, Txid},
    data::{CHUNK_BYTES, CHUNK_ROWS, Chunk},
    engine::committed::Committed,
    format::BadRecord,
    plan::Select,
    runtime::{Batch, BatchKind, Chain, Outlet, Patience, RowFailure, RowScan, Task, Wanted},
    sql::Parameter,
    state::{BatchCells, OverlayStore, Store},
};
use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
    sync::Arc,
};

/// A plan with the values of its parameters.
pub(crate) struct BoundSelect {
    pub plan: Arc<Select>,
    /// By scan.
    wanted: Vec<Wanted>,
}

impl BoundSelect {
    /// `None` if the parameters are not those that the plan was made with, and need one of their own.
    pub fn reusing(plan: Arc<Select>, parameters: &[Parameter]) -> Option<Self> {
        Some(Self { wanted: plan.wanted(parameters)?, plan })
    }

    pub fn new(plan: Select, parameters: &[Parameter]) -> Self {
        Self::reusing(Arc::new(plan), parameters).expect("a plan takes the parameters that it was made with")
    }

    /// Hands `each` the rows of the answer, in order. `answer` counts those that it keeps, and its budget is the query's.
    pub async fn run(
        &self,
        committed: &Committed,
        answer: &Reservation,
        patience: &Patience,
        mut each: impl FnMut(Chunk) -> Result<()>,
    ) -> Result<()> {
        let budget = answer.budget();
        let scratch = OverlayStore::default().snapshot().await?;
        let memory = Arc::new(budget.reserve());
        let batch = Arc::new(Batch {
            txid: Txid(1),
            time_ms: 0,
            manifest: self.plan.scratch.clone(),
            states: Arc::default(),
            cells: BatchCells::committed(Txid(0), scratch, memory.clone()),
            memory,
            kind: BatchKind::Query(patience.clone()),
        });
        let mut run = Run::new(self, committed, &batch)?;
        let wanted = &self.plan.rows;
        let mut rows = 0;
        while rows < wanted.end
            && let Some(stage) = run.next_stage()
        {
            patience.check()?;
            let page_memory = Arc::new(budget.reserve());
            let reading = committed.batch(Arc::default(), 0, page_memory.clone(), patience.clone());
            if let Err(error) = run.advance(stage, &reading).await {
                return Err(blame_memory(error, [&batch.memory, &page_memory], answer));
            }
            for chunk in run.take_answer() {
                let [start, end] =
                    [wanted.start, wanted.end].map(|row| row.saturating_sub(rows).min(chunk.len() as u64) as u32);
                rows += chunk.len() as u64;
                if start < end {
                    let is_whole = (end - start) as usize == chunk.len();
                    match each(if is_whole { chunk } else { chunk.take(&(start..end).collect())? }) {
                        Err(error) if answer.was_crowded_out() => {
                            return Err(blame_memory(error, [&batch.memory, &page_memory], answer));
                        }
                        outcome => outcome?,
                    }
                }
            }
        }
        Ok(())
    }
}

pub(super) const CROWDED_OUT: &str = "other queries hold the memory that this one needs. Ask again";

pub(super) const FOR_MORE: &str = "Ask for less, or use `tine sql`, which prints any number of rows";

pub(super) fn answer_too_large(budget: &Budget) -> Error {
    let message = format!("the answer does not fit in the {} MiB that queries have", budget.limit() >> 20);
    Error::new(ErrorKind::OutOfMemory, message).advise(FOR_MORE)
}

fn blame_memory(error: Error, held: [&Reservation; 2], answer: &Reservation) -> Error {
    if error.kind() != ErrorKind::OutOfMemory {
        return error;
    }
    let budget = answer.budget();
    let work = held.iter().map(|reservation| reservation.peak()).sum::<usize>();
    if work <= budget.limit() / 2 && work + answer.peak() <= budget.limit() {
        return Error::unavailable(CROWDED_OUT);
    }
    if answer.peak() > work {
        return answer_too_large(budget);
    }
    let message = format!(
        "the query needs more than its {} MiB of memory. It holds its groups and distinct values, the rows that it \
         sorts or has OVER on, and a side of each join. Narrow it by WHERE or LIMIT, or raise --memory",
        budget.limit() >> 20
    );
    Error::new(ErrorKind::OutOfMemory, message)
}

struct Run<'a> {
    plan: &'a Select,
    batch: &'a Batch,
    stages: Vec<RunningStage>,
}

#[derive(Default)]
struct RunningStage {
    /// `None` once the stage has ended.
    chain: Option<Chain>,
    scan: Option<Box<dyn RowScan>>,
    /// By side.
    inputs: BTreeMap<usize, Input>,
    /// See [`Access::build_sides`](crate::runtime::Access::build_sides).
    build_sides: &'static [usize],
    /// What it has yet to read. The batch's memory counts it.
    inbox: VecDeque<Chunk>,
    probe: Probe,
}

/// The rows that a join lets pass, a piece at a time, since each may match any number of others.
#[derive(Default)]
struct Probe {
    /// A chunk from the inbox, and the rows of it that are left.
    in_hand: Option<(Chunk, Range<u32>)>,
    /// A piece has 2 to the power of this many rows. It grows while pieces give little.
    scale: u32,
}

impl Probe {
    fn next_piece(&mut self) -> Result<Option<Chunk>> {
        let Some((chunk, left)) = self.in_hand.take() else { return Ok(None) };
        let end = left.end.min(left.start + (1 << self.scale));
        if left.start == 0 && end == left.end {
            return Ok(Some(chunk));
        }
        let piece = chunk.take(&(left.start..end).collect())?;
        self.in_hand = (end < left.end).then_some((chunk, end..left.end));
        Ok(Some(piece))
    }

    fn note_output(&mut self, bytes: usize) {
        self.scale =
            if bytes < CHUNK_BYTES { (self.scale + 1).min(CHUNK_ROWS.ilog2()) } else { self.scale.saturating_sub(1) };
    }
}

impl RunningStage {
    fn is_backlogged(&self) -> bool {
        let is_probing = self.chain.as_ref().is_some_and(|chain| chain.task.ended_input.is_some());
        is_probing && (self.probe.in_hand.is_some() || !self.inbox.is_empty())
    }
}

struct Input {
    sender: usize,
    /// How many bytes have come from there.
    bytes: usize,
}

impl<'a> Run<'a> {
    fn new(select: &'a BoundSelect, committed: &Committed, batch: &'a Arc<Batch>) -> Result<Self> {
        let planned = &select.plan.program.stages;
        let mut stages = Vec::from_iter(planned.iter().map(|_| RunningStage::default()));
        for (index, stage) in planned.iter().enumerate() {
            let mut outlets = Vec::new();
            for edge in &stage.outlets {
                outlets.push(Outlet::new(edge.routing.clone(), edge.side, 1));
                stages[edge.stage].inputs.insert(edge.side, Input { sender: index, bytes: 0 });
            }
            let running = &mut stages[index];
            running.chain = Some(Chain::start(&stage.steps, Task::new(batch.clone(), outlets))?);
            running.build_sides = stage.steps.first().map_or(&[], |step| step.access.build_sides);
            if let Some(spout) = stage.spout
                && let Some(scan) = select.plan.scans.get(spout)
            {
                committed.check_filled(scan.state.views())?;
                running.scan = Some((scan.start)(&committed.manifest, select.wanted[spout].clone())?);
            }
        }
        Ok(Self { plan: &select.plan, batch, stages })
    }

    fn has_ended(&self, stage: usize) -> bool {
        self.stages[stage].chain.is_none()
    }

    /// The stage that should go on: a scan, a join with a backlog, or one whose inputs have all ended. `None` at the end.
    fn next_stage(&self) -> Option<usize> {
        let mut stage = self.awaited_sender(self.stages.len() - 1)?;
        while !self.stages[stage].is_backlogged()
            && let Some(sender) = self.awaited_sender(stage)
        {
            stage = sender;
        }
        Some(stage)
    }

    fn awaited_sender(&self, stage: usize) -> Option<usize> {
        let RunningStage { inputs, build_sides, .. } = &self.stages[stage];
        let is_open = |input: &&Input| !self.has_ended(input.sender);
        let to_build = build_sides.iter().map(|side| &inputs[side]).filter(is_open).min_by_key(|input| input.bytes);
        to_build.or_else(|| inputs.values().find(is_open)).map(|input| input.sender)
    }

    /// Has a stage take a piece of its backlog, read a page or end. The later ones take what comes of that.
    async fn advance(&mut self, index: usize, reading: &Batch) -> Result<()> {
        if !self.stages[index].is_backlogged() {
            self.read_or_end(index, reading).await?;
        }
        for later in index..self.stages.len() - 1 {
            if let Some(mut chain) = self.stages[later].chain.take() {
                self.feed(later, &mut chain).await?;
                self.deliver(later, &mut chain.task);
                self.stages[later].chain = Some(chain);
            }
        }
        Ok(())
    }

    async fn read_or_end(&mut self, index: usize, reading: &Batch) -> Result<()> {
        let stage = &mut self.stages[index];
        let mut chain = stage.chain.take().expect("a stage that has ended is not chosen");
        let page = match &mut stage.scan {
            Some(scan) if !chain.task.has_enough => scan.next(reading).await?,
            _ => None,
        };
        if let Some(page) = page {
            chain.push(page)?;
            self.deliver(index, &mut chain.task);
            self.stages[index].chain = Some(chain);
        } else {
            if stage.scan.is_none() && stage.inputs.is_empty() {
                chain.push(Chunk::new(Vec::new(), 1))?;
            }
            let mut task = chain.finish().await?;
            self.check_failures(index, &mut task)?;
            self.deliver(index, &mut task);
        }
        Ok(())
    }

    /// Gives a stage its inbox, as far as it can take that now.
    async fn feed(&mut self, index: usize, chain: &mut Chain) -> Result<()> {
        let RunningStage { inputs, build_sides, .. } = &self.stages[index];
        if build_sides.is_empty() {
            for chunk in self.take_inbox(index) {
                chain.push(chunk)?;
            }
            return Ok(());
        }
        if chain.task.ended_input.is_none() {
            let Some(&side) = build_sides.iter().find(|side| self.has_ended(inputs[side].sender)) else {
                return Ok(());
            };
            chain.task.ended_input = Some(side);
            let inbox = &mut self.stages[index].inbox;
            let to_store: VecDeque<Chunk>;
            (to_store, *inbox) = inbox.drain(..).partition(|chunk| chunk.side == side);
            for chunk in to_store {
                self.batch.memory.shrink(chunk.memory());
                chain.push(chunk)?;
            }
            return chain.restart_first().await;
        }
        let RunningStage { inbox, probe, .. } = &mut self.stages[index];
        if probe.in_hand.is_none()
            && let Some(chunk) = inbox.pop_front()
        {
            self.batch.memory.shrink(chunk.memory());
            let rows = 0..chunk.len() as u32;
            probe.in_hand = Some((chunk, rows));
        }
        if let Some(piece) = probe.next_piece()? {
            chain.push(piece)?;
            chain.restart_first().await?;
            probe.note_output(chain.task.outlets.iter().flat_map(|outlet| &outlet.chunks[0]).map(Chunk::memory).sum());
        }
        Ok(())
    }

    fn take_inbox(&mut self, stage: usize) -> VecDeque<Chunk> {
        let chunks = std::mem::take(&mut self.stages[stage].inbox);
        self.batch.memory.shrink(chunks.iter().map(Chunk::memory).sum());
        chunks
    }

    fn take_answer(&mut self) -> VecDeque<Chunk> {
        self.take_inbox(self.stages.len() - 1)
    }

    /// Moves what a stage has emitted so far to the inboxes of later ones.
    fn deliver(&mut self, stage: usize, task: &mut Task) {
        for (edge, outlet) in self.plan.program.stages[stage].outlets.iter().zip(&mut task.outlets) {
            let receiver = &mut self.stages[edge.stage];
            let input = receiver.inputs.get_mut(&edge.side).expect("each edge is an input");
            input.bytes += outlet.chunks[0].iter().map(Chunk::memory).sum::<usize>();
            receiver.inbox.extend(outlet.chunks[0].drain(..));
        }
    }

    /// Fails if a stage that has ended is left with a row that fails. Such a row's delete may have come after it.
    fn check_failures(&self, stage: usize, task: &mut Task) -> Result<()> {
        let failures = std::mem::take(&mut task.effects.failures);
        let mut weights = BTreeMap::<u128, i64>::new();
        for failure in &failures {
            *weights.entry(failure.id).or_default() += failure.weight;
        }
        let Some(RowFailure { step, json, cause, .. }) = failures.into_iter().find(|failure| weights[&failure.id] > 0)
        else {
            return Ok(());
        };
        let bad = BadRecord { place: None, cause, payload: &json, metadata: None };
        let policy = &self.plan.program.stages[stage].steps[0].on_error;
        policy.handle(&bad, self.batch, &mut task.effects).map_err(|error| error.in_step(&step))
    }
}
