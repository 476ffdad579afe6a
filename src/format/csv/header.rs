//! Finds the column that each field is read from, by the names in a header or in the `columns` option.

use super::dialect::Dialect;
use crate::{
    base::{Error, Result, excerpt, suggest},
    data::Origin,
};

/// A title and notes may stand above the header, which is looked for in so many lines.
pub(crate) const HEADER_LINES: usize = 32;

/// A field that is read from a column, and the column's name.
#[derive(Clone, Debug)]
pub(in crate::format) struct WantedColumn {
    pub field: usize,
    pub name: String,
}

/// The columns of one file or topic, matched with a spout's fields.
#[derive(Debug)]
pub(crate) struct Columns {
    pub dialect: Dialect,
    /// How many of the file's first lines are its header, or stand above it.
    pub skipped_lines: i64,
    /// For each column, the fields that read it.
    pub(super) fields: Vec<Vec<usize>>,
    /// The most cells that a row may have: one for each column.
    pub(super) max_cells: usize,
    /// The fewest cells that a row may have: one for each column up to the last that has a name.
    pub(super) min_cells: usize,
}

impl Columns {
    /// The columns of input that has no header. With no `names`, they are the wanted ones, in order.
    pub(super) fn by_position(wanted: &[WantedColumn], names: Option<&[String]>, dialect: Dialect) -> Result<Self> {
        let names = match names {
            Some(names) => names.to_vec(),
            None => distinct_names(wanted),
        };
        if let Some(name) = missing_names(wanted, &names).next() {
            let nearest = suggest(name, &names);
            return Err(Error::invalid(format!("`columns` lacks {}. {nearest}", excerpt(name))).about(name));
        }
        Self::new(wanted, &names, dialect, 0)
    }

    fn new(wanted: &[WantedColumn], names: &[String], dialect: Dialect, skipped_lines: i64) -> Result<Self> {
        let mut fields = vec![Vec::new(); names.len()];
        for WantedColumn { field, name } in wanted {
            match columns_called(names, name)[..] {
                [] => {}
                [column] => fields[column].push(*field),
                [_, _, ..] => {
                    let cure = "Rename one, or remove the header and name the columns with `columns`";
                    return Err(Error::failed(format!("several columns are called `{name}`. {cure}")));
                }
            }
        }
        let min_cells = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        Ok(Self { dialect, skipped_lines, fields, max_cells: names.len(), min_cells })
    }
}

/// A line that may be the header, as one dialect reads it.
pub(super) struct HeaderCandidate {
    /// The line's number, from 1.
    line_number: i64,
    dialect: Dialect,
    names: Vec<String>,
    /// How many of the wanted columns the line names.
    matches: usize,
}

impl HeaderCandidate {
    /// The candidate that stands until a line with any cell is seen.
    pub fn none() -> Self {
        Self { line_number: 0, dialect: Dialect::COMMA, names: Vec::new(), matches: 0 }
    }

    /// A line that the dialect can't cut into cells has no names.
    pub fn new(line: &str, line_number: i64, dialect: Dialect, wanted: &[WantedColumn]) -> Self {
        let cells = dialect.cells(line.trim_end_matches('\r'));
        let names: Result<Vec<_>, String> = cells.map(|cell| Ok(cell?.text.trim().to_owned())).collect();
        let names = names.unwrap_or_default();
        let matches = wanted.len() - missing_names(wanted, &names).count();
        Self { line_number, dialect, names, matches }
    }

    /// Whether this is a likelier header than a candidate that was tried before it.
    pub fn beats(&self, earlier: &Self) -> bool {
        if self.matches != earlier.matches {
            return self.matches > earlier.matches;
        }
        // More cells decide between the dialects of one line. Between lines they decide only while nothing matches,
        // to give the error the most names to suggest from.
        let cells_decide = self.line_number == earlier.line_number || self.matches == 0;
        cells_decide && self.names.len() > earlier.names.len()
    }

    /// Takes this line as the header. A column that `file` lacks gets a warning, but to lack all is an error.
    pub fn into_columns(self, wanted: &[WantedColumn], file: Option<&Origin>) -> Result<Columns> {
        let nearest = |name: &str| suggest(name, self.names.iter().map(|name| name.escape_debug().to_string()));
        for name in missing_names(wanted, &self.names) {
            if self.matches == 0 {
                let cure = "Check `delimiter`, or set `header: false` if there is none";
                return Err(Error::failed(format!("no header has the column `{name}`. {}", nearest(name))).advise(cure));
            }
            if let Some(file) = file {
                tracing::warn!("The {file} has no column `{name}`, so it is null. {}", nearest(name));
            }
        }
        Columns::new(wanted, &self.names, self.dialect, self.line_number)
    }
}

fn distinct_names(wanted: &[WantedColumn]) -> Vec<String> {
    let mut names = Vec::new();
    for column in wanted {
        if !names.contains(&column.name) {
            names.push(column.name.clone());
        }
    }
    names
}

/// The names of the wanted columns that are not among `names`.
fn missing_names<'a>(wanted: &'a [WantedColumn], names: &'a [String]) -> impl Iterator<Item = &'a str> {
    wanted.iter().map(|column| column.name.as_str()).filter(|name| columns_called(names, name).is_empty())
}

/// The columns that a name may mean: those that have it exactly, or else those that have it loosely.
fn columns_called(names: &[String], wanted: &str) -> Vec<usize> {
    let exact: Vec<_> = (0..names.len()).filter(|&column| names[column] == wanted).collect();
    if !exact.is_empty() {
        return exact;
    }
    let wanted = loose(wanted);
    (0..names.len()).filter(|&column| loose(&names[column]) == wanted).collect()
}

/// A name without its case, spaces, underscores and hyphens, so that `Store ID` is `store_id`.
fn loose(name: &str) -> String {
    name.chars().filter(|c| !c.is_whitespace() && !"_-".contains(*c)).flat_map(char::to_lowercase).collect()
}
