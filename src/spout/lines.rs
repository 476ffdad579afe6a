//! Reads one file, plain or gzipped and in UTF-8 or UTF-16, line by line, from where an earlier run left off.

use crate::{
    base::{Error, Result},
    format::{Container, Dialect, Framing},
};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use serde::{Deserialize, Serialize};
use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};
use xxhash_rust::xxh3::xxh3_64;

const MAX_LINE_BYTES: usize = 16 << 20;
/// So many of a file's first bytes tell it from another file of the same name.
const HEAD_BYTES: u64 = 4096;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct FilePosition {
    /// Bytes read, after decompression and as UTF-8.
    bytes: u64,
    pub lines: i64,
    /// A hash of the file's head, as far as it was read.
    head: u32,
    /// The length and hash of the last line, with its line break.
    last_line: (u64, u32),
    /// The file's size on disk when it was read to its end.
    pub ended_at_size: Option<u64>,
}

pub(super) struct Lines {
    /// For CSV, where a line goes on for as long as a quote is open.
    pub dialect: Option<Dialect>,
    framing: Framing,
    path: PathBuf,
    content: Box<dyn BufRead + Send>,
    /// It shares its offset with the file under `content`.
    file: File,
    head: Vec<u8>,
    size: u64,
    position: FilePosition,
    /// The last line with its break, if one was read, and room for the next.
    last: Vec<u8>,
    spare: Vec<u8>,
}

/// The content after its first `skip` bytes.
pub(super) fn open(path: &Path, framing: Framing, skip: u64) -> io::Result<Box<dyn BufRead + Send>> {
    content(File::open(path)?, framing, skip)
}

fn content(file: File, framing: Framing, skip: u64) -> io::Result<Box<dyn BufRead + Send>> {
    const BUFFER: usize = 256 << 10;
    let utf16 = |start: &[u8]| {
        Encoding::for_bom(start)
            .map(|(encoding, _)| encoding)
            .filter(|&encoding| encoding != UTF_8 && matches!(framing, Framing::Lines { .. }))
    };
    let mut file = BufReader::with_capacity(BUFFER, file);
    let mut content: Box<dyn BufRead + Send> = match file.fill_buf()? {
        [0x1F, 0x8B, ..] => Box::new(BufReader::with_capacity(BUFFER, MultiGzDecoder::new(file))),
        start if utf16(start).is_some() || framing == Framing::AvroFile => Box::new(file),
        _ => return file.seek(SeekFrom::Start(skip)).map(|_| Box::new(file) as _),
    };
    if let Some(encoding) = utf16(content.fill_buf()?) {
        let text = DecodeReaderBytesBuilder::new().encoding(Some(encoding)).strip_bom(true).build(content);
        content = Box::new(BufReader::with_capacity(BUFFER, text));
    }
    if framing == Framing::AvroFile && !content.fill_buf()?.is_empty() {
        content = Box::new(BufReader::with_capacity(BUFFER, Container::open(content)?));
    }
    io::copy(&mut content.by_ref().take(skip), &mut io::sink()).map(|_| content)
}

impl FilePosition {
    /// Whether a file starts with what was read up to here, as far as its head and its last line tell.
    pub fn describes(&self, path: &Path, framing: Framing) -> bool {
        let read = |skip, length| {
            let mut bytes = Vec::new();
            open(path, framing, skip)
                .and_then(|content| content.take(length).read_to_end(&mut bytes))
                .map(|_| bytes)
                .ok()
        };
        let (length, sum) = self.last_line;
        self.bytes > 0
            && read(0, HEAD_BYTES).is_some_and(|head| hash(&head, self.bytes) == self.head)
            && read(self.bytes.saturating_sub(length), length).is_some_and(|line| xxh3_64(&line) as u32 == sum)
    }
}

impl Lines {
    /// `None` if the file was read to its end and has not grown.
    pub fn open(path: &Path, framing: Framing, mut position: FilePosition) -> Result<Option<Self>> {
        let failure = |cause| Error::io("read", path, cause);
        let (size, mut head) = (path.metadata().map_err(failure)?.len(), Vec::new());
        open(path, framing, 0).and_then(|content| content.take(HEAD_BYTES).read_to_end(&mut head)).map_err(failure)?;
        let changed = || {
            Error::failed(format!(
                "{} has changed since its first {} lines were read. Put the old file back, and give new data a new file",
                path.display(),
                position.lines
            ))
        };
        // Finding the last line of a gzipped file takes reading all of it, so there its size has to do.
        let is_done = position.ended_at_size == Some(size);
        let is_same = if is_done && size != position.bytes {
            hash(&head, position.bytes) == position.head
        } else {
            position.describes(path, framing)
        };
        if position.bytes > 0 && !is_same {
            return Err(changed());
        }
        if is_done {
            return Ok(None);
        }
        let has_breaks = matches!(framing, Framing::Lines { .. });
        let (file, skip) = (File::open(path).map_err(failure)?, position.bytes.saturating_sub(has_breaks.into()));
        let mut content = file.try_clone().and_then(|file| content(file, framing, skip)).map_err(failure)?;
        if position.bytes > 0 && has_breaks {
            // The last line that was read ended at a line break, or at the file's end. Then a break must come next.
            let mut rest_of_line = Vec::new();
            content.by_ref().take(3).read_until(b'\n', &mut rest_of_line).map_err(failure)?;
            match rest_of_line[..] {
                [_] => {}
                [_, b'\n'] | [_, b'\r', b'\n'] => {
                    let line_break = &rest_of_line[1..];
                    (position.bytes, position.last_line) = (
                        position.bytes + line_break.len() as u64,
                        (line_break.len() as u64, xxh3_64(line_break) as u32),
                    );
                }
                _ => return Err(changed()),
            }
        }
        position.ended_at_size = None;
        Ok(Some(Self {
            dialect: None,
            framing,
            path: path.to_owned(),
            content,
            file,
            head,
            size,
            position,
            last: Vec::new(),
            spare: Vec::new(),
        }))
    }

