//! Answers the queries that a daemon is asked, within their limits of time, memory and rows.

use super::{
    drpc::run_steps,
    plans::Plans,
    select::{BoundSelect, CROWDED_OUT, FOR_MORE, answer_too_large},
};
use crate::{
    base::{Budget, Error, ErrorKind, Result, blocking},
    data::{Chunk, Fields},
    engine::{
        clock::WallClock,
        committed::{BatchesRead, Committed, Published},
        monitor::Monitor,
    },
    plan::{Plan, Program, QueryBody},
    runtime::Patience,
    sql::Parameter,
};
use std::{num::NonZero, sync::Arc, time::Duration};
use tokio::{runtime::Handle, sync::Semaphore, time::Instant};

pub(crate) const MAX_ARGS_BYTES: usize = 1 << 20;
pub(crate) const ARGS_LIMIT: &str = "a query's args have at most 1 MiB";
const MAX_ROWS: usize = 100_000;
/// What the metrics call a `SELECT` that the topology does not name. No query can have this name.
const UNNAMED: &str = "(sql)";

pub(crate) struct Queries {
    pub plan: Arc<Plan>,
    pub state: Arc<dyn Published>,
    /// Only its metrics are used.
    pub monitor: Arc<Monitor>,
    clock: Arc<dyn WallClock>,
    /// The memory that all queries under way share.
    pub budget: Arc<Budget>,
    timeout: Duration,
    plans: Arc<Plans>,
    /// A `SELECT` that is more than a lookup takes one of these while it is planned, and one of `runners` while it runs.
    /// So however many are asked, they take few threads. Those that go by key have their own, and wait for no scan.
    planners: Arc<Semaphore>,
    runners: Arc<Semaphore>,
    narrow_runners: Arc<Semaphore>,
}

pub(crate) struct Answer {
    pub fields: Fields,
    pub chunks: Vec<Chunk>,
    pub batches: BatchesRead,
}

/// Why a query has no answer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Unanswered {
    /// The topology has no query of that name.
    Unknown,
    /// Its SQL or its parameters are wrong.
    Invalid,
    /// The same request may succeed later.
    Unavailable,
    TooLarge,
    TimedOut,
    Failed,
}

pub(crate) type Outcome = Result<Answer, (Unanswered, Error)>;

impl Queries {
    pub fn new(
        plan: Arc<Plan>,
        state: Arc<dyn Published>,
        monitor: Arc<Monitor>,
        clock: Arc<dyn WallClock>,
        memory: usize,
        timeout: Duration,
    ) -> Self {
        let half_of_cores = std::thread::available_parallelism().map_or(1, NonZero::get).div_ceil(2);
        let threads = || Arc::new(Semaphore::new(half_of_cores));
        let budget = Budget::new(memory);
        Self {
            plan,
            state,
            monitor,
            clock,
            budget,
            timeout,
            plans: Arc::default(),
            planners: threads(),
            runners: threads(),
            narrow_runners: threads(),
        }
    }

    /// Runs the DRPC query `name` for one request.
    pub async fn answer(&self, name: &str, args: &str) -> Outcome {
        let query = self.plan.query(name).map_err(|error| (Unanswered::Unknown, error))?;
        let patience = self.patience();
        let work = async {
            if args.len() > MAX_ARGS_BYTES {
                return Err(Error::new(ErrorKind::OutOfMemory, ARGS_LIMIT));
            }
            match &query.body {
                QueryBody::Steps(program) => {
                    self.run_with_retries(program, &query.fields, args, &patience).await.map_err(blame_steps)
                }
                QueryBody::Sql { text, .. } => {
                    self.run_select(self.bind(text, &[Some(args.to_owned())]).await?, &patience).await
                }
            }
        };
        self.in_time(name, &patience, work).await
    }

    /// Runs any `SELECT`.
    pub async fn select(&self, sql: &str, parameters: &[Parameter]) -> Outcome {
        let patience = self.patience();
        let work = async {
            let select = self.bind(sql, parameters).await?;
            // With none given, planning has refused a `$1`, and a kept plan's parameters are the query's literals.
            if !parameters.is_empty() {
                select.plan.check_parameters(parameters.len())?;
            }
            self.run_select(select, &patience).await
        };
        match self.in_time(UNNAMED, &patience, work).await {
            // The asker has written the expression that a row fails on.
            Err((Unanswered::Failed, error)) if error.follows_on_error() => Err((Unanswered::Invalid, error)),
            outcome => outcome,
        }
    }

    fn patience(&self) -> Patience {
        Patience::until(Some(Instant::now() + self.timeout))
    }

