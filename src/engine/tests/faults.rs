//! The points of the protocol at which a stand-in can be held or made to fail.

use crate::base::{Error, Result};
use async_trait::async_trait;
use parking_lot::Mutex;
use std::{collections::HashMap, time::Duration};
use tokio::sync::oneshot;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Point {
    Acquire,
    Fence,
    /// Before the ledger's head is read, and before the answer arrives.
    Head,
    HeadRead,
    /// Before each page of a replay is read.
    Replay,
    Cut,
    Read,
    /// Before a write to the store lands, and after.
    Write,
    Written,
    Prepare,
    /// Before a commit takes effect, and after.
    Commit,
    Committed,
    /// Before a target takes a batch, and after.
    Apply,
    Applied,
}

#[async_trait]
pub trait Faults: Send + Sync {
    async fn pass(&self, point: Point) -> Result<()>;
}

/// Dropping it lets the call go on.
pub struct Held(oneshot::Sender<()>);

impl Held {
    pub fn fail(self) {
        self.0.send(()).ok();
    }
}

/// One daemon's traps.
#[derive(Default)]
pub struct Traps(Mutex<HashMap<Point, oneshot::Sender<Held>>>);

impl Traps {
    /// Holds the next call that reaches the point.
    pub fn set(&self, point: Point) -> oneshot::Receiver<Held> {
        let (sender, reached) = oneshot::channel();
        self.0.lock().insert(point, sender);
        reached
    }
}

#[async_trait]
impl Faults for Traps {
    async fn pass(&self, point: Point) -> Result<()> {
        tokio::time::sleep(Duration::from_millis(1)).await;
        let Some(trap) = self.0.lock().remove(&point) else { return Ok(()) };
        let (sender, must_fail) = oneshot::channel();
        trap.send(Held(sender)).ok();
        must_fail.await.map_or(Ok(()), |()| Err(Error::unavailable(format!("a fault at {point:?}"))))
    }
}
