//! Which of the records that a job has read are no longer in Kafka.

use super::{position, topics::Topics};
use crate::{base::Result, spout::Needed};

/// A line for each gap in the records that a replay needs.
pub(super) fn gaps(topics: &Topics, needed: &Needed) -> Result<Vec<String>> {
    let from = position::decode(&needed.from)?;
    let until = position::decode(&needed.until)?;
    let mut gaps = Vec::new();
    for (name, end) in until.iter().filter(|(name, _)| topics.would_read(name)) {
        // The spout has met some partitions only later. Each of those then had all its records, for all that is known.
        let start_of =
            |partition: usize| from.get(name).and_then(|start| start.offsets.get(partition)).map_or(0, |&at| at);
        let unread = || (0..end.offsets.len()).filter(|&partition| start_of(partition) < end.offsets[partition]);
        if unread().next().is_none() {
            continue;
        }
        let Some((_, topic)) = topics.present.iter().find(|(present, _)| present == name) else {
            gaps.push(format!("the topic {name} was deleted"));
            continue;
        };
        if topics.is_made_again(&until, name, topic)? || topics.is_made_again(&from, name, topic)? {
            gaps.push(format!("the topic {name} was deleted and made again"));
            continue;
        }
        let bounds = topics.bounds(name, end.offsets.len())?;
        for partition in unread() {
            let start = start_of(partition);
            let first = bounds[partition].first.min(end.offsets[partition]);
            if start < first {
                let last = first - 1;
                gaps.push(format!("retention took offsets {start} to {last} of topic {name}, partition {partition}"));
            }
            if bounds[partition].end < end.offsets[partition] {
                gaps.push(format!(
                    "topic {name}, partition {partition} was cut back to offset {}",
                    bounds[partition].end
                ));
            }
        }
        match topics.compaction(name)? {
            Some(_) if !needed.bears_compaction => gaps.push(format!(
                "the topic {name} is compacted, so it may lack all but each key's last record, and the spout is no table"
            )),
            Some(keeps_tombstones) if needed.rested.is_some_and(|rested| rested > keeps_tombstones / 2) => {
                gaps.push(format!("compaction may have dropped tombstones of the topic {name} since it was last read"));
            }
            Some(_) | None => {}
        }
    }
    Ok(gaps)
}
