//! Follows the ledger's commits with the naive model, and holds output, state and queries to it.

use super::{
    Verdict,
    injector::Fortune,
    input::{Input, Offsets},
    job::{Job, WINDOW_MS},
    steps::{Memory, Row, model},
    timed_checker::TimedChecker,
};
use crate::{
    base::Txid,
    engine::{
        query::{Committed, Queries, Query},
        tests::{log::Commit, parts::Table},
    },
    plan::Plan,
    state::{Checkpoint, StateId},
    topology::LedgerKind,
};
use serde_json::json;
use std::{collections::BTreeMap, fmt::Debug};

pub fn same<T: PartialEq + Debug>(what: impl std::fmt::Display, found: T, expected: T) -> Verdict {
    if found == expected { Ok(()) } else { Err(format!("{what}: found {found:?}, and expected {expected:?}")) }
}

fn ensure(holds: bool, rule: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(rule()) }
}

fn sorted(lines: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut lines: Vec<_> = lines.into_iter().collect();
    lines.sort();
    lines
}

pub fn offsets(checkpoint: &Checkpoint) -> Offsets {
    checkpoint.positions["input"].read().unwrap()
}

/// A count and a sum, or a table's one field and 0.
type Values = (i64, i64);

/// What the model holds after one batch.
#[derive(Clone, Default)]
struct Expected {
    output: Vec<String>,
    /// The rows of `totals` and `last` in key order, by the state's id: a reset gives it a new one.
    states: BTreeMap<StateId, BTreeMap<Option<i64>, Values>>,
}

pub struct Checker {
    job: Job,
    memories: Vec<Memory>,
    /// By txid.
    batches: Vec<Expected>,
    /// The rows of each key and start.
    pub open_windows: BTreeMap<(Option<i64>, i64), i64>,
    pub timed: Option<TimedChecker>,
    commits: usize,
    /// How far the target has been checked.
    taken: (Txid, usize),
}

impl Checker {
    pub fn new(job: &Job) -> Self {
        let (memories, (open_windows, commits, taken)) = (vec![Memory::new(); job.steps.len()], Default::default());
        Self {
            job: job.clone(),
            memories,
            batches: vec![Expected::default()],
            open_windows,
            timed: job.timed.map(TimedChecker::new),
            commits,
            taken,
        }
    }

    fn committed(&self) -> Txid {
        Txid(self.batches.len() as u64 - 1)
    }

    pub fn has_followed(&self, history: &[Commit]) -> bool {
        self.commits == history.len()
    }

    pub fn follow(&mut self, history: &[Commit], input: &Input, fortune: &Fortune) -> Verdict {
        for pair in history[self.commits.saturating_sub(1)..].windows(2) {
            let (before, now) = (&pair[0].checkpoint, &pair[1].checkpoint);
            let (from, until) = (offsets(before), offsets(now));
            ensure(from.iter().zip(&until).all(|(from, until)| from <= until), || {
                format!("batch {} went back from offsets {from:?} to {until:?}", now.txid)
            })?;
            let rows = input.rows(from, until);
            if (now.txid, now.attempt) == (before.txid, before.attempt) {
                same("rows passed over between batches", rows, Vec::new())?;
            } else {
                same("the next txid", now.txid, before.txid.next())?;
                ensure(now.time_ms >= before.time_ms, || format!("batch {} went back in time", now.txid))?;
                fortune.count("batches committed", format_args!("{} has {rows:?}", now.txid));
                self.check_batch(&pair[1], rows)?;
                self.timed.iter_mut().try_for_each(|timed| timed.check(&pair[0], &pair[1], input))?;
                for (_, row) in pair[1].records.iter().filter(|(topic, _)| **topic == *"timed") {
                    fortune.count("rows by event time", row);
                }
            }
        }
        self.commits = history.len();
        ensure(input.acked <= self.committed(), || format!("the spout heard of batch {} too soon", input.acked))
    }

