//! What becomes of a row that comes after its window has ended.

use super::{chain::Output, complaints::Example, effects::Counter, to_sink::ToSink};
use crate::{
    base::{Error, Result, reset_command},
    data::{Chunk, Fields, Stamp, show_time},
    sink::Sink,
};

/// What becomes of a late row. It is always counted.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Late {
    /// The job fails before the row's batch commits, so that nothing is lost.
    Stop,
    /// The row is left out.
    Drop,
    /// The row is written to a sink, as part of its batch.
    To(Sink),
}

/// A [`Late`], fitted to a stream's fields.
#[derive(Clone)]
pub(crate) struct LateRows {
    pub fields: Fields,
    pub stops: bool,
    pub sink: Option<ToSink>,
}

impl LateRows {
    /// Takes these rows of a chunk, whose first columns are the stream's fields. The caller leaves them out.
    pub fn handle(&self, chunk: &Chunk, rows: Vec<u32>, out: &mut Output<'_>) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let mut late = chunk.take(&rows.into())?;
        late.columns.truncate(self.fields.len());
        if self.stops {
            let prevention = if first_stamp(&late).is_some_and(is_behind_watermark) {
                "To wait longer from now on, raise `event_time.delay`: a window that has fired stays closed".to_owned()
            } else {
                format!(
                    "To count it, have all input read again with {}. A view with no `emit: closed` would keep its rows open from \
                     run to run",
                    reset_command("--all")
                )
            };
            let cure = format!("Nothing is lost: to go on, set `late` to drop or to a sink. {prevention}");
            return Err(Error::failed(describe_first(&late)).advise(&cure));
        }
        let step = out.step();
        let example = || Example { text: describe_first(&late), payload: None };
        out.task.effects.complain(Counter::LateRows, &step, "late", late.len() as u64, example);
        match &self.sink {
            Some(sink) => sink.write(&late, out),
            None => Ok(()),
        }
    }
}

fn first_stamp(late: &Chunk) -> Option<Stamp> {
    late.stamps().map(|stamps| stamps.get(0))
}

/// A late row that is not behind it is late by the end of an earlier run's input.
fn is_behind_watermark(stamp: Stamp) -> bool {
    stamp.time < stamp.watermark
}

/// Says where the first of some late rows came from, and why it is late.
fn describe_first(late: &Chunk) -> String {
    let place = match late.place(0) {
        Some(place) => place.to_string(),
        None => "the output of an earlier step or view".to_owned(),
    };
    let stamp = first_stamp(late);
    let time = stamp.map(|stamp| show_time(stamp.time)).unwrap_or_default();
    let cause = match stamp {
        Some(stamp) if is_behind_watermark(stamp) => {
            format!("the watermark had reached {}", show_time(stamp.watermark))
        }
        _ => "the end of an earlier run's input closed its window".to_owned(),
    };
    format!("{place}: it is late. Its time is {time}, and {cause}")
}
