//! Keeps exchange messages from expiring unread: each shard says how far it has read, and senders wait for a laggard.

use crate::{data::millis, state::Exchanged};
use std::time::Duration;

/// Spouts wait while a shard is behind by more than the retention divided by this.
const LONGEST_BEHIND: u32 = 4;
/// A shard says how far it has read this many times in one retention.
const HEARTBEATS: u32 = 16;

/// For how long the exchange topic keeps records.
#[derive(Clone, Copy)]
pub(crate) struct Retention(pub Duration);

impl Retention {
    /// Rounds down how far a shard has read. Each change of that costs a message to every shard, so it moves in steps.
    pub fn last_heartbeat(self, read_until_ms: i64) -> i64 {
        let step_ms = millis(self.0 / HEARTBEATS).max(1);
        read_until_ms - read_until_ms % step_ms
    }

    /// A shard that has left messages unread for so long that no more should be sent.
    pub fn laggard(self, heard: &Exchanged, now_ms: i64) -> Option<usize> {
        let oldest_ms = now_ms.saturating_sub(millis(self.0 / LONGEST_BEHIND));
        heard.progress().position(|shard| shard.read_until_ms < oldest_ms)
    }
}
