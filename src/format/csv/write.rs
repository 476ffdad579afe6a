//! Writes rows as CSV.

use super::{dialect::Dialect, options::Csv};
use crate::{
    base::{Error, Result},
    data::{Fields, Value},
    format::text::{write_json, write_plain},
};

pub(crate) struct CsvWriter {
    delimiter: u8,
    null: String,
    nulls: Vec<String>,

    has_comma: bool,
    /// With its line break. It is empty if there is none.
    pub header: Vec<u8>,
}

impl CsvWriter {
    pub fn new(options: &Csv, fields: &Fields, is_file: bool) -> Result<Self> {
        if options.columns.is_some()
            || options.encoding.as_ref().is_some_and(|name| !name.eq_ignore_ascii_case("utf-8"))
        {
            return Err(Error::invalid("a sink writes its stream's fields in UTF-8. Remove `columns` and `encoding`"));
        }
        let mut writer = Self {
            delimiter: options.delimiter.as_deref().map_or(Ok(Dialect::COMMA), Dialect::parse)?.0,
            null: options.nulls.iter().flatten().next().cloned().unwrap_or_default(),
            nulls: options.nulls.clone().unwrap_or_default(),
            has_comma: options.decimal_comma == Some(true),
            header: Vec::new(),
        };
        if options.header.unwrap_or(is_file) {
            let mut header = Vec::new();
            writer.write(&mut header, &fields.names().map(Value::from).collect::<Vec<_>>());
            writer.header = [&header[..], b"\n"].concat();
        }
        Ok(writer)
    }

    pub fn write(&self, out: &mut Vec<u8>, row: &[Value<'_>]) {
        for (index, value) in row.iter().enumerate() {
            out.extend((index > 0).then_some(self.delimiter));
            let start = out.len();
            match value {
                Value::Null if !self.null.is_empty() || (row.len() > 1 && self.delimiter != b' ') => {
                    out.extend_from_slice(self.null.as_bytes());
                    continue;
                }
                Value::Bytes(_) => {
                    write_json(out, value, false);
                    continue;
                }
                _ => write_plain(out, value),
            }
            let cell = &mut out[start..];
            if self.has_comma && matches!(value, Value::Decimal(_) | Value::Float(_)) {
                cell.iter_mut().filter(|byte| **byte == b'.').for_each(|point| *point = b',');
            }
            let is_special = |byte: &u8| *byte == self.delimiter || b"\"\r\n\t".contains(byte);
            if cell.is_empty()
                || self.nulls.iter().any(|null| cell == null.as_bytes())
                || cell.trim_ascii().len() < cell.len()
                || cell.iter().any(is_special)
            {
                let cell = String::from_utf8_lossy(&out.split_off(start)).replace('"', "\"\"");
                out.extend_from_slice(format!("\"{cell}\"").as_bytes());
            }
        }
    }
}
