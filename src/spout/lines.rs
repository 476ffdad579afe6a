//! Reads one file, plain or gzipped and in UTF-8 or UTF-16, line by line, from where an earlier run left off.
//!
//! A file's *content* is its bytes after decompression, and for text as UTF-8. A *line* is one record of the content:
//! a line of text, several where a CSV quote spans them, or in a binary format the bytes that follow a length.
//!
//! Reading goes on only in a file that still starts with what was read before. So a file may grow, but not change.

use crate::{
    base::{Error, Result},
    format::{Container, Dialect, Documents, Framing},
};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use serde::{Deserialize, Serialize};
use std::{
    cmp::Reverse,
    collections::BTreeMap,
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};
use xxhash_rust::xxh3::xxh3_64;

const MAX_LINE_BYTES: usize = 16 << 20;
/// A file's *head* is so many of the first bytes of its content. It tells the file from another of the same name.
const HEAD_BYTES: u64 = 4096;
const BUFFER_BYTES: usize = 256 << 10;
const GZIP_MAGIC: [u8; 2] = [0x1F, 0x8B];
/// The most bytes of the varint that gives a binary record's length.
const MAX_PREFIX_BYTES: usize = 5;

type Content = Box<dyn BufRead + Send>;

/// How far a file has been read, and enough of what was read to know the file again. Checkpoints hold it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct FilePosition {
    /// How many bytes of the content have been read.
    bytes: u64,
    pub lines: i64,
    /// A hash of the file's head, as far as it was read.
    head: u32,
    /// The length and the hash of the last line, with its line break.
    last_line: (u64, u32),
    /// The file's size on disk, if it was read to its end.
    pub ended_at_size: Option<u64>,
}

impl FilePosition {
    /// Whether a file starts with what was read up to here, as far as its head and its last line tell.
    pub fn describes(&self, path: &Path, framing: Framing) -> bool {
        let has_same_head = || read_range(path, framing, 0, HEAD_BYTES).is_ok_and(|head| self.has_head(&head));
        self.bytes > 0 && has_same_head() && self.has_last_line(path, framing)
    }

    fn has_last_line(&self, path: &Path, framing: Framing) -> bool {
        let (length, line_hash) = self.last_line;
        read_range(path, framing, self.bytes.saturating_sub(length), length).is_ok_and(|line| hash(&line) == line_hash)
    }

    fn has_head(&self, head: &[u8]) -> bool {
        hash_of_head(head, self.bytes) == self.head
    }
}

/// The positions of files that are gone, by their heads. One of them may be that of a file with a new name.
pub(super) struct LostFiles {
    /// By how much of the head was read, and then by its hash. Each list ends with the one that has read most.
    by_head: BTreeMap<u64, BTreeMap<u32, Vec<(String, FilePosition)>>>,
}

impl LostFiles {
    pub fn new<'a>(positions: impl Iterator<Item = (&'a String, &'a FilePosition)>) -> Self {
        let mut by_head = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
        let mut begun: Vec<_> = positions.filter(|(_, position)| position.bytes > 0).collect();
        begun.sort_by_key(|&(name, position)| (position.bytes, Reverse(name)));
        for (name, position) in begun {
            let same_length = by_head.entry(position.bytes.min(HEAD_BYTES)).or_default();
            same_length.entry(position.head).or_default().push((name.clone(), position.clone()));
        }
        Self { by_head }
    }

    /// Takes out the name of the position that [describes](FilePosition::describes) a file, if one does.
    pub fn take_name_of(&mut self, path: &Path, framing: Framing) -> Option<String> {
        if self.by_head.is_empty() {
            return None;
        }
        let head = read_range(path, framing, 0, HEAD_BYTES).ok()?;
        // Of two that fit, the one that has read more is the file's own, and the other only starts as it does.
        for (&length, by_hash) in self.by_head.range_mut(..=head.len() as u64).rev() {
            if let Some(lost) = by_hash.get_mut(&hash_of_head(&head, length))
                && let Some(index) = lost.iter().rposition(|(_, position)| position.has_last_line(path, framing))
            {
                return Some(lost.remove(index).0);
            }
        }
        None
    }
}

