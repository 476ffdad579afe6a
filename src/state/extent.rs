//! Which blocks a shard's changelog has, as each checkpoint records it.

use crate::base::Txid;
use serde::{Deserialize, Serialize};

/// The blocks of a changelog, up to and with those of one batch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Extent {
    /// The blocks before this one have their tombstones.
    pub(super) first_block: u64,
    /// A rebuild starts here.
    pub base: Boundary,
    /// No present state needs a block before this one. It is the base's, or the first after a reset of all states.
    pub needed_block: u64,
    pub next_block: u64,
    /// About how many bytes were logged since the last copy began, and how many of them later changes have replaced.
    pub(super) bytes: u64,
    pub(super) stale_bytes: u64,
    /// How many cells all copies have logged.
    #[serde(default)]
    pub(super) copied_cells: u64,
    /// A copy is to begin as soon as one can, however little is stale.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_copy_due: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) copy: Option<StoreCopy>,
    /// Some cells are still only in the cell records of format 1.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) has_cell_records: bool,
}

/// A place between two transactions of the ledger.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Boundary {
    /// The number of the first block after it.
    pub block: u64,
    pub offset: i64,
}

/// A copy of the store into the changelog that is under way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct StoreCopy {
    pub start: Boundary,
    /// The first batch after the start. Its cells and later ones need no copy.
    pub txid: Txid,
    /// The keys up to this one have been copied.
    pub after: Vec<u8>,
}

impl Extent {
    /// The extent of a changelog that has no block yet.
    pub fn new(has_cell_records: bool) -> Self {
        Self { has_cell_records, ..Self::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Golden: users' checkpoints hold these.
    #[test]
    fn stored_json() {
        let copy = StoreCopy { start: Boundary { block: 7, offset: 8 }, txid: Txid(9), after: vec![0, 255] };
        let extent = Extent {
            first_block: 1,
            base: Boundary { block: 2, offset: 3 },
            needed_block: 2,
            next_block: 10,
            bytes: 5,
            stale_bytes: 4,
            copied_cells: 6,
            is_copy_due: true,
            copy: Some(copy),
            has_cell_records: true,
        };
        let stored = concat!(
            r#"{"first_block":1,"base":{"block":2,"offset":3},"needed_block":2,"next_block":10,"bytes":5,"#,
            r#""stale_bytes":4,"copied_cells":6,"is_copy_due":true,"#,
            r#""copy":{"start":{"block":7,"offset":8},"txid":9,"after":[0,255]},"has_cell_records":true}"#
        );
        assert_eq!(serde_json::to_string(&extent).unwrap(), stored);
        assert_eq!(serde_json::from_str::<Extent>(stored).unwrap(), extent);
    }
}
