//! One target's committed batches, and their delivery.
//!
//! A delivery is a task of its own. One that is slow goes on while later batches commit, so a slow target holds the
//! job up no more than one that is away.

use crate::{
    base::{Error, ErrorKind, Result, Txid},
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

/// One batch's output for one target.
pub(super) struct Output {
    pub txid: Txid,
    pub content: Arc<[u8]>,
    pub rows: u64,
    /// Of the cells that hold it.
    pub keys: Vec<Key>,
}

struct Delivery {
    task: AbortOnDropHandle<Result<Option<Receipt>>>,
    began: Instant,
}

pub(super) struct Queue {
    target: Arc<dyn Target>,
    /// Its receipt is as of the last delivery that ended.
    pub job: Job,
    /// Oldest first.
    waiting: VecDeque<Output>,
    /// What `waiting` holds.
    pub rows: u64,
    pub bytes: usize,
    /// Of the oldest batch.
    delivery: Option<Delivery>,
    /// Why the last delivery failed, and when.
    away: Option<(Error, Instant)>,
}

impl Output {
    fn memory(&self) -> usize {
        size_of::<Self>() + self.content.len()
    }
}

impl Queue {
    pub fn new(target: Arc<dyn Target>, job: Job) -> Self {
        Self { target, job, waiting: VecDeque::new(), rows: 0, bytes: 0, delivery: None, away: None }
    }

    pub fn push(&mut self, output: Output) {
        self.rows += output.rows;
        self.bytes += output.memory();
        self.waiting.push_back(output);
    }

    /// Delivers batches in order, for as long as the target keeps up. Gives the keys of those that it has taken.
    pub async fn deliver(&mut self) -> Result<Vec<Key>> {
        let deadline = Instant::now() + PATIENCE;
        let mut taken = Vec::new();
        while let Some(outcome) = self.deliver_oldest(deadline).await {
            match outcome {
                Ok(receipt) => {
                    self.job.receipt = receipt;
                    taken.extend(self.remove_oldest());
                }
                Err(error) if error.kind() == ErrorKind::Unavailable => self.away = Some((error, Instant::now())),
                Err(error) => return Err(error),
            }
        }
        Ok(taken)
    }

    /// `None` if there is nothing to deliver now, or the delivery has not ended in time.
    async fn deliver_oldest(&mut self, deadline: Instant) -> Option<Result<Option<Receipt>>> {
        let oldest = self.waiting.front()?;
        if self.away.as_ref().is_some_and(|(_, since)| since.elapsed() < PAUSE) {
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
        let until = if self.away.is_some() { delivery.began } else { deadline.min(delivery.began + PATIENCE) };
        let outcome = tokio::time::timeout_at(until, &mut delivery.task).await.ok()?;
        self.delivery = None;
        Some(outcome.map_err(Error::from).flatten())
    }

    fn remove_oldest(&mut self) -> Vec<Key> {
        let output = self.waiting.pop_front().expect("only the oldest batch is delivered");
        self.rows -= output.rows;
        self.bytes -= output.memory();
        self.away = None;
        output.keys
    }

    /// Why its batches wait.
    pub fn trouble(&self) -> Option<String> {
        if let Some((error, _)) = &self.away {
            return Some(error.to_string());
        }
        let is_slow = self.delivery.as_ref().is_some_and(|delivery| delivery.began.elapsed() > SLOW);
        is_slow.then(|| format!("the sink {} is slow to take a batch", self.target.name()))
    }
}
