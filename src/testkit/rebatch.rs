//! Plays a case again with its records in other batches, and finds out whether it ends the same.
//!
//! Kafka's input is cut wherever the clock or a backlog has it. So a result that changes here changes in production too.

use super::{
    harness::Harness,
    script::{Action, Case, Delivery, Subject},
};
use crate::{
    base::{Result, excerpt},
    data::{Fields, Type},
    logical::ChangeKind,
    plan::Plan,
};
use serde_json::value::RawValue;
use std::collections::BTreeMap;

#[derive(Clone, Copy, PartialEq)]
enum Batching {
    AsWritten,
    RecordByRecord,
    /// Sends with nothing but checks between them make one batch.
    Joined,
}

/// How one run of a case has ended.
struct Ending {
    /// The message of a job that has stopped.
    failure: Option<String>,
    /// The sorted rows of each state and stream that is compared.
    rows: BTreeMap<String, Vec<String>>,
}

/// A state or a stream whose rows must not depend on batches.
struct Compared<'a> {
    subject: Subject,
    fields: &'a Fields,
    /// Set for running values, of which only each key's last is the same in all runs.
    last_by: Option<&'a [String]>,
}

/// Says how the case's ending differs, for each other way to batch it.
pub(super) async fn differences(plan: &Plan, case: &Case) -> Result<Vec<String>> {
    let mut differences = Vec::new();
    if case.steps.iter().any(|step| matches!(step.action, Action::ExpectFailure(_))) {
        return Ok(differences);
    }
    let written = ending(plan, case, Batching::AsWritten).await?;
    for (batching, how) in
        [(Batching::RecordByRecord, "a record at a time"), (Batching::Joined, "with its sends joined")]
    {
        let difference = first_difference(&written, &ending(plan, case, batching).await?);
        differences.extend(difference.map(|difference| format!("run {how}, {difference}")));
    }
    Ok(differences)
}

fn first_difference(written: &Ending, other: &Ending) -> Option<String> {
    if let Some(failure) = &other.failure {
        return Some(format!("the job stops: {failure}"));
    }
    let (subject, rows) = written.rows.iter().find(|(subject, rows)| other.rows[*subject] != **rows)?;
    let other_rows = &other.rows[subject];
    let only_in = |rows: &[String], others: &[String]| rows.iter().find(|row| !others.contains(row)).map(excerpt);
    Some(match (only_in(other_rows, rows), only_in(rows, other_rows)) {
        (Some(new), Some(old)) => format!("{subject} has {new} and not {old}"),
        (Some(new), None) => format!("{subject} also has {new}"),
        (None, Some(old)) => format!("{subject} lacks {old}"),
        (None, None) => format!("{subject} has {} rows and not {}", other_rows.len(), rows.len()),
    })
}

fn compared(plan: &Plan) -> Vec<Compared<'_>> {
    let mut compared = Vec::new();
    for state in plan.states.iter() {
        if state.hidden_content().is_none() && !plan.warnings.states_per_batch.contains(&state.name) {
            compared.push(Compared {
                subject: Subject::State(state.name.clone()),
                fields: &state.fields,
                last_by: None,
            });
        }
    }
    for stream in &plan.streams {
        let last_by = match (stream.changes, stream.key.as_deref()) {
            (ChangeKind::RestatesLast, None) | (ChangeKind::Weighted, _) => continue,
            (ChangeKind::RestatesLast, key) => key,
            (ChangeKind::Appends | ChangeKind::Restates, _) => None,
        };
        if plan.stream(&stream.name).is_ok() && !plan.warnings.streams_per_batch.contains(&*stream.name) {
            compared.push(Compared { subject: Subject::Stream(stream.name.clone()), fields: &stream.fields, last_by });
        }
    }
    compared
}

async fn ending(plan: &Plan, case: &Case, batching: Batching) -> Result<Ending> {
    let compared = compared(plan);
    let streams = compared.iter().filter_map(|compared| match &compared.subject {
        Subject::Stream(name) => Some(name.as_str()),
        _ => None,
    });
    let mut harness = Harness::new(plan, case.now_ms, streams).await?;
    play(&mut harness, case, batching).await;

    let mut ending = Ending { failure: harness.failure.as_ref().map(ToString::to_string), rows: BTreeMap::new() };
    if ending.failure.is_none() {
        for compared in &compared {
            let rows = harness.rows(&compared.subject).await?;
            ending.rows.insert(compared.subject.to_string(), compared.sorted(&rows));
        }
    }
    Ok(ending)
}

/// Plays the steps that give input, and leaves out crashes and checks.
async fn play(harness: &mut Harness, case: &Case, batching: Batching) {
    let mut unsent = Vec::<Delivery>::new();
    for step in &case.steps {
        if matches!(step.action, Action::Advance(_) | Action::End) {
            harness.send(&std::mem::take(&mut unsent)).await;
        }
        match (&step.action, batching) {
            (Action::Send(records), Batching::AsWritten) => harness.send(records).await,
            (Action::Send(records), Batching::Joined) => unsent.extend(records.iter().cloned()),
            (Action::Send(records), Batching::RecordByRecord) => {
                for record in records.chunks(1) {
                    harness.send(record).await;
                }
            }
            (Action::Advance(time), _) => harness.advance(*time).await,
            (Action::End, _) => harness.end().await,
            _ => {}
        }
    }
    harness.send(&unsent).await;
}

impl Compared<'_> {
    /// `rows` are JSON objects, in the order in which they came.
    fn sorted(&self, rows: &[Vec<u8>]) -> Vec<String> {
        let mut shown: Vec<String> = match self.last_by {
            None => rows.iter().map(|row| comparable(row, self.fields)).collect(),
            Some(key) => {
                let (key, _) = self.fields.select(key).expect("a stream has the fields of its key");
                let last: BTreeMap<_, _> = rows.iter().map(|row| (comparable(row, &key), row)).collect();
                last.into_values().map(|row| comparable(row, self.fields)).collect()
            }
        };
        shown.sort();
        shown
    }
}

/// A row's JSON, with floats cut to ten digits: the last digits of their sums vary with batches anyway.
fn comparable(row: &[u8], fields: &Fields) -> String {
    let members: BTreeMap<String, &RawValue> = serde_json::from_slice(row).expect("a row is an object");
    let mut shown = Vec::new();
    for field in fields.iter() {
        let text = members[&field.name].get();
        shown.push(match text.parse::<f64>() {
            Ok(float) if field.ty == Type::Float => format!("{}: {float:.9e}", field.name),
            _ => format!("{}: {text}", field.name),
        });
    }
    format!("{{{}}}", shown.join(", "))
}
