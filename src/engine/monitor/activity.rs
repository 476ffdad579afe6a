//! What a daemon has done lately, over all its shards, for the page: counts, the phases of batches, and troubles.

use super::metrics::PHASES;
use crate::{
    base::Warning,
    engine::{SystemClock, WallClock},
    runtime::{Counter, Effects},
};
use parking_lot::Mutex;
use serde::Serialize;
use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

const SECONDS: usize = 300;
const TROUBLES: usize = 50;

#[derive(Default)]
pub(crate) struct Activity(Mutex<Recent>);

#[derive(Clone, Default, Serialize)]
pub(crate) struct Recent {
    /// Since the process started: by what is counted, and then by spout, stream, step or sink.
    counts: BTreeMap<Counter, BTreeMap<String, u64>>,
    /// Those in which a batch committed, oldest first.
    seconds: VecDeque<Second>,
    troubles: VecDeque<Trouble>,
    /// Since the process started. The status has them.
    #[serde(skip)]
    warnings: Vec<Warning>,
}

#[derive(Clone, Default, Serialize)]
struct Second {
    time: i64,
    batches: u64,
    records: u64,
    /// The seconds that its batches spent in each phase.
    phases: [f64; PHASES.len()],
}

#[derive(Clone, Serialize)]
struct Trouble {
    time_ms: i64,
    /// `None` for a failure.
    kind: Option<Counter>,
    step: Option<String>,
    message: String,
    payload: Option<String>,
    /// How many rows or failures it stands for.
    count: u64,
}

impl Recent {
    pub fn total(&self, tally: Counter) -> u64 {
        self.counts.get(&tally).map_or(0, |counts| counts.values().sum())
    }

    fn this_second(&mut self) -> &mut Second {
        let time = SystemClock.now_ms() / 1000;
        if self.seconds.back().is_none_or(|last| last.time < time) {
            self.seconds.drain(..self.seconds.len().saturating_sub(SECONDS - 1));
            self.seconds.push_back(Second { time, ..Second::default() });
        }
        self.seconds.back_mut().expect("there is one by now")
    }

    /// It replaces one of the same step and second, or of the same message, so that a flood does not push out the rest.
    fn note(&mut self, mut trouble: Trouble) {
        let is_alike = |old: &Trouble| {
            let is_recent = old.step.is_some() && old.time_ms / 1000 == trouble.time_ms / 1000;
            (old.kind, &old.step) == (trouble.kind, &trouble.step) && (is_recent || old.message == trouble.message)
        };
        let alike = self.troubles.iter().rposition(is_alike).and_then(|index| self.troubles.remove(index));
        trouble.count += alike.map_or(0, |old| old.count);
        if self.troubles.len() == TROUBLES {
            let oldest_of_kind = self.troubles.iter().position(|old| old.kind == trouble.kind);
            self.troubles.remove(oldest_of_kind.unwrap_or(0));
        }
        self.troubles.push_back(trouble);
    }
}

impl Activity {
    pub fn recent(&self) -> Recent {
        self.0.lock().clone()
    }

    pub fn warnings(&self) -> Vec<Warning> {
        self.0.lock().warnings.clone()
    }

    /// Each is logged once, though every shard and every recovery finds it again.
    pub fn warn(&self, found: impl IntoIterator<Item = Warning>) {
        let known = &mut self.0.lock().warnings;
        for warning in found {
            if !known.contains(&warning) {
                tracing::warn!("{warning}");
                known.push(warning);
            }
        }
    }

    pub fn count_commit(&self, effects: &Effects) {
        let mut recent = self.0.lock();
        for ((tally, label), &count) in &effects.tallies {
            *recent.counts.entry(*tally).or_default().entry(label.to_string()).or_default() += count;
            if *tally == Counter::RecordsIn {
                recent.this_second().records += count;
            }
        }
        for (key @ (tally, step), complaint) in &effects.complaints {
            recent.note(Trouble {
                time_ms: SystemClock.now_ms(),
                kind: Some(*tally),
                step: Some(step.to_string()),
                message: complaint.text.clone(),
                payload: complaint.payload.clone(),
                count: effects.tallies.get(key).copied().unwrap_or(1),
            });
        }
    }

    pub fn time_phases(&self, times: [Duration; PHASES.len()]) {
        let mut recent = self.0.lock();
        let second = recent.this_second();
        second.batches += 1;
        second.phases.iter_mut().zip(times).for_each(|(sum, time)| *sum += time.as_secs_f64());
    }

    pub fn note_failure(&self, message: String) {
        let time_ms = SystemClock.now_ms();
        self.0.lock().note(Trouble { time_ms, kind: None, step: None, message, payload: None, count: 1 });
    }
}
