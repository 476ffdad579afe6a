//! A table as its sink describes it, and the line that a row of the stream becomes. Nothing here asks the server.

use super::{
    layout::{self, Layout},
    names::{check_name, quote_table},
    rows::{NULL, Rule},
};
use crate::{
    base::{Error, Result},
    data::{Fields, Value},
    format::from_json,
};

/// What a row does to its table.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::sink) enum Change {
    /// The row is appended, or with a key upserted.
    Put,
    /// The row of its key is deleted.
    Delete,
}

pub(super) struct Table {
    /// The sink's name in the outbox and in `tine_sinks`, which is `postgres:DATABASE/TABLE`.
    pub name: String,
    /// The table's name in SQL.
    pub quoted: String,
    pub fields: Fields,
    /// The table must have columns for so many of the first fields. Each other is written only if it has one.
    pub needed: usize,
    pub layout: Layout,
    /// A row that a constraint refuses goes to `tine_refused`, and does not stop the job.
    pub sets_aside: bool,
}

/// How the name of each sink that writes to a database begins.
pub(super) fn sink_prefix(database: &str) -> String {
    format!("postgres:{database}/")
}

impl Table {
    /// `table` may be `schema.table`. `key` has indices into `fields`, and with none the table has one row.
    pub fn new(
        database: &str,
        table: &str,
        fields: &Fields,
        needed: usize,
        key: Option<&[usize]>,
        sets_aside: bool,
    ) -> Result<Self> {
        for name in table.splitn(2, '.').chain(fields.names()) {
            check_name(name)?;
        }
        Ok(Self {
            name: format!("{}{table}", sink_prefix(database)),
            quoted: quote_table(table),
            fields: fields.clone(),
            needed,
            layout: Layout {
                columns: fields.names().map(str::to_owned).collect(),
                key: key.unwrap_or_default().to_vec(),
                has_one_row: key.is_some_and(<[_]>::is_empty),
            },
            sets_aside,
        })
    }
}

/// The columns that a table was found to have for a sink's fields.
pub(in crate::sink) struct Columns {
    fields: Fields,
    /// The index of each field that is written, and its rule.
    rules: Vec<(usize, Rule)>,
    layout: Layout,
}

impl Columns {
    pub(super) fn new(table: &Table, rules: Vec<(usize, Rule)>) -> Self {
        // Only a sink with no key leaves fields out, so the key's indices stay as they are.
        let columns = rules.iter().map(|&(field, _)| table.fields[field].name.clone()).collect();
        Self { fields: table.fields.clone(), rules, layout: Layout { columns, ..table.layout.clone() } }
    }

    /// Writes a row as a line for COPY. An `Err` is why the table can never take the row.
    pub fn write_line(&self, out: &mut Vec<u8>, row: &[Value<'_>], change: Change) -> Result<(), String> {
        for (column, (field, rule)) in self.rules.iter().enumerate() {
            if column > 0 {
                out.push(b'\t');
            }
            // A delete needs only its key, so its other values must not get it refused.
            if change == Change::Delete && !self.layout.key.contains(field) {
                out.extend_from_slice(NULL);
            } else {
                rule.write(out, &row[*field])
                    .map_err(|reason| format!("field `{}`: {reason}", self.fields[*field].name))?;
            }
        }
        if self.layout.replaces_rows() {
            out.extend_from_slice(if change == Change::Delete { b"\tt" } else { b"\tf" });
        }
        out.push(b'\n');
        Ok(())
    }

    /// The line of a row that is given as a JSON object.
    pub fn document(&self, json: &[u8]) -> Result<Vec<u8>> {
        let object: serde_json::Value = serde_json::from_slice(json).unwrap_or_default();
        let mut row = Vec::new();
        for field in self.fields.iter() {
            row.push(from_json(&object[&field.name], &field.ty)?);
        }
        let mut line = Vec::new();
        self.write_line(&mut line, &row, Change::Put).map_err(Error::failed)?;
        Ok(line)
    }

    /// Adds lines to a batch's content, as one run.
    pub fn put_run(&self, content: &mut Vec<u8>, lines: &[u8]) {
        layout::put_run(content, &self.layout, lines);
    }
}