/// One record of a file.
pub(super) struct Line<'a> {
    /// The number of the line on which the record starts, counted from 1.
    pub number: i64,
    /// The record, without its line break or its length.
    pub text: &'a [u8],
}

/// A file that is being read.
pub(super) struct Lines {
    /// Set for CSV, where a line goes on for as long as a quote is open.
    pub dialect: Option<Dialect>,
    framing: Framing,
    path: PathBuf,
    content: Content,
    /// A handle that shares its offset with the file under `content`, and so tells how far that has been read.
    file: File,
    head: Vec<u8>,
    /// The file's size on disk when it was opened.
    size: u64,
    /// Its hashes are as of the opening. [`Self::position`] brings them up to date.
    position: FilePosition,
    /// The last line with its line break or its length. It is empty until one has been read.
    last: Vec<u8>,
    /// Room for the next line, so that `last` is still there if the file has ended.
    spare: Vec<u8>,
}

impl Lines {
    /// Opens a file at a position. `None` if the file was read to its end and has not grown.
    pub fn open(path: &Path, framing: Framing, position: FilePosition) -> Result<Option<Self>> {
        let unreadable = |cause| Error::io("read", path, cause);
        let size = path.metadata().map_err(unreadable)?.len();
        let head = read_range(path, framing, 0, HEAD_BYTES).map_err(unreadable)?;
        let is_done = position.ended_at_size == Some(size);
        // Finding the last line of a gzipped file takes reading all of it, so there its size has to do.
        let is_converted = size != position.bytes;
        let is_same =
            if is_done && is_converted { position.has_head(&head) } else { position.describes(path, framing) };
        if position.bytes > 0 && !is_same {
            return Err(changed(path, &position));
        }
        if is_done {
            return Ok(None);
        }

        // Text is opened one byte early, to see how the last line that was read ended.
        let resumes_text = is_text(framing) && position.bytes > 0;
        let skip = if resumes_text { position.bytes - 1 } else { position.bytes };
        let file = File::open(path).map_err(unreadable)?;
        let content = content_of(file.try_clone().map_err(unreadable)?, framing, skip).map_err(unreadable)?;
        let mut lines = Self {
            dialect: None,
            framing,
            path: path.to_owned(),
            content,
            file,
            head,
            size,
            position: FilePosition { ended_at_size: None, ..position },
            last: Vec::new(),
            spare: Vec::new(),
        };
        if resumes_text {
            lines.finish_last_line()?;
        }
        Ok(Some(lines))
    }

    /// Reads from the last byte that was read before to the start of the next line.
    ///
    /// The last line ended at a line break, or at what was then the file's end. In the second case a line break must
    /// come next, or else only a part of that line was read.
    fn finish_last_line(&mut self) -> Result<()> {
        let mut ending = Vec::new();
        let read = self.content.by_ref().take(3).read_until(b'\n', &mut ending);
        read.map_err(|cause| Error::io("read", &self.path, cause))?;
        match ending[..] {
            [_] => Ok(()),
            [_, b'\n'] | [_, b'\r', b'\n'] => {
                let line_break = &ending[1..];
                self.position.bytes += line_break.len() as u64;
                self.position.last_line = length_and_hash(line_break);
                Ok(())
            }
            _ => Err(changed(&self.path, &self.position)),
        }
    }

