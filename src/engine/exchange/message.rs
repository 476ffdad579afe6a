//! A parcel's bytes, and the records that it is cut into. `migrations/README.md` describes them.

use crate::{
    base::{Error, Result},
    data::{Arena, Chunk},
    state::{Reader, ShardProgress, put_bytes, put_signed, put_unsigned, rows},
};

const VERSION: u8 = 1;
const IS_FIRST: u8 = 1;
const IS_LAST: u8 = 2;
/// The simulation cuts them small, so that those of different senders interleave.
const PIECE_BYTES: usize = if cfg!(test) { 200 } else { 256 << 10 };

/// Appends a chunk to the body of a parcel.
pub(crate) fn add_rows(body: &mut Vec<u8>, crossing: u64, parts: &[u64], chunk: &Chunk) -> Result<()> {
    [crossing, parts.len() as u64].iter().chain(parts).for_each(|&number| put_unsigned(body, number));
    rows::encode(body, chunk)
}

/// What each parcel of a batch starts with.
pub(crate) fn head(time_ms: i64, marks: &ShardProgress) -> Vec<u8> {
    let mut head = Vec::new();
    put_signed(&mut head, time_ms.into());
    put_bytes(&mut head, &serde_json::to_vec(marks).expect("every map of marks has text for keys"));
    head
}

/// The records of one parcel.
pub(crate) fn pack(sender: u32, head: &[u8], body: &[u8]) -> Arena {
    let (with_head, rest) = body.split_at(body.len().min(PIECE_BYTES));
    let (first, mut records) = ([head, with_head].concat(), Arena::default());
    let last = rest.len().div_ceil(PIECE_BYTES);
    for (index, piece) in [&first[..]].into_iter().chain(rest.chunks(PIECE_BYTES)).enumerate() {
        records.push_with(|out| {
            out.extend([VERSION, u8::from(index == 0) * IS_FIRST + u8::from(index == last) * IS_LAST]);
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

pub(super) struct ExchangeMessage {
    pub time_ms: i64,
    pub marks: ShardProgress,
    /// Each chunk, after the id of its crossing and those of its parts.
    pub rows: Vec<(u64, Vec<u64>, Chunk)>,
}

impl ExchangeMessage {
    pub fn read(bytes: &[u8]) -> Result<Self> {
        let mut reader = Reader(bytes);
        let (time_ms, mut rows) = (reader.time()?, Vec::new());
        let marks = serde_json::from_slice(reader.bytes()?).map_err(|cause| Error::damaged(cause.to_string()))?;
        while !reader.is_empty() {
            let (crossing, count): (_, usize) = (reader.unsigned()?, reader.unsigned()?);
            let parts = (0..count).map(|_| reader.unsigned()).collect::<Result<_>>()?;
            rows.push((crossing, parts, rows::decode(&mut reader)?));
        }
        Ok(Self { time_ms, marks, rows })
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
        assert_eq!(pack(2, &head(5, &ShardProgress::default()), &body).bytes(0), GOLDEN);
    }

    #[test]
    fn fuzz_parcels() {
        crate::base::fuzz(&[GOLDEN], |record| {
            Piece::read(record).and_then(|piece| ExchangeMessage::read(piece.bytes)).is_ok()
        });
    }
}
