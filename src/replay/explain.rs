//! Lists the rows behind one value.
//!
//! A replay collects the rows that reach one key of a state. Then the step that writes the state gets them one at a time,
//! so the value after each is worked out by the very code that the job runs.

use super::{
    bounds::Bounds,
    collected::{Collected, TracedRow},
    input::Input,
    job::Job,
    listing::Listing,
    scratch::Scratch,
    table::States,
    workspace::Workspace,
};
use crate::{
    base::{Error, Result, counted},
    data::{Field, Fields, Origin, Type, Value},
    engine::Stepper,
    operator::trace::RowSource,
    plan::Plan,
    runtime::{Counter, Time, encode_key_field, values_as_json},
    state::{Checkpoint, Reader, Store, key},
};
use serde_json::json;
use std::{ops::Range, sync::Arc};

/// The value that a user asks about.
pub(crate) struct Question {
    pub state: String,
    /// A text for each field of the key. For windows of time, the start of one may follow.
    pub key: Vec<String>,
    pub from: Bounds,
    pub at: Bounds,
}

/// Hands `each` a JSON object for each row, and gives what a reader should know besides. `stores` are two empty ones.
pub(crate) async fn explain(
    job: &Job,
    question: Question,
    [replay_store, fold_store]: [Arc<dyn Store>; 2],
    workspace: &Workspace,
    mut each: impl FnMut(&[u8]) -> Result<()>,
) -> Result<Vec<String>> {
    let Question { state, mut key, from, at } = question;
    let window_start = take_window_start(&job.plan, &state, &mut key)?;
    let trace = job.plan.trace(&state, &key)?;
    let position = job.position().await?;
    let mut notes = doubts(&job.plan, &state, &position)?;
    let scratch = Scratch::new(trace.replay, Input { running: job.plan.clone(), from, at }, replay_store, workspace)?;
    let collected =
        Collected { states: scratch.run_to(&position).await?.states, fields: trace.fields, kept_as: trace.kept_as };
    let fold =
        Fold { collected: &collected, fold: trace.fold.map(Arc::new), state: &state, store: fold_store, workspace };

    let window = match window_start {
        Some(start) => Some(fold.find_window(start).await?),
        None => None,
    };
    let mut listed = 0;
    let list = |folded: FoldedRow| {
        if let Some(line) = folded.line(window.as_ref()) {
            listed += 1;
            each(&line)?;
        }
        Ok(())
    };
    let left_out = fold.go_through(list).await?;
    if left_out > 0 {
        notes.push(format!("Left out: {} of this key that came late or failed.", counted(left_out, "row")));
    }
    if listed == 0 {
        let error = Error::failed(format!("no row has gone into `{state}` under this key"));
        let may_mean_null = key.iter().any(|text| text.eq_ignore_ascii_case("null"));
        return Err(if may_mean_null { error.advise(r"For a null, write '\N'") } else { error });
    }
    Ok(notes)
}

fn take_window_start(plan: &Plan, state: &str, key: &mut Vec<String>) -> Result<Option<i64>> {
    let definition = plan.state(state)?;
    if definition.open_windows.as_ref().is_none_or(|fields| bounds_in(fields).is_none()) {
        return Ok(None);
    }
    if definition.writers_timers().is_some_and(|timers| timers.time == Time::Processing) {
        return Err(Error::invalid(format!(
            "the windows of `{state}` go by processing time, so no replay can tell their rows"
        )));
    }
    if key.len() != definition.key.len() + 1 {
        return Ok(None);
    }
    let text = key.remove(definition.key.len());
    let mut encoded = Vec::new();
    encode_key_field(&mut encoded, &Field::new("window_start", Type::Timestamp), &text)?;
    Ok(time_of(&key::decode(&mut Reader(&encoded), &Type::Timestamp)?))
}

/// Why the last value may not be the one that the job has.
fn doubts(plan: &Plan, state: &str, job: &Checkpoint) -> Result<Vec<String>> {
    let mut doubts = Vec::new();
    if let Some(reason) = plan.why_unrepeatable(state)? {
        doubts.push(format!("The job's own value may differ, because {reason}."));
    }
    if job.history.is_partial(state) {
        doubts.push(format!(
            "The job's own value may differ, because `{state}` was added, edited or reset after the job began."
        ));
    }
    if plan.state(state)?.ttl.is_some() {
        doubts.push("The key may have expired since its last row.".to_owned());
    }
    Ok(doubts)
}

/// The positions of `window_start` and `window_end`.
fn bounds_in(fields: &Fields) -> Option<(usize, usize)> {
    fields.index_of("window_start").ok().zip(fields.index_of("window_end").ok())
}

fn time_of(value: &Value<'_>) -> Option<i64> {
    if let Value::Timestamp(micros) = value { Some(*micros) } else { None }
}

/// Goes through the collected rows.
struct Fold<'a> {
    collected: &'a Collected,
    fold: Option<Arc<Plan>>,
    state: &'a str,
    store: Arc<dyn Store>,
    workspace: &'a Workspace,
}

