//! Keeps a lasting trouble from flooding the log.

use std::{collections::BTreeMap, time::Duration};
use tokio::time::Instant;

/// A trouble that lasts is logged again after this long.
const REMINDER: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct LogThrottle {
    /// When each line was last logged.
    logged: BTreeMap<String, Instant>,
}

impl LogThrottle {
    /// Whether a line should be logged now. If so, it counts as logged.
    pub fn lets_through(&mut self, line: &str) -> bool {
        self.logged.retain(|_, at| at.elapsed() < REMINDER);
        if self.logged.contains_key(line) {
            return false;
        }
        self.logged.insert(line.to_owned(), Instant::now());
        true
    }
}
