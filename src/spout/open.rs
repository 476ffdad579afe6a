//! A spout as the engine drives it, from one recovery to the next.

use super::{
    cut::{Cut, CutRequest, Replay},
    reset_target::{Moved, ResetTarget},
};
use crate::{
    base::{Error, Result, Txid},
    state::Position,
};
use async_trait::async_trait;
use std::time::Duration;

/// Where a spout that reads its input again stops.
#[derive(Clone)]
pub(crate) enum StretchEnd {
    At(Position),
    /// At this position, and in topics that it lacks where those end now.
    AtOrNow(Position),
    /// Where the input ends now.
    Now,
}

/// The records that a replay has yet to read.
#[derive(Clone)]
pub(crate) struct Needed {
    pub from: Position,
    pub until: Position,
    /// Each key's last record is enough, as it is for a table.
    pub bears_compaction: bool,
    /// For how long the replay has stood at `from`, if it has read records before.
    pub rested: Option<Duration>,
}

/// A spout that is ready to be read. It stands at a position, and each cut or replay moves it on.
///
/// The engine promises:
/// - It calls [`seek`](Self::seek) once, before any cut or replay.
/// - It never asks the spout to go back. After an error, or to drop batches that did not commit, it drops the spout,
///   opens another and seeks that to the committed position.
/// - It acknowledges only what has committed. But it may cut several batches before the first of them does.
///
/// The engine may assume:
/// - A cut holds exactly the records between the position before it and the position that it gives. So a seek to that
///   position, by any daemon, goes on with the next record. Only a non-transactional spout does not promise this.
/// - Reading has no effect outside the spout, so any call can be abandoned halfway.
/// - No call blocks a worker of tokio's.
/// - An `Unavailable` error passes by itself, so that a new spout may succeed where this one failed.
#[async_trait]
pub(crate) trait OpenSpout: Send {
    /// Goes to the committed position, which is `None` at the very first start. Gives where the spout now stands.
    async fn seek(&mut self, position: Option<Position>) -> Result<Position>;

    /// Reads on from where the spout stands. A cut may be empty, and then the same txid may be asked for again.
    async fn cut(&mut self, request: CutRequest) -> Result<Cut>;

    /// Reads from where the spout stands exactly up to a position that an earlier [`Cut`] gave, perhaps in another
    /// daemon. Only a spout whose batches were recorded is asked.
    ///
    /// The records must be those of that cut, in the same order. The engine checks only their number.
    async fn replay(&mut self, batch: Replay) -> Result<Cut>;

    /// Says that all batches up to `txid`, and so all records before `position`, have committed.
    ///
    /// One call may stand for several batches. A recovery repeats the last commit before it seeks, since the spout may
    /// not have heard of it.
    async fn ack(&mut self, txid: Txid, position: Position) -> Result<()>;

    /// Fails if records after the position of the seek are gone. It reads none.
    async fn verify(&mut self) -> Result<()> {
        Ok(())
    }

    /// Where a reset would put the spout, from its stored position. It needs no seek, and changes nothing.
    async fn moved(&mut self, position: Option<Position>, to: &ResetTarget) -> Result<Moved> {
        to.without_offsets(position)
    }

    /// Has the cuts read no further. Each partition or file then counts as caught up. It follows the seek.
    async fn stop_at(&mut self, _end: StretchEnd) -> Result<()> {
        Err(cannot_read_again())
    }

    /// Says which of some records are gone, a line for each gap. It needs no seek, and reads none.
    async fn gaps(&mut self, _needed: Needed) -> Result<Vec<String>> {
        Err(cannot_read_again())
    }
}

fn cannot_read_again() -> Error {
    Error::invalid("only Kafka's topics and files can be read again")
}
