//! What a replay is given of the machine that it runs on.

use crate::{
    base::{Error, Result, blocking},
    engine::{Backlog, WallClock},
    spout::Environment,
    state::{NumberedStore, RocksStore, Store, StoreMemory},
};
use std::{path::PathBuf, sync::Arc};
use tokio_util::sync::CancellationToken;

#[derive(Clone)]
pub(crate) struct Workspace {
    /// That of the job, as if it had one shard.
    pub environment: Environment,
    pub clock: Arc<dyn WallClock>,
    pub backlog: Backlog,
    /// Asks the work to end early.
    pub stop: CancellationToken,
    /// A temporary folder for scratch stores.
    pub folder: PathBuf,
    /// All scratch stores share it.
    pub store_memory: StoreMemory,
}

impl Workspace {
    pub async fn open_store(&self, name: &str) -> Result<Arc<dyn Store>> {
        self.open_store_at(self.folder.join(name)).await
    }

    /// For a store that must outlast the command.
    pub async fn open_store_at(&self, path: PathBuf) -> Result<Arc<dyn Store>> {
        let memory = self.store_memory.clone();
        let rocks = blocking(move || RocksStore::open(&path, memory)).await?;
        Ok(Arc::new(NumberedStore::new(Arc::new(rocks))))
    }

    pub fn check_stop(&self) -> Result<()> {
        if self.stop.is_cancelled() {
            return Err(Error::failed("a signal has stopped the command"));
        }
        Ok(())
    }
}
