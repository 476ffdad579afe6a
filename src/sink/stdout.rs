//! The stdout sink. What it has printed is noted in the data folder afterwards, so a crash may repeat one batch.

use super::target::{Job, Prepared, Target};
use crate::{
    base::{Error, Result, Txid, blocking},
    state::{Receipt, write_atomically},
};
use async_trait::async_trait;
use parking_lot::Mutex;
use std::{
    io::{self, Write},
    path::PathBuf,
    sync::Arc,
};

/// The target's name in the outbox.
pub(super) const NAME: &str = "stdout";

#[derive(Clone)]
pub(super) struct Stdout {
    /// The format's header. It is empty once it has been printed.
    header: Arc<Mutex<Vec<u8>>>,
}

impl Stdout {
    pub fn new(header: Vec<u8>) -> Self {
        Self { header: Arc::new(Mutex::new(header)) }
    }

    /// Prints a batch and notes that, unless it has been printed.
    fn print(&self, job: &Job, txid: Txid, content: &[u8]) -> Result<()> {
        // The lock comes first, since a slow delivery from before a recovery may still be printing this batch.
        let mut stdout = io::stdout().lock();
        if last_printed(job).is_some_and(|printed| printed >= txid) {
            return Ok(());
        }
        let failure = |cause: io::Error| {
            let message = format!("can't write to stdout: {cause}. The next start prints batch {txid} again");
            Error::failed(message).caused_by(cause)
        };
        let header = std::mem::take(&mut *self.header.lock());
        stdout.write_all(&header).map_err(failure)?;
        stdout.write_all(content).map_err(failure)?;
        stdout.flush().map_err(failure)?;
        write_atomically(&note_path(job), format!("[{},{txid}]", job.lineage).as_bytes())
    }
}

/// The note is a JSON array of a lineage and its last txid that was printed.
fn note_path(job: &Job) -> PathBuf {
    job.folder.join("printed")
}

/// `None` if there is no note that can be read, or the note is another job's.
fn last_printed(job: &Job) -> Option<Txid> {
    let note = std::fs::read(note_path(job)).ok()?;
    let (lineage, txid): (u64, Txid) = serde_json::from_slice(&note).ok()?;
    if lineage == job.lineage { Some(txid) } else { None }
}

#[async_trait]
impl Target for Stdout {
    fn name(&self) -> &str {
        NAME
    }

    async fn prepare(&self, job: &Job, committed: Txid) -> Result<Prepared> {
        let note_path = note_path(job);
        let job = job.clone();
        let printed = blocking(move || Ok(last_printed(&job))).await?;
        if let Some(printed) = printed
            && printed > committed
        {
            return Err(Error::failed(format!(
                "batch {printed} was printed, and the job has committed only batch {committed}: its store has lost \
                 batches. To go on all the same, delete the file {}",
                note_path.display()
            )));
        }
        Ok(Prepared::default())
    }

    async fn apply(&self, job: &Job, txid: Txid, content: Arc<[u8]>) -> Result<Option<Receipt>> {
        let target = self.clone();
        let job = job.clone();
        blocking(move || target.print(&job, txid, &content)).await?;
        Ok(None)
    }
}
