//! Avro's object container files.
//!
//! A file is a header (magic bytes, metadata with the schema and the codec, and a *sync marker*), and then blocks. A
//! block is a count of records, their bytes after their length, and the sync marker again.

use super::schema::{AvroSchema, ROOT};
use crate::{
    base::{put_signed_64, put_unsigned},
    format::{raw::Allowance, wire::Input},
};
use std::io::{self, BufRead, Cursor, Read};

const MAGIC: &[u8] = b"Obj\x01";
const SYNC_MARKER_BYTES: usize = 16;
const MAX_BLOCK_BYTES: u64 = 64 << 20;
/// The highest level of xz has a dictionary of 64 MiB.
const MAX_XZ_KIB: u32 = 66 << 10;
const MAX_LONG_BYTES: usize = 10;

/// An Avro file, which reads as its records, each after its length as a varint.
pub(crate) struct Container {
    content: Box<dyn BufRead + Send>,
    pub(super) schema: AvroSchema,
    /// The name of the codec that compresses each block.
    codec: Vec<u8>,
    sync_marker: Vec<u8>,
    /// The records of the current block, each after its length.
    block: Cursor<Vec<u8>>,
}

impl Container {
    /// Reads the file's header.
    pub fn open(mut content: Box<dyn BufRead + Send>) -> io::Result<Self> {
        let has_magic = read_exactly(&mut content, MAGIC.len() as i64).is_ok_and(|start| start == MAGIC);
        if !has_magic {
            return Err(io::Error::other("it does not start as an Avro file does"));
        }
        let metadata = Metadata::read(&mut content)?;
        let schema_text = String::from_utf8_lossy(&metadata.schema);
        let schema = AvroSchema::parse([&*schema_text]).map_err(io::Error::other)?;
        let sync_marker = read_exactly(&mut content, SYNC_MARKER_BYTES as i64)?;
        Ok(Self { content, schema, codec: metadata.codec, sync_marker, block: Cursor::default() })
    }

    /// Reads the next block, and puts each of its records after its length.
    fn next_block(&mut self) -> io::Result<Vec<u8>> {
        let damaged = || io::Error::other("a block of the Avro file is damaged");
        let count = read_long(&mut self.content)?;
        let compressed = read_bytes(&mut self.content)?;
        let block = self.decompress(compressed)?;
        let sync_marker = read_exactly(&mut self.content, SYNC_MARKER_BYTES as i64)?;
        // A record may have no bytes, so the count needs a bound of its own.
        if sync_marker != self.sync_marker || count.cast_unsigned() > MAX_BLOCK_BYTES {
            return Err(damaged());
        }
        let mut input = Input::new(&block);
        let mut records = Vec::new();
        for _ in 0..count {
            let start = input.rest;
            self.schema.skip(ROOT, &mut input, &Allowance::new(), 0).map_err(io::Error::other)?;
            let length = start.len() - input.rest.len();
            put_unsigned(&mut records, length as u64);
            records.extend_from_slice(&start[..length]);
        }
        if !input.rest.is_empty() {
            return Err(damaged());
        }
        Ok(records)
    }

    fn decompress(&self, block: Vec<u8>) -> io::Result<Vec<u8>> {
        match &self.codec[..] {
            b"null" => Ok(block),
            b"deflate" => read_bounded(flate2::read::DeflateDecoder::new(&block[..])),
            b"zstandard" => {
                read_bounded(ruzstd::decoding::StreamingDecoder::new(&block[..]).map_err(io::Error::other)?)
            }
            b"snappy" => decompress_snappy(&block),
            b"bzip2" => read_bounded(bzip2::read::MultiBzDecoder::new(&block[..])),
            b"xz" => read_bounded(lzma_rust2::XzReader::new_mem_limit(&block[..], true, MAX_XZ_KIB)),
            _ => Err(io::Error::other("its codec is none of null, deflate, snappy, zstandard, bzip2 and xz")),
        }
    }
}

impl Read for Container {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.block.fill_buf()?.is_empty() && !self.content.fill_buf()?.is_empty() {
            self.block = Cursor::new(self.next_block()?);
        }
        self.block.read(buffer)
    }
}