    /// `None` at the file's end.
    pub fn next(&mut self) -> Result<Option<Line<'_>>> {
        let number = self.position.lines + 1;
        self.spare.clear();
        let read = if is_text(self.framing) {
            read_text_record(&mut *self.content, self.dialect, &mut self.spare)
        } else {
            read_sized_record(&mut *self.content, &mut self.spare)
        };
        let extent = read.map_err(|cause| self.unreadable_line(number, cause))?;
        if self.spare.is_empty() {
            self.position.ended_at_size = Some(self.size);
            return Ok(None);
        }
        std::mem::swap(&mut self.spare, &mut self.last);
        let text = if is_text(self.framing) { without_line_break(&self.last) } else { &self.last[extent.prefix..] };
        if text.len() > MAX_LINE_BYTES {
            return Err(self.overlong_line(number, extent.lines));
        }
        self.position.bytes += self.last.len() as u64;
        self.position.lines += extent.lines;
        Ok(Some(Line { number, text }))
    }

    /// How many lines have been read, from the file's start on.
    pub fn count(&self) -> i64 {
        self.position.lines
    }

    /// How many bytes are yet to be read, as they are on disk.
    pub fn bytes_left(&self) -> u64 {
        (&self.file).stream_position().map_or(0, |offset| self.size.saturating_sub(offset))
    }

    /// The position after the last line that [`Self::next`] gave.
    pub fn position(&self) -> FilePosition {
        let mut position = self.position.clone();
        position.head = hash_of_head(&self.head, position.bytes);
        if !self.last.is_empty() {
            position.last_line = length_and_hash(&self.last);
        }
        position
    }

    fn place(&self, number: i64) -> String {
        format!("file {}, line {number}", self.path.display())
    }

    #[cold]
    fn unreadable_line(&self, number: i64, cause: io::Error) -> Error {
        Error::failed(format!("{}: can't be read: {cause}", self.place(number))).caused_by(cause)
    }

    #[cold]
    fn overlong_line(&self, number: i64, lines: i64) -> Error {
        let cure = if lines > 1 {
            "Close the quote that opens there"
        } else {
            "Put each record on a line of its own, or for JSON set `layout: documents`"
        };
        Error::failed(format!("{}: a line has at most 16 MiB. {cure}", self.place(number)))
    }
}

fn changed(path: &Path, position: &FilePosition) -> Error {
    Error::failed(format!(
        "{} has changed since its first {} lines were read. Put the old file back, and give new data a new file",
        path.display(),
        position.lines
    ))
}

/// Whether records end at line breaks. Otherwise each follows its length.
fn is_text(framing: Framing) -> bool {
    matches!(framing, Framing::Lines { .. } | Framing::Documents)
}

/// A file's content after its first `skip` bytes.
pub(super) fn open_content(path: &Path, framing: Framing, skip: u64) -> io::Result<Content> {
    content_of(File::open(path)?, framing, skip)
}

fn content_of(file: File, framing: Framing, skip: u64) -> io::Result<Content> {
    let mut file = BufReader::with_capacity(BUFFER_BYTES, file);
    let start = file.fill_buf()?;
    let is_gzipped = start.starts_with(&GZIP_MAGIC);
    let is_reframed = matches!(framing, Framing::AvroFile | Framing::Documents);
    let is_plain = !is_gzipped && utf16_encoding(start, framing).is_none() && !is_reframed;
    if is_plain {
        file.seek(SeekFrom::Start(skip))?;
        return Ok(Box::new(file));
    }
    let mut content = if is_gzipped { buffered(MultiGzDecoder::new(file)) } else { Box::new(file) };
    if let Some(encoding) = utf16_encoding(content.fill_buf()?, framing) {
        content = buffered(DecodeReaderBytesBuilder::new().encoding(Some(encoding)).strip_bom(true).build(content));
    }
    if framing == Framing::AvroFile && !content.fill_buf()?.is_empty() {
        content = buffered(Container::open(content)?);
    }
    if framing == Framing::Documents {
        content = buffered(Documents::new(content)?);
    }
    // Content that is converted as it is read has no way to seek.
    io::copy(&mut content.by_ref().take(skip), &mut io::sink())?;
    Ok(content)
}

