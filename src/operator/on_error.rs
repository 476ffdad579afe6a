//! What becomes of a record that a spout can't read, or a row that a step can't take.

use super::{Tally, Task};
use crate::{
    data::{Error, Result, excerpt},
    format::BadRecord,
    sink::{Sink, SinkWriter},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde::Serialize;
use std::{path::Path, sync::Arc};

/// What becomes of a bad record.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum OnError {
    /// The job fails before the record's batch commits, so that nothing is lost. The default.
    #[default]
    Stop,
    /// The record is counted and left out.
    Skip,
    /// The record is counted and written to a sink, with its place and the cause, as part of its batch.
    DeadLetter(Sink),
}

/// An [`OnError`], fitted to one step.
#[derive(Clone)]
pub(crate) struct Rejects {
    /// The name of the step or spout, in messages and metrics.
    pub step: Arc<str>,
    pub dead_letters: Option<SinkWriter>,
    stops: bool,
}

#[derive(Serialize)]
struct DeadLetter<'a> {
    error: &'a str,
    step: &'a str,
    source: Option<&'a str>,
    partition: Option<i32>,
    offset: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    payload: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    payload_base64: Option<String>,
}

impl Rejects {
    /// A relative path of a sink starts at `base`.
    pub fn new(step: &str, on_error: &OnError, base: &Path) -> Result<Self> {
        let dead_letters = match on_error {
            OnError::DeadLetter(sink) => Some(SinkWriter::for_documents(sink, base)?),
            OnError::Stop | OnError::Skip => None,
        };
        Ok(Self { step: step.into(), dead_letters, stops: matches!(on_error, OnError::Stop) })
    }

    pub fn handle(&self, bad: &BadRecord<'_>, task: &mut Task) -> Result<()> {
        let complaint = || match &bad.place {
            Some(place) => format!("{place}: {}", bad.cause),
            None => format!("the row {}: {}", excerpt(bad.payload), bad.cause),
        };
        if self.stops {
            let cure = "Nothing is lost: to go on past such records, set `on_error` to skip or {dead_letter: SINK}";
            return Err(Error::failed(complaint()).advise(cure));
        }
        task.effects.count(Tally::BadRecords, &self.step, 1);
        task.effects.complaints.entry(self.step.clone()).or_insert_with(complaint);
        let Some(sink) = &self.dead_letters else { return Ok(()) };
        let (place, payload) = (bad.place.as_ref(), std::str::from_utf8(bad.payload).ok());
        let letter = DeadLetter {
            error: &bad.cause,
            step: &self.step,
            source: place.map(|place| &*place.origin.source),
            partition: place.and_then(|place| place.origin.partition),
            offset: place.map(|place| place.offset),
            payload,
            payload_base64: payload.is_none().then(|| STANDARD.encode(bad.payload)),
        };
        let json = serde_json::to_vec(&letter).map_err(|cause| Error::failed(cause.to_string()))?;
        task.effects.count(Tally::RecordsOut, &sink.label, 1);
        task.batch.memory.grow(sink.write_document(&json, &mut task.effects.outputs))
    }
}
