//! A table with a history takes a key's versions in any order. Its last row is the one that came last, so it may be any.

use super::{
    listing::{Listing, Pair, Row},
    table::Table,
    workspace::Workspace,
};
use crate::{base::Result, data::Value};

/// The versions that the input gives a table. They are asked about in the order of their keys.
pub(super) struct Arrivals {
    history: Table,
    /// It is begun at the first question, since that sorts all versions and most audits ask none.
    versions: Option<Listing>,
    in_hand: Option<Row>,
}

impl Arrivals {
    pub fn new(history: Table) -> Self {
        Self { history, versions: None, in_hand: None }
    }

    /// Whether some order of the key's versions leaves the job's row, or its lack of one. The job's table is the old one.
    pub async fn could_leave(&mut self, pair: &Pair, workspace: &Workspace) -> Result<bool> {
        let versions = match &mut self.versions {
            Some(versions) => versions,
            None => {
                let versions = self.versions.insert(Listing::new(&self.history, workspace).await?);
                self.in_hand = versions.next().await?;
                versions
            }
        };
        let (key, kept) = match pair {
            Pair::Old(row) | Pair::Both(row, _) => (&row.key, Some(&row.values)),
            Pair::New(row) => (&row.key, None),
        };
        while let Some(version) = self.in_hand.take_if(|version| version.key < *key || version.key.starts_with(key)) {
            self.in_hand = versions.next().await?;
            if version.key.starts_with(key)
                && let [values @ .., _since, Value::Bool(is_delete)] = &version.values[..]
                && kept.map_or(*is_delete, |kept| !is_delete && kept == values)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
