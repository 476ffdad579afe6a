//! A daemon's status, summed up from its shards'.

use crate::engine::{Monitor, Phase, Status};
use std::{cmp::Reverse, sync::Arc};

/// The phase and the reason are those of the shard that is worst off. Lags and watermarks cover only the shards that
/// this daemon runs, since a standby does not know them.
pub(super) fn summary(monitors: &[Arc<Monitor>]) -> Status {
    let mut others: Vec<(usize, Status)> = monitors.iter().map(|monitor| monitor.status()).enumerate().collect();
    // Within one phase, a shard that gives a reason goes first.
    others.sort_by_key(|(_, status)| Reverse((severity(status.phase), status.reason.is_some())));
    let (worst_shard, mut summary) = others.remove(0);
    if !others.is_empty() {
        summary.reason = summary.reason.map(|reason| format!("Shard {worst_shard}: {reason}"));
    }
    for (_, status) in others {
        add_shard(&mut summary, status);
    }
    summary
}

/// The committed rows of all shards that a sink has yet to take.
pub(super) fn outbox_rows(monitors: &[Arc<Monitor>]) -> u64 {
    monitors.iter().map(|monitor| monitor.outbox_rows()).sum()
}

/// How much a phase should concern an operator. Any shard that the daemon runs outranks one that stands by.
fn severity(phase: Phase) -> u8 {
    match phase {
        Phase::StandingBy => 0,
        Phase::Finished => 1,
        Phase::Running => 2,
        Phase::Starting => 3,
        Phase::Recovering => 4,
        Phase::Waiting => 5,
    }
}

fn add_shard(summary: &mut Status, shard: Status) {
    summary.failures += shard.failures;
    if summary.last_failure.is_none() {
        summary.last_failure = shard.last_failure;
    }
    for (check, rows) in shard.checks {
        *summary.checks.entry(check).or_default() += rows;
    }
    summary.committed_txid = summary.committed_txid.max(shard.committed_txid);
    // Every shard has the same spouts, in the same order.
    for (sum, spout) in summary.spouts.values_mut().zip(shard.spouts.into_values()) {
        sum.records += spout.records;
        if shard.phase == Phase::StandingBy {
            continue;
        }
        // An unknown lag is not 0, so it makes the sum unknown.
        sum.lag = match (sum.lag, spout.lag) {
            (Some(ours), Some(theirs)) => Some(ours + theirs),
            _ => None,
        };
        sum.watermark = match (sum.watermark.take(), spout.watermark) {
            (Some(ours), Some(theirs)) => Some(ours.min(theirs)),
            (ours, theirs) => ours.or(theirs),
        };
        if sum.watermark_held_by.is_none() {
            sum.watermark_held_by = spout.watermark_held_by;
        }
    }
}
