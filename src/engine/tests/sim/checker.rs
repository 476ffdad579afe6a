//! Follows the ledger's commits with the naive model, and holds output, state and queries to it.

use super::{
    check::{CheckResult, ensure, same},
    input::{Input, offsets},
    job::{Job, WINDOW_MS},
    simulator::Simulator,
    steps::{Memory, Row, model},
    timed_checker::TimedChecker,
    views::{RANKS, ranks_after},
};
use crate::{
    base::Txid,
    data::Value,
    engine::{
        Answer, Committed, Queries, Query,
        tests::{log::Commit, parts::Table},
    },
    logical::LedgerKind,
    plan::Plan,
    state::StateId,
};
use serde_json::json;
use std::collections::BTreeMap;

fn sorted(lines: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    let mut lines: Vec<String> = lines.into_iter().map(Into::into).collect();
    lines.sort();
    lines
}

/// A state's rows by key. A row of `totals` has a count and a sum, and a row of `last` has its one field.
type StateRows = BTreeMap<Option<i64>, Vec<i64>>;

/// What the model holds after one batch.
#[derive(Clone, Default)]
struct Expected {
    /// The batch's own output, sorted.
    output: Vec<String>,
    /// The rows of `totals`, `last` and any view, by the state's id: a reset gives a state a new one.
    states: BTreeMap<StateId, StateRows>,
}

pub struct Checker {
    job: Job,
    /// The model's memory for each of the job's steps.
    memories: Vec<Memory>,
    /// By txid.
    batches: Vec<Expected>,
    /// How many rows each window by processing time has that has not fired, by its key and its start.
    pub open_windows: BTreeMap<(Option<i64>, i64), i64>,
    pub timed: Option<TimedChecker>,
    /// How many commits of the ledger have been checked.
    commits: usize,
    /// The last batch and the number of lines that the target had when it was last checked.
    target_txid: Txid,
    target_lines: usize,
}

impl Checker {
    pub fn new(job: &Job) -> Self {
        Self {
            job: job.clone(),
            memories: vec![Memory::new(); job.steps.len()],
            batches: vec![Expected::default()],
            open_windows: BTreeMap::new(),
            timed: job.timed.map(TimedChecker::new),
            commits: 0,
            target_txid: Txid(0),
            target_lines: 0,
        }
    }

    fn committed(&self) -> Txid {
        Txid(self.batches.len() as u64 - 1)
    }

    pub fn has_followed(&self, history: &[Commit]) -> bool {
        self.commits == history.len()
    }

    /// Checks the commits that are new since the last call.
    pub fn follow(&mut self, history: &[Commit], input: &Input, sim: &Simulator) -> CheckResult {
        for pair in history[self.commits.saturating_sub(1)..].windows(2) {
            self.check_commit(&pair[0], &pair[1], input, sim)?;
        }
        self.commits = history.len();
        ensure(input.acked <= self.committed(), || format!("the spout heard of batch {} too soon", input.acked))
    }

    /// A commit is either the next batch, or the last batch's checkpoint again with more in it.
    fn check_commit(&mut self, earlier: &Commit, commit: &Commit, input: &Input, sim: &Simulator) -> CheckResult {
        let before = &earlier.checkpoint;
        let now = &commit.checkpoint;
        let from = offsets(before);
        let until = offsets(now);
        ensure(from.iter().zip(&until).all(|(from, until)| from <= until), || {
            format!("batch {} went back from offsets {from:?} to {until:?}", now.txid)
        })?;
        let rows = input.rows(from, until);
        if now.txid == before.txid && now.attempt == before.attempt {
            return same("rows passed over between batches", rows, Vec::new());
        }
        same("the next txid", now.txid, before.txid.next())?;
        ensure(now.time_ms >= before.time_ms, || format!("batch {} went back in time", now.txid))?;
        sim.count("batches committed", format_args!("{} has {rows:?}", now.txid));
        self.check_batch(commit, &rows)?;
        self.check_windows(commit, &rows)?;
        if let Some(timed) = &mut self.timed {
            timed.check(earlier, commit, input)?;
        }
        for row in commit.payloads("timed") {
            sim.count("rows by event time", row);
        }
        Ok(())
    }

