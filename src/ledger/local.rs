//! The local ledger is the store itself: a batch's synced write is its commit.

use super::{Changes, Description, End, Head, Ledger, Transaction};
use crate::{
    base::{Error, Result},
    state::{
        Checkpoint, LedgerId, Store,
        journal::{self, Stored},
    },
};
use async_trait::async_trait;
use std::{ops::Range, sync::Arc, time::Duration};

pub(crate) struct LocalLedger(pub Arc<dyn Store>);

#[async_trait]
impl Ledger for LocalLedger {
    async fn open(&self, _create: bool) -> Result<Option<Description>> {
        Ok(Some(Description::new(LedgerId::Local, Duration::ZERO)))
    }

    /// The lock on the data folder has done that.
    async fn fence(&self, _description: &Description) -> Result<()> {
        Ok(())
    }

    async fn head(&self, _end: End) -> Result<Option<Head>> {
        Ok(Stored::read(&*self.0).await?.last().map(|last| Head { checkpoint: last.clone(), offset: 0 }))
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
        self.0.write(journal::amendment(&checkpoint), true).await.map(|()| 0)
    }
}
