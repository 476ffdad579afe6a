//! What becomes of a record that a spout can't read, or a row that a step can't take.

use super::{
    batch::Batch,
    complaints::Example,
    dead_letter::{NEEDED_COLUMNS, columns, dead_letter},
    effects::{Counter, Effects},
};
use crate::{
    base::{Error, Result, excerpt, hide_secrets},
    data::{Chunk, Fields, Value},
    format::{BadRecord, JsonEncoder},
    sink::{Sink, SinkWriter},
};
use std::{path::Path, sync::Arc};

/// How much of a bad record the page shows.
const SHOWN_BYTES: usize = 1000;

/// What becomes of a bad record.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum OnError {
    /// The job fails before the record's batch commits, so that nothing is lost. The default.
    ///
    /// A row of a view that is filling, or has several shards, may first be absent for a while.
    #[default]
    Stop,
    /// The record is counted and left out.
    Skip,
    /// The record is counted and written to a sink, with its place and the cause, as part of its batch.
    DeadLetter(Sink),
}

/// An [`OnError`], fitted to one step or spout.
#[derive(Clone)]
pub(crate) struct ErrorPolicy {
    /// The name of the step or spout, in messages and metrics.
    pub step: Arc<str>,
    pub dead_letters: Option<SinkWriter>,
    pub stops: bool,
    /// No `on_error` can change it.
    pub is_fixed: bool,
    /// Its records replace rows.
    pub is_of_table: bool,
}

impl ErrorPolicy {
    /// A relative path of a sink starts at `base`.
    pub fn new(step: &str, on_error: &OnError, base: &Path) -> Result<Self> {
        let dead_letters = match on_error {
            OnError::DeadLetter(sink) => Some(SinkWriter::for_documents(sink, &columns()?, NEEDED_COLUMNS, base)?),
            OnError::Stop | OnError::Skip => None,
        };
        Ok(Self {
            step: step.into(),
            dead_letters,
            stops: matches!(on_error, OnError::Stop),
            is_fixed: false,
            is_of_table: false,
        })
    }

    /// The policy of steps that no topology has, and that fail with their first bad row.
    pub fn fixed(step: &str) -> Self {
        Self { step: step.into(), dead_letters: None, stops: true, is_fixed: true, is_of_table: false }
    }

    /// Fails if the job must stop. Otherwise the record is accounted for, and the caller leaves it out.
    pub fn handle(&self, bad: &BadRecord<'_>, batch: &Batch, effects: &mut Effects) -> Result<()> {
        if self.stops && self.is_fixed {
            return Err(Error::failed(describe_bad(bad)).following_on_error());
        }
        if self.stops {
            let cure = "Nothing is lost: to go on past such records, set `on_error` to skip or {dead_letter: SINK}";
            let mut error = Error::failed(describe_bad(bad)).advise(cure);
            if self.is_of_table {
                error = error.advise("The table then keeps the key's earlier row, and its views go on counting that");
            }
            return Err(error.following_on_error());
        }
        effects.complain(Counter::BadRecords, &self.step, &bad.cause, 1, || {
            let start = String::from_utf8_lossy(&bad.payload[..bad.payload.len().min(SHOWN_BYTES)]);
            Example { text: describe_bad(bad), payload: Some(hide_secrets(&start).into_owned()) }
        });
        if let Some(sink) = &self.dead_letters {
            let Some(letter) = dead_letter(&self.step, bad, sink.most_bytes(&batch.stream().limits)) else {
                let cure = format!("Its dead letter does not fit {}. Raise that topic's max.message.bytes", sink.label);
                return Err(Error::failed(describe_bad(bad)).advise(&cure));
            };
            effects.count(Counter::RecordsOut, &sink.label, 1);
            let memory = sink.write_document(&letter, &mut effects.outputs)?;
            batch.memory.grow(memory)?;
        }
        Ok(())
    }
}

/// The place and the cause.
fn describe_bad(bad: &BadRecord<'_>) -> String {
    match &bad.place {
        Some(place) => format!("{place}: {}", bad.cause),
        None => format!("the row {}: {}", excerpt(bad.payload), bad.cause),
    }
}

/// One row of a chunk, as a dead letter shows it.
pub(super) fn row_as_json(chunk: &Chunk, fields: &Fields, row: usize) -> Vec<u8> {
    let columns = chunk.views(fields);
    values_as_json(fields, &Vec::from_iter(columns.iter().map(|column| column.get(row))))
}

pub(crate) fn values_as_json(fields: &Fields, row: &[Value<'_>]) -> Vec<u8> {
    let mut json = Vec::new();
    JsonEncoder::new(fields, false).write(&mut json, row);
    json
}