/// A row, and what the key has after it.
struct FoldedRow {
    row: TracedRow,
    after: Vec<StateRow>,
    has_windows: bool,
}

struct StateRow {
    json: Vec<u8>,
    /// Set for a window of time.
    span: Option<Range<i64>>,
}

impl Fold<'_> {
    /// Hands `each` the rows that the state takes. Gives how many it did not.
    async fn go_through(&self, mut each: impl FnMut(FoldedRow) -> Result<()>) -> Result<u64> {
        let mut rows = self.collected.rows(self.workspace).await?;
        let Some(fold) = &self.fold else {
            while let Some(row) = rows.next().await? {
                each(FoldedRow {
                    after: vec![StateRow { json: row.json.clone(), span: None }],
                    row,
                    has_windows: false,
                })?;
            }
            return Ok(0);
        };
        self.store.clear().await?;
        let memory = self.workspace.environment.cluster.memory;
        let mut stepper = Stepper::new(fold, self.store.clone(), memory, self.workspace.clock.now_ms())?;
        let has_windows = fold.state(self.state)?.open_windows.is_some();
        let mut left_out = 0;
        while let Some(row) = rows.next().await? {
            let (effects, cells) = stepper.step(row.chunk.clone()).await?;
            let is_refusal = |counter: Counter| matches!(counter, Counter::LateRows | Counter::BadRecords);
            if effects.counts.iter().any(|((counter, _), &count)| count > 0 && is_refusal(*counter)) {
                left_out += 1;
                continue;
            }
            let after = self.rows_of(&States { plan: fold.clone(), shards: vec![cells] }).await?;
            each(FoldedRow { row, after, has_windows })?;
        }
        Ok(left_out)
    }

    async fn rows_of(&self, states: &States) -> Result<Vec<StateRow>> {
        let table = states.shown(self.state)?;
        let bounds = if table.is_sorted { None } else { bounds_in(&table.fields) };
        let mut listing = Listing::new(&table, self.workspace).await?;
        let mut rows = Vec::new();
        while let Some(row) = listing.next().await? {
            let span = bounds.and_then(|(start, end)| Some(time_of(&row.values[start])?..time_of(&row.values[end])?));
            rows.push(StateRow { json: values_as_json(&table.fields, &row.values), span });
        }
        Ok(rows)
    }

    /// Where the window that starts at a time ends. Only its last row tells that of a session.
    async fn find_window(&self, start: i64) -> Result<Range<i64>> {
        let mut window = start..start;
        let note = |folded: FoldedRow| {
            if let Some(span) = folded.after.into_iter().filter_map(|row| row.span).find(|span| span.start == start) {
                window = span;
            }
            Ok(())
        };
        self.go_through(note).await?;
        Ok(window)
    }
}

impl FoldedRow {
    /// `None` if the row is not in the window that is asked for.
    fn line(&self, window: Option<&Range<i64>>) -> Option<Vec<u8>> {
        let Self { row, after, has_windows } = self;
        let time = row.chunk.stamps().map(|stamps| stamps.get(0).time);
        let has_row = |span: &Range<i64>| time.is_some_and(|time| span.contains(&time));
        let mut after = Vec::from_iter(after.iter().filter(|state| state.span.as_ref().is_none_or(has_row)));
        if let Some(window) = window {
            // A session grows into the window, and a window of fixed length is it from the start.
            after.retain(|state| {
                state.span.as_ref().is_some_and(|span| window.start <= span.start && span.end <= window.end)
            });
            after.first()?;
        }
        let rows = Vec::from_iter(after.iter().map(|state| &state.json[..]));
        let after = if *has_windows && window.is_none() {
            [b"[", &rows.join(&b',')[..], b"]"].concat()
        } else {
            rows.first().map_or(b"null".to_vec(), |row| row.to_vec())
        };
        Some(
            [b"{", describe_sources(&row.sources).as_bytes(), b",\"row\":", &row.json, b",\"after\":", &after, b"}"]
                .concat(),
        )
    }
}

/// The members of a JSON object: the first record, and under `from` all other sources.
fn describe_sources(sources: &[RowSource]) -> String {
    let members = |source: &RowSource| match source {
        RowSource::Record(Origin { source, partition }, offset) => {
            format!(r#""source":{},"partition":{},"offset":{offset}"#, json!(**source), json!(partition))
        }
        RowSource::Key { state, values } => format!(r#""state":{},"key":{values}"#, json!(state)),
    };
    let mut others = Vec::from_iter(sources);
    let first_record =
        others.iter().position(|source| matches!(source, RowSource::Record(..))).map(|index| others.remove(index));
    let mut text = first_record.map_or(r#""source":null,"partition":null,"offset":null"#.to_owned(), members);
    if !others.is_empty() {
        let objects = Vec::from_iter(others.into_iter().map(|source| format!("{{{}}}", members(source))));
        text += &format!(r#","from":[{}]"#, objects.join(","));
    }
    text
}
