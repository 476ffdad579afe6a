//! Finds where a damaged record batch ends. Its own header can't be believed, but the broker's index can.
//!
//! A fetch starts with the whole record batch that has its offset. So a read from any offset inside the damaged batch
//! fails at that batch's start, and a binary search finds the first offset that does not.

use super::{
    config::Cluster,
    fetch_size::FetchLimits,
    reader::{GroupOffset, Reader},
};
use crate::base::{Error, Result};
use rdkafka::Offset;
use std::time::{Duration, Instant};

/// How long one step of the search may wait for Kafka.
const TIMEOUT: Duration = Duration::from_secs(10);
/// How long one fetch or one poll waits.
const POLL: Duration = Duration::from_millis(10);

/// The first offset after the damaged batch that starts at `damage`.
pub(crate) fn offset_after(cluster: &Cluster, group: &str, damage: &GroupOffset) -> Result<i64> {
    // A reader is of no more use after an error, so each step has a new one.
    let new_reader = || Reader::new(cluster, group, FetchLimits::large(0), POLL);
    let mut inside = damage.offset;
    let mut after = new_reader()?.offsets(&damage.topic, &[damage.partition], Offset::End)?[0].unwrap_or(0);
    while after - inside > 1 {
        let middle = inside + (after - inside) / 2;
        let reader = new_reader()?;
        read_first(&reader, GroupOffset { offset: middle, ..damage.clone() })?;
        if reader.damage() == Some(damage) {
            inside = middle;
        } else {
            after = middle;
        }
    }
    Ok(after)
}

/// Reads one message. Damage is no error here: the caller asks the reader for it.
fn read_first(reader: &Reader, from: GroupOffset) -> Result<()> {
    let began = Instant::now();
    reader.assign(&[from])?;
    while began.elapsed() < TIMEOUT {
        match reader.read(1, POLL, |_| {}) {
            Ok(0) => {}
            Ok(_) => return Ok(()),
            Err(_) if reader.damage().is_some() => return Ok(()),
            Err(error) => return Err(error),
        }
    }
    Err(Error::unavailable("Kafka does not answer for a partition that is damaged"))
}
