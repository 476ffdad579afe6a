//! A table with a history takes a key's versions from several partitions in any order. Its last row may be the last of any.

use super::{
    listing::{Listing, Pair, Row},
    table::Table,
    workspace::Workspace,
};
use crate::{base::Result, data::Value};

/// What the name and the label of each state by origin start with.
const BY_ORIGIN: &str = "tine_by_origin_";

/// The replay's state that has each key's last row from each origin of a table.
pub(super) fn by_origin(table: &str) -> String {
    format!("{BY_ORIGIN}{table}")
}

/// Whether a step keeps such a state. The rows that it leaves out have been counted by its table's step.
pub(super) fn is_by_origin(label: &str) -> bool {
    label.starts_with(BY_ORIGIN)
}

/// The rows that may have come last. They are asked about in the order of their keys.
pub(super) struct Arrivals {
    last_rows: Listing,
    in_hand: Option<Row>,
    /// Where each has its origin, which is after the table's key.
    origin: usize,
}

impl Arrivals {
    pub async fn new(by_origin: &Table, workspace: &Workspace) -> Result<Self> {
        let mut last_rows = Listing::new(by_origin, workspace).await?;
        Ok(Self { in_hand: last_rows.next().await?, last_rows, origin: by_origin.key.len() - 1 })
    }

    /// Whether some order of the origins leaves the job's row, or its lack of one. The job's table is the old one.
    pub async fn could_leave(&mut self, pair: &Pair) -> Result<bool> {
        let (key, kept) = match pair {
            Pair::Old(row) | Pair::Both(row, _) => (&row.key, Some(&row.values[self.origin..])),
            Pair::New(row) => (&row.key, None),
        };
        while let Some(last) = self.in_hand.take_if(|last| last.key < *key || last.key.starts_with(key)) {
            self.in_hand = self.last_rows.next().await?;
            if last.key.starts_with(key)
                && let [_origin, values @ .., Value::Bool(is_delete)] = &last.values[self.origin..]
                && kept.map_or(*is_delete, |kept| !is_delete && kept == values)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
