//! What a daemon has done lately, over all its shards, for the page: counts, the phases of batches, and troubles.

use super::metrics::{PHASES, PhaseTimes};
use crate::{
    base::Warning,
    engine::clock::{SystemClock, WallClock},
    runtime::{Counter, Effects},
};
use parking_lot::Mutex;
use serde::Serialize;
use std::collections::{BTreeMap, VecDeque};

/// How many seconds with commits are kept.
const SECONDS: usize = 300;
/// How many troubles are kept.
const TROUBLES: usize = 50;

#[derive(Default)]
pub(crate) struct Activity {
    recent: Mutex<Recent>,
}

#[derive(Clone, Default, Serialize)]
pub(crate) struct Recent {
    /// The counts since the process started: by what is counted, and then by spout, stream, step or sink.
    counts: BTreeMap<Counter, BTreeMap<String, u64>>,
    /// The seconds in which a batch committed, oldest first.
    seconds: VecDeque<Second>,
    troubles: VecDeque<Trouble>,
    /// The warnings since the process started. The page gets them with the status.
    #[serde(skip)]
    warnings: Vec<Warning>,
}

/// The batches that committed in one second.
#[derive(Clone, Default, Serialize)]
struct Second {
    /// In seconds since the Unix epoch.
    time: i64,
    batches: u64,
    records: u64,
    /// The seconds that its batches spent in each phase.
    phases: [f64; PHASES.len()],
}

/// A failure, or the bad records or late rows of one step.
#[derive(Clone, Serialize)]
struct Trouble {
    time_ms: i64,
    /// `None` for a failure.
    kind: Option<Counter>,
    step: Option<String>,
    message: String,
    payload: Option<String>,
    /// How many rows or failures the entry stands for.
    count: u64,
}

impl Trouble {
    /// Whether the page may show the two as one entry: they read the same, or are of one step and second.
    fn is_like(&self, other: &Self) -> bool {
        if self.kind != other.kind || self.step != other.step {
            return false;
        }
        let is_same_second = self.time_ms / 1000 == other.time_ms / 1000;
        self.message == other.message || (self.step.is_some() && is_same_second)
    }
}

impl Recent {
    pub fn total(&self, counter: Counter) -> u64 {
        self.counts.get(&counter).map_or(0, |counts| counts.values().sum())
    }

    pub fn count(&self, counter: Counter, label: &str) -> u64 {
        self.counts.get(&counter).and_then(|counts| counts.get(label)).copied().unwrap_or(0)
    }

    fn this_second(&mut self) -> &mut Second {
        let time = SystemClock.now_ms() / 1000;
        if self.seconds.back().is_none_or(|last| last.time < time) {
            self.seconds.drain(..self.seconds.len().saturating_sub(SECONDS - 1));
            self.seconds.push_back(Second { time, ..Second::default() });
        }
        self.seconds.back_mut().expect("the current second was just added")
    }

    /// Adds a trouble. It replaces one that is like it, so that a flood does not push out the rest.
    fn note(&mut self, mut trouble: Trouble) {
        if let Some(index) = self.troubles.iter().rposition(|old| old.is_like(&trouble)) {
            trouble.count += self.troubles[index].count;
            self.troubles.remove(index);
        }
        if self.troubles.len() == TROUBLES {
            let oldest_of_kind = self.troubles.iter().position(|old| old.kind == trouble.kind);
            self.troubles.remove(oldest_of_kind.unwrap_or(0));
        }
        self.troubles.push_back(trouble);
    }
}

impl Activity {
    pub fn recent(&self) -> Recent {
        self.recent.lock().clone()
    }

    pub fn warnings(&self) -> Vec<Warning> {
        self.recent.lock().warnings.clone()
    }

    /// Logs each warning once, though every shard and every recovery finds it again.
    pub fn warn(&self, found: impl IntoIterator<Item = Warning>) {
        let known = &mut self.recent.lock().warnings;
        for warning in found {
            if !known.contains(&warning) {
                tracing::warn!("{warning}");
                known.push(warning);
            }
        }
    }

    pub fn count_commit(&self, effects: &Effects) {
        let mut recent = self.recent.lock();
        for ((counter, label), &count) in &effects.counts {
            *recent.counts.entry(*counter).or_default().entry(label.to_string()).or_default() += count;
            if *counter == Counter::RecordsIn {
                recent.this_second().records += count;
            }
        }
        for (key, complaint) in &effects.complaints {
            let (counter, step) = key;
            recent.note(Trouble {
                time_ms: SystemClock.now_ms(),
                kind: Some(*counter),
                step: Some(step.to_string()),
                message: complaint.text.clone(),
                payload: complaint.payload.clone(),
                count: effects.counts.get(key).copied().unwrap_or(1),
            });
        }
    }

    pub fn time_phases(&self, times: PhaseTimes) {
        let mut recent = self.recent.lock();
        let second = recent.this_second();
        second.batches += 1;
        for (sum, time) in second.phases.iter_mut().zip(times.in_order()) {
            *sum += time.as_secs_f64();
        }
    }

    pub fn note_failure(&self, message: String) {
        let time_ms = SystemClock.now_ms();
        self.recent.lock().note(Trouble { time_ms, kind: None, step: None, message, payload: None, count: 1 });
    }
}