    /// The next line's number, and the line without its line break. `None` at the end.
    pub fn next(&mut self) -> Result<Option<(i64, &[u8])>> {
        let (number, line) = (self.position.lines + 1, &mut self.spare);
        let place = || format!("file {}, line {number}", self.path.display());
        line.clear();
        let unreadable = |cause| Error::failed(format!("{}: can't be read: {cause}", place()));
        let is_sized = !matches!(self.framing, Framing::Lines { .. });
        let lead = if is_sized { read_sized(&mut *self.content, line).map_err(unreadable)? } else { 0 };
        let (mut is_in_quotes, mut count) = (false, i64::from(is_sized));
        while count == 0 || is_in_quotes {
            let start = line.len();
            read_line(&mut *self.content, line).map_err(unreadable)?;
            let part = &line[start..];
            count += i64::from(count == 0 || !part.is_empty());
            is_in_quotes = !part.is_empty() && self.dialect.is_some_and(|csv| csv.ends_in_quotes(part, is_in_quotes));
        }
        if line.is_empty() {
            self.position.ended_at_size = Some(self.size);
            return Ok(None);
        }
        std::mem::swap(line, &mut self.last);
        let text = self.last.strip_suffix(b"\n").unwrap_or(&self.last);
        let text = if is_sized { &self.last[lead..] } else { text.strip_suffix(b"\r").unwrap_or(text) };
        if text.len() > MAX_LINE_BYTES {
            return Err(Error::failed(format!(
                "{}: a line has at most 16 MiB. {}",
                place(),
                if count > 1 { "Close the quote that opens there" } else { "Put each record on a line of its own" }
            )));
        }
        self.position.bytes += self.last.len() as u64;
        self.position.lines += count;
        Ok(Some((number, text)))
    }

    pub fn bytes_left(&self) -> u64 {
        (&self.file).stream_position().map_or(0, |offset| self.size.saturating_sub(offset))
    }

    pub fn position(&self) -> FilePosition {
        let last_line = match self.last.len() as u64 {
            0 => self.position.last_line,
            length => (length, xxh3_64(&self.last) as u32),
        };
        FilePosition { head: hash(&self.head, self.position.bytes), last_line, ..self.position.clone() }
    }
}

pub(super) fn first_lines(path: &Path, count: usize) -> Result<Vec<Vec<u8>>> {
    let lines = open(path, Framing::Lines { reads_blank: true }, 0)
        .and_then(|content| content.take(MAX_LINE_BYTES as u64).split(b'\n').take(count).collect());
    lines.map_err(|cause| Error::io("read", path, cause))
}

/// Reads a length and then so many bytes, or nothing at the end. Gives how many bytes the length took.
fn read_sized(content: &mut dyn BufRead, record: &mut Vec<u8>) -> io::Result<usize> {
    while record.len() < 5 && record.last().is_none_or(|last| *last >= 0x80) && content.take(1).read_to_end(record)? > 0
    {
    }
    let (lead, length) = (record.len(), record.iter().rfold(0, |length, byte| length << 7 | usize::from(byte & 0x7F)));
    if length > MAX_LINE_BYTES
        || record.last() >= Some(&0x80)
        || content.take(length as u64).read_to_end(record)? < length
    {
        return Err(io::Error::other("each record must follow its length, and have at most 16 MiB"));
    }
    Ok(lead)
}

/// As `read_until`, with a faster search. It gives up soon after the longest line.
fn read_line(content: &mut dyn BufRead, line: &mut Vec<u8>) -> io::Result<()> {
    while line.len() < MAX_LINE_BYTES + 2 {
        let buffer = content.fill_buf()?;
        let end = memchr::memchr(b'\n', buffer);
        let taken = end.map_or(buffer.len(), |end| end + 1);
        line.extend_from_slice(&buffer[..taken]);
        content.consume(taken);
        if end.is_some() || taken == 0 {
            break;
        }
    }
    Ok(())
}

fn hash(head: &[u8], bytes_read: u64) -> u32 {
    xxh3_64(&head[..head.len().min(bytes_read.min(HEAD_BYTES) as usize)]) as u32
}
