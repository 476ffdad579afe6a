//! Reads rows of CSV.

use super::{
    dialect::{Cell, Dialect},
    header::{Columns, find},
    numbers,
    options::Csv,
};
use crate::{
    base::{Error, Result, excerpt, suggest},
    data::{Origin, Type, Value},
    format::{fault::Fault, json::read_list, row::Row, scalar::utf8},
};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use std::{borrow::Cow, sync::Once};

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
    pub(in crate::format) fn new(options: &Csv, wanted: Vec<(usize, String)>) -> Result<Self> {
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
    pub(in crate::format) fn read(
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
            (Type::List(_), _) => read_list(text.as_bytes(), slot)?,
            (Type::Bool, "0" | "1") => Value::Bool(text == "1"),
            _ => slot.scalar.read(&text)?,
        };
        Ok(column.push(&value)?)
    }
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
