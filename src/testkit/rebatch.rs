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

/// The rows of each state and of each stream that only appends, sorted.
type Ending = BTreeMap<String, Vec<String>>;

/// Says how the case's ending differs, for each other way to batch it.
pub(super) async fn differences(plan: &Plan, case: &Case) -> Result<Vec<String>> {
    let expects_failure = case.steps.iter().any(|step| matches!(step.action, Action::ExpectFailure(_)));
    if expects_failure || plan.warnings.allows_per_batch {
        return Ok(Vec::new());
    }
    let Ok(written) = ending(plan, case, Batching::AsWritten).await? else { return Ok(Vec::new()) };
    let mut differences = Vec::new();
    for (batching, how) in
        [(Batching::RecordByRecord, "a record at a time"), (Batching::Joined, "with its sends joined")]
    {
        let difference = match ending(plan, case, batching).await? {
            Ok(other) => first_difference(&written, &other),
            Err(failure) => Some(format!("the job stops: {failure}")),
        };
        differences.extend(difference.map(|difference| format!("run {how}, {difference}")));
    }
    Ok(differences)
}

fn first_difference(written: &Ending, other: &Ending) -> Option<String> {
    let (subject, rows) = written.iter().find(|(subject, rows)| other[*subject] != **rows)?;
    let only_in = |rows: &[String], others: &[String]| rows.iter().find(|row| !others.contains(row)).map(excerpt);
    Some(match (only_in(&other[subject], rows), only_in(rows, &other[subject])) {
        (Some(new), Some(old)) => format!("{subject} has {new} and not {old}"),
        (Some(new), None) => format!("{subject} also has {new}"),
        (None, Some(old)) => format!("{subject} lacks {old}"),
        (None, None) => format!("{subject} has {} rows and not {}", other[subject].len(), rows.len()),
    })
}

/// The inner error is the message of a job that has stopped.
async fn ending(plan: &Plan, case: &Case, batching: Batching) -> Result<Result<Ending, String>> {
    let streams = || plan.streams.iter().filter(|stream| stream.only_appends && plan.stream(&stream.name).is_ok());
    let mut harness = Harness::new(plan, case, streams().map(|stream| stream.name.as_str())).await?;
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
    if let Some(failure) = &harness.failure {
        return Ok(Err(failure.to_string()));
    }

    let states = plan.states.iter().filter(|state| state.hidden_content().is_none());
    let mut subjects: Vec<_> = states.map(|state| (Subject::State(state.name.clone()), &state.fields)).collect();
    subjects.extend(streams().map(|stream| (Subject::Stream(stream.name.clone()), &stream.fields)));
    let mut ending = Ending::new();
    for (subject, fields) in subjects {
        let mut rows: Vec<String> = harness.rows(&subject).await?.iter().map(|row| comparable(row, fields)).collect();
        rows.sort();
        ending.insert(subject.to_string(), rows);
    }
    Ok(Ok(ending))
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
