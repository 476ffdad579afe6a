//! Cuts a line into cells. Libraries don't say whether a cell had quotes, and read on past a stray one.

use crate::base::{Error, Result, excerpt};
use std::borrow::Cow;

/// The delimiter. A space stands for any run of spaces and tabs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Dialect(pub(in crate::format) u8);

/// With no spaces around it, but for those inside quotes.
pub(super) struct Cell<'a> {
    pub text: Cow<'a, str>,
    pub is_quoted: bool,
}

impl Dialect {
    pub(in crate::format) const COMMA: Self = Self(b',');
    pub(super) const USUAL: [Self; 4] = [Self::COMMA, Self(b';'), Self(b'\t'), Self(b'|')];

    pub(in crate::format) fn parse(text: &str) -> Result<Self> {
        match text.as_bytes() {
            b"whitespace" => Ok(Self(b' ')),
            b"tab" | b"\\t" => Ok(Self(b'\t')),
            [byte] if !b"\"\r\n".contains(byte) => Ok(Self(*byte)),
            _ => Err(Error::invalid(format!(
                "{} can't be a delimiter. Give one ASCII character, or tab or whitespace",
                excerpt(text)
            ))
            .about(text)),
        }
    }

    #[inline]
    fn parts(self, byte: u8) -> bool {
        byte == self.0 || (self.0 == b' ' && byte == b'\t')
    }

    /// Whether a line ends inside quotes, given whether it starts inside them.
    pub fn ends_in_quotes(self, line: &[u8], mut is_inside: bool) -> bool {
        if memchr::memchr(b'"', line).is_none() {
            return is_inside;
        }
        // A quote opens only at a cell's start, or right after one that seemed to close.
        let mut may_open = true;
        for &byte in line {
            (is_inside, may_open) = match byte {
                b'"' if is_inside || may_open => (!is_inside, true),
                _ => (is_inside, self.parts(byte) || (may_open && byte == b' ')),
            };
        }
        is_inside
    }

    /// Whether a line has nothing but delimiters, as a spreadsheet writes an empty row.
    pub fn is_blank(self, line: &[u8]) -> bool {
        line.iter().all(|&byte| byte == self.0 || byte.is_ascii_whitespace())
    }

    pub(super) fn cells(self, line: &str) -> impl Iterator<Item = Result<Cell<'_>, String>> {
        let mut rest = Some(if self.0 == b' ' { line.trim_ascii() } else { line });
        std::iter::from_fn(move || {
            let text = rest.take()?.trim_start_matches(|c| c == ' ' || (c == '\t' && self.0 == b' '));
            Some(self.cell(text).map(|(cell, after)| {
                rest = after.get(1..);
                cell
            }))
        })
    }

    /// Also gives what follows, from its delimiter on.
    #[inline]
    fn cell(self, text: &str) -> Result<(Cell<'_>, &str), String> {
        let end_of = |text: &str| text.bytes().position(|byte| self.parts(byte)).unwrap_or(text.len());
        let Some(inside) = text.strip_prefix('"') else {
            let (cell, after) = text.split_at(end_of(text));
            return Ok((Cell { text: cell.trim_ascii().into(), is_quoted: false }, after));
        };
        let (mut end, mut is_escaped) = (0, false);
        loop {
            end += inside[end..].find('"').ok_or_else(|| format!("the quote of {} is never closed", excerpt(text)))?;
            if !inside[end + 1..].starts_with('"') {
                break;
            }
            (end, is_escaped) = (end + 2, true);
        }
        let (cell, (stray, after)) = (&inside[..end], inside[end + 1..].split_at(end_of(&inside[end + 1..])));
        if !stray.trim_ascii().is_empty() {
            return Err(format!("{} follows a closing quote. Write a quote inside quotes twice", excerpt(stray)));
        }
        Ok((
            Cell { text: if is_escaped { cell.replace("\"\"", "\"").into() } else { cell.into() }, is_quoted: true },
            after,
        ))
    }
}
