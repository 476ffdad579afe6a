//! The bytes of an exchange message, and the Kafka records that it is cut into. `migrations/README.md` describes them.
//!
//! A message is a **head**, which has its batch's time and its sender's progress, and a **body** of chunks. Each record
//! holds one **piece** of it.

use crate::{
    base::{Error, Result},
    data::{Arena, Chunk},
    state::{Reader, ShardProgress, put_bytes, put_signed, put_unsigned, rows},
};

const VERSION: u8 = 1;
const IS_FIRST: u8 = 1;
const IS_LAST: u8 = 2;
/// The most bytes of the body in one record. Tests cut them small, so that the pieces of different senders interleave.
const PIECE_BYTES: usize = if cfg!(test) { 200 } else { 256 << 10 };

/// Appends a chunk to the body of a message. `parts` are as in [`SentChunk`].
pub(crate) fn add_rows(body: &mut Vec<u8>, edge_id: u64, parts: &[u64], chunk: &Chunk) -> Result<()> {
    put_unsigned(body, edge_id);
    put_unsigned(body, parts.len() as u64);
    for &part in parts {
        put_unsigned(body, part);
    }
    rows::encode(body, chunk)
}

/// The head that all messages of one batch start with.
pub(crate) fn encode_head(time_ms: i64, progress: &ShardProgress) -> Vec<u8> {
    let json = serde_json::to_vec(progress).expect("every map of a shard's progress has text for keys");
    let mut head = Vec::new();
    put_signed(&mut head, time_ms.into());
    put_bytes(&mut head, &json);
    head
}

/// Cuts a message into records. The first has the whole head.
pub(crate) fn pack(sender: u32, head: &[u8], body: &[u8]) -> Arena {
    let (start, rest) = body.split_at(body.len().min(PIECE_BYTES));
    let first = [head, start].concat();
    let mut pieces = vec![&first[..]];
    pieces.extend(rest.chunks(PIECE_BYTES));

    let mut records = Arena::default();
    for (index, piece) in pieces.iter().enumerate() {
        let mut flags = 0;
        if index == 0 {
            flags |= IS_FIRST;
        }
        if index == pieces.len() - 1 {
            flags |= IS_LAST;
        }
        records.push_with(|out| {
            out.extend([VERSION, flags]);
            put_unsigned(out, sender);
            out.extend_from_slice(piece);
        });
    }
    records
}

/// One record of the exchange.
pub(super) struct Piece<'a> {
    pub sender: usize,
    pub is_first: bool,
    pub is_last: bool,
    pub bytes: &'a [u8],
}

impl<'a> Piece<'a> {
    pub fn read(record: &'a [u8]) -> Result<Self> {
        let mut reader = Reader(record);
        let [VERSION, flags] = reader.array()? else { return Err(Reader::damaged()) };
        Ok(Self {
            sender: reader.unsigned()?,
            is_first: flags & IS_FIRST != 0,
            is_last: flags & IS_LAST != 0,
            bytes: reader.0,
        })
    }
}

/// All that one batch has for one shard.
pub(super) struct ExchangeMessage {
    /// The time of the sender's batch.
    pub time_ms: i64,
    /// How far the sender has come with that batch.
    pub progress: ShardProgress,
    pub chunks: Vec<SentChunk>,
}

/// A chunk as it was sent, maybe by another edit of the topology.
pub(super) struct SentChunk {
    /// The id of the exchange edge that it was sent over.
    pub edge_id: u64,
    /// The ids of the aggregates that it has partial results of.
    pub parts: Vec<u64>,
    pub chunk: Chunk,
}

impl ExchangeMessage {
    /// Reads a message's pieces, joined in order.
    pub fn read(bytes: &[u8]) -> Result<Self> {
        let mut reader = Reader(bytes);
        let time_ms = reader.time()?;
        let progress = serde_json::from_slice(reader.bytes()?)
            .map_err(|cause| Error::damaged(cause.to_string()).caused_by(cause))?;
        let mut chunks = Vec::new();
        while !reader.is_empty() {
            let edge_id = reader.unsigned()?;
            let part_count: usize = reader.unsigned()?;
            let mut parts = Vec::new();
            for _ in 0..part_count {
                parts.push(reader.unsigned()?);
            }
            chunks.push(SentChunk { edge_id, parts, chunk: rows::decode(&mut reader)? });
        }
        Ok(Self { time_ms, progress, chunks })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GOLDEN: &[u8] = b"\x01\x03\x02\x0a\x29{\"round\":0,\"read_until_ms\":0,\"levels\":[]}\x07\x01\x09\0\x03\0";

    /// Golden: users' exchange topics hold these.
    #[test]
    fn stored_bytes() {
        let mut body = Vec::new();
        add_rows(&mut body, 7, &[9], &Chunk::new(Vec::new(), 3)).unwrap();
        assert_eq!(pack(2, &encode_head(5, &ShardProgress::default()), &body).bytes(0), GOLDEN);
    }

    #[test]
    fn fuzz_messages() {
        crate::base::fuzz(&[GOLDEN], |record| {
            Piece::read(record).and_then(|piece| ExchangeMessage::read(piece.bytes)).is_ok()
        });
    }
}
