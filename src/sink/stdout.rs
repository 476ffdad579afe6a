//! The stdout sink. What it has printed is noted in the data folder afterwards, so a crash may repeat one batch.

use super::{Job, Target};
use crate::{
    data::{Error, Result, Txid, blocking},
    state::write_atomically,
};
use async_trait::async_trait;
use std::io::Write;

pub(super) const NAME: &str = "stdout";

pub(super) struct Stdout;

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

    async fn prepare(&self, job: &Job, committed: Txid) -> Result<()> {
        let job = job.clone();
        match blocking(move || Ok(printed(&job))).await? {
            Some(printed) if printed > committed => Err(Error::failed(format!(
                "batch {printed} was printed, and the job has committed only batch {committed}: its store has lost batches. \
                 To go on all the same, delete the file `printed` in its data folder"
            ))),
            _ => Ok(()),
        }
    }

    async fn apply(&self, job: &Job, txid: Txid, content: Vec<u8>) -> Result<()> {
        let job = job.clone();
        blocking(move || {
            if printed(&job) >= Some(txid) {
                return Ok(());
            }
            let mut stdout = std::io::stdout().lock();
            stdout.write_all(&content).and_then(|()| stdout.flush()).map_err(|cause| {
                Error::failed(format!("can't write to stdout: {cause}. The next start prints batch {txid} again"))
            })?;
            write_atomically(&job.folder.join("printed"), format!("[{},{txid}]", job.lineage).as_bytes())
        })
        .await
    }
}
