//! Spouts written in Rust: the general trait, which the other four lower onto, and the engine's view of it.

use super::{
    cut::{Cut, CutRequest, Part, Replay, Supply},
    factory::{Environment, SpoutFactory, SpoutKind},
    open::OpenSpout,
};
use crate::{
    base::{Error, Result, Txid, blocking, users_code},
    data::{CHUNK_ROWS, Collector, Fields},
    external::Transactionality,
    state::Position,
};
use async_trait::async_trait;
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use std::sync::Arc;

/// The batch that a spout is asked for.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct BatchRequest {
    /// A batch with no rows is not committed, so its txid is asked for again.
    pub txid: u64,
    /// The most rows that it should emit.
    pub max_rows: usize,
}

/// The most general spout. Its calls may block, but should return at once when there is nothing to emit.
pub trait Spout: Send + 'static {
    /// Where it stands. It commits with each batch, as JSON.
    type Position: Serialize + DeserializeOwned + Default + Send;

    /// What it promises of a replay.
    fn transactionality(&self) -> Transactionality;

    /// Emits the rows after `position`, and moves it past them.
    fn emit_batch(&mut self, batch: BatchRequest, position: &mut Self::Position, out: &mut Collector) -> Result<()>;

    /// Emits exactly the rows between two positions again. Only a transactional spout is asked.
    fn replay_batch(&mut self, _from: &Self::Position, _until: &Self::Position, _out: &mut Collector) -> Result<()> {
        Err(Error::failed("a transactional spout needs `replay_batch`"))
    }

    /// The batches up to this one have committed.
    fn success(&mut self, _txid: u64, _position: &Self::Position) -> Result<()> {
        Ok(())
    }

    /// Called before the first batch, and whenever the batches after the last success were dropped.
    fn recover(&mut self) -> Result<()> {
        Ok(())
    }

    /// Whether it will come to an end.
    fn is_finite(&self) -> bool {
        false
    }

    /// Whether a finite spout has nothing after this position.
    fn has_ended(&self, _position: &Self::Position) -> bool {
        false
    }
}

/// One instance lives through all recoveries. Its lock makes a call that a dropped batch left running end first.
pub(crate) struct UsersSpout<S> {
    spout: Arc<Mutex<S>>,
    fields: Fields,
    kind: SpoutKind,
    position: Position,
    was_full: bool,
}

impl<S: Spout> UsersSpout<S> {
    pub fn new(spout: S, fields: Fields) -> Self {
        let kind =
            SpoutKind { replays: spout.transactionality(), is_finite: spout.is_finite(), ..SpoutKind::default() };
        Self { spout: Arc::new(Mutex::new(spout)), fields, kind, position: Position::default(), was_full: true }
    }

    async fn call<T: Send + 'static>(&self, call: impl FnOnce(&mut S) -> Result<T> + Send + 'static) -> Result<T> {
        let spout = self.spout.clone();
        blocking(move || users_code(|| call(&mut spout.lock()))).await
    }

    async fn read(
        &mut self,
        max_rows: usize,
        emit: impl FnOnce(&mut S, &mut S::Position, &mut Collector) -> Result<()> + Send + 'static,
    ) -> Result<Cut> {
        let (mut position, mut out) = (self.position.read::<S::Position>()?, Collector::new(&self.fields));
        let read = move |spout: &mut S| {
            emit(spout, &mut position, &mut out)?;
            Ok((out.take()?.0, Position::new(&position)?, spout.has_ended(&position)))
        };
        let (rows, position, has_ended) = self.call(read).await?;
        (self.position, self.was_full) = (position.clone(), rows.len() >= max_rows);
        let supply = match rows.len() {
            _ if has_ended => Supply::Ended,
            _ if self.was_full => Supply::Plenty,
            0 => Supply::CaughtUp,
            _ => Supply::Some,
        };
        let parts = rows.split(CHUNK_ROWS)?.into_iter().map(Part::Rows).collect();
        Ok(Cut::new(parts, position, supply))
    }
}

#[async_trait]
impl<S: Spout> SpoutFactory for UsersSpout<S> {
    fn kind(&self) -> SpoutKind {
        self.kind
    }

    async fn open(&self, _name: &str, _environment: &Environment) -> Result<Box<dyn OpenSpout>> {
        Ok(Box::new(Self {
            spout: self.spout.clone(),
            fields: self.fields.clone(),
            position: Position::default(),
            ..*self
        }))
    }
}

#[async_trait]
impl<S: Spout> OpenSpout for UsersSpout<S> {
    async fn seek(&mut self, position: Option<Position>) -> Result<Position> {
        self.position = position.map_or_else(|| Position::new(&S::Position::default()), Ok)?;
        self.call(S::recover).await.map(|()| self.position.clone())
    }

    async fn cut(&mut self, request: CutRequest) -> Result<Cut> {
        if !self.was_full {
            request.hurry.run_until_cancelled(tokio::time::sleep(request.wait)).await;
        }
        let batch = BatchRequest { txid: request.txid.0, max_rows: request.max_records };
        self.read(batch.max_rows, move |spout, position, out| spout.emit_batch(batch, position, out)).await
    }

    async fn replay(&mut self, batch: Replay) -> Result<Cut> {
        let until: S::Position = batch.until.read()?;
        self.read(0, |spout, position, out| spout.replay_batch(position, &until, out).map(|()| *position = until)).await
    }

    async fn ack(&mut self, txid: Txid, position: Position) -> Result<()> {
        self.call(move |spout| spout.success(txid.0, &position.read()?)).await
    }
}
