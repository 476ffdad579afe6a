//! JSON that is not one value to a line: values in any layout, and arrays whose items are the records.

use crate::{
    base::{Error, Result},
    format::{
        fault::Fault,
        text::{BARE_CARRIAGE_RETURNS, without_byte_order_mark},
    },
};
use jiter::Jiter;
use std::io::{self, BufRead, Cursor, Read};

pub(in crate::format) const DOCUMENTS: &str = "`format: {json: {layout: documents}}`";

/// The items of a record, if it is an array.
pub(in crate::format) fn array_items(record: &[u8]) -> Result<Option<Vec<&[u8]>>, Fault> {
    if !record.trim_ascii_start().starts_with(b"[") {
        return Ok(None);
    }
    let mut json = Jiter::new(record);
    let mut items = Vec::new();
    let mut next_item = json.next_array()?;
    while let Some(peek) = next_item {
        let start = json.current_index();
        json.known_skip(peek)?;
        items.push(json.slice_to_current(start));
        next_item = json.array_step()?;
    }
    json.finish()?;
    Ok(Some(items))
}

/// Fails if a file's first lines show that it has no record on each line. Then `on_error` would take nearly all of them.
pub(crate) fn check_is_lines(lines: &[Vec<u8>]) -> Result<()> {
    let text = lines.join(&b'\n');
    let text = without_byte_order_mark(&text).trim_ascii_start();
    let first_line = text.split(|&byte| byte == b'\n').next().unwrap_or_default().trim_ascii_end();
    if first_line.is_empty() || is_json(first_line) {
        return Ok(());
    }
    if first_line.split(|&byte| byte == b'\r').next().is_some_and(is_json) {
        return Err(Error::failed(BARE_CARRIAGE_RETURNS));
    }
    let spans_lines = match serde_json::Deserializer::from_slice(text).into_iter::<serde::de::IgnoredAny>().next() {
        Some(Ok(_)) => !starts_with_value(first_line),
        // A line that was cut short may go on in the next by chance, but not in several.
        Some(Err(cause)) => cause.is_eof() && cause.line() > 3,
        None => false,
    };
    if spans_lines {
        return Err(Error::failed(format!("its first value of JSON spans several lines. Write {DOCUMENTS}")));
    }
    Ok(())
}

pub(in crate::format) fn is_json(text: &[u8]) -> bool {
    let mut json = Jiter::new(text);
    json.next_skip().is_ok() && json.finish().is_ok()
}

fn starts_with_value(line: &[u8]) -> bool {
    Jiter::new(line).next_skip().is_ok()
}

/// A file of JSON values in any layout, which reads as one value to a line. An array that is in no other gives its items.
///
/// Blank lines keep each value on the line where the file has its start, unless an earlier one has taken that. Only brackets
/// and quotes are looked at, so a value may yet be a bad record.
pub(crate) struct Documents<R> {
    content: R,
    splitter: Splitter,
    ready: Cursor<Vec<u8>>,
}

impl<R: BufRead> Documents<R> {
    pub fn new(mut content: R) -> io::Result<Self> {
        let start = content.fill_buf()?;
        let mark_length = start.len() - without_byte_order_mark(start).len();
        content.consume(mark_length);
        Ok(Self { content, splitter: Splitter::default(), ready: Cursor::default() })
    }
}

impl<R: BufRead> Read for Documents<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.ready.fill_buf()?.is_empty() {
            // What came before a fault has been handed out by now.
            if let Some(cause) = &self.splitter.fault {
                return Err(io::Error::other(cause.clone()));
            }
            let input = self.content.fill_buf()?;
            if input.is_empty() {
                return self.splitter.check_end().map(|()| 0);
            }
            let mut lines = Vec::with_capacity(input.len());
            for &byte in input {
                if self.splitter.fault.is_none() {
                    self.splitter.take(byte, &mut lines);
                }
            }
            let length = input.len();
            self.content.consume(length);
            self.ready = Cursor::new(lines);
        }
        self.ready.read(buffer)
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Place {
    #[default]
    BetweenValues,
    /// In an object or an array, and outside its strings.
    InBrackets,
    InString,
    AfterBackslash,
    /// In a number or a word that is a value by itself.
    InWord,
}

#[derive(Default)]
struct Splitter {
    place: Place,
    /// How many brackets of the current value are open.
    depth: usize,
    /// Whether the values are the items of an array.
    is_in_array: bool,
    /// How many line breaks the file has had so far, and how many have been handed out.
    breaks_read: u64,
    breaks_written: u64,
    fault: Option<String>,
}

