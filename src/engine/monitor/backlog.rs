//! How much is left of long work, and how long that will take.

use parking_lot::Mutex;
use serde::Serialize;
use std::{collections::BTreeMap, sync::Arc, time::Duration};
use tokio::time::Instant;

/// A guess from a shorter time would be mostly noise.
const FIRST_GUESS: Duration = Duration::from_secs(1);

/// Where shards are at different kinds, the first of these is shown.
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

struct Stretch {
    /// The most that was left, and when.
    most: (u64, Instant),
    left: u64,
}

/// One shard's hold on a daemon's backlog.
#[derive(Clone, Default)]
pub(crate) struct Backlog {
    all: Arc<Mutex<BTreeMap<(u32, Work), Stretch>>>,
    shard: u32,
}

impl Backlog {
    pub fn of_shard(&self, shard: u32) -> Self {
        Self { all: self.all.clone(), shard }
    }

    /// `left` is in any unit. With 0, the work is done.
    pub fn set(&self, work: Work, left: u64) {
        let mut all = self.all.lock();
        let earlier = all.remove(&(self.shard, work)).filter(|stretch| stretch.most.0 >= left);
        if left > 0 {
            let most = earlier.map_or_else(|| (left, Instant::now()), |stretch| stretch.most);
            all.insert((self.shard, work), Stretch { most, left });
        }
    }

    pub fn clear(&self) {
        self.all.lock().retain(|(shard, _), _| *shard != self.shard);
    }

    /// Over all shards, which work side by side.
    pub fn estimate(&self) -> Option<Estimate> {
        let all = self.all.lock();
        let work = all.keys().map(|(_, work)| *work).min()?;
        let stretches = || all.iter().filter(|((_, kind), _)| *kind == work).map(|(_, stretch)| stretch);
        let (most, left) =
            stretches().fold((0, 0), |(most, left), stretch| (most + stretch.most.0, left + stretch.left));
        let seconds_left = |&Stretch { most: (most, since), left }: &Stretch| {
            let seconds = since.elapsed().as_secs_f64() * left as f64 / (most - left) as f64;
            (most > left && since.elapsed() >= FIRST_GUESS).then_some(seconds.ceil() as u64)
        };
        Some(Estimate {
            work,
            percent: 100 * (most - left) / most,
            seconds_left: stretches().filter_map(seconds_left).max(),
        })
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
