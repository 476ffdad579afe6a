//! What becomes of a row that comes after its window has ended.

use super::{
    chain::Output,
    effects::{Complaint, Counter},
    to_sink::ToSink,
};
use crate::{
    base::{Error, Result},
    data::{Chunk, Fields, show_time},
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
            let cure = "Nothing is lost: to go on, set `late` to drop or to a sink. \
                 To wait longer from now on, raise `event_time.delay`: a window that has fired stays closed";
            return Err(Error::failed(describe_first(&late)).advise(cure));
        }
        let step = out.step();
        let effects = &mut out.task.effects;
        effects.count(Counter::LateRows, &step, late.len() as u64);
        let complaint = || Complaint { text: describe_first(&late), payload: None };
        effects.complaints.entry((Counter::LateRows, step)).or_insert_with(complaint);
        match &self.sink {
            Some(sink) => sink.write(&late, out),
            None => Ok(()),
        }
    }
}

/// Says where the first of some late rows came from, and why it is late.
fn describe_first(late: &Chunk) -> String {
    let place = match late.place(0) {
        Some(place) => place.to_string(),
        None => "a row".to_owned(),
    };
    let stamp = late.stamps().map(|stamps| stamps.get(0));
    let time = stamp.map(|stamp| show_time(stamp.time)).unwrap_or_default();
    let cause = match stamp {
        Some(stamp) if stamp.time < stamp.watermark => {
            format!("the watermark had reached {}", show_time(stamp.watermark))
        }
        _ => "the end of an earlier run's input closed its window".to_owned(),
    };
    format!("{place}: it is late. Its time is {time}, and {cause}")
}
