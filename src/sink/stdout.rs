//! The stdout sink. What it has printed is noted in the data folder afterwards, so a crash may repeat one batch.

use super::target::{Job, Prepared, Target};
use crate::{
    base::{Error, Result, Txid, blocking},
    state::{Receipt, write_atomically},
};
use async_trait::async_trait;
use parking_lot::Mutex;
use std::{io::Write, sync::Arc};

pub(super) const NAME: &str = "stdout";

/// Holds the format's header, until that has been printed.
pub(super) struct Stdout(Arc<Mutex<Vec<u8>>>);

impl Stdout {
    pub fn new(header: Vec<u8>) -> Self {
        Self(Arc::new(Mutex::new(header)))
    }
}

fn printed(job: &Job) -> Option<Txid> {
    let (lineage, txid) =
        serde_json::from_slice::<(u64, Txid)>(&std::fs::read(job.folder.join("printed")).ok()?).ok()?;
    (lineage == job.lineage).then_some(txid)
}

#[async_trait]
impl Target for Stdout {
    fn name(&self) -> &str {
        NAME
    }

    async fn prepare(&self, job: &Job, committed: Txid) -> Result<Prepared> {
        let note = job.folder.join("printed");
        let job = job.clone();
        match blocking(move || Ok(printed(&job))).await? {
            Some(printed) if printed > committed => Err(Error::failed(format!(
                "batch {printed} was printed, and the job has committed only batch {committed}: its store has lost batches. \
                 To go on all the same, delete the file {}",
                note.display()
            ))),
            _ => Ok(Prepared::default()),
        }
    }

    async fn apply(&self, job: &Job, txid: Txid, content: Arc<[u8]>) -> Result<Option<Receipt>> {
        let (job, header) = (job.clone(), self.0.clone());
        blocking(move || {
            // The lock comes first, since a slow delivery from before a recovery may still be printing this batch.
            let mut stdout = std::io::stdout().lock();
            if printed(&job) >= Some(txid) {
                return Ok(());
            }
            let header = std::mem::take(&mut *header.lock());
            stdout.write_all(&header).and_then(|()| stdout.write_all(&content)).and_then(|()| stdout.flush()).map_err(
                |cause| {
                    Error::failed(format!("can't write to stdout: {cause}. The next start prints batch {txid} again"))
                },
            )?;
            write_atomically(&job.folder.join("printed"), format!("[{},{txid}]", job.lineage).as_bytes())
        })
        .await?;
        Ok(None)
    }
}
