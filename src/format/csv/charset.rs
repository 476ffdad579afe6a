//! Turns the bytes of a CSV record into text.
//!
//! A byte order mark decides the encoding, and next the `encoding` option. With neither, a record is UTF-8 if it can
//! be, and otherwise Windows-1252.

use crate::{
    base::{Error, Result, excerpt},
    format::scalar::utf8,
};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use std::{borrow::Cow, sync::Once};

#[derive(Debug)]
pub(super) struct Charset {
    /// The encoding that the `encoding` option names.
    configured: Option<&'static Encoding>,
    fallback_warning: Once,
}

impl Charset {
    pub fn new(name: Option<&str>) -> Result<Self> {
        Ok(Self { configured: name.map(encoding_named).transpose()?, fallback_warning: Once::new() })
    }

    pub fn decode<'a>(&self, mut bytes: &'a [u8], is_file: bool) -> Result<Cow<'a, str>, String> {
        let mut known = self.configured;
        if let Some((marked, mark_length)) = Encoding::for_bom(bytes) {
            known = Some(marked);
            bytes = &bytes[mark_length..];
        }
        let encoding = match known {
            // A file in UTF-16 has become UTF-8 by the time that it is cut into lines.
            Some(encoding) if is_file && (encoding == UTF_16LE || encoding == UTF_16BE) => UTF_8,
            Some(encoding) => encoding,
            None => UTF_8,
        };
        match encoding.decode_without_bom_handling_and_without_replacement(bytes) {
            Some(text) => Ok(text),
            None if known.is_some() => Err(format!("not {} text. Check `encoding`", encoding.name())),
            None => self.fall_back(bytes),
        }
    }

    /// Reads bytes that are not UTF-8 as Windows-1252, unless some of their characters are UTF-8.
    fn fall_back<'a>(&self, bytes: &'a [u8]) -> Result<Cow<'a, str>, String> {
        // Read as Windows-1252, the characters that are UTF-8 would each turn into two or more others.
        let is_partly_utf8 = bytes.utf8_chunks().any(|chunk| !chunk.valid().is_ascii());
        if is_partly_utf8 && let Err(cause) = utf8(bytes) {
            let cure = "Mend the row, or if it is in another, set `encoding`";
            return Err(format!("{cause}, though some of it is. {cure}"));
        }
        self.fallback_warning.call_once(|| {
            tracing::warn!("Some CSV is not UTF-8, and is read as Windows-1252. If it is in another, set `encoding`");
        });
        let (text, _had_errors) = WINDOWS_1252.decode_without_bom_handling(bytes);
        Ok(text)
    }
}

fn encoding_named(name: &str) -> Result<&'static Encoding> {
    Encoding::for_label_no_replacement(name.as_bytes()).ok_or_else(|| {
        let cure = "Use a name such as utf-8, utf-16, windows-1252 or shift_jis";
        Error::invalid(format!("unknown encoding {}. {cure}", excerpt(name))).about(name)
    })
}
