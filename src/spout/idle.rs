//! Stands in for a spout that another shard runs, or that a drain does not read.

use super::{
    cut::{Cut, CutRequest, Replay, Supply},
    open::OpenSpout,
};
use crate::{
    base::{Result, Txid},
    state::Position,
};
use async_trait::async_trait;

/// A spout that has ended before its first record.
pub(crate) struct Idle;

fn nothing() -> Result<Cut> {
    Ok(Cut::new(Vec::new(), Position::default(), Supply::Ended))
}

#[async_trait]
impl OpenSpout for Idle {
    async fn seek(&mut self, _position: Option<Position>) -> Result<Position> {
        Ok(Position::default())
    }

    async fn cut(&mut self, _request: CutRequest) -> Result<Cut> {
        nothing()
    }

    async fn replay(&mut self, _batch: Replay) -> Result<Cut> {
        nothing()
    }

    async fn ack(&mut self, _txid: Txid, _position: Position) -> Result<()> {
        Ok(())
    }
}
