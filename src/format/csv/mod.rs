//! CSV as people and spreadsheets write it.

mod dialect;
mod header;
mod numbers;
mod write;

pub(crate) use dialect::Dialect;
pub(super) use header::Columns;
pub(crate) use header::HEADER_LINES;
pub(super) use write::CsvWriter;

use super::{decoder::Fault, json::Row, scalar::utf8};
use crate::{
    base::{Error, Result, excerpt},
    data::{Type, Value},
};
use dialect::Cell;
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use std::{borrow::Cow, sync::Once};

/// How CSV is read or written.
#[derive(Clone, Debug, Default)]
pub struct Csv {
    pub(super) header: Option<bool>,
    pub(super) columns: Option<Vec<String>>,
    pub(super) delimiter: Option<String>,
    pub(super) nulls: Option<Vec<String>>,
    pub(super) decimal_comma: Option<bool>,
    pub(super) encoding: Option<String>,
}

impl Csv {
    /// Says whether a line names the columns. By default a file has one, and a Kafka record has none.
    pub fn header(mut self, has_header: bool) -> Self {
        self.header = Some(has_header);
        self
    }

    /// Names the columns of input that has no header. By default they are the fields, in order.
    pub fn columns(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.columns = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Sets one ASCII character, or `tab` or `whitespace`. By default the header shows it, or else it is a comma.
    pub fn delimiter(mut self, delimiter: impl Into<String>) -> Self {
        self.delimiter = Some(delimiter.into());
        self
    }

    /// Sets what stands for null, besides an empty cell. A null is written as the first of them.
    pub fn nulls(mut self, texts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.nulls = Some(texts.into_iter().map(Into::into).collect());
        self
    }

    /// Says whether a comma in a number is its decimal mark. By default only a number such as `1,234` is refused.
    pub fn decimal_comma(mut self, is_comma: bool) -> Self {
        self.decimal_comma = Some(is_comma);
        self
    }

    /// Sets the encoding, by a name such as `windows-1251`. By default it is UTF-8, UTF-16 or Windows-1252, as the text shows.
    pub fn encoding(mut self, name: impl Into<String>) -> Self {
        self.encoding = Some(name.into());
        self
    }
}

#[derive(Debug)]
pub(crate) struct CsvReader {
    options: Csv,
    dialect: Option<Dialect>,
    encoding: Option<&'static Encoding>,
    /// Each field that is read from a column, and the column's name.
    wanted: Vec<(usize, String)>,
    warning: Once,
}

impl CsvReader {
    pub(super) fn new(options: &Csv, wanted: Vec<(usize, String)>) -> Result<Self> {
        let encoding = options.encoding.as_ref().map(|name| {
            let cure = "Use a name such as utf-8, utf-16, windows-1252 or shift_jis";
            Encoding::for_label_no_replacement(name.as_bytes())
                .ok_or_else(|| Error::invalid(format!("unknown encoding {}. {cure}", excerpt(name))).about(name))
        });
        if options.columns.is_some() && options.header == Some(true) {
            return Err(Error::invalid(
                "`columns` is for CSV with no header. To rename a column, give the field a `from`",
            ));
        }
        Ok(Self {
            options: options.clone(),
            dialect: options.delimiter.as_deref().map(Dialect::parse).transpose()?,
            encoding: encoding.transpose()?,
            wanted,
            warning: Once::new(),
        })
    }

    pub fn has_header(&self, is_file: bool) -> bool {
        self.options.header.unwrap_or(is_file && self.options.columns.is_none())
    }

    /// A file in UTF-16 has become UTF-8 by the time that it is cut into lines.
    fn text<'a>(&self, bytes: &'a [u8], is_file: bool) -> Result<Cow<'a, str>, String> {
        let marked = Encoding::for_bom(bytes).map(|(encoding, length)| (Some(encoding), &bytes[length..]));
        let (encoding, bytes) = marked.unwrap_or((self.encoding, bytes));
        let encoding = encoding.map(|each| if is_file && [UTF_16LE, UTF_16BE].contains(&each) { UTF_8 } else { each });
        match encoding.unwrap_or(UTF_8).decode_without_bom_handling_and_without_replacement(bytes) {
            Some(text) => Ok(text),
            None if encoding.is_some() => {
                Err(format!("not {} text. Check `encoding`", encoding.unwrap_or(UTF_8).name()))
            }
            // Read as Windows-1252, the characters that are UTF-8 would each turn into two or more others.
            None if bytes.utf8_chunks().any(|chunk| !chunk.valid().is_ascii()) => {
                utf8(bytes).map(Cow::from).map_err(|cause| {
                    format!("{cause}, though some of it is. Mend the row, or if it is in another, set `encoding`")
                })
            }
            None => {
                self.warning.call_once(|| {
                    tracing::warn!(
                        "Some CSV is not UTF-8, and is read as Windows-1252. If it is in another, set `encoding`"
                    );
                });
                Ok(WINDOWS_1252.decode_without_bom_handling(bytes).0)
            }
        }
    }

    /// `columns` is `None` for a record that has its own header.
    pub(super) fn read(
        &self,
        payload: &[u8],
        columns: Option<&Columns>,
        is_file: bool,
        row: &mut Row<'_>,
    ) -> Result<(), Fault> {
        let (text, own);
        text = self.text(payload, is_file)?;
        let (mut line, columns) = match (columns, text.split_once('\n')) {
            (Some(columns), _) => (&*text, columns),
            (None, None) => return Err("it has no line after its header".to_owned().into()),
            (None, Some((header, line))) => {
                own = self.find_header(&[header.as_bytes().to_vec()], None)?;
                (line, &own)
            }
        };
        line = line.strip_suffix('\n').map_or(line, |line| line.strip_suffix('\r').unwrap_or(line));
        let mut count = 0;
        for (index, cell) in columns.dialect.cells(line).enumerate() {
            let cell = cell?;
            // Spreadsheets pad rows with empty cells.
            count = if index < columns.width || !cell.text.is_empty() { index + 1 } else { count };
            for &field in columns.fields.get(index).into_iter().flatten() {
                self.push(&cell, columns.dialect, field, row).map_err(|fault| fault.of(Some(field)))?;
            }
        }
        if !(columns.named..=columns.width).contains(&count) {
            let cure = "Put a value that has the delimiter in double quotes, and check `delimiter`";
            return Err(format!("it has {count} cells, and there are {} columns. {cure}", columns.named).into());
        }
        Ok(())
    }

    #[inline]
    fn push(&self, cell: &Cell<'_>, dialect: Dialect, field: usize, row: &mut Row<'_>) -> Result<(), Fault> {
        let (slot, column, text) = (&row.slots[field], &mut row.columns[field], &*cell.text);
        // Quotes tell the text `NA`, or no text, from a null.
        let may_be_null = !cell.is_quoted || slot.ty != Type::String;
        if may_be_null && (text.is_empty() || self.options.nulls.iter().flatten().any(|null| null == text)) {
            column.push_null();
            return Ok(());
        }
        let is_number = matches!(slot.ty, Type::Int | Type::Float | Type::Decimal(..));
        let text =
            if is_number { numbers::plain(text, self.options.decimal_comma, dialect.0 == b';')? } else { text.into() };
        if slot.scalar.push_usual(text.as_bytes(), column) {
            return Ok(());
        }
        let value = match (&slot.ty, &*text) {
            (Type::List(_), _) => super::json::read_list(text.as_bytes(), slot)?,
            (Type::Bool, "0" | "1") => Value::Bool(text == "1"),
            _ => slot.scalar.read(&text)?,
        };
        Ok(column.push(&value)?)
    }
}
