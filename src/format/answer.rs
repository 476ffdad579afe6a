//! Writes the rows of a query's answer.

use super::{
    csv::{Csv, CsvWriter},
    text::write_json,
};
use crate::{
    base::Result,
    data::{Chunk, Fields, Value},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use regex::Regex;
use std::sync::LazyLock;

/// Appends a JSON array of the rows, each an array of its values.
pub(crate) fn write_arrays(out: &mut Vec<u8>, fields: &Fields, chunks: &[Chunk]) {
    out.push(b'[');
    let start = out.len();
    for chunk in chunks {
        let columns = chunk.views(fields);
        for row in 0..chunk.len() {
            if out.len() > start {
                out.push(b',');
            }
            write_json(out, &Value::List(columns.iter().map(|column| column.get(row)).collect()), false);
        }
    }
    out.push(b']');
}

/// CSV that a spreadsheet may open: a text that it would run as a formula has an apostrophe before it.
pub(crate) struct SpreadsheetCsv {
    writer: CsvWriter,
    fields: Fields,
}

impl SpreadsheetCsv {
    pub fn new(fields: &Fields) -> Result<Self> {
        Ok(Self { writer: CsvWriter::new(&Csv::default(), fields, false)?, fields: fields.clone() })
    }

    /// The line that names the columns. No line has a line break at its end.
    pub fn header(&self) -> Vec<u8> {
        self.line(self.fields.names().map(Value::from))
    }

    pub fn lines<'a>(&'a self, chunk: &'a Chunk) -> impl Iterator<Item = Vec<u8>> + 'a {
        let columns = chunk.views(&self.fields);
        (0..chunk.len()).map(move |row| self.line(columns.iter().map(|column| column.get(row))))
    }

    fn line<'v>(&self, row: impl Iterator<Item = Value<'v>>) -> Vec<u8> {
        let mut line = Vec::new();
        self.writer.write(&mut line, &Vec::from_iter(row.map(never_a_formula)));
        line
    }
}

fn never_a_formula(value: Value<'_>) -> Value<'_> {
    // Where a spreadsheet splits lines at semicolons or tabs, a cell may begin in the middle of a text.
    static FORMULA: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(^|[;\t\r\n])(\s*[=+@-])").expect("the pattern is valid"));
    match value {
        Value::String(text) if FORMULA.is_match(&text) => FORMULA.replace_all(&text, "$1'$2").into_owned().into(),
        Value::Bytes(bytes) => never_a_formula(STANDARD.encode(bytes).into()),
        other => other,
    }
}
