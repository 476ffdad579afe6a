//! Writes rows as CSV. A cell has quotes only where a reader would otherwise cut it, trim it or take it for a null.

use super::{dialect::Dialect, options::Csv};
use crate::{
    base::{Error, Result},
    data::{Fields, Value},
    format::text::{write_json, write_plain},
};

pub(crate) struct CsvWriter {
    dialect: Dialect,
    /// What a null is written as: the first of `nulls`, or else an empty cell.
    null: String,
    /// All the texts that a reader takes for a null.
    nulls: Vec<String>,
    has_decimal_comma: bool,
    /// The line that names the columns, with its line break, if one is written.
    pub header: Option<Vec<u8>>,
}

impl CsvWriter {
    pub fn new(options: &Csv, fields: &Fields, is_file: bool) -> Result<Self> {
        let is_utf8 = options.encoding.as_ref().is_none_or(|name| name.eq_ignore_ascii_case("utf-8"));
        if options.columns.is_some() || !is_utf8 {
            return Err(Error::invalid("a sink writes its stream's fields in UTF-8. Remove `columns` and `encoding`"));
        }
        let dialect = match &options.delimiter {
            Some(delimiter) => Dialect::parse(delimiter)?,
            None => Dialect::COMMA,
        };
        let nulls = options.nulls.clone().unwrap_or_default();
        let mut writer = Self {
            dialect,
            null: nulls.first().cloned().unwrap_or_default(),
            nulls,
            has_decimal_comma: options.decimal_comma == Some(true),
            header: None,
        };
        if options.header.unwrap_or(is_file) {
            let names: Vec<_> = fields.names().map(Value::from).collect();
            let mut header = Vec::new();
            writer.write(&mut header, &names);
            header.push(b'\n');
            writer.header = Some(header);
        }
        Ok(writer)
    }

    /// Appends a row, with no line break.
    pub fn write(&self, out: &mut Vec<u8>, row: &[Value<'_>]) {
        for (index, value) in row.iter().enumerate() {
            if index > 0 {
                out.push(self.dialect.delimiter);
            }
            match value {
                Value::Null if self.null_would_vanish(row.len()) => out.extend_from_slice(b"\"\""),
                Value::Null => out.extend_from_slice(self.null.as_bytes()),
                // JSON writes bytes as base64 in quotes, which is a good cell too.
                Value::Bytes(_) => write_json(out, value, false),
                _ => self.write_cell(out, value),
            }
        }
    }

    /// Whether a null is an empty cell that a reader would not see: a blank line, or part of a run of spaces.
    #[inline]
    fn null_would_vanish(&self, cells_in_row: usize) -> bool {
        self.null.is_empty() && (cells_in_row == 1 || self.dialect == Dialect::WHITESPACE)
    }

    #[inline]
    fn write_cell(&self, out: &mut Vec<u8>, value: &Value<'_>) {
        let start = out.len();
        write_plain(out, value);
        let cell = &mut out[start..];
        if self.has_decimal_comma && matches!(value, Value::Decimal(_) | Value::Float(_)) {
            for byte in cell.iter_mut() {
                if *byte == b'.' {
                    *byte = b',';
                }
            }
        }
        if self.needs_quotes(cell) {
            let escaped = String::from_utf8_lossy(&out.split_off(start)).replace('"', "\"\"");
            out.push(b'"');
            out.extend_from_slice(escaped.as_bytes());
            out.push(b'"');
        }
    }

    #[inline]
    fn needs_quotes(&self, cell: &[u8]) -> bool {
        let is_special = |byte: &u8| *byte == self.dialect.delimiter || b"\"\r\n\t".contains(byte);
        cell.is_empty()
            || self.nulls.iter().any(|null| cell == null.as_bytes())
            || cell.trim_ascii().len() < cell.len()
            || cell.iter().any(is_special)
    }
}