/// The entries of a header's metadata that a reader needs.
struct Metadata {
    schema: Vec<u8>,
    codec: Vec<u8>,
}

impl Metadata {
    /// Reads the metadata, which is an Avro map of bytes.
    fn read(content: &mut dyn BufRead) -> io::Result<Self> {
        let mut metadata = Self { schema: Vec::new(), codec: b"null".to_vec() };
        loop {
            let count = read_long(content)?;
            if count == 0 {
                return Ok(metadata);
            }
            if count < 0 {
                // A negative count is followed by the size of its entries in bytes.
                read_long(content)?;
            }
            for _ in 0..count.unsigned_abs() {
                let key = read_bytes(content)?;
                let value = read_bytes(content)?;
                match &key[..] {
                    b"avro.schema" => metadata.schema = value,
                    b"avro.codec" => metadata.codec = value,
                    _ => {}
                }
            }
        }
    }
}

/// Avro puts the CRC-32 of the plain bytes after Snappy's.
fn decompress_snappy(block: &[u8]) -> io::Result<Vec<u8>> {
    let (data, checksum) = block.split_last_chunk().ok_or_else(|| io::Error::other("a block is cut short"))?;
    // A block that is too large is not decompressed, and is left to fail its checksum.
    let is_too_large = snap::raw::decompress_len(data)? as u64 > MAX_BLOCK_BYTES;
    let bytes = if is_too_large { Vec::new() } else { snap::raw::Decoder::new().decompress_vec(data)? };
    let mut crc = flate2::Crc::new();
    crc.update(&bytes);
    if crc.sum() != u32::from_be_bytes(*checksum) {
        return Err(io::Error::other("a block is damaged, or over 64 MiB"));
    }
    Ok(bytes)
}

/// Reads a zigzag varint, and no byte after it.
fn read_long(content: &mut dyn BufRead) -> io::Result<i64> {
    let mut bytes = Vec::new();
    while bytes.len() < MAX_LONG_BYTES && bytes.last().is_none_or(|last| *last >= 0x80) {
        bytes.extend(read_exactly(content, 1)?);
    }
    Input::new(&bytes).zigzag().map_err(io::Error::other)
}

/// Reads a length, and then so many bytes.
fn read_bytes(content: &mut dyn BufRead) -> io::Result<Vec<u8>> {
    let length = read_long(content)?;
    read_exactly(content, length)
}

/// The length may come from a damaged file, so no room is reserved for it.
fn read_exactly(content: &mut dyn BufRead, length: i64) -> io::Result<Vec<u8>> {
    let bytes = read_bounded(content.take(length.cast_unsigned()))?;
    if bytes.len() as i64 != length {
        return Err(io::Error::other("the Avro file is cut short"));
    }
    Ok(bytes)
}

/// Reads to the end, which must come within the size of a block.
fn read_bounded(content: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    content.take(MAX_BLOCK_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BLOCK_BYTES {
        return Err(io::Error::other("a block of an Avro file has at most 64 MiB"));
    }
    Ok(bytes)
}

/// The marker follows from the schema, and is not random, so that a later run appends blocks that fit.
fn sync_marker_of(schema: &str) -> [u8; SYNC_MARKER_BYTES] {
    xxhash_rust::xxh3::xxh3_128(schema.as_bytes()).to_be_bytes()
}

/// Appends bytes after their length, as Avro writes a string.
pub(super) fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_signed_64(out, bytes.len() as i64);
    out.extend_from_slice(bytes);
}

/// The header of a file whose blocks are not compressed.
pub(super) fn header(schema: &str) -> Vec<u8> {
    let mut out = MAGIC.to_vec();
    // The metadata is one entry, and then the count of 0 that ends a map.
    put_signed_64(&mut out, 1);
    put_bytes(&mut out, b"avro.schema");
    put_bytes(&mut out, schema.as_bytes());
    put_signed_64(&mut out, 0);
    out.extend_from_slice(&sync_marker_of(schema));
    out
}

/// Appends a block of `count` records to a file that starts with the [`header`] of this schema.
pub(super) fn put_block(out: &mut Vec<u8>, count: u64, records: &[u8], schema: &str) {
    put_signed_64(out, count as i64);
    put_bytes(out, records);
    out.extend_from_slice(&sync_marker_of(schema));
}
