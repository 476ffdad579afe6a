//! A spout that reads a *stretch* of its input again, for a replay. It leaves no trace, not even a group's offsets.

use super::{
    cut::{Cut, CutRequest, Replay},
    factory::{Environment, Offsets, SpoutFactory, SpoutKind},
    idle::Idle,
    open::{OpenSpout, StretchEnd},
};
use crate::{
    base::{Result, Txid},
    state::Position,
};
use async_trait::async_trait;
use std::{collections::BTreeSet, sync::Arc};

#[derive(Clone)]
pub(crate) struct Stretch {
    /// With `None` the spout begins as at a first start.
    pub start: Option<Position>,
    pub end: StretchEnd,
}

/// Stands in for a spout in a replay.
pub(crate) struct StretchSpout {
    pub spout: Arc<dyn SpoutFactory>,
    /// With `None` it reads nothing.
    pub stretch: Option<Stretch>,
}

#[async_trait]
impl SpoutFactory for StretchSpout {
    fn kind(&self) -> SpoutKind {
        let SpoutKind { is_finite, uses_kafka, .. } = self.spout.kind();
        SpoutKind { is_finite, uses_kafka, ..SpoutKind::default() }
    }

    async fn open(&self, name: &str, environment: &Environment) -> Result<Box<dyn OpenSpout>> {
        let Some(stretch) = self.stretch.clone() else { return Ok(Box::new(Idle)) };
        Ok(Box::new(OpenStretch { spout: self.spout.open(name, environment).await?, stretch }))
    }

    fn offsets(&self, position: &Position) -> Option<Offsets> {
        self.spout.offsets(position)
    }

    fn glob(&self) -> Option<&str> {
        self.spout.glob()
    }

    fn inputs(&self) -> BTreeSet<String> {
        self.spout.inputs()
    }
}

struct OpenStretch {
    spout: Box<dyn OpenSpout>,
    stretch: Stretch,
}

#[async_trait]
impl OpenSpout for OpenStretch {
    async fn seek(&mut self, position: Option<Position>) -> Result<Position> {
        let position = self.spout.seek(position.or_else(|| self.stretch.start.clone())).await?;
        self.spout.stop_at(self.stretch.end.clone()).await?;
        Ok(position)
    }

    async fn cut(&mut self, request: CutRequest) -> Result<Cut> {
        self.spout.cut(request).await
    }

    async fn replay(&mut self, batch: Replay) -> Result<Cut> {
        self.spout.replay(batch).await
    }

    async fn ack(&mut self, _txid: Txid, _position: Position) -> Result<()> {
        Ok(())
    }
}
