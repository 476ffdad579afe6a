//! The wall clock, behind a trait so that tests can set it.

use std::time::{SystemTime, UNIX_EPOCH};

/// The time of day. Waiting goes through tokio, whose time tests can control as well.
pub(crate) trait WallClock: Send + Sync {
    /// Milliseconds since the Unix epoch. A caller may not assume that they only grow, since a clock can be set back.
    fn now_ms(&self) -> i64;
}

/// This machine's clock.
pub(crate) struct SystemClock;

impl WallClock for SystemClock {
    fn now_ms(&self) -> i64 {
        SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
    }
}
