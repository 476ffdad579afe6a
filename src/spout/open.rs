//! A spout as the engine drives it.

use super::{
    cut::{Cut, CutRequest, Replay},
    reset_target::{Moved, ResetTarget},
};
use crate::{
    base::{Result, Txid},
    state::Position,
};
use async_trait::async_trait;

#[async_trait]
pub(crate) trait OpenSpout: Send {
    /// Called before any cut, with the committed position or `None` at the very first start. Gives where the spout now stands.
    async fn seek(&mut self, position: Option<Position>) -> Result<Position>;

    /// Reads on from where the spout stands.
    async fn cut(&mut self, request: CutRequest) -> Result<Cut>;

    /// Reads exactly up to a position that an earlier [`Cut`] gave.
    async fn replay(&mut self, batch: Replay) -> Result<Cut>;

    /// All up to this position has committed.
    async fn ack(&mut self, txid: Txid, position: Position) -> Result<()>;

    /// Fails if records after the position that it was sought to are gone.
    async fn verify(&mut self) -> Result<()> {
        Ok(())
    }

    /// Where a reset would put it, from its stored position.
    async fn moved(&mut self, position: Option<Position>, to: &ResetTarget) -> Result<Moved> {
        to.without_offsets(position)
    }
}
