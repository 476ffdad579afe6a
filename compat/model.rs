//! The input of `job.yaml`, and its answers, worked out with none of Tine's code.

use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

pub const EVENTS: i64 = 1200;
pub const PARTITIONS: i64 = 4;
/// The time of each partition's last record, which closes every window.
pub const END: i64 = 1400;
const DELAY: i64 = 5;

/// One record of the input. Its `id` is also its time in seconds, and picks its partition.
#[derive(Clone, Copy)]
pub struct Event {
    pub id: i64,
    k: i64,
    /// A user's events share a partition, and so keep their order.
    user: i64,
    v: i64,
}

impl Event {
    pub fn new(id: i64) -> Self {
        let mut random = fastrand::Rng::with_seed(id.cast_unsigned());
        Self { id, k: random.i64(0..8), user: random.i64(0..6) * PARTITIONS + id % PARTITIONS, v: random.i64(0..30) }
    }

    pub fn record(self) -> String {
        let Self { id, k, user, v } = self;
        format!(r#"{{"id":{id},"k":{k},"user":{user},"v":{v},"price":{v}.25,"f":{v}.5,"ts":{id}}}"#)
    }

    /// A record that is sent beside some events, and becomes a dead letter.
    pub fn bad_record(self) -> Option<String> {
        (self.id % 25 == 0).then(|| format!("broken {:04}", self.id))
    }
}

fn events() -> impl Iterator<Item = Event> {
    (0..EVENTS).map(Event::new)
}

fn groups(key: impl Fn(&Event) -> i64) -> BTreeMap<i64, Vec<Event>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for event in events() {
        groups.entry(key(&event)).or_default().push(event);
    }
    groups
}

fn distinct(values: impl Iterator<Item = i64>) -> i64 {
    values.collect::<BTreeSet<_>>().len() as i64
}

pub fn dead_letters() -> Vec<String> {
    events().filter_map(Event::bad_record).collect()
}

/// The rows of the state `totals`.
pub fn totals() -> Vec<Value> {
    let row = |(user, events): (i64, Vec<Event>)| {
        let values = || events.iter().map(|event| event.v);
        let rank = |event: &&Event| (event.v, event.id);
        let ids: Vec<i64> = events.iter().map(|event| event.id).collect();
        let n = events.len() as f64;
        let sum: i64 = values().sum();
        let mean = sum as f64 / n;
        let squares: f64 = values().map(|v| (v as f64 - mean).powi(2)).sum();
        json!({
            "user": user,
            "n": events.len(),
            "odd": values().filter(|v| v % 2 == 1).count(),
            "kinds": distinct(values()),
            "sum": sum,
            "money": sum as f64 + 0.25 * n,
            "floats": sum as f64 + 0.5 * n,
            "mean": mean,
            "mean_float": mean + 0.5,
            "least": values().min().unwrap() as f64 + 0.25,
            "most": values().max(),
            "first": ids.first(),
            "last": ids.last(),
            "lowest": events.iter().min_by_key(rank).unwrap().id,
            "highest": events.iter().max_by_key(rank).unwrap().id,
            "ids": ids,
            "spread": (squares / (n - 1.0)).sqrt(),
        })
    };
    groups(|event| event.user).into_iter().map(row).collect()
}

/// The rows of the state `recent`, which has lost those whose `ttl` is over.
pub fn recent() -> Vec<Value> {
    let mut rows = Vec::new();
    for (hundred, events) in groups(|event| event.id / 100) {
        if events.last().unwrap().id + 850 > END - DELAY {
            rows.push(json!({"hundred": hundred, "kinds": distinct(events.iter().map(|event| event.user))}));
        }
    }
    rows
}

/// The rows of the table `latest`.
pub fn latest() -> Vec<Value> {
    let mut rows = Vec::new();
    for (slot, events) in groups(|event| event.id % 500) {
        let last = events.last().unwrap();
        if last.v != 0 {
            rows.push(json!({"slot": slot, "id": last.id, "v": last.v}));
        }
    }
    rows
}

/// Rows of the stream `results`, each as `kind|a|b`.
#[derive(Default)]
struct Results {
    rows: Vec<String>,
}

fn id_sum(events: &[Event]) -> i64 {
    events.iter().map(|event| event.id).sum()
}

fn kinds(events: &[Event]) -> i64 {
    distinct(events.iter().map(|event| event.v))
}

impl Results {
    fn emit(&mut self, kind: &str, a: i64, b: i64) {
        self.rows.push(format!("{kind}|{a}|{b}"));
    }

    /// The copy, the deduplication and the count windows of one user's events.
    fn add_user(&mut self, events: &[Event]) {
        let mut passes_from = 0;
        for (index, event) in events.iter().enumerate() {
            self.emit("copied", event.id, event.v);
            if event.id >= passes_from {
                self.emit("unique", event.user, event.id);
                passes_from = event.id + 60;
            }
            if index % 3 == 2 {
                let window = &events[index.saturating_sub(5)..=index];
                self.emit("counted", id_sum(window), window.len() as i64);
            }
        }
    }

    /// The time windows of one key's events.
    fn add_windows(&mut self, events: &[Event]) {
        for window in events.chunk_by(|a, b| a.id / 130 == b.id / 130) {
            self.emit("tumbling", id_sum(window), kinds(window));
        }
        for end in (30..END).step_by(30) {
            let window: Vec<Event> =
                events.iter().copied().filter(|event| (end - 90..end).contains(&event.id)).collect();
            if !window.is_empty() {
                self.emit("sliding", id_sum(&window), window.len() as i64);
                self.emit("stored", id_sum(&window), kinds(&window));
            }
        }
        for session in events.chunk_by(|a, b| b.id - a.id < 12) {
            self.emit("session", id_sum(session), session.len() as i64);
        }
    }

    /// The left join of one key's events of an even `v` with those of an odd one.
    fn add_join(&mut self, events: &[Event]) {
        for event in events.iter().filter(|event| event.v % 2 == 0) {
            let matches = || events.iter().filter(|other| other.v % 2 == 1 && (other.id - event.id).abs() <= 20);
            for other in matches() {
                self.emit("joined", event.id, other.id);
            }
            if matches().count() == 0 {
                self.emit("joined", event.id, -1);
            }
        }
    }

    /// Each of one key's events, with the key's latest event up to then whose id is a multiple of 7.
    fn add_lookups(&mut self, events: &[Event]) {
        let mut since = -1;
        for event in events {
            if event.id % 7 == 0 {
                since = event.id;
            }
            self.emit("as_of", event.id, since);
        }
    }
}

/// The rows of the stream `results`, sorted.
pub fn results() -> Vec<String> {
    let mut results = Results::default();
    for events in groups(|event| event.user).values() {
        results.add_user(events);
    }
    for events in groups(|event| event.k).values() {
        results.add_windows(events);
        results.add_join(events);
        results.add_lookups(events);
    }
    results.rows.sort();
    results.rows
}
