//! When a cut that is not full ends, and how long each of its reads may wait.
//!
//! A cut waits for records until its deadline. After that it takes only what is there already: what librdkafka has
//! fetched, and what the brokers hold if that is a backlog. Its overtime bounds both.

use crate::spout::{BACKLOG, CutRequest};
use std::time::{Duration, Instant};

/// The longest wait of one read, and so how long a request to hurry may go unseen.
const LONG_READ: Duration = Duration::from_millis(100);
/// The wait of a read for records that are known to be on their way.
pub(super) const SHORT_READ: Duration = Duration::from_millis(10);
/// Every cut may take so long past its deadline, since what was fetched by then still belongs to the batch.
const MIN_OVERTIME: Duration = Duration::from_millis(100);

/// Why a cut ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Ending {
    /// The cut has reached its limit of records, bytes or memory.
    Full,
    /// The deadline has passed, librdkafka's queue is empty, and the brokers have no backlog.
    Dry,
    /// The overtime has passed too.
    OutOfTime,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// The deadline has not come, so the cut waits for new records.
    Waiting,
    /// The deadline has passed with no backlog, so the cut only empties librdkafka's queue.
    Draining,
    /// The deadline has passed with a backlog, so the cut also waits for further fetches.
    CatchingUp,
}

/// The timing of one cut. It reads no clock and asks no broker by itself.
pub(super) struct CutTimer {
    deadline: Instant,
    overtime: Duration,
    phase: Phase,
}

impl CutTimer {
    pub fn start(request: &CutRequest, now: Instant) -> Self {
        Self { deadline: now + request.wait, overtime: request.overtime.max(MIN_OVERTIME), phase: Phase::Waiting }
    }

    /// How long the next read may wait for records.
    pub fn read_timeout(&self, now: Instant) -> Duration {
        match self.phase {
            Phase::Waiting => self.deadline.saturating_duration_since(now).min(LONG_READ),
            Phase::Draining => Duration::ZERO,
            Phase::CatchingUp => SHORT_READ,
        }
    }

    /// Brings the deadline forward to now, and leaves only the least overtime.
    pub fn hurry(&mut self, now: Instant) {
        self.deadline = self.deadline.min(now);
        self.overtime = MIN_OVERTIME;
    }

    /// Decides whether the cut ends after a read that gave so many messages. `lag` counts the records not yet read.
    pub fn after_read(&mut self, now: Instant, messages: usize, lag: impl FnOnce() -> u64) -> Option<Ending> {
        if now < self.deadline {
            return None;
        }
        // The lag is measured when the deadline passes, and again whenever the queue runs empty.
        if self.phase == Phase::Waiting || messages == 0 {
            self.phase = if lag() >= BACKLOG { Phase::CatchingUp } else { Phase::Draining };
        }
        if self.phase == Phase::Draining && messages == 0 {
            Some(Ending::Dry)
        } else if now >= self.deadline + self.overtime {
            Some(Ending::OutOfTime)
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn timer(deadline: Instant) -> CutTimer {
        CutTimer { deadline, overtime: SECOND, phase: Phase::Waiting }
    }

    #[test]
    fn without_a_backlog_a_cut_empties_the_queue_and_ends() {
        let began = Instant::now();
        let deadline = began + SECOND;
        let mut timer = timer(deadline);
        assert_eq!(timer.read_timeout(began), LONG_READ);
        assert_eq!(timer.after_read(began, 0, || 0), None);
        assert_eq!(timer.after_read(deadline, 5, || BACKLOG - 1), None);
        assert_eq!(timer.read_timeout(deadline), Duration::ZERO);
        assert_eq!(timer.after_read(deadline, 0, || 0), Some(Ending::Dry));
    }

    #[test]
    fn with_a_backlog_a_cut_goes_on_until_its_overtime_ends() {
        let deadline = Instant::now();
        let mut timer = timer(deadline);
        assert_eq!(timer.after_read(deadline, 0, || BACKLOG), None);
        assert_eq!(timer.read_timeout(deadline), SHORT_READ);
        assert_eq!(timer.after_read(deadline + SECOND / 2, 5, || BACKLOG), None);
        assert_eq!(timer.after_read(deadline + SECOND, 5, || BACKLOG), Some(Ending::OutOfTime));
    }

    #[test]
    fn a_cut_in_a_hurry_has_only_the_least_overtime() {
        let began = Instant::now();
        let mut timer = timer(began + SECOND);
        timer.hurry(began);
        assert_eq!(timer.after_read(began, 5, || BACKLOG), None);
        assert_eq!(timer.after_read(began + MIN_OVERTIME, 5, || BACKLOG), Some(Ending::OutOfTime));
    }
}
