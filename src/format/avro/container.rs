//! Avro's own files: a header with the schema, then blocks of records.

use super::schema::AvroSchema;
use crate::{
    base::{put_signed_64, put_unsigned},
    format::{raw::Allowance, wire::Input},
};
use std::io::{self, BufRead, Cursor, Read};

const MAGIC: &[u8] = b"Obj\x01";
const MAX_BLOCK_BYTES: u64 = 64 << 20;

/// Reads as the file's records, each after its length.
pub(crate) struct Container {
    content: Box<dyn BufRead + Send>,
    pub(super) shapes: AvroSchema,
    codec: Vec<u8>,
    sync: Vec<u8>,
    block: Cursor<Vec<u8>>,
}

fn long(content: &mut dyn BufRead) -> io::Result<i64> {
    let mut bytes = Vec::new();
    while bytes.len() < 10 && bytes.last().is_none_or(|last| *last >= 0x80) {
        bytes.extend(take(content, 1)?);
    }
    Input(&bytes).zigzag().map_err(io::Error::other)
}

fn take(content: &mut dyn BufRead, length: i64) -> io::Result<Vec<u8>> {
    match bounded(content.take(length.cast_unsigned()))? {
        bytes if bytes.len() as i64 == length => Ok(bytes),
        _ => Err(io::Error::other("the Avro file is cut short")),
    }
}

fn sized(content: &mut dyn BufRead) -> io::Result<Vec<u8>> {
    long(content).and_then(|length| take(content, length))
}

fn bounded(content: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let is_whole = content.take(MAX_BLOCK_BYTES + 1).read_to_end(&mut bytes)? as u64 <= MAX_BLOCK_BYTES;
    is_whole.then_some(bytes).ok_or_else(|| io::Error::other("a block of an Avro file has at most 64 MiB"))
}

impl Container {
    pub fn open(mut content: Box<dyn BufRead + Send>) -> io::Result<Self> {
        if take(&mut content, 4).ok().as_deref() != Some(MAGIC) {
            return Err(io::Error::other("it does not start as an Avro file does"));
        }
        let (mut schema, mut codec) = (Vec::new(), b"null".to_vec());
        while let count @ (..=-1 | 1..) = long(&mut content)? {
            if count < 0 {
                long(&mut content)?;
            }
            for _ in 0..count.unsigned_abs() {
                match (&sized(&mut content)?[..], sized(&mut content)?) {
                    (b"avro.schema", value) => schema = value,
                    (b"avro.codec", value) => codec = value,
                    _ => {}
                }
            }
        }
        let shapes = AvroSchema::parse(&[String::from_utf8_lossy(&schema).into_owned()]).map_err(io::Error::other)?;
        Ok(Self { sync: take(&mut content, 16)?, content, shapes, codec, block: Cursor::default() })
    }

    fn decompress(&self, block: Vec<u8>) -> io::Result<Vec<u8>> {
        match &self.codec[..] {
            b"null" => Ok(block),
            b"deflate" => bounded(flate2::read::DeflateDecoder::new(&block[..])),
            b"zstandard" => bounded(ruzstd::decoding::StreamingDecoder::new(&block[..]).map_err(io::Error::other)?),
            b"snappy" => {
                let (data, sum) = block.split_last_chunk().ok_or_else(|| io::Error::other("a block is cut short"))?;
                let is_small = snap::raw::decompress_len(data)? as u64 <= MAX_BLOCK_BYTES;
                let (bytes, mut crc) = (
                    if is_small { snap::raw::Decoder::new().decompress_vec(data)? } else { Vec::new() },
                    flate2::Crc::new(),
                );
                crc.update(&bytes);
                (crc.sum() == u32::from_be_bytes(*sum))
                    .then_some(bytes)
                    .ok_or_else(|| io::Error::other("a block is damaged, or over 64 MiB"))
            }
            _ => Err(io::Error::other("its codec is none of null, deflate, snappy and zstandard")),
        }
    }

    fn next_block(&mut self) -> io::Result<Vec<u8>> {
        let (count, block) = (long(&mut self.content)?, sized(&mut self.content)?);
        let (block, damaged) = (self.decompress(block)?, || io::Error::other("a block of the Avro file is damaged"));
        if take(&mut self.content, 16)? != self.sync || count.cast_unsigned() > MAX_BLOCK_BYTES {
            return Err(damaged());
        }
        let (mut input, mut records) = (Input(&block), Vec::new());
        for _ in 0..count {
            let start = input.0;
            self.shapes.skip(0, &mut input, &Allowance::new(), 0).map_err(io::Error::other)?;
            put_unsigned(&mut records, (start.len() - input.0.len()) as u64);
            records.extend_from_slice(&start[..start.len() - input.0.len()]);
        }
        input.0.is_empty().then_some(records).ok_or_else(damaged)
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

/// The mark between blocks. It follows from the schema, so that a later run appends blocks that fit.
pub(super) fn sync_of(schema: &str) -> [u8; 16] {
    xxhash_rust::xxh3::xxh3_128(schema.as_bytes()).to_be_bytes()
}

pub(super) fn header(schema: &str) -> Vec<u8> {
    let mut out = [MAGIC, &[2]].concat();
    for text in ["avro.schema", schema] {
        put_signed_64(&mut out, text.len() as i64);
        out.extend_from_slice(text.as_bytes());
    }
    [&out[..], &[0], &sync_of(schema)].concat()
}

pub(super) fn put_block(out: &mut Vec<u8>, count: u64, records: &[u8], schema: &str) {
    [count as i64, records.len() as i64].into_iter().for_each(|number| put_signed_64(out, number));
    out.extend_from_slice(records);
    out.extend_from_slice(&sync_of(schema));
}
