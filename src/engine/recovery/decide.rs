//! Recovery's decision, as a pure function of what the store and the ledger say.

use crate::{
    base::{Error, Result},
    state::{Checkpoint, Replay, journal::Stored},
};
use std::ops::RangeInclusive;

/// How a store gets to the ledger's last checkpoint.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Decision {
    /// The store's last batch is the ledger's.
    Keep,
    /// The store's last batch did not commit, and the one before it is the ledger's last.
    Undo,
    /// The store is behind, and replays the changelog. Its batch in doubt, if it has one, is undone first.
    RollForward {
        from_offset: i64,
        replay: Replay,
        /// The store has seen every delete from before this time.
        since_ms: i64,
    },
    /// The store is emptied, and replays the changelog from its base.
    Rebuild,
}

/// Batches are compared by attempt as well as by txid, since two owners may each have written a batch of one txid.
///
/// Only a store whose time is in `recent_ms` can roll forward. Compaction may have dropped a delete that an older one
/// never saw, and one that was stamped by a clock far ahead may be of any age. Nor can a store that lacks
/// blocks from before the changelog's base.
pub(super) fn decide(stored: &Stored, truth: &Checkpoint, recent_ms: RangeInclusive<i64>) -> Result<Decision> {
    match stored {
        Stored::Nothing => Ok(Decision::Rebuild),
        Stored::Settled(last) if last.is_same_batch(truth) => Ok(Decision::Keep),
        Stored::Settled(last) => catch_up(last, truth, recent_ms),
        Stored::InDoubt { last, .. } if last.is_same_batch(truth) => Ok(Decision::Keep),
        Stored::InDoubt { earlier, .. } if earlier.is_same_batch(truth) => Ok(Decision::Undo),
        Stored::InDoubt { earlier, .. } => catch_up(earlier, truth, recent_ms),
        // The store has cells of batches after the truth, and nothing to undo them by.
        Stored::Replaying(last) if last.is_same_batch(truth) => Ok(Decision::Rebuild),
        Stored::Replaying(last) => catch_up(last, truth, recent_ms),
    }
}

/// Decides for a store whose last batch that is known to have committed is not the truth's.
fn catch_up(committed: &Checkpoint, truth: &Checkpoint, recent_ms: RangeInclusive<i64>) -> Result<Decision> {
    if committed.txid >= truth.txid {
        return Err(Error::failed(format!(
            "the store has a committed batch {} that the ledger lacks, whose last is batch {}: Kafka has lost \
             acknowledged records. Nothing was changed. To go on from the ledger all the same, delete the data folder",
            committed.txid, truth.txid
        )));
    }
    let next_block = committed.changelog.as_ref().map_or(0, |extent| extent.next_block);
    let base_block = truth.changelog.as_ref().map_or(0, |extent| extent.base.block);
    if !recent_ms.contains(&committed.time_ms) || next_block < base_block {
        return Ok(Decision::Rebuild);
    }
    let replay = Replay::after(committed.changelog.as_ref());
    Ok(Decision::RollForward { from_offset: committed.ledger_offset, replay, since_ms: committed.time_ms })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        base::Txid,
        state::{Identity, LedgerId, Manifest},
    };

    /// Batch `txid` as written by `owner`, at `txid` seconds and at offset 10 × `txid`.
    fn batch(txid: u64, owner: char) -> Checkpoint {
        let manifest = Manifest::new(Identity { shards: 1, deployment: String::new(), ledger: LedgerId::Local });
        let first = Checkpoint::first(manifest, txid as i64 * 1000);
        Checkpoint { txid: Txid(txid), attempt: owner.into(), ledger_offset: txid as i64 * 10, ..first }
    }

    #[test]
    fn the_table() {
        let doubt = || Stored::InDoubt { last: batch(5, 'A'), earlier: Box::new(batch(4, 'A')) };
        let settled = || Stored::Settled(batch(4, 'A'));
        let roll = Some(Decision::RollForward { from_offset: 40, replay: Replay::OF_CELL_RECORDS, since_ms: 4000 });
        let keep = Some(Decision::Keep);
        let undo = Some(Decision::Undo);
        let rebuild = Some(Decision::Rebuild);
        let table = [
            ("no store", Stored::Nothing, batch(5, 'A'), 0, rebuild),
            ("committed", doubt(), batch(5, 'A'), 0, keep),
            ("not committed", doubt(), batch(4, 'A'), 0, undo),
            ("another owner's batch of the same txid", doubt(), batch(5, 'B'), 0, roll),
            ("in doubt and far behind", doubt(), batch(9, 'B'), 0, roll),
            ("settled", settled(), batch(4, 'A'), 0, keep),
            ("settled and behind", settled(), batch(5, 'B'), 0, roll),
            ("a roll forward was cut short", Stored::Replaying(batch(4, 'A')), batch(6, 'B'), 0, roll),
            ("old, but not behind", doubt(), batch(4, 'A'), 9000, undo),
            ("old and behind", doubt(), batch(6, 'B'), 4001, rebuild),
            ("two batches ahead", doubt(), batch(3, 'A'), 0, None),
            ("a committed batch ahead", settled(), batch(3, 'A'), 0, None),
            ("another history", doubt(), batch(4, 'B'), 0, None),
        ];
        for (case, stored, truth, oldest_ms, expected) in table {
            assert_eq!(decide(&stored, &truth, oldest_ms..=i64::MAX).ok(), expected, "{case}");
        }
        assert_eq!(decide(&settled(), &batch(5, 'B'), 0..=3999).ok(), rebuild, "stamped by a clock far ahead");
    }
}
