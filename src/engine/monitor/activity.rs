//! What a daemon has done lately, over all its shards, for the page: counts, the phases of batches, and troubles.

use super::{
    metrics::{PHASES, PhaseTimes},
    rates::{Flow, Rates},
};
use crate::{
    base::Warning,
    engine::clock::{SystemClock, WallClock},
    runtime::{Counter, Effects, Gist},
};
use parking_lot::Mutex;
use serde::Serialize;
use std::{
    collections::{BTreeMap, VecDeque},
    ops::Range,
};

/// How many seconds with commits are kept.
const SECONDS: usize = 300;
/// How many troubles are kept.
const TROUBLES: usize = 50;

#[derive(Default)]
pub(crate) struct Activity {
    recent: Mutex<Recent>,
    flow: Mutex<Flow>,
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

/// A failure, a takeover, or one step's bad records of one cause or its late rows.
#[derive(Clone, Serialize)]
struct Trouble {
    time_ms: i64,
    kind: Kind,
    step: Option<String>,
    message: String,
    payload: Option<String>,
    /// How many rows or failures the entry stands for.
    count: u64,
    #[serde(skip)]
    gist: Option<Gist>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Takeover,
    /// What its rows count as. A failure has none.
    #[serde(untagged)]
    Of(Option<Counter>),
}

impl Trouble {
    fn now(kind: Kind, message: String) -> Self {
        Self { time_ms: SystemClock.now_ms(), kind, step: None, message, payload: None, count: 1, gist: None }
    }

    /// Whether the page may show the two as one entry: they have one cause.
    fn is_like(&self, other: &Self) -> bool {
        let has_same_cause = if self.gist.is_some() { self.gist == other.gist } else { self.message == other.message };
        self.kind == other.kind && self.step == other.step && has_same_cause
    }
}

impl Recent {
    pub fn total(&self, counter: Counter) -> u64 {
        self.counts.get(&counter).map_or(0, |counts| counts.values().sum())
    }

    pub fn count(&self, counter: Counter, label: &str) -> u64 {
        self.counts.get(&counter).and_then(|counts| counts.get(label)).copied().unwrap_or(0)
    }

    /// Each spout, step or sink that has a count above 0, with that count.
    pub fn by_label(&self, counter: Counter) -> impl Iterator<Item = (&str, u64)> {
        let counts = self.counts.get(&counter).into_iter().flatten();
        counts.map(|(label, &count)| (label.as_str(), count)).filter(|&(_, count)| count > 0)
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

    /// The rates that end at this time, in milliseconds since the Unix epoch.
    pub fn rates(&self, until_ms: i64) -> Rates {
        self.flow.lock().rates(until_ms)
    }

    /// `time_ms` is the time that the batch stands for.
    pub fn count_commit(&self, effects: &Effects, time_ms: &Range<i64>) {
        self.flow.lock().add(time_ms, &effects.counts);
        let mut recent = self.recent.lock();
        for ((counter, label), &count) in &effects.counts {
            *recent.counts.entry(*counter).or_default().entry(label.to_string()).or_default() += count;
            if *counter == Counter::RecordsIn {
                recent.this_second().records += count;
            }
        }
        for ((counter, step), complaints) in &effects.complaints {
            for complaint in &complaints.0 {
                recent.note(Trouble {
                    step: Some(step.to_string()),
                    payload: complaint.first.payload.clone(),
                    count: complaint.rows,
                    gist: Some(complaint.gist),
                    ..Trouble::now(Kind::Of(Some(*counter)), complaint.first.text.clone())
                });
            }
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
        self.recent.lock().note(Trouble::now(Kind::Of(None), message));
    }

    pub fn note_takeover(&self, message: String) {
        self.recent.lock().note(Trouble::now(Kind::Takeover, message));
    }
}
