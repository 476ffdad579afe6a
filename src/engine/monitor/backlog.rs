//! How much is left of long work, and how long that will take.

use parking_lot::Mutex;
use serde::Serialize;
use std::{collections::BTreeMap, sync::Arc, time::Duration};
use tokio::time::Instant;

/// A guess from a shorter time would be mostly noise.
const FIRST_GUESS: Duration = Duration::from_secs(1);

/// A kind of long work. Where shards are at different kinds, the first of these is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Work {
    Resharding,
    Rebuilding,
    ReadingFiles,
    CatchingUp,
}

#[derive(Debug, PartialEq, Serialize)]
pub(crate) struct Estimate {
    pub work: Work,
    pub percent: u64,
    /// `None` while the work does not shrink.
    pub seconds_left: Option<u64>,
}

/// One shard's work of one kind, since the time when the most of it was left.
struct Stretch {
    most: u64,
    since: Instant,
    left: u64,
}

impl Stretch {
    /// `None` until the work has shrunk for long enough to tell.
    fn seconds_left(&self) -> Option<u64> {
        let done = self.most - self.left;
        let elapsed = self.since.elapsed();
        if done == 0 || elapsed < FIRST_GUESS {
            return None;
        }
        Some((elapsed.as_secs_f64() * self.left as f64 / done as f64).ceil() as u64)
    }
}

/// One shard's hold on a daemon's backlog.
#[derive(Clone, Default)]
pub(crate) struct Backlog {
    /// By shard and kind of work.
    all: Arc<Mutex<BTreeMap<(u32, Work), Stretch>>>,
    shard: u32,
}

impl Backlog {
    pub fn of_shard(&self, shard: u32) -> Self {
        Self { all: self.all.clone(), shard }
    }

    /// Notes how much of this shard's work is left, in any unit. With 0, the work is done.
    pub fn set(&self, work: Work, left: u64) {
        let mut all = self.all.lock();
        let key = (self.shard, work);
        if left == 0 {
            all.remove(&key);
        } else if let Some(stretch) = all.get_mut(&key)
            && left <= stretch.most
        {
            stretch.left = left;
        } else {
            all.insert(key, Stretch { most: left, since: Instant::now(), left });
        }
    }

    /// Forgets all of this shard's work.
    pub fn clear(&self) {
        self.all.lock().retain(|(shard, _), _| *shard != self.shard);
    }

    /// The estimate over all shards. They work side by side, so the slowest sets the time.
    pub fn estimate(&self) -> Option<Estimate> {
        let all = self.all.lock();
        let work = all.keys().map(|(_, work)| *work).min()?;
        let mut most = 0;
        let mut left = 0;
        let mut seconds_left = None;
        for ((_, kind), stretch) in all.iter() {
            if *kind == work {
                most += stretch.most;
                left += stretch.left;
                seconds_left = seconds_left.max(stretch.seconds_left());
            }
        }
        Some(Estimate { work, percent: 100 * (most - left) / most, seconds_left })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_slowest_shard_sets_the_time_left() {
        let backlog = Backlog::default();
        let set = |shard, left| backlog.of_shard(shard).set(Work::CatchingUp, left);
        let estimate = |percent, seconds_left| Some(Estimate { work: Work::CatchingUp, percent, seconds_left });
        set(0, 100);
        set(1, 100);
        assert_eq!(backlog.estimate(), estimate(0, None));
        tokio::time::sleep(Duration::from_secs(10)).await;
        set(0, 50);
        set(1, 80);
        assert_eq!(backlog.estimate(), estimate(35, Some(40)));
        set(0, 0);
        set(1, 120);
        assert_eq!(backlog.estimate(), estimate(0, None));
        set(1, 0);
        assert_eq!(backlog.estimate(), None);
    }
}
