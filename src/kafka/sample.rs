//! A look at a topic's latest records. It joins no group and commits nothing.

use super::{
    admin::{Admin, missing_topic},
    fetch_size::FetchLimits,
    ffi::Event,
    reader::{GroupOffset, Reader},
};
use crate::{
    base::{Error, Result},
    data::put_header,
};
use rdkafka::Offset;
use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

/// How long the search for records may take.
const TIMEOUT: Duration = Duration::from_secs(15);
/// A sample ends once its payloads take so many bytes.
const MAX_BYTES: usize = 32 << 20;

/// A record that is no tombstone.
pub(crate) struct Sampled {
    pub key: Option<Vec<u8>>,
    pub payload: Vec<u8>,
    /// They are packed.
    pub headers: Vec<u8>,
}

/// About `count` committed records, from all partitions.
pub(crate) fn sample(admin: &Admin, group: &str, topic: &str, count: usize) -> Result<Vec<Sampled>> {
    let Some(found) = admin.topic(topic)? else { return Err(missing_topic(admin, topic)) };
    let partitions: Vec<i32> = (0..found.partitions as i32).collect();
    let firsts = admin.offsets(topic, &partitions, Offset::Beginning)?;
    let ends = admin.offsets(topic, &partitions, Offset::End)?;
    let deadline = Instant::now() + TIMEOUT;
    // How many offsets before its end each partition is read from.
    let mut look_back = count.div_ceil(found.partitions.max(1)) as i64;
    loop {
        let mut starts = Vec::new();
        let mut covers_whole_topic = true;
        for (&partition, (first, end)) in partitions.iter().zip(firsts.iter().zip(&ends)) {
            let first = first.unwrap_or(0);
            let offset = first.max(end.unwrap_or(0) - look_back);
            covers_whole_topic &= offset == first;
            starts.push(GroupOffset { topic: topic.into(), partition, offset });
        }
        let reader = Reader::new(&admin.cluster, group, FetchLimits::large(MAX_BYTES), Duration::from_millis(50))?;
        let records = read_records(reader, &starts, count, deadline)?;
        if !records.is_empty() {
            return Ok(records);
        }
        if Instant::now() > deadline || covers_whole_topic {
            return Err(Error::failed(format!(
                "the topic `{topic}` has no committed record to look at. Send some first"
            )));
        }
        // Tombstones, transaction markers and aborted records take offsets too, so the next try starts further back.
        look_back = look_back.saturating_mul(32);
    }
}

/// Reads until every partition has ended, the sample is large enough, or the deadline has come.
fn read_records(reader: Reader, starts: &[GroupOffset], count: usize, deadline: Instant) -> Result<Vec<Sampled>> {
    let mut records = Vec::new();
    let mut bytes = 0;
    let mut ended = BTreeSet::new();
    reader.assign(starts)?;
    while ended.len() < starts.len() && records.len() < count && bytes < MAX_BYTES && Instant::now() < deadline {
        reader.read(usize::MAX, Duration::from_millis(20), |message| {
            if matches!(message.event(), Event::End) {
                ended.insert(message.partition());
            } else if let Some(payload) = message.payload() {
                bytes += payload.len();
                let mut headers = Vec::new();
                message.for_each_header(|name, value| put_header(&mut headers, name, value));
                records.push(Sampled { key: message.key().map(<[u8]>::to_vec), payload: payload.to_vec(), headers });
            }
        })?;
    }
    Ok(records)
}
