//! What a job does when its last batch is stamped later than the clock says: one of the two was wrong.
//!
//! Processing time never goes back by itself. So until the clock caught up, it would stand still: no window would
//! end, and no key would expire.

use super::context::Engine;
use crate::{
    base::{Error, Result, reset_command},
    data::show_time,
    runtime::Time,
    state::users_name,
};

/// Clocks that differ by no more than this count as the same.
const TOLERATED_MS: i64 = 5000;
/// A job waits for a clock that is no further behind than this.
const AWAITED_MS: i64 = 10 * 60 * 1000;

/// The earliest time that the next batch may have, after a batch of `last_ms`.
pub(super) fn earliest_time(engine: &Engine, last_ms: i64) -> Result<i64> {
    let now_ms = engine.clock.now_ms();
    let ahead_ms = last_ms - now_ms;
    // Time stands still in a drain in any case.
    if ahead_ms <= TOLERATED_MS || engine.goal.is_drain() {
        return Ok(last_ms);
    }
    // Where no state goes by processing time, batches can simply go back to the clock.
    let Some(timers) = engine.plan.timers.iter().find(|timers| timers.time == Time::Processing) else {
        return Ok(now_ms);
    };
    let message = format!(
        "the last batch has the time {}, which is ahead of this machine's clock, and the state `{}` goes by \
         processing time. If this clock is wrong, set it. If the other was, stop the job and run {}",
        show_time(last_ms.saturating_mul(1000)),
        users_name(&timers.keyspace),
        reset_command("--clock")
    );
    Err(if ahead_ms <= AWAITED_MS { Error::unavailable(message) } else { Error::failed(message) })
}
