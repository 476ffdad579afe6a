//! Which column each field is read from.

use super::{CsvReader, dialect::Dialect};
use crate::{
    base::{Error, Result, excerpt, suggest},
    data::Origin,
};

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
fn find(names: &[String], wanted: &str) -> Vec<usize> {
    let all = |is_it: &dyn Fn(&str) -> bool| (0..names.len()).filter(|&index| is_it(&names[index])).collect::<Vec<_>>();
    Some(all(&|name| name == wanted))
        .filter(|exact| !exact.is_empty())
        .unwrap_or_else(|| all(&|name| loose(name) == loose(wanted)))
}

impl CsvReader {
    /// For input that has no header.
    pub fn by_position(&self) -> Result<Columns> {
        let names = self.options.columns.clone().unwrap_or_else(|| {
            let mut seen = std::collections::HashSet::new();
            self.wanted.iter().map(|(_, name)| name.clone()).filter(|name| seen.insert(name.clone())).collect()
        });
        if let Some((_, name)) = self.wanted.iter().find(|(_, name)| find(&names, name).is_empty()) {
            return Err(
                Error::invalid(format!("`columns` lacks {}. {}", excerpt(name), suggest(name, &names))).about(name)
            );
        }
        self.columns(&names, self.dialect.unwrap_or(Dialect::COMMA), 0)
    }

    /// The header is the first of these lines that names the most fields. A field that a file lacks gets a warning.
    pub fn find_header(&self, lines: &[Vec<u8>], file: Option<&Origin>) -> Result<Columns> {
        let has_bare_return = |line: &Vec<u8>| {
            line.trim_ascii_end().split(|&byte| byte == b'"').step_by(2).any(|bare| bare.contains(&b'\r'))
        };
        if lines.first().is_some_and(has_bare_return) {
            return Err(Error::failed("its lines end with a carriage return alone. Save it with LF or CRLF"));
        }
        let mut best = ((0, 0), Vec::new(), Dialect::COMMA, 0);
        for (number, line) in (1..).zip(lines) {
            let text = self.text(line, file.is_some()).unwrap_or_default();
            for dialect in self.dialect.map_or(Dialect::USUAL.to_vec(), |dialect| vec![dialect]) {
                let names =
                    dialect.cells(text.trim_end_matches('\r')).map(|cell| cell.map(|cell| cell.text.trim().to_owned()));
                let names = names.collect::<Result<Vec<_>, _>>().unwrap_or_default();
                let score =
                    (self.wanted.iter().filter(|(_, name)| !find(&names, name).is_empty()).count(), names.len());
                if score.0 > best.0.0 || (score > best.0 && (number == best.3 || score.0 == 0)) {
                    best = (score, names, dialect, number);
                }
            }
        }
        let ((found, _), names, dialect, number) = best;
        let nearest = |name: &str| suggest(name, names.iter().map(|name| name.escape_debug().to_string()));
        for (_, name) in self.wanted.iter().filter(|(_, name)| find(&names, name).is_empty()) {
            if found == 0 {
                let cure = "Check `delimiter`, or set `header: false` if there is none";
                return Err(Error::failed(format!("no header has the column `{name}`. {}", nearest(name))).advise(cure));
            }
            file.inspect(|file| tracing::warn!("The {file} has no column `{name}`, so it is null. {}", nearest(name)));
        }
        self.columns(&names, dialect, number)
    }

    fn columns(&self, names: &[String], dialect: Dialect, skipped_lines: i64) -> Result<Columns> {
        let mut fields = vec![Vec::new(); names.len()];
        for (field, name) in &self.wanted {
            match find(names, name)[..] {
                [] => {}
                [column] => fields[column].push(*field),
                _ => {
                    let cure = "Rename one, or remove the header and name the columns with `columns`";
                    return Err(Error::failed(format!("several columns are called `{name}`. {cure}")));
                }
            }
        }
        let named = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        Ok(Columns { dialect, skipped_lines, fields, width: names.len(), named })
    }
}
