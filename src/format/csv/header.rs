//! Which column each field is read from.

use super::dialect::Dialect;

/// A title and notes may stand above the header, which is looked for in so many lines.
pub(crate) const HEADER_LINES: usize = 32;

#[derive(Debug)]
pub(crate) struct Columns {
    pub dialect: Dialect,
    /// How many of the file's first lines are its header, or stand above it.
    pub skipped_lines: i64,
    /// The fields that read each column.
    pub(super) fields: Vec<Vec<usize>>,
    /// How many there are, and how many of them up to the last that has a name.
    pub(super) width: usize,
    pub(super) named: usize,
}

/// `Store ID` is `store_id`.
fn loose(name: &str) -> String {
    name.chars().filter(|c| !c.is_whitespace() && !"_-".contains(*c)).flat_map(char::to_lowercase).collect()
}

/// The columns that a name may mean.
pub(super) fn find(names: &[String], wanted: &str) -> Vec<usize> {
    let all = |is_it: &dyn Fn(&str) -> bool| (0..names.len()).filter(|&index| is_it(&names[index])).collect::<Vec<_>>();
    Some(all(&|name| name == wanted))
        .filter(|exact| !exact.is_empty())
        .unwrap_or_else(|| all(&|name| loose(name) == loose(wanted)))
}
