//! Cuts a line into cells. Libraries don't say whether a cell had quotes, and read on past a stray one.

use crate::base::{Error, Result, excerpt};
use std::borrow::Cow;

/// How the cells of a line are set apart. Quotes are always double quotes, which are written twice inside quotes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Dialect {
    /// An ASCII character. A space stands for any run of spaces and tabs.
    pub(super) delimiter: u8,
}

/// One value of a line.
pub(super) struct Cell<'a> {
    /// The text without its quotes. It keeps the spaces at its ends only where they were inside quotes.
    pub text: Cow<'a, str>,
    pub is_quoted: bool,
}

impl Dialect {
    pub(super) const COMMA: Self = Self { delimiter: b',' };
    pub(super) const SEMICOLON: Self = Self { delimiter: b';' };
    pub(super) const WHITESPACE: Self = Self { delimiter: b' ' };
    const TAB: Self = Self { delimiter: b'\t' };
    const PIPE: Self = Self { delimiter: b'|' };
    /// The dialects that a header is tried in, where no `delimiter` is given.
    pub(super) const USUAL: [Self; 4] = [Self::COMMA, Self::SEMICOLON, Self::TAB, Self::PIPE];

    /// Reads the `delimiter` option.
    pub(super) fn parse(text: &str) -> Result<Self> {
        match text.as_bytes() {
            b"whitespace" => Ok(Self::WHITESPACE),
            b"tab" | b"\\t" => Ok(Self::TAB),
            &[delimiter] if !b"\"\r\n".contains(&delimiter) => Ok(Self { delimiter }),
            _ => {
                let cure = "Give one ASCII character, or tab or whitespace";
                Err(Error::invalid(format!("{} can't be a delimiter. {cure}", excerpt(text))).about(text))
            }
        }
    }

    #[inline]
    fn is_delimiter(self, byte: u8) -> bool {
        byte == self.delimiter || (self == Self::WHITESPACE && byte == b'\t')
    }

    /// Whether a line ends inside quotes, so that its record goes on in the next line.
    pub fn ends_in_quotes(self, line: &[u8], starts_in_quotes: bool) -> bool {
        if memchr::memchr(b'"', line).is_none() {
            return starts_in_quotes;
        }
        let mut is_in_quotes = starts_in_quotes;
        // A quote opens only at a cell's start, or right after one that seemed to close.
        let mut may_open = true;
        for &byte in line {
            if byte == b'"' && (is_in_quotes || may_open) {
                is_in_quotes = !is_in_quotes;
                may_open = true;
            } else {
                may_open = self.is_delimiter(byte) || (may_open && byte == b' ');
            }
        }
        is_in_quotes
    }

    /// Whether a line has nothing but delimiters, as a spreadsheet writes an empty row.
    pub fn is_blank(self, line: &[u8]) -> bool {
        line.iter().all(|&byte| byte == self.delimiter || byte.is_ascii_whitespace())
    }

    /// The cells of a line. An error is the last item.
    pub(super) fn cells(self, line: &str) -> Cells<'_> {
        let line = if self == Self::WHITESPACE { line.trim_ascii() } else { line };
        Cells { dialect: self, rest: Some(line) }
    }

    /// The cell that `text` starts with, and what follows from its delimiter on.
    #[inline]
    fn split_cell(self, text: &str) -> Result<(Cell<'_>, &str), String> {
        let Some(inside) = text.strip_prefix('"') else {
            let (cell, after) = self.split_at_delimiter(text);
            return Ok((Cell { text: cell.trim_ascii().into(), is_quoted: false }, after));
        };
        // The closing quote is the first that is not doubled.
        let mut end = 0;
        let mut has_doubled_quotes = false;
        loop {
            end += inside[end..].find('"').ok_or_else(|| format!("the quote of {} is never closed", excerpt(text)))?;
            if !inside[end + 1..].starts_with('"') {
                break;
            }
            end += 2;
            has_doubled_quotes = true;
        }
        let (stray, after) = self.split_at_delimiter(&inside[end + 1..]);
        if !stray.trim_ascii().is_empty() {
            return Err(format!("{} follows a closing quote. Write a quote inside quotes twice", excerpt(stray)));
        }
        let quoted = &inside[..end];
        let text = if has_doubled_quotes { quoted.replace("\"\"", "\"").into() } else { quoted.into() };
        Ok((Cell { text, is_quoted: true }, after))
    }

    #[inline(always)]
    fn split_at_delimiter(self, text: &str) -> (&str, &str) {
        let end = text.bytes().position(|byte| self.is_delimiter(byte)).unwrap_or(text.len());
        text.split_at(end)
    }
}

/// See [`Dialect::cells`].
pub(super) struct Cells<'a> {
    dialect: Dialect,
    /// The line from its next cell on, or `None` after its last.
    rest: Option<&'a str>,
}

impl<'a> Iterator for Cells<'a> {
    type Item = Result<Cell<'a>, String>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let dialect = self.dialect;
        let is_padding = |c| c == ' ' || (c == '\t' && dialect == Dialect::WHITESPACE);
        let text = self.rest.take()?.trim_start_matches(is_padding);
        match dialect.split_cell(text) {
            Ok((cell, after)) => {
                // Another cell follows only if a delimiter does.
                self.rest = after.get(1..);
                Some(Ok(cell))
            }
            Err(cause) => Some(Err(cause)),
        }
    }
}