impl Splitter {
    fn take(&mut self, byte: u8, out: &mut Vec<u8>) {
        match (self.place, byte) {
            (Place::InString | Place::AfterBackslash, b'\n') => self.fail("a string is not closed"),
            (Place::AfterBackslash, _) => self.push(byte, Place::InString, out),
            (Place::InString, b'\\') => self.push(byte, Place::AfterBackslash, out),
            (Place::InString, b'"') => self.close(byte, out),
            (Place::InString, _) => out.push(byte),
            (Place::InWord, b' ' | b'\t' | b'\r' | b'\n' | b',' | b']' | b'[' | b'{' | b'"') => {
                self.end_value(out);
                self.take(byte, out);
            }
            (Place::InWord, _) => out.push(byte),
            (Place::InBrackets, _) => self.take_in_brackets(byte, out),
            (Place::BetweenValues, _) => self.take_between_values(byte, out),
        }
    }

    fn take_in_brackets(&mut self, byte: u8, out: &mut Vec<u8>) {
        match byte {
            b'"' => self.push(byte, Place::InString, out),
            b'{' | b'[' => {
                self.depth += 1;
                self.push(byte, Place::InBrackets, out);
            }
            b'}' | b']' => {
                self.depth -= 1;
                self.close(byte, out);
            }
            b'\r' | b'\n' => {
                self.breaks_read += u64::from(byte == b'\n');
                out.push(b' ');
            }
            _ => out.push(byte),
        }
    }

    fn take_between_values(&mut self, byte: u8, out: &mut Vec<u8>) {
        match byte {
            b'\n' => self.breaks_read += 1,
            b' ' | b'\t' | b'\r' | b',' => {}
            b'[' if !self.is_in_array => self.is_in_array = true,
            b']' if self.is_in_array => self.is_in_array = false,
            b']' | b'}' => self.fail("a bracket closes nothing"),
            _ => {
                while self.breaks_written < self.breaks_read {
                    self.end_value(out);
                }
                if matches!(byte, b'"' | b'{' | b'[') {
                    self.take_in_brackets(byte, out);
                } else {
                    self.push(byte, Place::InWord, out);
                }
            }
        }
    }

    fn push(&mut self, byte: u8, next: Place, out: &mut Vec<u8>) {
        out.push(byte);
        self.place = next;
    }

    /// Adds the quote or the bracket that ends something, which may be the whole value.
    fn close(&mut self, byte: u8, out: &mut Vec<u8>) {
        self.push(byte, Place::InBrackets, out);
        if self.depth == 0 {
            self.end_value(out);
        }
    }

    fn end_value(&mut self, out: &mut Vec<u8>) {
        self.push(b'\n', Place::BetweenValues, out);
        self.breaks_written += 1;
    }

    fn fail(&mut self, cause: &str) {
        self.fault = Some(format!("{cause} on line {}. Mend the file", self.breaks_read + 1));
    }

    fn check_end(&self) -> io::Result<()> {
        if self.is_in_array || !matches!(self.place, Place::BetweenValues | Place::InWord) {
            return Err(io::Error::other("the file ends before a bracket or a quote is closed. Bring the whole file"));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(text: &str) -> io::Result<String> {
        io::read_to_string(Documents::new(io::BufReader::with_capacity(3, text.as_bytes()))?)
    }

    #[test]
    fn each_value_gets_the_line_where_it_starts() {
        let cases = [
            ("\u{FEFF}[\r\n{\"a\":\r\n1},\n\n{\"a\":\"]\\\"\"}\n]\n", "\n{\"a\":  1}\n\n\n{\"a\":\"]\\\"\"}\n"),
            (r#"[{"a":[1]},[2],3,"x"][]{"b":{}} 4"#, "{\"a\":[1]}\n[2]\n3\n\"x\"\n{\"b\":{}}\n4"),
            ("", ""),
        ];
        for (text, lines) in cases {
            assert_eq!(split(text).unwrap(), lines);
        }
    }

    #[test]
    fn a_file_that_is_cut_short_or_torn_is_refused() {
        for (text, cause) in
            [("[{},", "ends before"), ("{\"a\":", "ends before"), ("{}\n}", "line 2"), ("\"a\n", "string")]
        {
            assert!(split(text).unwrap_err().to_string().contains(cause), "{text}");
        }
    }

    #[test]
    fn only_a_file_that_is_plainly_not_of_lines_is_refused_as_such() {
        let check = |text: &str| check_is_lines(&Vec::from_iter(text.split('\n').map(Vec::from)));
        for text in
            ["{}\n{", "{\"a\":\n{}", "{\n{}\n{}\n{}", "broken\n{}", "bad\rline\n{}", "{}{}\n{}", "{\"a\":\r1}", ""]
        {
            assert!(check(text).is_ok(), "{text}");
        }
        for text in ["[\n{},\n{}\n]", "\n{\n\"a\": 1\n}", "[{},\n{},\n{},\n{},"] {
            assert!(check(text).unwrap_err().to_string().contains("layout: documents"), "{text}");
        }
    }
}
