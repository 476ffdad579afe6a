//! What can be done with a job without running it: a look at what is stored, and a reset.

use super::Daemon;
use crate::{
    data::{Error, Result},
    engine::{Inspector, Reset, survey},
    ledger::KafkaLedger,
    state::{DataFolder, Identity},
    topology::LedgerKind,
};
use std::sync::Arc;

impl Daemon {
    /// Says what a reset would change, a line for each change. It disturbs no running daemon.
    pub async fn preview_reset(&self, reset: &Reset) -> Result<Vec<String>> {
        let inspector = self.inspector(Vec::new())?;
        let head = inspector.head().await?.ok_or_else(|| inspector.never_ran())?;
        let stored = &head.checkpoint.manifest.identity;
        Identity { deployment: self.settings.deployment.clone(), ..stored.clone() }.check(stored)?;
        Ok(reset.applied(&self.plan, &self.environment(), &head).await?.1)
    }

    /// Resets the stored job, wholly or not at all, and gives a line for each change. Txids go on from the last.
    ///
    /// It is refused while a daemon runs the job. Output that was written stays where it is.
    pub async fn reset(&self, reset: &Reset) -> Result<Vec<String>> {
        // A reset that is wrong is refused before it makes a folder or joins the owners.
        self.preview_reset(reset).await?;
        let folder = DataFolder::try_lock(&self.settings.data_dir, &self.plan.name)?.ok_or_else(|| {
            Error::failed("a daemon is running on this data folder. Stop it first. Nothing was changed")
        })?;
        self.assemble(&folder, false).await?.reset(reset).await
    }

    /// Checks the brokers and topics, and tells what a start would make of each stored state and position.
    pub(crate) async fn survey(&self, mut tell: impl FnMut(String) -> Result<()>) -> Result<()> {
        let head = self.inspector(self.plan.sink_topics.clone())?.head().await?;
        let truth = head.as_ref().map(|head| &head.checkpoint);
        tell(truth.map_or("ledger: new".to_owned(), |truth| format!("ledger: kept, at batch {}", truth.txid)))?;
        survey(&self.plan, &self.environment(), &self.settings.deployment, truth, tell).await
    }

    /// It fails if one of `sink_topics` is missing.
    pub(crate) fn inspector(&self, sink_topics: Vec<Arc<str>>) -> Result<Inspector<'_>> {
        let plan = &*self.plan;
        let ledger =
            (plan.ledger == LedgerKind::Kafka).then(|| KafkaLedger::new(&self.cluster, &plan.name, sink_topics));
        let store_path = DataFolder::store_path(&self.settings.data_dir, &plan.name);
        Ok(Inspector { plan, store_path, ledger: ledger.transpose()? })
    }
}
