//! Which topics this process has seen. A broker that has just restarted may call one of them unknown for a while.

use parking_lot::Mutex;
use std::{
    collections::BTreeMap,
    ops::Range,
    time::{Duration, Instant},
};

/// How long Kafka must go on denying a topic that was there, before it is taken to be deleted.
const DENIAL: Duration = Duration::from_secs(15);

/// A denial that comes this long after the one before starts the count again: Kafka may have been away between them.
const GAP: Duration = Duration::from_secs(10);

/// By topic, the first and the last of a run of denials.
#[derive(Default)]
pub(crate) struct Sightings(Mutex<BTreeMap<String, Option<Range<Instant>>>>);

#[derive(PartialEq)]
pub(super) enum Absence {
    NeverSeen,
    Recent,
    Lasting,
}

impl Sightings {
    pub(super) fn saw(&self, topic: &str) {
        self.0.lock().insert(topic.to_owned(), None);
    }

    pub(super) fn missed(&self, topic: &str) -> Absence {
        let mut topics = self.0.lock();
        let Some(denials) = topics.get_mut(topic) else { return Absence::NeverSeen };
        let now = Instant::now();
        let first = denials.take().filter(|run| now - run.end < GAP).map_or(now, |run| run.start);
        *denials = Some(first..now);
        if now - first < DENIAL { Absence::Recent } else { Absence::Lasting }
    }
}