    fn check_batch(&mut self, commit: &Commit, input: Vec<Row>) -> Verdict {
        let Commit { checkpoint, records, .. } = commit;
        let steps = self.job.steps.iter().zip(&mut self.memories);
        let output = steps.fold(input.clone(), |rows, (&step, memory)| model(step, memory, rows));
        let mut expected = self.batches.last().unwrap().clone();
        let [totals, last] = ["totals", "last"].map(|name| checkpoint.manifest.states[name].id);
        for &(k, v) in &output {
            let total = expected.states.entry(totals).or_default().entry(k).or_default();
            *total = (total.0 + 1, total.1 + v);
        }
        for &(k, v) in &input {
            let table = expected.states.entry(last).or_default();
            match k {
                Some(k) => table.insert(Some(v % 12), (k, 0)),
                None => table.remove(&Some(v % 12)),
            };
        }
        expected.output = sorted(output.iter().map(|(k, v)| format!(r#"{{"k":{},"v":{v}}}"#, json!(k))));
        let of = |wanted: &'static str| {
            records.iter().filter(move |(topic, _)| **topic == *wanted).map(|(_, row)| row.clone())
        };
        if self.job.ledger == LedgerKind::Kafka {
            same(format_args!("the output of batch {}", checkpoint.txid), &sorted(of("output")), &expected.output)?;
        }
        self.batches.push(expected);

        let start = checkpoint.time_ms - checkpoint.time_ms % WINDOW_MS;
        for (k, _) in input.into_iter().filter(|_| self.job.has_window) {
            *self.open_windows.entry((k, start)).or_default() += 1;
        }
        of("windows").try_for_each(|text| {
            let row: serde_json::Value = serde_json::from_str(&text).unwrap();
            let from = chrono::DateTime::parse_from_rfc3339(row["window_start"].as_str().unwrap()).unwrap();
            ensure(from.timestamp_millis() < start, || format!("the window {text} fired early"))?;
            same(&text, row["n"].as_i64(), self.open_windows.remove(&(row["k"].as_i64(), from.timestamp_millis())))
        })
    }

    /// The target must hold every batch up to its last one, and no other line.
    pub fn check_target(&mut self, table: &Table) -> Verdict {
        let (txid, lines) = std::mem::replace(&mut self.taken, (table.txid, table.lines.len()));
        ensure((txid..=self.committed()).contains(&table.txid), || {
            format!("the target went from batch {txid} to {}, and {} have committed", table.txid, self.committed())
        })?;
        let batches = &self.batches[txid.0 as usize + 1..table.txid.0 as usize + 1];
        let expected = sorted(batches.iter().flat_map(|batch| batch.output.clone()));
        same(
            format_args!("the target's lines up to batch {}", table.txid),
            sorted(table.lines[lines..].to_vec()),
            expected,
        )
    }

    pub fn target_lacks_nothing(&self) -> bool {
        self.batches[self.taken.0.0 as usize + 1..].iter().all(|batch| batch.output.is_empty())
    }

    fn rows(&self, committed: &Committed, state: &str) -> Result<Vec<(Option<i64>, Values)>, String> {
        let batch = self.batches.get(committed.txid.0 as usize);
        let batch = batch.ok_or_else(|| format!("a query saw batch {}, which has not committed", committed.txid))?;
        Ok(batch.states.get(&committed.manifest.states[state].id).cloned().unwrap_or_default().into_iter().collect())
    }

    /// A former owner may be behind, but what it shows is still one whole committed batch.
    pub async fn check_state(&self, plan: &Plan, committed: &Committed) -> Verdict {
        for (state, [key, first, second]) in [("totals", ["k", "n", "sum"]), ("last", ["id", "k", ""])] {
            let mut found = Vec::new();
            let collect = |json: &[u8]| {
                let row: serde_json::Value = serde_json::from_slice(json).unwrap();
                found.push((row[key].as_i64(), (row[first].as_i64().unwrap_or(0), row[second].as_i64().unwrap_or(0))));
                Ok(())
            };
            let query = Query::new(plan.state(state).unwrap(), &[]).unwrap();
            committed.rows(&query, collect).await.map_err(|error| error.to_string())?;
            same(format_args!("`{state}` after batch {}", committed.txid), found, self.rows(committed, state)?)?;
        }
        Ok(())
    }

    pub async fn check_drpc(&self, queries: &Queries, committed: &Committed) -> Verdict {
        let (fields, chunks) = queries.answer("totals", "").await.map_err(|(_, error)| error.to_string())?;
        let mut found = Vec::new();
        for chunk in &chunks {
            let columns = chunk.views(fields);
            let number = |column: usize, row| match columns[column].get(row) {
                crate::Value::Int(number) => Some(number),
                _ => None,
            };
            found.extend(
                (0..chunk.len()).map(|row| (number(0, row), (number(1, row).unwrap(), number(2, row).unwrap()))),
            );
        }
        same(format_args!("DRPC after batch {}", committed.txid), found, self.rows(committed, "totals")?)
    }
}