    /// If this future is dropped, the work ends too, on whichever thread it runs.
    async fn in_time(&self, name: &str, patience: &Patience, work: impl Future<Output = Result<Answer>>) -> Outcome {
        let _ends_work = patience.asker.drop_guard_ref();
        let began = Instant::now();
        let outcome = match tokio::time::timeout(self.timeout, work).await {
            Ok(Ok(answer)) => Ok(answer),
            Ok(Err(error)) if patience.check().is_ok() => Err(classify(error)),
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
    async fn run_with_retries(
        &self,
        program: &Program,
        fields: &Fields,
        args: &str,
        patience: &Patience,
    ) -> Result<Answer> {
        loop {
            let committed = self.state.committed().await?;
            for state in
                program.stages.iter().flat_map(|stage| &stage.steps).filter_map(|step| step.access.reads.as_ref())
            {
                committed.check_filled(self.plan.state(state).map_or(&[], |state| state.views()))?;
            }
            let memory = Arc::new(self.budget.reserve());
            let batch =
                committed.batch(self.plan.states.clone(), self.clock.now_ms(), memory.clone(), patience.clone());
            let error = match run_steps(program, args, Arc::new(batch)).await {
                Ok(chunks) => {
                    check_rows(chunks.iter().map(Chunk::len).sum())?;
                    return Ok(Answer { fields: fields.clone(), chunks, batches: committed.batches_read() });
                }
                Err(error) => error,
            };
            if memory.was_crowded_out() {
                return Err(Error::unavailable(CROWDED_OUT));
            }
            if error.kind() == ErrorKind::OutOfMemory {
                return Err(error.advise("Ask for less"));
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

    /// Plans a query, unless the plan of an earlier one will do.
    async fn bind(&self, sql: &str, parameters: &[Parameter]) -> Result<BoundSelect> {
        if let Some(select) = self.plans.find(sql, parameters) {
            return Ok(select);
        }
        let plans = self.plans.clone();
        let job = self.plan.clone();
        let sql = sql.to_owned();
        let parameters = parameters.to_vec();
        let now_ms = self.clock.now_ms();
        on_one_of(&self.planners, move || plans.make(&job, &sql, &parameters, now_ms)).await
    }

    async fn run_select(&self, select: BoundSelect, patience: &Patience) -> Result<Answer> {
        let is_lookup = select.plan.is_lookup();
        let runners = if select.plan.is_narrow() { &self.narrow_runners } else { &self.runners };
        let state = self.state.clone();
        let budget = self.budget.clone();
        let patience = patience.clone();
        let work = async move { collect(&select, &state.committed().await?, &budget, &patience).await };
        if is_lookup {
            return work.await;
        }
        on_one_of(runners, move || Handle::current().block_on(work)).await
    }
}

/// Does some work on a thread of its own, once it is its turn. So it holds up no other request, however long it takes.
async fn on_one_of<T: Send + 'static>(
    threads: &Arc<Semaphore>,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let turn = threads.clone().acquire_owned().await.expect("the semaphore is never closed");
    blocking(move || {
        let _until_it_returns = turn;
        work()
    })
    .await
}

async fn collect(
    select: &BoundSelect,
    committed: &Committed,
    budget: &Arc<Budget>,
    patience: &Patience,
) -> Result<Answer> {
    let memory = budget.reserve();
    let mut chunks = Vec::new();
    let mut rows = 0;
    let keep = |chunk: Chunk| {
        rows += chunk.len();
        check_rows(rows)?;
        if memory.grow(chunk.memory()).is_err() {
            return Err(answer_too_large(budget));
        }
        chunks.push(chunk);
        Ok(())
    };
    select.run(committed, &memory, patience, keep).await?;
    Ok(Answer { fields: select.plan.fields.clone(), chunks, batches: committed.batches_read() })
}

fn check_rows(rows: usize) -> Result<()> {
    if rows > MAX_ROWS {
        return Err(
            Error::new(ErrorKind::OutOfMemory, format!("an answer has at most {MAX_ROWS} rows")).advise(FOR_MORE)
        );
    }
    Ok(())
}

/// The steps of a query are the topology's, so the asker is not at fault if they are invalid.
fn blame_steps(error: Error) -> Error {
    if error.kind() == ErrorKind::Invalid { error.with_kind(ErrorKind::Failed) } else { error }
}

fn classify(error: Error) -> (Unanswered, Error) {
    let why = match error.kind() {
        ErrorKind::Unavailable => Unanswered::Unavailable,
        ErrorKind::OutOfMemory => Unanswered::TooLarge,
        ErrorKind::Invalid => Unanswered::Invalid,
        ErrorKind::Failed | ErrorKind::Step | ErrorKind::Damaged => Unanswered::Failed,
    };
    (why, error)
}
