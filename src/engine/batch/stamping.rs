//! Gives each row of a spout its event time, and the watermark that it met in its own Kafka partition or file.
//!
//! That watermark depends on every row before, so this is done as the batch is cut, and not by its stages.

use crate::{
    base::{Error, Result},
    data::{Chunk, NO_WATERMARK, check_event_time},
    format::{Decoded, JsonEncoder, Rejected},
    spout::{Part, SpoutTime},
    topology::SpoutNode,
};
use arrow::{
    array::{AsArray, Int64Array},
    datatypes::TimestampMicrosecondType,
};
use tokio_util::task::AbortOnDropHandle;

/// Leaves only rows that have a usable event time, and the records that were set aside.
pub(super) async fn decode(node: &SpoutNode, time: &SpoutTime, parts: Vec<Part>, time_ms: i64) -> Result<Vec<Decoded>> {
    let start = |part| {
        let decoder = node.decoder.clone();
        match part {
            Part::Records(records) => Err(AbortOnDropHandle::new(tokio::spawn(async move {
                decoder.ok_or_else(|| Error::failed("it has no format for its records"))?.decode(&records, time_ms)
            }))),
            Part::Decoded(decoded) => Ok(Ok(decoded)),
            Part::Rows(chunk) => Ok(check_rows(node, time, chunk, time_ms)),
        }
    };
    let mut all = Vec::new();
    for part in parts.into_iter().map(start).collect::<Vec<_>>() {
        all.push(match part {
            Ok(ready) => ready?,
            Err(task) => task.await??,
        });
    }
    Ok(all)
}

fn check_rows(node: &SpoutNode, time: &SpoutTime, chunk: Chunk, time_ms: i64) -> Result<Decoded> {
    let (columns, mut rejected) = (chunk.views(&node.fields), Vec::new());
    let is_good = |(row, value): (usize, Option<i64>)| {
        let Err(cause) = check_event_time(value, (time_ms * 1000).saturating_add(time.max_future)) else { return true };
        let (cause, mut payload) = (format!("field `{}`: {cause}", node.fields[time.column].name), Vec::new());
        JsonEncoder::new(&node.fields, false).write(&mut payload, columns.iter().map(|column| column.get(row)));
        rejected.push(Rejected { offset: 0, cause, payload });
        false
    };
    let times = chunk.columns[time.column].as_primitive::<TimestampMicrosecondType>();
    let keep: Vec<bool> = times.iter().enumerate().map(is_good).collect();
    drop(columns);
    Ok(Decoded { chunk: chunk.filter(&keep.into())?, tombstones: 0, rejected, is_early: false })
}

/// `greatest` is the greatest time of the chunk's origin so far, and `floor` the spout's own watermark.
pub(super) fn stamp(chunk: Chunk, time: &SpoutTime, greatest: &mut i64, floor: i64) -> Chunk {
    let times = chunk.columns[time.column].as_primitive::<TimestampMicrosecondType>().values().clone();
    let mark = |&own: &i64| {
        let earlier = std::mem::replace(greatest, own.max(*greatest));
        time.delay.map_or(NO_WATERMARK, |delay| earlier.saturating_sub(delay)).max(floor)
    };
    let marks = times.iter().map(mark).collect();
    chunk.stamped(Int64Array::new(times, None), marks)
}
