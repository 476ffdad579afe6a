//! Gives each row of a spout its event time, and the watermark that it met in its own Kafka partition or file.
//!
//! That watermark depends on every row before, so rows are stamped as their batch is cut, and not by its stages.
//! Whether a row is late then depends on the row alone.

use crate::{
    base::{Error, Result},
    data::{Chunk, NO_WATERMARK, check_event_time},
    format::{Decoded, JsonEncoder, Records, Rejected},
    runtime::SpoutNode,
    spout::{Part, SpoutTime},
};
use arrow::{
    array::{AsArray, Int64Array},
    datatypes::TimestampMicrosecondType,
};
use tokio_util::task::AbortOnDropHandle;

/// One part of a cut, on its way to being rows.
enum Decoding {
    Running(AbortOnDropHandle<Result<Decoded>>),
    Done(Box<Result<Decoded>>),
}

/// Decodes a cut's parts side by side. Every row that comes out has a usable event time, and the others are rejected.
pub(super) async fn decode(node: &SpoutNode, time: &SpoutTime, parts: Vec<Part>, time_ms: i64) -> Result<Vec<Decoded>> {
    let mut started = Vec::new();
    for part in parts {
        started.push(match part {
            Part::Records(records) => Decoding::Running(spawn_decoder(node, records, time_ms)),
            Part::Decoded(decoded) => Decoding::Done(Box::new(Ok(decoded))),
            Part::Rows(chunk) => Decoding::Done(Box::new(reject_bad_times(node, time, chunk, time_ms))),
        });
    }
    let mut decoded = Vec::new();
    for decoding in started {
        decoded.push(match decoding {
            Decoding::Running(task) => task.await??,
            Decoding::Done(outcome) => (*outcome)?,
        });
    }
    Ok(decoded)
}

fn spawn_decoder(node: &SpoutNode, records: Records, time_ms: i64) -> AbortOnDropHandle<Result<Decoded>> {
    let decoder = node.decoder.clone();
    AbortOnDropHandle::new(tokio::spawn(async move {
        let Some(decoder) = decoder else { return Err(Error::failed("it has no format for its records")) };
        decoder.decode(&records, time_ms)
    }))
}

/// Checks the event times of rows that a spout made itself, as a decoder does for records.
fn reject_bad_times(node: &SpoutNode, time: &SpoutTime, chunk: Chunk, time_ms: i64) -> Result<Decoded> {
    let latest = (time_ms * 1000).saturating_add(time.max_future);
    let columns = chunk.views(&node.fields);
    let times = chunk.columns[time.column].as_primitive::<TimestampMicrosecondType>();
    let mut keep = vec![true; times.len()];
    let mut rejected = Vec::new();
    for (row, value) in times.iter().enumerate() {
        if let Err(cause) = check_event_time(value, latest) {
            let cause = format!("field `{}`: {cause}", node.fields[time.column].name);
            let mut payload = Vec::new();
            JsonEncoder::new(&node.fields, false).write(&mut payload, columns.iter().map(|column| column.get(row)));
            rejected.push(Rejected { offset: 0, cause, payload, metadata: None });
            keep[row] = false;
        }
    }
    drop(columns);
    let records = chunk.len();
    Ok(Decoded {
        chunk: chunk.filter(&keep.into())?,
        records,
        tombstones: 0,
        kept_tombstones: 0,
        rejected,
        is_early: false,
    })
}

/// Stamps a chunk's rows. `greatest` is the greatest time of the chunk's origin so far, and moves with each row. No row
/// meets a watermark below `floor`, which is the spout's own.
pub(super) fn stamp(chunk: Chunk, time: &SpoutTime, greatest: &mut i64, floor: i64) -> Chunk {
    let times = chunk.columns[time.column].as_primitive::<TimestampMicrosecondType>().values().clone();
    let pass_row = |&row_time: &i64| {
        let watermark = time.delay.map_or(NO_WATERMARK, |delay| greatest.saturating_sub(delay));
        *greatest = row_time.max(*greatest);
        watermark.max(floor)
    };
    let watermarks = times.iter().map(pass_row).collect();
    chunk.stamped(Int64Array::new(times, None), watermarks)
}
