//! Which topics this process has seen, so that a deleted topic can be told from a broker that has just restarted.
//!
//! Such a broker may call a topic unknown for a while. That answer is a *denial*, and only a long run of denials is
//! believed of a topic that was there before.

use parking_lot::Mutex;
use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

/// How long Kafka must go on denying a topic that was there, before the topic is taken to be deleted.
const LASTING_DENIAL: Duration = Duration::from_secs(15);

/// A denial that comes this long after the one before starts a new run: Kafka may have been away between them.
const GAP: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Sightings {
    /// Each topic that has been seen, with its latest run of denials if it has not been seen since.
    topics: Mutex<BTreeMap<String, Option<Denials>>>,
}

/// A run of denials of one topic.
struct Denials {
    first: Instant,
    last: Instant,
}

/// What is known of a topic that Kafka has just denied.
#[derive(PartialEq)]
pub(super) enum Absence {
    /// This process has never seen the topic.
    NeverSeen,
    /// The topic was there, and the denials have only just begun.
    Recent,
    /// The topic was there, and has been denied for so long that it must have been deleted.
    Lasting,
}

impl Sightings {
    /// Notes that Kafka has described a topic.
    pub(super) fn saw(&self, topic: &str) {
        self.topics.lock().insert(topic.to_owned(), None);
    }

    /// Notes that Kafka has denied a topic.
    pub(super) fn missed(&self, topic: &str) -> Absence {
        let mut topics = self.topics.lock();
        let Some(denials) = topics.get_mut(topic) else { return Absence::NeverSeen };
        let now = Instant::now();
        let first = match denials {
            Some(run) if now - run.last < GAP => run.first,
            Some(_) | None => now,
        };
        *denials = Some(Denials { first, last: now });
        if now - first < LASTING_DENIAL { Absence::Recent } else { Absence::Lasting }
    }
}
