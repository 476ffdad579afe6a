//! The points of the protocol at which a stand-in can be held or made to fail.

use crate::base::{Error, Result};
use async_trait::async_trait;
use parking_lot::Mutex;
use std::{collections::HashMap, time::Duration};
use tokio::sync::oneshot;

/// A place in a call to a stand-in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Point {
    /// After the owners' group has named a daemon, and before that hears of it.
    Acquire,
    /// Before a fence takes effect.
    Fence,
    /// Before the ledger's head is read, and before the answer arrives.
    Head,
    HeadRead,
    /// Before each page of a replay is read.
    Replay,
    /// Before a spout reads.
    Cut,
    /// Before a snapshot is taken, and between two records for the exchange. A call never fails here.
    Read,
    /// Before a write to the store lands, and after.
    Write,
    Written,
    /// Before a transaction begins.
    Prepare,
    /// Before a commit takes effect, and after.
    Commit,
    Committed,
    /// Before a target takes a batch, and after.
    Apply,
    Applied,
}

/// Decides what befalls a call at each point: it may be held there for any time, or fail.
#[async_trait]
pub trait Faults: Send + Sync {
    async fn pass(&self, point: Point) -> Result<()>;
}

/// A call that is held at a point. Dropping this lets the call go on.
pub struct Held {
    must_fail: oneshot::Sender<()>,
}

impl Held {
    pub fn fail(self) {
        self.must_fail.send(()).ok();
    }
}

/// The points at which a test waits for one daemon's calls.
#[derive(Default)]
pub struct Traps {
    waiting: Mutex<HashMap<Point, oneshot::Sender<Held>>>,
}

impl Traps {
    /// Holds the next call that reaches the point.
    pub fn set(&self, point: Point) -> oneshot::Receiver<Held> {
        let (sender, reached) = oneshot::channel();
        self.waiting.lock().insert(point, sender);
        reached
    }
}

#[async_trait]
impl Faults for Traps {
    async fn pass(&self, point: Point) -> Result<()> {
        tokio::time::sleep(Duration::from_millis(1)).await;
        let Some(trap) = self.waiting.lock().remove(&point) else { return Ok(()) };
        let (sender, must_fail) = oneshot::channel();
        trap.send(Held { must_fail: sender }).ok();
        match must_fail.await {
            Ok(()) => Err(Error::unavailable(format!("a fault at {point:?}"))),
            Err(_dropped) => Ok(()),
        }
    }
}
