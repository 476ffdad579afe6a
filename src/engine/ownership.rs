//! Which daemon should run a shard.

use crate::base::Result;
use async_trait::async_trait;

/// One daemon's claim to one shard.
///
/// Ownership only keeps daemons from fencing each other in turn. Safety rests on the ledger's fencing alone, so an
/// implementer may be late or wrong, and a caller may not assume that it is the only owner.
#[async_trait]
pub(crate) trait Ownership: Send + Sync {
    /// Returns when this daemon has just been confirmed as the owner.
    async fn acquire(&self) -> Result<()>;

    /// Returns when `acquire` is waiting for another owner to go, and the store should follow the ledger meanwhile.
    async fn standing_by(&self) {
        std::future::pending().await
    }

    /// How many shards the daemon had at the last `acquire`.
    fn held(&self) -> usize {
        1
    }

    /// Returns when the daemon no longer owns the shard, or has more shards than `held` and must divide its memory
    /// anew.
    async fn lost(&self);

    /// Whether every daemon that may take the shard over reads this build's format.
    async fn are_all_up_to_date(&self) -> Result<bool> {
        Ok(true)
    }

    /// Lets another daemon take over at once.
    async fn release(&self) {}
}

/// The ownership of a shard that no other daemon can want.
pub(crate) struct SoleOwner;

#[async_trait]
impl Ownership for SoleOwner {
    async fn acquire(&self) -> Result<()> {
        Ok(())
    }

    async fn lost(&self) {
        std::future::pending().await
    }
}
