//! What a job does when its last batch is stamped later than the clock says: one of the two was wrong.
//!
//! Processing time never goes back by itself. So until the clock caught up, it would stand still: no window would
//! end, and no key would expire.

use crate::{
    base::{Error, Result, reset_command},
    data::show_time,
    engine::{Engine, Goal},
    runtime::Time,
    state::users_name,
};

/// Clocks that differ by no more than this count as the same.
const TOLERATED_MS: i64 = 5000;
/// A job waits for a clock that is no further behind than this.
const AWAITED_MS: i64 = 10 * 60 * 1000;

impl Engine {
    /// The earliest time that the next batch may have, after one of `last_ms`.
    pub fn earliest_time(&self, last_ms: i64) -> Result<i64> {
        let now_ms = self.clock.now_ms();
        // Time stands still in a drain in any case.
        if last_ms - now_ms <= TOLERATED_MS || self.goal == Goal::Drain {
            return Ok(last_ms);
        }
        let Some(timed) = self.plan.timed.iter().find(|timed| timed.time == Time::Processing) else {
            return Ok(now_ms);
        };
        let message = format!(
            "the last batch has the time {}, which is ahead of this machine's clock, and the state `{}` goes by \
             processing time. If this clock is wrong, set it. If the other was, stop the job and run {}",
            show_time(last_ms.saturating_mul(1000)),
            users_name(&timed.state),
            reset_command("--clock")
        );
        Err(if last_ms - now_ms <= AWAITED_MS { Error::unavailable(message) } else { Error::failed(message) })
    }
}
