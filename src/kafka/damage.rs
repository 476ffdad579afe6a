//! Finds where a damaged record batch ends. Its own header can't be believed, but the broker's index can.

use super::{
    config::Cluster,
    reader::{GroupOffset, Reader},
};
use crate::base::{Error, Result};
use rdkafka::Offset;
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(10);
const WAIT: Duration = Duration::from_millis(10);

/// The first offset after the damaged batch that starts at `damage`.
pub(crate) fn offset_after(cluster: &Cluster, group: &str, damage: &GroupOffset) -> Result<i64> {
    let new_reader = || Reader::new(cluster, group, 0, WAIT);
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

/// A fetch starts with the whole batch that has its offset. Damage is left for the reader to tell.
fn read_first(reader: &Reader, from: GroupOffset) -> Result<()> {
    let began = Instant::now();
    reader.assign(&[from])?;
    while began.elapsed() < PATIENCE {
        match reader.read(1, WAIT, |_| {}) {
            Ok(0) => {}
            Err(error) if reader.damage().is_none() => return Err(error),
            _ => return Ok(()),
        }
    }
    Err(Error::unavailable("Kafka does not answer for a partition that is damaged"))
}
