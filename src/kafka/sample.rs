//! A look at a topic's latest records. It joins no group and commits nothing.

use super::{
    admin::{Admin, missing_topic},
    ffi::Event,
    reader::{GroupOffset, Reader},
};
use crate::base::{Error, Result};
use rdkafka::Offset;
use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

const PATIENCE: Duration = Duration::from_secs(15);
const MAX_BYTES: usize = 32 << 20;

/// The payloads of about `count` committed records, from all partitions.
pub(crate) fn sample(admin: &Admin, group: &str, topic: &str, count: usize) -> Result<Vec<Vec<u8>>> {
    let partitions = admin.topic(topic)?.ok_or_else(|| missing_topic(admin, topic))?.partitions;
    let (numbers, mut share) = (Vec::from_iter(0..partitions as i32), count.div_ceil(partitions.max(1)) as i64);
    let (firsts, ends) =
        (admin.offsets(topic, &numbers, Offset::Beginning)?, admin.offsets(topic, &numbers, Offset::End)?);
    let deadline = Instant::now() + PATIENCE;
    loop {
        let start = |(&partition, (first, end)): (&i32, (&Option<i64>, &Option<i64>))| GroupOffset {
            topic: topic.into(),
            partition,
            offset: first.unwrap_or(0).max(end.unwrap_or(0) - share),
        };
        let starts = Vec::from_iter(numbers.iter().zip(firsts.iter().zip(&ends)).map(start));
        let payloads =
            read(Reader::new(&admin.cluster, group, MAX_BYTES, Duration::from_millis(50))?, &starts, count, deadline)?;
        if !payloads.is_empty() {
            return Ok(payloads);
        }
        if Instant::now() > deadline
            || starts.iter().zip(&firsts).all(|(start, first)| start.offset == first.unwrap_or(0))
        {
            return Err(Error::failed(format!(
                "the topic `{topic}` has no committed record to look at. Send some first"
            )));
        }
        // Tombstones, markers and aborted records take offsets too.
        share = share.saturating_mul(32);
    }
}

fn read(reader: Reader, starts: &[GroupOffset], count: usize, deadline: Instant) -> Result<Vec<Vec<u8>>> {
    let (mut payloads, mut ended, mut bytes) = (Vec::new(), BTreeSet::new(), 0);
    reader.assign(starts)?;
    while ended.len() < starts.len() && payloads.len() < count && bytes < MAX_BYTES && Instant::now() < deadline {
        reader.read(usize::MAX, Duration::from_millis(20), |message| match (message.event(), message.payload()) {
            (Event::Record, Some(payload)) => {
                bytes += payload.len();
                payloads.push(payload.to_vec());
            }
            (Event::End, _) => drop(ended.insert(message.partition())),
            _ => {}
        })?;
    }
    Ok(payloads)
}
