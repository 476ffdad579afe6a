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

#[async_trait]
impl Target for Stdout {
    fn name(&self) -> &str {
        NAME
    }

    async fn prepare(&self, _job: &Job, _committed: Txid) -> Result<()> {
        Ok(())
    }

    async fn apply(&self, job: &Job, txid: Txid, content: Vec<u8>) -> Result<()> {
        let (path, lineage) = (job.folder.join("printed"), job.lineage);
        blocking(move || {
            let printed = std::fs::read(&path).ok().and_then(|json| serde_json::from_slice::<(u64, Txid)>(&json).ok());
            if printed.is_some_and(|printed| printed.0 == lineage && printed.1 >= txid) {
                return Ok(());
            }
            let mut stdout = std::io::stdout().lock();
            stdout.write_all(&content).and_then(|()| stdout.flush()).map_err(|cause| {
                Error::failed(format!("can't write to stdout: {cause}. The next start prints batch {txid} again"))
            })?;
            write_atomically(&path, format!("[{lineage},{txid}]").as_bytes())
        })
        .await
    }
}
