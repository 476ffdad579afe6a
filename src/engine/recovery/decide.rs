//! Recovery's decision, as a pure function of what the store and the ledger say.

use crate::{
    base::{Error, Result},
    state::{Checkpoint, journal::Stored},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Decision {
    /// The store's last batch is the ledger's.
    Keep,
    /// The store's last batch did not commit, and the one before it is the ledger's last.
    Undo,
    /// The store is behind. Its batch in doubt, if it has one, is undone first.
    RollForward {
        from_offset: i64,
        since_ms: i64,
    },
    Rebuild,
}

/// A store from before `oldest_ms` can't roll forward: compaction may have dropped a delete that it never saw.
pub(super) fn decide(stored: &Stored, truth: &Checkpoint, oldest_ms: i64) -> Result<Decision> {
    let (committed, if_same) = match stored {
        Stored::Nothing => return Ok(Decision::Rebuild),
        Stored::InDoubt { last, .. } if last.is_same_batch(truth) => return Ok(Decision::Keep),
        Stored::InDoubt { earlier, .. } => (&**earlier, Decision::Undo),
        Stored::Settled(last) => (last, Decision::Keep),
        Stored::Replaying(last) => (last, Decision::Rebuild),
    };
    if committed.is_same_batch(truth) {
        Ok(if_same)
    } else if committed.txid >= truth.txid {
        Err(Error::failed(format!(
            "the store has a committed batch {} that the ledger lacks, whose last is batch {}: Kafka has lost \
             acknowledged records. Nothing was changed. To go on from the ledger all the same, delete the data folder",
            committed.txid, truth.txid
        )))
    } else if committed.time_ms < oldest_ms {
        Ok(Decision::Rebuild)
    } else {
        Ok(Decision::RollForward { from_offset: committed.ledger_offset, since_ms: committed.time_ms })
    }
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
        let roll = Some(Decision::RollForward { from_offset: 40, since_ms: 4000 });
        let (keep, undo, rebuild) = (Some(Decision::Keep), Some(Decision::Undo), Some(Decision::Rebuild));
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
            assert_eq!(decide(&stored, &truth, oldest_ms).ok(), expected, "{case}");
        }
    }
}
