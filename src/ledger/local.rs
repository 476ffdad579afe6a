//! The local ledger is the store itself: a batch's synced write is its commit.

use super::traits::{Changes, Description, End, Head, Ledger, ShardBatch, Transaction};
use crate::{
    base::{Error, Result},
    state::{
        Checkpoint, LedgerId, Store,
        journal::{self, Stored},
    },
};
use async_trait::async_trait;
use std::{ops::Range, sync::Arc, time::Duration};

/// The ledger of a job that has one shard and one machine. It has no changelog, so a lost store can't be rebuilt.
pub(crate) struct LocalLedger(pub Arc<dyn Store>);

#[async_trait]
impl Ledger for LocalLedger {
    async fn open(&self, _create: bool) -> Result<Option<Description>> {
        Ok(Some(Description::new(LedgerId::Local, Duration::ZERO)))
    }

    /// The lock on the data folder has already shut out every other owner.
    async fn fence(&self, _description: &Description) -> Result<()> {
        Ok(())
    }

    async fn head(&self, _end: End) -> Result<Option<Head>> {
        let stored = Stored::read(&*self.0).await?;
        Ok(stored.last().map(|last| Head { checkpoint: last.clone(), offset: 0 }))
    }

    async fn changes(&self, _offsets: Range<i64>) -> Result<Changes> {
        Err(Error::failed("the local ledger has no changelog"))
    }

    async fn prepare(&self, _transaction: Arc<Transaction>) -> Result<()> {
        Ok(())
    }

    async fn commit(&self, _checkpoint: Checkpoint) -> Result<i64> {
        Ok(0)
    }

    async fn record(&self, checkpoint: Checkpoint) -> Result<i64> {
        self.0.write(journal::amendment(&checkpoint), true).await?;
        Ok(0)
    }

    async fn commit_together(&self, batches: Vec<ShardBatch>) -> Result<()> {
        let [ShardBatch { changelog, checkpoint, .. }] = &batches[..] else {
            return Err(Error::failed("the local ledger has one shard"));
        };
        self.0.write(journal::settled_batch(changelog, checkpoint)?, true).await
    }
}
