//! A sink that a program brings itself.

use super::target::{Job, Prepared, Target};
use crate::{
    base::{Error, Result, Txid, blocking, users_code},
    state::Receipt,
};
use async_trait::async_trait;
use serde::Deserialize;
use std::{fmt, sync::Arc};

/// Takes a stream's rows, one committed batch at a time. Hand it to [`Sink::own`](crate::Sink::own).
///
/// **The rule for exactly-once:** keep a txid for each lineage. Take a batch only if its txid is greater than that, and store
/// its rows and its txid in one atomic, durable step. `examples/sqlite_sink.rs` does so with one transaction.
///
/// Batches come in order of txid, with gaps where there were no rows. One may come again after a crash, with the same rows,
/// and even while an earlier call is still running in this daemon or another. Calls may block. After an
/// [`Error::unavailable`], batches wait and are tried again. Any other error stops the job, which loses nothing.
pub trait BatchSink: Send + Sync + 'static {
    /// The txid of the last batch of a lineage that it has taken. A start refuses to go on if that is ahead of the job.
    fn last_txid(&self, lineage: u64) -> Result<Option<u64>>;

    /// Takes a batch by the rule above. One that it has already is a success too.
    fn write(&self, batch: &SinkBatch) -> Result<()>;
}

/// The rows that one committed batch has for a [`BatchSink`].
pub struct SinkBatch {
    lineage: u64,
    txid: Txid,
    lines: Arc<[u8]>,
}

impl SinkBatch {
    /// Says whose txid it has. Each shard of each job counts its own, and so does a job that has begun afresh.
    pub fn lineage(&self) -> u64 {
        self.lineage
    }

    /// The batch's number within its lineage.
    pub fn txid(&self) -> u64 {
        self.txid.0
    }

    /// Each row, as a struct or as [`Json`](crate::Json). Decimals, dates and timestamps are texts, and bytes are in base64.
    pub fn rows<'a, T: Deserialize<'a> + 'a>(&'a self) -> impl Iterator<Item = Result<T>> + 'a {
        let unfit = |cause| Error::failed(format!("a row is no {}: {cause}", std::any::type_name::<T>()));
        serde_json::Deserializer::from_slice(&self.lines).into_iter().map(move |row| row.map_err(unfit))
    }
}

#[derive(Clone)]
pub(super) struct OwnTarget {
    /// Its name in the outbox, in metrics and in messages.
    name: String,
    /// The address of the sink, which tells two of one name apart.
    place: String,
    sink: Arc<dyn BatchSink>,
}

impl OwnTarget {
    pub fn new(name: &str, sink: Arc<dyn BatchSink>) -> Self {
        Self { name: format!("own:{name}"), place: format!("{:p}", Arc::as_ptr(&sink).cast::<()>()), sink }
    }

    async fn call<T: Send + 'static>(
        &self,
        call: impl FnOnce(&dyn BatchSink) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let sink = self.sink.clone();
        let outcome = blocking(move || users_code(|| call(&*sink))).await;
        outcome.map_err(|error| error.within(format!("the sink {}", self.name)))
    }
}

impl fmt::Debug for OwnTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

#[async_trait]
impl Target for OwnTarget {
    fn name(&self) -> &str {
        &self.name
    }

    fn place(&self) -> &str {
        &self.place
    }

    async fn prepare(&self, job: &Job, committed: Txid) -> Result<Prepared> {
        let lineage = job.lineage;
        match self.call(move |sink| sink.last_txid(lineage)).await? {
            Some(taken) if taken > committed.0 => Err(Error::failed(format!(
                "the sink {} has batch {taken}, and the job has committed only batch {committed}: {} have the sink forget the \
                 txid of the lineage {lineage}",
                self.name,
                job.why_behind()
            ))),
            _ => Ok(Prepared::default()),
        }
    }

    async fn apply(&self, job: &Job, txid: Txid, content: Arc<[u8]>) -> Result<Option<Receipt>> {
        let batch = SinkBatch { lineage: job.lineage, txid, lines: content };
        self.call(move |sink| sink.write(&batch)).await?;
        Ok(None)
    }
}
