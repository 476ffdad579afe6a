//! When RocksDB compacts: soon while cells are read or replaced, and late while the store only takes new ones.
//!
//! Compaction drops old values, and leaves reads fewer files to try. A state that only grows, as that of a `dedup` does
//! for the length of its `ttl`, gains neither, and would be written three times over for nothing.

use crate::state::changes::ChangedCells;
use parking_lot::Mutex;
use rocksdb::{DB, DBCompactionStyle, Error, Options};

/// Compaction begins once a lookup may have to try so many files.
const USUAL_RUNS: i32 = 12;
/// The same for a store that only grows.
const GROWING_RUNS: i32 = 48;
/// A store's use is judged after so many cells, since a change of RocksDB's options is written to disk.
const JUDGED_CELLS: usize = 1 << 18;
/// A store only grows if it takes so many new cells for each that is read or replaced.
const NEW_FOR_EACH_OTHER: usize = 4;

pub(super) fn configure(options: &mut Options) {
    // A batch's keys lie all over the store, so compaction by levels would write each cell about three times as often.
    options.set_compaction_style(DBCompactionStyle::Universal);
    options.set_level_zero_file_num_compaction_trigger(USUAL_RUNS);
    options.set_level_zero_slowdown_writes_trigger(GROWING_RUNS + 2 * USUAL_RUNS);
    options.set_level_zero_stop_writes_trigger(GROWING_RUNS + 3 * USUAL_RUNS);
}

/// Watches how one database is used, and sets its compaction to suit.
#[derive(Default)]
pub(super) struct CompactionPace(Mutex<Counts>);

/// The cells since the last judgement, and what that found.
#[derive(Default)]
struct Counts {
    new: usize,
    read_or_replaced: usize,
    is_growing: bool,
}

impl Counts {
    /// Gives the number of runs to compact at, if that has changed.
    fn judge(&mut self) -> Option<i32> {
        if self.new + self.read_or_replaced < JUDGED_CELLS {
            return None;
        }
        let was_growing = self.is_growing;
        *self = Self { is_growing: self.new >= NEW_FOR_EACH_OTHER * self.read_or_replaced, ..Self::default() };
        if self.is_growing == was_growing {
            return None;
        }
        Some(if self.is_growing { GROWING_RUNS } else { USUAL_RUNS })
    }
}

impl CompactionPace {
    pub fn note_reads(&self, cells: usize) {
        self.0.lock().read_or_replaced += cells;
    }

    pub fn note_write(&self, db: &DB, cells: &ChangedCells) -> Result<(), Error> {
        let new = cells.new_cells();
        let mut counts = self.0.lock();
        counts.new += new;
        counts.read_or_replaced += cells.len() - new;
        let Some(runs) = counts.judge() else { return Ok(()) };
        drop(counts);
        db.set_options(&[("level0_file_num_compaction_trigger", &runs.to_string())])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_store_is_compacted_late_only_while_it_takes_little_but_new_cells() {
        let mut counts = Counts::default();
        let mut after = |new, read_or_replaced| {
            counts.new += new;
            counts.read_or_replaced += read_or_replaced;
            counts.judge()
        };
        assert_eq!(after(1000, 0), None);
        assert_eq!(after(400_000, 20_000), Some(GROWING_RUNS));
        assert_eq!(after(400_000, 20_000), None);
        assert_eq!(after(0, 400_000), Some(USUAL_RUNS));
        assert_eq!(after(200_000, 200_000), None);
    }
}
