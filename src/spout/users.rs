//! Spouts written in Rust: the general trait, which the other four lower onto, and the engine's view of it.

use super::{
    cut::{Cut, CutRequest, Part, Replay, Supply},
    factory::{Environment, SpoutFactory, SpoutKind},
    open::OpenSpout,
};
use crate::{
    base::{Error, Result, Txid, blocking, users_code},
    data::{CHUNK_ROWS, Chunk, Collector, Fields},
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
    /// The most rows that the spout should emit.
    pub max_rows: usize,
}

/// The most general spout. Its calls may block, but should return at once when there is nothing to emit.
pub trait Spout: Send + 'static {
    /// Where the spout stands. The position commits with each batch, as JSON.
    type Position: Serialize + DeserializeOwned + Default + Send;

    /// What the spout promises of a replay.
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

    /// Whether the spout will come to an end.
    fn is_finite(&self) -> bool {
        false
    }

    /// Whether a finite spout has nothing after this position.
    fn has_ended(&self, _position: &Self::Position) -> bool {
        false
    }
}

/// A user's spout, as a topology holds it.
pub(crate) struct UsersSpout<S> {
    /// The one instance, which lives through all recoveries. A call that a dropped batch left running holds the lock,
    /// and so ends before the next begins.
    spout: Arc<Mutex<S>>,
    fields: Fields,
    kind: SpoutKind,
}

impl<S: Spout> UsersSpout<S> {
    pub fn new(spout: S, fields: Fields) -> Self {
        let kind =
            SpoutKind { replays: spout.transactionality(), is_finite: spout.is_finite(), ..SpoutKind::default() };
        Self { spout: Arc::new(Mutex::new(spout)), fields, kind }
    }
}

#[async_trait]
impl<S: Spout> SpoutFactory for UsersSpout<S> {
    fn kind(&self) -> SpoutKind {
        self.kind
    }

    async fn open(&self, _name: &str, _environment: &Environment) -> Result<Box<dyn OpenSpout>> {
        Ok(Box::new(OpenUsersSpout {
            spout: self.spout.clone(),
            fields: self.fields.clone(),
            position: Position::default(),
            may_have_more: true,
        }))
    }
}

/// A user's spout, from one recovery to the next.
struct OpenUsersSpout<S> {
    spout: Arc<Mutex<S>>,
    fields: Fields,
    position: Position,
    /// The last batch was full, or there has been none, so the next cut need not wait for rows to gather.
    may_have_more: bool,
}

/// What one call of a user's spout gave.
struct Emitted {
    rows: Chunk,
    position: Position,
    has_ended: bool,
}

impl<S: Spout> OpenUsersSpout<S> {
    /// Runs the user's code off tokio's workers, and turns a panic in it into an error.
    async fn call<T: Send + 'static>(&self, call: impl FnOnce(&mut S) -> Result<T> + Send + 'static) -> Result<T> {
        let spout = self.spout.clone();
        blocking(move || users_code(|| call(&mut spout.lock()))).await
    }

    /// Makes a cut of the rows that `emit` gives as it moves the position on. With `max_rows` or more, the cut is full.
    async fn read(
        &mut self,
        max_rows: usize,
        emit: impl FnOnce(&mut S, &mut S::Position, &mut Collector) -> Result<()> + Send + 'static,
    ) -> Result<Cut> {
        let mut position: S::Position = self.position.read()?;
        let mut out = Collector::new(&self.fields);
        let collect = move |spout: &mut S| {
            emit(spout, &mut position, &mut out)?;
            let (rows, _parents) = out.take()?;
            Ok(Emitted { rows, position: Position::new(&position)?, has_ended: spout.has_ended(&position) })
        };
        let Emitted { rows, position, has_ended } = self.call(collect).await?;
        let is_full = rows.len() >= max_rows;
        self.position = position.clone();
        self.may_have_more = is_full;
        let supply = if has_ended {
            Supply::Ended
        } else if is_full {
            Supply::Plenty
        } else if rows.len() == 0 {
            Supply::CaughtUp
        } else {
            Supply::Some
        };
        let parts = rows.split(CHUNK_ROWS)?.into_iter().map(Part::Rows).collect();
        Ok(Cut::new(parts, position, supply))
    }
}

#[async_trait]
impl<S: Spout> OpenSpout for OpenUsersSpout<S> {
    async fn seek(&mut self, position: Option<Position>) -> Result<Position> {
        self.position = match position {
            Some(position) => position,
            None => Position::new(&S::Position::default())?,
        };
        self.call(S::recover).await?;
        Ok(self.position.clone())
    }

    async fn cut(&mut self, request: CutRequest) -> Result<Cut> {
        if !self.may_have_more {
            request.hurry.run_until_cancelled(tokio::time::sleep(request.wait)).await;
        }
        let batch = BatchRequest { txid: request.txid.0, max_rows: request.max_records };
        self.read(batch.max_rows, move |spout, position, out| spout.emit_batch(batch, position, out)).await
    }

    async fn replay(&mut self, batch: Replay) -> Result<Cut> {
        let until: S::Position = batch.until.read()?;
        let emit = |spout: &mut S, position: &mut S::Position, out: &mut Collector| {
            spout.replay_batch(position, &until, out)?;
            *position = until;
            Ok(())
        };
        // A replay tells nothing of what is waiting, so it counts as full whatever its size.
        self.read(0, emit).await
    }

    async fn ack(&mut self, txid: Txid, position: Position) -> Result<()> {
        self.call(move |spout| spout.success(txid.0, &position.read()?)).await
    }
}
