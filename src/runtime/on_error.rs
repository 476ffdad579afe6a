//! What becomes of a record that a spout can't read, or a row that a step can't take.

use super::context::{Complaint, Counter, Task};
use crate::{
    base::{Error, Result, excerpt, hide_secrets},
    data::{Fields, Type},
    format::BadRecord,
    sink::{Sink, SinkWriter},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde::Serialize;
use std::{path::Path, sync::Arc};

/// How much of a bad record the page shows.
const SHOWN_BYTES: usize = 1000;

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
pub(crate) struct ErrorPolicy {
    /// The name of the step or spout, in messages and metrics.
    pub step: Arc<str>,
    pub dead_letters: Option<SinkWriter>,
    pub stops: bool,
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
    /// The size of the whole payload, where only its start fits the sink.
    #[serde(skip_serializing_if = "Option::is_none")]
    truncated_from: Option<usize>,
}

impl<'a> DeadLetter<'a> {
    /// As a table has them.
    fn fields() -> Result<Fields> {
        let (texts, numbers) = (["error", "step", "source", "payload", "payload_base64"], ["partition", "offset"]);
        Fields::declared(
            texts.map(|name| (name, Type::String)).into_iter().chain(numbers.map(|name| (name, Type::Int))),
        )
    }

    /// With the first `kept` bytes of the payload.
    fn new(step: &'a str, bad: &'a BadRecord<'_>, kept: usize) -> Self {
        let (place, text) =
            (bad.place.as_ref(), std::str::from_utf8(bad.payload).ok().filter(|text| !text.contains('\0')));
        Self {
            error: &bad.cause,
            step,
            source: place.map(|place| &*place.origin.source),
            partition: place.and_then(|place| place.origin.partition),
            offset: place.map(|place| place.offset),
            payload: text.map(|text| &text[..text.floor_char_boundary(kept)]),
            payload_base64: text.is_none().then(|| STANDARD.encode(&bad.payload[..kept])),
            truncated_from: Some(bad.payload.len()).filter(|&whole| kept < whole),
        }
    }
}

impl ErrorPolicy {
    /// A relative path of a sink starts at `base`.
    pub fn new(step: &str, on_error: &OnError, base: &Path) -> Result<Self> {
        let dead_letters = match on_error {
            OnError::DeadLetter(sink) => Some(SinkWriter::for_documents(sink, &DeadLetter::fields()?, base)?),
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
            return Err(Error::failed(complaint()).advise(cure).following_on_error());
        }
        task.effects.count(Counter::BadRecords, &self.step, 1);
        task.effects.complaints.entry((Counter::BadRecords, self.step.clone())).or_insert_with(|| {
            let start = String::from_utf8_lossy(&bad.payload[..bad.payload.len().min(SHOWN_BYTES)]);
            Complaint { text: complaint(), payload: Some(hide_secrets(&start).into_owned()) }
        });
        let Some(sink) = &self.dead_letters else { return Ok(()) };
        // A record too large to be set aside would stop the job that `on_error` is to keep running.
        let limit = sink.limits(&task.batch.limits).bytes;
        let mut kept = bad.payload.len();
        let json = loop {
            let json = serde_json::to_vec(&DeadLetter::new(&self.step, bad, kept));
            match json.map_err(|cause| Error::failed(cause.to_string()))? {
                json if json.len() <= limit => break json,
                _ if kept > 0 => kept = (kept / 2).min(limit / 2),
                _ => {
                    let cure =
                        format!("Its dead letter does not fit {}. Raise that topic's max.message.bytes", sink.label);
                    return Err(Error::failed(complaint()).advise(&cure));
                }
            }
        };
        task.effects.count(Counter::RecordsOut, &sink.label, 1);
        task.batch.memory.grow(sink.write_document(&json, &mut task.effects.outputs)?)
    }
}
