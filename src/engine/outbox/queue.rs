//! One target's committed batches, and their delivery.
//!
//! A delivery is a task of its own. One that is slow goes on while later batches commit, so a slow target holds the
//! job up no more than one that is away.

use super::cells::Output;
use crate::{
    base::{Error, ErrorKind, Result},
    sink::{Job, Target},
    state::{Key, Receipt},
};
use std::{collections::VecDeque, sync::Arc, time::Duration};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

/// How long the next commit waits for deliveries.
const PATIENCE: Duration = Duration::from_secs(1);
/// A delivery that takes longer than this is reported.
const SLOW: Duration = Duration::from_secs(3);
/// How long a target that is away is left alone.
const PAUSE: Duration = Duration::from_millis(500);

/// The task that hands the oldest batch to the target.
struct Delivery {
    task: AbortOnDropHandle<Result<Option<Receipt>>>,
    began: Instant,
}

pub(super) struct Queue {
    target: Arc<dyn Target>,
    /// What the target is told of the job. Its receipt is as of the last delivery that ended.
    pub job: Job,
    /// The batches that the target has yet to take, oldest first.
    waiting: VecDeque<Output>,
    /// How many rows those have.
    pub rows: u64,
    /// How much memory they hold.
    pub bytes: usize,
    delivery: Option<Delivery>,
    outage: Option<Outage>,
}

/// A failed delivery, after which the target counts as away until it takes a batch.
struct Outage {
    cause: Error,
    failed_at: Instant,
}

impl Queue {
    pub fn new(target: Arc<dyn Target>, job: Job) -> Self {
        Self { target, job, waiting: VecDeque::new(), rows: 0, bytes: 0, delivery: None, outage: None }
    }

    pub fn push(&mut self, output: Output) {
        self.rows += output.rows;
        self.bytes += output.memory();
        self.waiting.push_back(output);
    }

    /// Delivers batches in order, for as long as the target keeps up. Gives the cells of those that it took.
    pub async fn deliver(&mut self) -> Result<Vec<Key>> {
        let deadline = Instant::now() + PATIENCE;
        let mut taken = Vec::new();
        while let Some(outcome) = self.deliver_oldest(deadline).await {
            match outcome {
                Ok(receipt) => {
                    self.job.receipt = receipt;
                    taken.extend(self.remove_oldest());
                }
                Err(error) if error.kind() == ErrorKind::Unavailable => {
                    self.outage = Some(Outage { cause: error, failed_at: Instant::now() });
                }
                Err(error) => return Err(error),
            }
        }
        Ok(taken)
    }

    /// Starts or awaits the oldest batch's delivery. Gives `None` if there is none to make now, or it has not ended.
    async fn deliver_oldest(&mut self, deadline: Instant) -> Option<Result<Option<Receipt>>> {
        let oldest = self.waiting.front()?;
        if self.outage.as_ref().is_some_and(|outage| outage.failed_at.elapsed() < PAUSE) {
            return None;
        }
        let delivery = self.delivery.get_or_insert_with(|| {
            let target = self.target.clone();
            let job = self.job.clone();
            let txid = oldest.txid;
            let content = oldest.content.clone();
            let task = tokio::spawn(async move { target.apply(&job, txid, content).await });
            Delivery { task: AbortOnDropHandle::new(task), began: Instant::now() }
        });
        // No time is spent on a target that is known to be slow or away.
        let until = if self.outage.is_some() { delivery.began } else { deadline.min(delivery.began + PATIENCE) };
        let outcome = tokio::time::timeout_at(until, &mut delivery.task).await.ok()?;
        self.delivery = None;
        Some(outcome.unwrap_or_else(|cause| Err(cause.into())))
    }

    fn remove_oldest(&mut self) -> Vec<Key> {
        let output = self.waiting.pop_front().expect("only the oldest batch is delivered");
        self.rows -= output.rows;
        self.bytes -= output.memory();
        self.outage = None;
        output.keys
    }

    /// Why the target's batches wait, if it is away or slow.
    pub fn trouble(&self) -> Option<String> {
        if let Some(outage) = &self.outage {
            return Some(outage.cause.to_string());
        }
        let is_slow = self.delivery.as_ref().is_some_and(|delivery| delivery.began.elapsed() > SLOW);
        is_slow.then(|| format!("the sink {} is slow to take a batch", self.target.name()))
    }
}
