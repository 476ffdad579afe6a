//! DRPC queries: a program that runs for one request, over one committed batch.
//!
//! A query is a batch that is never committed. The same operators run it, and they read its cells from a snapshot.

use crate::{
    base::{Budget, Error, ErrorKind, Reservation},
    data::{Chunk, ChunkBuilder, Fields, Type},
    engine::{
        batch::Run,
        clock::WallClock,
        committed::{Committed, Published},
        monitor::Monitor,
    },
    plan::{Plan, Program},
    runtime::{Batch, BatchKind},
    spout::Part,
    state::BatchCells,
};
use std::{sync::Arc, time::Duration};
use tokio::time::Instant;

pub(crate) const MAX_ARGS_BYTES: usize = 1 << 20;
pub(crate) const ARGS_LIMIT: &str = "a query's args have at most 1 MiB";
const MAX_ROWS: usize = 100_000;

/// Answers a plan's queries.
pub(crate) struct Queries {
    pub plan: Arc<Plan>,
    pub state: Arc<dyn Published>,
    /// Only its metrics are used.
    pub monitor: Arc<Monitor>,
    pub clock: Arc<dyn WallClock>,
    /// The memory that all queries under way share.
    pub budget: Arc<Budget>,
    pub timeout: Duration,
}

/// Why a query has no answer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Unanswered {
    /// The topology has no query of that name.
    Unknown,
    /// The same request may succeed later.
    Unavailable,
    TooLarge,
    TimedOut,
    Failed,
}

impl Queries {
    /// Runs the query `name` for one request, and gives the fields and the rows of its answer.
    pub async fn answer(&self, name: &str, args: &str) -> Result<(&Fields, Vec<Chunk>), (Unanswered, Error)> {
        let (program, fields) = self.plan.query(name).map_err(|error| (Unanswered::Unknown, error))?;
        let began = Instant::now();
        let deadline = began + self.timeout;
        let outcome = match tokio::time::timeout_at(deadline, self.run_with_retries(program, args, deadline)).await {
            Ok(Ok(chunks)) => Ok((fields, chunks)),
            Ok(Err(error)) if Instant::now() < deadline => Err(classify(error)),
            // Operators watch the deadline too, so a failure after it counts as a timeout.
            Ok(Err(_)) | Err(_) => Err((Unanswered::TimedOut, self.timeout_error())),
        };
        self.monitor.metrics.time_query(name, outcome.is_ok(), began.elapsed());
        outcome
    }

    fn timeout_error(&self) -> Error {
        let timeout = humantime::format_duration(self.timeout);
        Error::failed(format!("the query took longer than {timeout}. Ask for less, or raise --query-timeout"))
    }

    /// A user's store keeps only one batch back, so a query that two commits overtook starts again at the later one.
    async fn run_with_retries(&self, program: &Program, args: &str, deadline: Instant) -> Result<Vec<Chunk>, Error> {
        if args.len() > MAX_ARGS_BYTES {
            return Err(Error::new(ErrorKind::OutOfMemory, ARGS_LIMIT));
        }
        loop {
            let committed = self.state.committed().await?;
            for state in
                program.stages.iter().flat_map(|stage| &stage.steps).filter_map(|step| step.access.reads.as_ref())
            {
                committed.check_filled(self.plan.state(state).map_or(&[], |state| state.views()))?;
            }
            let memory = Arc::new(self.budget.reserve());
            let batch = self.new_batch(&committed, memory.clone(), deadline);
            let error = match run_once(program, args, Arc::new(batch)).await {
                Ok(chunks) => return Ok(chunks),
                Err(error) => error,
            };
            if memory.was_crowded_out() {
                return Err(Error::unavailable("other queries hold the memory that this one needs. Ask again"));
            }
            if error.kind() != ErrorKind::Unavailable {
                return Err(error);
            }
            let was_overtaken = self.state.committed().await.is_ok_and(|now| now.txid > committed.txid);
            if !was_overtaken {
                return Err(error);
            }
        }
    }

    fn new_batch(&self, committed: &Committed, memory: Arc<Reservation>, deadline: Instant) -> Batch {
        Batch {
            txid: committed.txid.next(),
            time_ms: self.clock.now_ms(),
            manifest: committed.manifest.clone(),
            states: self.plan.states.clone(),
            cells: BatchCells::committed(committed.txid, committed.snapshot.clone(), memory.clone()),
            memory,
            kind: BatchKind::Query { deadline },
        }
    }
}

fn classify(error: Error) -> (Unanswered, Error) {
    match error.kind() {
        ErrorKind::Unavailable => (Unanswered::Unavailable, error),
        ErrorKind::OutOfMemory => (Unanswered::TooLarge, error.advise("Ask for less")),
        ErrorKind::Invalid | ErrorKind::Failed | ErrorKind::Step | ErrorKind::Damaged => (Unanswered::Failed, error),
    }
}

/// The program's first stage takes the request, as one row. Its last stage does not run: its input is the answer.
async fn run_once(program: &Program, args: &str, batch: Arc<Batch>) -> Result<Vec<Chunk>, Error> {
    let mut request = ChunkBuilder::new(&Fields::unnamed([Type::String]), 1);
    request.push(&[args.into()])?;
    let request = Part::Rows(request.finish()?);
    batch.memory.grow(request.memory())?;

    let mut run = Run::new(program, &batch);
    run.inboxes[0][0].push(request);
    let answer_stage = program.stages.len() - 1;
    for &stage in &program.order {
        if stage != answer_stage {
            run.stage(stage, None).await?;
        }
    }

    let parts = std::mem::take(&mut run.inboxes[answer_stage][0]);
    if parts.iter().map(Part::len).sum::<usize>() > MAX_ROWS {
        return Err(Error::new(ErrorKind::OutOfMemory, format!("an answer has at most {MAX_ROWS} rows")));
    }
    let mut chunks = Vec::new();
    for part in parts {
        if let Part::Rows(chunk) = part {
            chunks.push(chunk);
        }
    }
    Ok(chunks)
}
