//! Which topics this process has seen. A broker that has just restarted may call one of them unknown for a while.

use parking_lot::Mutex;
use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

/// How long Kafka must go on denying a topic that was there, before it is taken to be deleted.
const DENIAL: Duration = Duration::from_secs(15);

/// By topic, since when Kafka has denied it.
#[derive(Default)]
pub(crate) struct Sightings(Mutex<BTreeMap<String, Option<Instant>>>);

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
        match self.0.lock().get_mut(topic).map(|since| since.get_or_insert_with(Instant::now).elapsed()) {
            None => Absence::NeverSeen,
            Some(time) if time < DENIAL => Absence::Recent,
            Some(_) => Absence::Lasting,
        }
    }
}
