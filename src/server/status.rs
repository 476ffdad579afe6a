//! A daemon's status, summed up from its shards'.

use crate::engine::{Monitor, Phase, Status};
use std::sync::Arc;

/// The phase and reason are those of the shard that is worst off. The rest is of the shards that it runs.
pub(super) fn summary(monitors: &[Arc<Monitor>]) -> Status {
    let concern = |status: &Status| {
        let phases =
            [Phase::StandingBy, Phase::Finished, Phase::Running, Phase::Starting, Phase::Recovering, Phase::Waiting];
        (phases.iter().position(|phase| *phase == status.phase), status.reason.is_some())
    };
    let mut all: Vec<(usize, Status)> = monitors.iter().map(|monitor| monitor.status()).enumerate().collect();
    all.sort_by_key(|(_, status)| std::cmp::Reverse(concern(status)));
    let (shard, mut sum) = all.remove(0);
    sum.reason = sum.reason.map(|reason| if all.is_empty() { reason } else { format!("Shard {shard}: {reason}") });
    for (_, status) in all {
        let is_running = status.phase != Phase::StandingBy;
        sum.failures += status.failures;
        sum.last_failure = sum.last_failure.or(status.last_failure);
        sum.committed_txid = sum.committed_txid.max(status.committed_txid);
        for (sum, spout) in sum.spouts.values_mut().zip(status.spouts.into_values()) {
            sum.records += spout.records;
            if is_running {
                // A lag that is not known is not 0.
                sum.lag = sum.lag.zip(spout.lag).map(|(ours, theirs)| ours + theirs);
                sum.watermark = [sum.watermark.take(), spout.watermark].into_iter().flatten().min();
                sum.watermark_held_by = sum.watermark_held_by.take().or(spout.watermark_held_by);
            }
        }
    }
    sum
}
