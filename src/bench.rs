//! What the benchmark needs from inside the crate. It is not part of the API.

use crate::{
    data::{Error, Result},
    kafka::{Admin, Event, GroupOffset, Reader},
    server::Settings,
};
use std::time::Duration;

/// The bare reader: consumes a topic as the Kafka spout does, and only counts the records.
pub fn read_topic(settings: &Settings, topic: &str) -> Result<u64> {
    let cluster = settings.cluster()?;
    let found = Admin::new(&cluster)?.topic(topic)?.ok_or_else(|| Error::failed(format!("no topic {topic}")))?;
    let reader = Reader::new(&cluster, "bare-reader", cluster.memory.fetch, Duration::from_millis(100))?;
    let start = |partition| GroupOffset { topic: topic.into(), partition, offset: 0 };
    reader.assign(&(0..found.partitions as i32).map(start).collect::<Vec<_>>())?;
    let (mut records, mut ended) = (0, 0);
    while ended < found.partitions {
        reader.read(usize::MAX, Duration::from_millis(100), |message| match message.event() {
            Event::End => ended += 1,
            _ => records += 1,
        })?;
    }
    Ok(records)
}
