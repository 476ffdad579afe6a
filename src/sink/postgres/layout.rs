//! How the outbox holds a table's rows. These bytes are stored, so their form must not change.
//!
//! A batch is a series of *runs*. A run is the byte 1, a line of JSON that is its [`Layout`], and then a line for each
//! row, as COPY reads it.

use super::names::quote;
use crate::base::{Error, Result};
use serde::{Deserialize, Serialize};

/// The first byte of a run. The lines never have it, since control characters are escaped in them.
const RUN_MARK: u8 = 1;

/// What the lines of a run hold. With a key, each line has one more column, which says whether it deletes that key.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Layout {
    pub columns: Vec<String>,
    /// The indices of the key's columns. With none, rows are appended, unless the table has one row.
    pub key: Vec<usize>,
    /// The key has no columns, so each row replaces the table's one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_one_row: bool,
}

impl Layout {
    pub fn has_key(&self) -> bool {
        !self.key.is_empty()
    }

    pub fn replaces_rows(&self) -> bool {
        self.has_key() || self.has_one_row
    }

    /// All columns, as SQL lists them.
    pub fn column_list(&self) -> String {
        self.columns.iter().map(|name| quote(name)).collect::<Vec<_>>().join(", ")
    }

    /// The key's columns, as SQL lists them.
    pub fn key_list(&self) -> String {
        self.quoted_key().join(", ")
    }

    pub fn quoted_key(&self) -> Vec<String> {
        self.key.iter().map(|&column| quote(&self.columns[column])).collect()
    }

    /// The columns that are no part of the key.
    pub fn quoted_values(&self) -> Vec<String> {
        let values = (0..self.columns.len()).filter(|column| !self.key.contains(column));
        values.map(|column| quote(&self.columns[column])).collect()
    }
}

/// Consecutive rows of one layout.
pub(super) struct Run {
    pub layout: Layout,
    pub lines: Vec<u8>,
}

/// Adds a run to a batch's content.
pub(super) fn put_run(content: &mut Vec<u8>, layout: &Layout, lines: &[u8]) {
    content.push(RUN_MARK);
    content.extend(serde_json::to_vec(layout).expect("strings and numbers can always be written as JSON"));
    content.push(b'\n');
    content.extend_from_slice(lines);
}

/// A batch's runs, in order. Those of one layout that follow each other are made one.
pub(super) fn read_runs(content: &[u8]) -> Result<Vec<Run>> {
    let mut runs: Vec<Run> = Vec::new();
    for run in content.split(|&byte| byte == RUN_MARK).skip(1) {
        let first_line_bytes = memchr::memchr(b'\n', run).map_or(0, |end| end + 1);
        let (first_line, lines) = run.split_at(first_line_bytes);
        let layout: Layout = serde_json::from_slice(first_line)
            .map_err(|cause| Error::damaged("a batch in the outbox can't be read").caused_by(cause))?;
        if let Some(last) = runs.last_mut()
            && last.layout == layout
        {
            last.lines.extend_from_slice(lines);
        } else {
            runs.push(Run { layout, lines: lines.to_vec() });
        }
    }
    Ok(runs)
}

/// How many rows a batch has: one a line, but for the first line of each run.
pub(super) fn count_rows(content: &[u8]) -> usize {
    let lines = memchr::memchr_iter(b'\n', content).count();
    let runs = memchr::memchr_iter(RUN_MARK, content).count();
    lines.saturating_sub(runs)
}
