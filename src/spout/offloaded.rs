//! Spouts whose calls block, as those of Kafka and of files do.

use super::{
    cut::{Cut, CutRequest, Replay},
    open::{Needed, OpenSpout, StretchEnd},
    reset_target::{Moved, ResetTarget},
};
use crate::{
    base::{Result, Txid, blocking},
    state::Position,
};
use async_trait::async_trait;
use parking_lot::Mutex;
use std::sync::Arc;

/// An [`OpenSpout`] whose calls block. Each method means, and promises, the same as its namesake there.
pub(super) trait BlockingSpout: Send + 'static {
    fn seek(&mut self, position: Option<Position>) -> Result<Position>;
    fn cut(&mut self, request: &CutRequest) -> Result<Cut>;
    fn replay(&mut self, batch: &Replay) -> Result<Cut>;
    /// This call alone must not block.
    fn ack(&mut self, position: Position) -> Result<()>;
    fn stop_at(&mut self, end: StretchEnd) -> Result<()>;
    fn gaps(&mut self, needed: &Needed) -> Result<Vec<String>>;

    fn verify(&mut self) -> Result<()> {
        Ok(())
    }

    fn moved(&mut self, position: Option<Position>, to: &ResetTarget) -> Result<Moved> {
        to.without_offsets(position)
    }
}

/// Keeps a blocking spout off tokio's workers.
pub(super) struct Offloaded<S> {
    /// Each call holds a reference, since it runs to its end even if the engine has stopped waiting for it.
    spout: Arc<Mutex<S>>,
}

impl<S: BlockingSpout> Offloaded<S> {
    pub async fn open(open: impl FnOnce() -> Result<S> + Send + 'static) -> Result<Box<dyn OpenSpout>> {
        let spout = blocking(open).await?;
        Ok(Box::new(Self { spout: Arc::new(Mutex::new(spout)) }))
    }

    async fn call<T: Send + 'static>(&self, call: impl FnOnce(&mut S) -> Result<T> + Send + 'static) -> Result<T> {
        let spout = self.spout.clone();
        blocking(move || call(&mut spout.lock())).await
    }
}

#[async_trait]
impl<S: BlockingSpout> OpenSpout for Offloaded<S> {
    async fn seek(&mut self, position: Option<Position>) -> Result<Position> {
        self.call(|spout| spout.seek(position)).await
    }

    async fn cut(&mut self, request: CutRequest) -> Result<Cut> {
        self.call(move |spout| spout.cut(&request)).await
    }

    async fn replay(&mut self, batch: Replay) -> Result<Cut> {
        self.call(move |spout| spout.replay(&batch)).await
    }

    async fn ack(&mut self, _txid: Txid, position: Position) -> Result<()> {
        self.spout.lock().ack(position)
    }

    async fn verify(&mut self) -> Result<()> {
        self.call(S::verify).await
    }

    async fn moved(&mut self, position: Option<Position>, to: &ResetTarget) -> Result<Moved> {
        let to = to.clone();
        self.call(move |spout| spout.moved(position, &to)).await
    }

    async fn stop_at(&mut self, end: StretchEnd) -> Result<()> {
        self.call(|spout| spout.stop_at(end)).await
    }

    async fn gaps(&mut self, needed: Needed) -> Result<Vec<String>> {
        self.call(move |spout| spout.gaps(&needed)).await
    }
}