fn buffered(reader: impl Read + Send + 'static) -> Content {
    Box::new(BufReader::with_capacity(BUFFER_BYTES, reader))
}

/// The encoding of text that starts with a byte order mark of UTF-16.
fn utf16_encoding(start: &[u8], framing: Framing) -> Option<&'static Encoding> {
    let (encoding, _mark_length) = Encoding::for_bom(start)?;
    if is_text(framing) && encoding != UTF_8 { Some(encoding) } else { None }
}

/// Up to `length` bytes of a file's content, from `start` on.
fn read_range(path: &Path, framing: Framing, start: u64, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open_content(path, framing, start)?.take(length).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Up to `count` lines from the start of a text file, among which its header may be.
pub(super) fn first_lines(path: &Path, count: usize) -> Result<Vec<Vec<u8>>> {
    let unreadable = |cause| Error::io("read", path, cause);
    let content = open_content(path, Framing::Lines { reads_blank: true }, 0).map_err(unreadable)?;
    let lines = content.take(MAX_LINE_BYTES as u64).split(b'\n').take(count);
    lines.collect::<io::Result<_>>().map_err(unreadable)
}

/// How a record lies in its file.
struct Extent {
    /// How many lines the record counts as.
    lines: i64,
    /// How many bytes its length takes before it. Text has none.
    prefix: usize,
}

/// Reads a line, and more for as long as a CSV quote is open. It reads nothing at the file's end.
#[inline]
fn read_text_record(content: &mut dyn BufRead, dialect: Option<Dialect>, record: &mut Vec<u8>) -> io::Result<Extent> {
    let mut lines = 0;
    let mut is_in_quotes = false;
    loop {
        let start = record.len();
        read_line(content, record)?;
        let line = &record[start..];
        if line.is_empty() {
            break;
        }
        lines += 1;
        is_in_quotes = dialect.is_some_and(|csv| csv.ends_in_quotes(line, is_in_quotes));
        if !is_in_quotes {
            break;
        }
    }
    Ok(Extent { lines, prefix: 0 })
}

/// Reads a length, as a varint, and then so many bytes. It reads nothing at the file's end.
fn read_sized_record(content: &mut dyn BufRead, record: &mut Vec<u8>) -> io::Result<Extent> {
    let malformed = || io::Error::other("each record must follow its length, and have at most 16 MiB");
    let has_more = |byte: &u8| *byte >= 0x80;
    while record.len() < MAX_PREFIX_BYTES && record.last().is_none_or(has_more) {
        if content.take(1).read_to_end(record)? == 0 {
            break;
        }
    }
    let prefix = record.len();
    let length = record.iter().rfold(0, |length, byte| (length << 7) | usize::from(byte & 0x7F));
    if length > MAX_LINE_BYTES || record.last().is_some_and(has_more) {
        return Err(malformed());
    }
    if content.take(length as u64).read_to_end(record)? < length {
        return Err(malformed());
    }
    Ok(Extent { lines: 1, prefix })
}

/// As `read_until`, with a faster search. It gives up soon after the longest line that is allowed.
fn read_line(content: &mut dyn BufRead, line: &mut Vec<u8>) -> io::Result<()> {
    while line.len() < MAX_LINE_BYTES + "\r\n".len() {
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

fn without_line_break(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}

/// Checkpoints hold these hashes, so the function must never change.
fn hash(bytes: &[u8]) -> u32 {
    xxh3_64(bytes) as u32
}

fn length_and_hash(line: &[u8]) -> (u64, u32) {
    (line.len() as u64, hash(line))
}

/// Only what has been read of the head counts, so that a short file keeps its hash when it grows.
fn hash_of_head(head: &[u8], bytes_read: u64) -> u32 {
    let length = head.len().min(bytes_read.min(HEAD_BYTES) as usize);
    hash(&head[..length])
}
