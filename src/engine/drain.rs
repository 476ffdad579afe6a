//! The check that a drain has left nothing in the exchange, which a reshard makes before it moves any cell.

use super::{batch::Sizer, context::Engine, exchange::Receiver};
use crate::{base::Result, spout::SpoutKind, state::Checkpoint};
use std::time::Duration;
use tokio_util::sync::CancellationToken;

/// How long each read of the exchange waits.
const POLL: Duration = Duration::from_millis(10);

impl Engine {
    /// Whether rows were sent to this shard that a checkpoint has not taken. No shard may be running.
    pub async fn has_unread_rows(&self, checkpoint: &Checkpoint) -> Result<bool> {
        let Some(position) = checkpoint.exchange.clone() else { return Ok(false) };
        let end = self.ledger.exchange_end().await?;
        let inbox = self.ledger.inbox(position.offset).await?;
        let mut receiver = Receiver::new(&self.plan, checkpoint.manifest.clone(), inbox, position);
        let sizer = Sizer::new(&self.plan, &self.environment.cluster);
        // There are no spouts for the receiver to wait for.
        let spouts_done = CancellationToken::new();
        spouts_done.cancel();
        while receiver.position.offset < end {
            let request = sizer.request(checkpoint.txid, SpoutKind::EXCHANGE, POLL, &CancellationToken::new());
            if receiver.cut(request, &spouts_done).await?.count > 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
