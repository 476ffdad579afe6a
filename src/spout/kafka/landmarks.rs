//! Tells a topic from one that was made again under its name, where Kafka gives it no id.
//!
//! Retention and compaction only remove records, so a landmark stays true for as long as its log lives. A log that was
//! begun afresh has newer records at its first offsets, and one question to the broker shows that.

use crate::{base::Result, kafka::Admin};
use std::collections::BTreeMap;

/// Says of a partition that no record before `offset` has a timestamp of `time_ms` or later.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Landmark {
    pub time_ms: i64,
    pub offset: i64,
}

/// Kafka's answer for each partition's landmark: the first offset with its time or a later one, if there is any.
fn first_offsets(admin: &Admin, topic: &str, landmarks: &BTreeMap<i32, Landmark>) -> Result<Vec<Option<i64>>> {
    let times: Vec<_> = landmarks.iter().map(|(partition, landmark)| (*partition, landmark.time_ms)).collect();
    admin.offsets_at_times(topic, &times)
}

/// Makes each of `guesses` true, by lowering its offset where timestamps are out of order.
pub(super) fn settle(admin: &Admin, topic: &str, guesses: &mut BTreeMap<i32, Landmark>) -> Result<()> {
    let firsts = first_offsets(admin, topic, guesses)?;
    for (landmark, first) in guesses.values_mut().zip(firsts) {
        if let Some(first) = first {
            landmark.offset = landmark.offset.min(first);
        }
    }
    Ok(())
}

/// Whether each landmark is still true, as it is unless the topic was made again.
pub(super) fn all_hold(admin: &Admin, topic: &str, landmarks: &BTreeMap<i32, Landmark>) -> Result<bool> {
    let firsts = first_offsets(admin, topic, landmarks)?;
    Ok(landmarks.values().zip(firsts).all(|(landmark, first)| first.is_none_or(|first| first >= landmark.offset)))
}
