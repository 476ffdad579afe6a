//! Queries: a program run for one request, over one committed batch. It shares no lock with the commit.

use super::view::Committed;
use crate::{
    base::{Budget, Error, ErrorKind, Reservation},
    data::{Chunk, ChunkBuilder, Fields, Type},
    engine::{WallClock, batch::Run, monitor::Monitor},
    plan::{Plan, Program},
    runtime::Batch,
    spout::Part,
    state::BatchCells,
};
use async_trait::async_trait;
use std::{sync::Arc, time::Duration};
use tokio::time::Instant;

pub(crate) const MAX_ARGS_BYTES: usize = 1 << 20;
pub(crate) const ARGS_LIMIT: &str = "a query's args have at most 1 MiB";
const MAX_ROWS: usize = 100_000;

/// Where queries get the committed state.
#[async_trait]
pub(crate) trait Published: Send + Sync {
    async fn committed(&self) -> Result<Committed, Error>;
}

pub(crate) struct Queries {
    pub plan: Arc<Plan>,
    pub state: Arc<dyn Published>,
    /// For its metrics.
    pub monitor: Arc<Monitor>,
    pub clock: Arc<dyn WallClock>,
    /// Shared by all queries that are under way.
    pub budget: Arc<Budget>,
    pub timeout: Duration,
}

/// Why a query has no answer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Unanswered {
    Unknown,
    Unavailable,
    TooLarge,
    TimedOut,
    Failed,
}

impl Queries {
    pub async fn answer(&self, name: &str, args: &str) -> Result<(&Fields, Vec<Chunk>), (Unanswered, Error)> {
        let (program, fields) = self.plan.query(name).map_err(|error| (Unanswered::Unknown, error))?;
        let (began, deadline) = (Instant::now(), Instant::now() + self.timeout);
        let outcome = tokio::time::timeout_at(deadline, self.attempts(program, args, deadline)).await;
        let outcome = match outcome.ok().filter(|outcome| outcome.is_ok() || Instant::now() < deadline) {
            None => {
                let timeout = humantime::format_duration(self.timeout);
                Err((
                    Unanswered::TimedOut,
                    Error::failed(format!(
                        "the query took longer than {timeout}. Ask for less, or raise --query-timeout"
                    )),
                ))
            }
            Some(Ok(chunks)) => Ok((fields, chunks)),
            Some(Err(error)) => Err(match error.kind() {
                ErrorKind::Unavailable => (Unanswered::Unavailable, error),
                ErrorKind::OutOfMemory => (Unanswered::TooLarge, error.advise("Ask for less")),
                _ => (Unanswered::Failed, error),
            }),
        };
        self.monitor.metrics.time_query(name, outcome.is_ok(), began.elapsed());
        outcome
    }

    /// A user's store keeps only one batch back, so a query that two commits overtook starts again at the later one.
    async fn attempts(&self, program: &Program, args: &str, deadline: Instant) -> Result<Vec<Chunk>, Error> {
        if args.len() > MAX_ARGS_BYTES {
            return Err(Error::new(ErrorKind::OutOfMemory, ARGS_LIMIT));
        }
        loop {
            let committed = self.state.committed().await?;
            let memory = Arc::new(self.budget.reserve());
            let outcome = self.run(program, args, &committed, memory.clone(), deadline).await;
            if outcome.is_err() && memory.was_crowded_out() {
                return Err(Error::unavailable("other queries hold the memory that this one needs. Ask again"));
            }
            let is_unavailable = outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Unavailable);
            if !is_unavailable || !self.state.committed().await.is_ok_and(|now| now.txid > committed.txid) {
                return outcome;
            }
        }
    }

    async fn run(
        &self,
        program: &Program,
        args: &str,
        committed: &Committed,
        memory: Arc<Reservation>,
        deadline: Instant,
    ) -> Result<Vec<Chunk>, Error> {
        let batch = Arc::new(Batch {
            txid: committed.txid.next(),
            time_ms: self.clock.now_ms(),
            set_back: None,
            manifest: committed.manifest.clone(),
            cells: BatchCells::committed(committed.txid, committed.snapshot.clone(), memory.clone()),
            memory,
            final_page: None,
            page_len: 0,
            records: 1,
            states: self.plan.states.clone(),
            clocks: Default::default(),
            timed: Default::default(),
            fronts: Default::default(),
            written_states: Default::default(),
            calls: Default::default(),
            deadline: Some(deadline),
            limits: Default::default(),
            tapped: Default::default(),
        });
        let (mut run, mut request) =
            (Run::new(program, &batch), ChunkBuilder::new(&Fields::unnamed([Type::String]), 1));
        request.push(&[args.into()])?;
        let (request, answer) = (Part::Rows(request.finish()?), program.stages.len() - 1);
        batch.memory.grow(request.memory())?;
        run.inboxes[0][0].push(request);
        for &stage in program.order.iter().filter(|&&stage| stage != answer) {
            run.stage(stage, None).await?;
        }
        let parts = std::mem::take(&mut run.inboxes[answer][0]);
        if parts.iter().map(Part::len).sum::<usize>() > MAX_ROWS {
            return Err(Error::new(ErrorKind::OutOfMemory, format!("an answer has at most {MAX_ROWS} rows")));
        }
        Ok(parts.into_iter().filter_map(|part| if let Part::Rows(chunk) = part { Some(chunk) } else { None }).collect())
    }
}