    /// Runs a batch's input through the model, and checks the batch's output to Kafka.
    fn check_batch(&mut self, commit: &Commit, input: &[Row]) -> CheckResult {
        let checkpoint = &commit.checkpoint;
        let mut output = input.to_vec();
        for (&step, memory) in self.job.steps.iter().zip(&mut self.memories) {
            output = model(step, memory, output);
        }
        let mut expected = self.batches.last().unwrap().clone();
        let totals = expected.states.entry(checkpoint.manifest.states["totals"].id).or_default();
        for &(k, v) in &output {
            let total = totals.entry(k).or_insert_with(|| vec![0, 0]);
            total[0] += 1;
            total[1] += v;
        }
        let last = expected.states.entry(checkpoint.manifest.states["last"].id).or_default();
        for &(k, v) in input {
            match k {
                Some(k) => last.insert(Some(v % 12), vec![k]),
                None => last.remove(&Some(v % 12)),
            };
        }
        if self.job.has_views {
            check_ranks(commit, input, expected.states.entry(checkpoint.manifest.states[RANKS].id).or_default())?;
        }
        expected.output = sorted(output.iter().map(|(k, v)| format!(r#"{{"k":{},"v":{v}}}"#, json!(k))));
        if self.job.ledger == LedgerKind::Kafka {
            let found = sorted(commit.payloads("output"));
            same(format_args!("the output of batch {}", checkpoint.txid), &found, &expected.output)?;
        }
        self.batches.push(expected);
        Ok(())
    }

    /// Each window by processing time must fire once, after its end, with the rows of the batches that fell in it.
    fn check_windows(&mut self, commit: &Commit, input: &[Row]) -> CheckResult {
        let time_ms = commit.checkpoint.time_ms;
        let current_start = time_ms - time_ms % WINDOW_MS;
        if self.job.has_window {
            for &(k, _) in input {
                *self.open_windows.entry((k, current_start)).or_default() += 1;
            }
        }
        for text in commit.payloads("windows") {
            let row: serde_json::Value = serde_json::from_str(text).unwrap();
            let start = chrono::DateTime::parse_from_rfc3339(row["window_start"].as_str().unwrap()).unwrap();
            let start = start.timestamp_millis();
            ensure(start < current_start, || format!("the window {text} fired early"))?;
            same(text, row["n"].as_i64(), self.open_windows.remove(&(row["k"].as_i64(), start)))?;
        }
        Ok(())
    }

    /// The target must hold every batch up to its last one, and no other line.
    pub fn check_target(&mut self, table: &Table) -> CheckResult {
        let since = self.target_txid;
        ensure((since..=self.committed()).contains(&table.txid), || {
            format!("the target went from batch {since} to {}, and {} have committed", table.txid, self.committed())
        })?;
        let batches = &self.batches[since.0 as usize + 1..table.txid.0 as usize + 1];
        let expected = sorted(batches.iter().flat_map(|batch| &batch.output));
        let found = sorted(&table.lines[self.target_lines..]);
        self.target_txid = table.txid;
        self.target_lines = table.lines.len();
        same(format_args!("the target's lines up to batch {}", table.txid), found, expected)
    }

    pub fn target_lacks_nothing(&self) -> bool {
        self.batches[self.target_txid.0 as usize + 1..].iter().all(|batch| batch.output.is_empty())
    }

    /// The model's rows of a state, in key order, as of the batch that a query saw.
    fn rows(&self, committed: &Committed, state: &str) -> CheckResult<Vec<(Option<i64>, Vec<i64>)>> {
        let Some(batch) = self.batches.get(committed.txid.0 as usize) else {
            return Err(format!("a query saw batch {}, which has not committed", committed.txid));
        };
        Ok(batch.states.get(&committed.manifest.states[state].id).cloned().unwrap_or_default().into_iter().collect())
    }

    /// A former owner may be behind, but what it shows is still one whole committed batch.
    pub async fn check_state(&self, plan: &Plan, committed: &Committed) -> CheckResult {
        let mut states = vec![("totals", "k", &["n", "sum"][..]), ("last", "id", &["k"])];
        if self.job.has_views && committed.filling.is_empty() {
            states.push((RANKS, "k", &["n", "above"]));
        }
        for (state, key, fields) in states {
            let mut found = Vec::new();
            let collect = |json: &[u8]| {
                let row: serde_json::Value = serde_json::from_slice(json).unwrap();
                let values = fields.iter().map(|field| row[*field].as_i64().unwrap_or(0)).collect();
                found.push((row[key].as_i64(), values));
                Ok(())
            };
            let query = Query::new(plan.state(state).unwrap(), &[]).unwrap();
            committed.rows(&query, collect).await.map_err(|error| error.to_string())?;
            same(format_args!("`{state}` after batch {}", committed.txid), found, self.rows(committed, state)?)?;
        }
        Ok(())
    }

    /// The query `totals` must give the rows of that state.
    pub async fn check_drpc(&self, queries: &Queries, committed: &Committed) -> CheckResult {
        let Answer { fields, chunks, .. } =
            queries.answer("totals", "").await.map_err(|(_, error)| error.to_string())?;
        let mut found = Vec::new();
        for chunk in &chunks {
            let columns = chunk.views(&fields);
            let number = |column: usize, row| match columns[column].get(row) {
                Value::Int(number) => Some(number),
                _ => None,
            };
            for row in 0..chunk.len() {
                found.push((number(0, row), vec![number(1, row).unwrap(), number(2, row).unwrap()]));
            }
        }
        same(format_args!("DRPC after batch {}", committed.txid), found, self.rows(committed, "totals")?)
    }
}

/// Brings the model's view up to a batch. The batch must have written just the rows that it changed.
fn check_ranks(commit: &Commit, input: &[Row], ranks: &mut StateRows) -> CheckResult {
    let after = ranks_after(ranks, input);
    let changed = after.iter().filter(|(k, row)| ranks.get(k) != Some(row));
    let expected = sorted(changed.map(|(k, row)| format!(r#"{{"k":{},"n":{},"above":{}}}"#, json!(k), row[0], row[1])));
    *ranks = after;
    same(
        format_args!("the view's output in batch {}", commit.checkpoint.txid),
        sorted(commit.payloads(RANKS)),
        expected,
    )
}
