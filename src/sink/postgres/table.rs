//! A table as its sink describes it, and the line that a row of the stream becomes. Nothing here asks the server.

use super::{
    layout::Layout,
    names::{check_name, quote_table},
    rows::{NULL, Rule},
};
use crate::{
    base::Result,
    data::{Fields, Value},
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
    pub fn new(database: &str, table: &str, fields: &Fields, key: Option<&[usize]>, sets_aside: bool) -> Result<Self> {
        for name in table.splitn(2, '.').chain(fields.names()) {
            check_name(name)?;
        }
        Ok(Self {
            name: format!("{}{table}", sink_prefix(database)),
            quoted: quote_table(table),
            fields: fields.clone(),
            layout: Layout {
                columns: fields.names().map(str::to_owned).collect(),
                key: key.unwrap_or_default().to_vec(),
                has_one_row: key.is_some_and(<[_]>::is_empty),
            },
            sets_aside,
        })
    }

    /// Writes a row as a line for COPY, by a rule for each field. An `Err` is why the table can never take the row.
    pub fn write_line(
        &self,
        rules: &[Rule],
        out: &mut Vec<u8>,
        row: &[Value<'_>],
        change: Change,
    ) -> Result<(), String> {
        for (index, (rule, value)) in rules.iter().zip(row).enumerate() {
            if index > 0 {
                out.push(b'\t');
            }
            // A delete needs only its key, so its other values must not get it refused.
            if change == Change::Delete && !self.layout.key.contains(&index) {
                out.extend_from_slice(NULL);
            } else {
                rule.write(out, value).map_err(|reason| format!("field `{}`: {reason}", self.fields[index].name))?;
            }
        }
        if self.layout.replaces_rows() {
            out.extend_from_slice(if change == Change::Delete { b"\tt" } else { b"\tf" });
        }
        out.push(b'\n');
        Ok(())
    }
}
