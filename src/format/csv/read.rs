//! Reads a record of CSV into a row.

use super::{
    charset::Charset,
    dialect::{Cell, Dialect},
    header::{Columns, HeaderCandidate, WantedColumn},
    numbers,
    options::Csv,
};
use crate::{
    base::{Error, Result},
    data::{Origin, Type, Value},
    format::{fault::Fault, json::read_list, row::Row, text::BARE_CARRIAGE_RETURNS},
};

/// Reads the CSV of one spout.
#[derive(Debug)]
pub(crate) struct CsvReader {
    options: Csv,
    /// The dialect, if the `delimiter` option gives it.
    dialect: Option<Dialect>,
    charset: Charset,
    wanted: Vec<WantedColumn>,
}

impl CsvReader {
    pub(in crate::format) fn new(options: &Csv, wanted: Vec<WantedColumn>) -> Result<Self> {
        if options.columns.is_some() && options.header == Some(true) {
            return Err(Error::invalid(
                "`columns` is for CSV with no header. To rename a column, give the field a `from`",
            ));
        }
        Ok(Self {
            options: options.clone(),
            dialect: options.delimiter.as_deref().map(Dialect::parse).transpose()?,
            charset: Charset::new(options.encoding.as_deref())?,
            wanted,
        })
    }

    /// Whether each file, or each Kafka record, starts with a line that names its columns.
    pub fn has_header(&self, is_file: bool) -> bool {
        self.options.header.unwrap_or(is_file && self.options.columns.is_none())
    }

    /// The columns of input that has no header.
    pub fn by_position(&self) -> Result<Columns> {
        Columns::by_position(&self.wanted, self.options.columns.as_deref(), self.dialect.unwrap_or(Dialect::COMMA))
    }

    /// The columns that the header names, which is the first of these lines to name the most fields.
    ///
    /// A field that `file` lacks gets a warning. A Kafka record has no `file`.
    pub fn find_header(&self, lines: &[Vec<u8>], file: Option<&Origin>) -> Result<Columns> {
        if lines.first().is_some_and(|line| has_bare_carriage_return(line)) {
            return Err(Error::failed(BARE_CARRIAGE_RETURNS));
        }
        let dialects = if self.dialect.is_some() { self.dialect.as_slice() } else { &Dialect::USUAL };
        let mut best = HeaderCandidate::none();
        for (line_number, line) in (1..).zip(lines) {
            let text = self.charset.decode(line, file.is_some()).unwrap_or_default();
            for &dialect in dialects {
                let candidate = HeaderCandidate::new(&text, line_number, dialect, &self.wanted);
                if candidate.beats(&best) {
                    best = candidate;
                }
            }
        }
        best.into_columns(&self.wanted, file)
    }

    /// Sets the fields that are columns. With no `columns`, the record starts with a header of its own.
    pub(in crate::format) fn read(
        &self,
        payload: &[u8],
        columns: Option<&Columns>,
        is_file: bool,
        row: &mut Row<'_>,
    ) -> Result<(), Fault> {
        let text = self.charset.decode(payload, is_file)?;
        if let Some(columns) = columns {
            return self.read_line(&text, columns, row);
        }
        let Some((header, line)) = text.split_once('\n') else {
            return Err("it has no line after its header".to_owned().into());
        };
        let columns = self.find_header(&[header.as_bytes().to_vec()], None)?;
        self.read_line(line, &columns, row)
    }

    fn read_line(&self, line: &str, columns: &Columns, row: &mut Row<'_>) -> Result<(), Fault> {
        let mut count = 0;
        for (index, cell) in columns.dialect.cells(without_line_break(line)).enumerate() {
            let cell = cell?;
            // Spreadsheets pad rows with empty cells, which don't count.
            if index < columns.max_cells || !cell.text.is_empty() {
                count = index + 1;
            }
            let Some(fields) = columns.fields.get(index) else { continue };
            for &field in fields {
                self.append(&cell, columns.dialect, field, row).map_err(|fault| fault.blaming(Some(field)))?;
            }
        }
        if !(columns.min_cells..=columns.max_cells).contains(&count) {
            let cure = "Put a value that has the delimiter in double quotes, and check `delimiter`";
            return Err(format!("it has {count} cells, and there are {} columns. {cure}", columns.min_cells).into());
        }
        Ok(())
    }

    /// Appends a cell's value to a field's column.
    #[inline]
    fn append(&self, cell: &Cell<'_>, dialect: Dialect, field: usize, row: &mut Row<'_>) -> Result<(), Fault> {
        let slot = &row.slots[field];
        let column = &mut row.columns[field];
        let text = &*cell.text;
        // Quotes tell the text `NA`, or no text, from a null.
        let may_be_null = !cell.is_quoted || slot.ty != Type::String;
        if may_be_null && self.stands_for_null(text) {
            column.push_null();
            return Ok(());
        }
        let is_number = matches!(slot.ty, Type::Int | Type::Float | Type::Decimal(..));
        let text = if is_number { numbers::normalize(text, self.options.decimal_comma, dialect)? } else { text.into() };
        if slot.scalar.push_usual(text.as_bytes(), column) {
            return Ok(());
        }
        let value = match (&slot.ty, &*text) {
            (Type::List(_), _) => read_list(text.as_bytes(), slot)?,
            (Type::Bool, "0" | "1") => Value::Bool(text == "1"),
            _ => slot.scalar.read(&text)?,
        };
        Ok(column.push(&value)?)
    }

    #[inline(always)]
    fn stands_for_null(&self, text: &str) -> bool {
        text.is_empty() || self.options.nulls.iter().flatten().any(|null| null == text)
    }
}

#[inline]
fn without_line_break(line: &str) -> &str {
    match line.strip_suffix('\n') {
        Some(line) => line.strip_suffix('\r').unwrap_or(line),
        None => line,
    }
}

/// Whether a line has a carriage return before its end, and outside quotes.
fn has_bare_carriage_return(line: &[u8]) -> bool {
    let mut outside_quotes = line.trim_ascii_end().split(|&byte| byte == b'"').step_by(2);
    outside_quotes.any(|part| part.contains(&b'\r'))
}
