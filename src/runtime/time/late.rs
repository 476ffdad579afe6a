//! What becomes of a row that comes after its window has ended.

use crate::{
    base::{Error, Result},
    data::{Chunk, Fields, show_time},
    runtime::{
        chain::Output,
        context::{Complaint, Counter},
        to_sink::ToSink,
    },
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
    /// The chunk's first columns are the stream's fields.
    pub(crate) fn handle(&self, chunk: &Chunk, rows: Vec<u32>, out: &mut Output<'_>) -> Result<()> {
        if rows.is_empty() {
            return Ok(());
        }
        let mut late = chunk.take(&rows.into())?;
        late.columns.truncate(self.fields.len());
        if self.stops {
            let cure = "Nothing is lost: to go on, set `late` to drop or to a sink. \
                 To wait longer from now on, raise `event_time.delay`: a window that has fired stays closed";
            return Err(Error::failed(describe(&late)).advise(cure));
        }
        let (step, effects) = (out.step(), &mut out.task.effects);
        effects.count(Counter::LateRows, &step, late.len() as u64);
        effects
            .complaints
            .entry((Counter::LateRows, step))
            .or_insert_with(|| Complaint { text: describe(&late), payload: None });
        self.sink.as_ref().map_or(Ok(()), |sink| sink.write(&late, out))
    }
}

fn describe(late: &Chunk) -> String {
    let place = late.place(0).map_or_else(|| "a row".to_owned(), |place| place.to_string());
    match late.stamps().map(|stamps| stamps.get(0)) {
        Some(stamp) if stamp.time < stamp.mark => {
            let [time, mark] = [stamp.time, stamp.mark].map(show_time);
            format!("{place}: it is late. Its time is {time}, and the watermark had reached {mark}")
        }
        stamp => {
            let time = stamp.map(|stamp| show_time(stamp.time)).unwrap_or_default();
            format!("{place}: it is late. Its time is {time}, and the end of an earlier run's input closed its window")
        }
    }
}
