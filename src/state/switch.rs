//! The mark that a recompute leaves in a checkpoint while it switches the job over, and the corrections that follow.

use super::{
    codec::{Reader, put_bytes, put_signed, put_unsigned},
    key::{Key, StateId},
};
use crate::base::Result;
use serde::{Deserialize, Serialize};

/// While the first shard has a mark, it reads no input, and each other shard that has the same waits.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Switch {
    /// It is random, and tells one recompute from another.
    pub id: u64,
    pub stage: SwitchStage,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SwitchStage {
    /// The job is still the old one. A daemon that takes the first shard fences the recompute, and so ends it.
    Copying,
    /// The job is the new one. The cells under this id hold [`Correction`]s, which batches send in order and delete.
    Correcting(StateId),
    /// All corrections have committed, and some may be in the outbox.
    Delivering,
}

/// A *correction* is output that brings a sink from what the old job wrote to what the new one would have.
#[derive(Debug, PartialEq)]
pub(crate) enum Correction<'a> {
    Record {
        topic: &'a [u8],
        key: Option<&'a [u8]>,
        payload: Option<&'a [u8]>,
        headers: &'a [u8],
        timestamp_ms: i64,
    },
    /// So many rows for a target, as the outbox holds them.
    Rows {
        target: &'a [u8],
        rows: u64,
        content: &'a [u8],
    },
}

/// A piece has at most so many bytes before it is compressed.
const PIECE_BYTES: usize = 256 << 10;

const RECORD: u8 = 0;
const ROWS: u8 = 1;

impl<'a> Correction<'a> {
    /// A *page* is some whole corrections, end to end. It is cut into pieces, which are its cells.
    pub fn cell(id: StateId, page: u64, piece: u32) -> Key {
        id.key_of(&[&page.to_be_bytes(), &piece.to_be_bytes()])
    }

    /// The values of a page's cells. They are compressed, since the ledger and the store both copy them several times.
    pub fn pieces(page: &[u8]) -> impl Iterator<Item = Vec<u8>> {
        page.chunks(PIECE_BYTES).map(|piece| snap::raw::Encoder::new().compress_vec(piece).expect("a piece is short"))
    }

    /// The part of a page that one of its cells holds.
    pub fn unpack(piece: &[u8]) -> Result<Vec<u8>> {
        if !snap::raw::decompress_len(piece).is_ok_and(|len| len <= PIECE_BYTES) {
            return Err(Reader::damaged());
        }
        snap::raw::Decoder::new().decompress_vec(piece).map_err(|_| Reader::damaged())
    }

    /// What the cells of the page of this cell start with.
    pub fn page_of(cell: &[u8]) -> &[u8] {
        &cell[..cell.len().saturating_sub(size_of::<u32>())]
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        match *self {
            Self::Record { topic, key, payload, headers, timestamp_ms } => {
                out.push(RECORD);
                put_bytes(out, topic);
                for part in [key, payload] {
                    out.push(part.is_some().into());
                    put_bytes(out, part.unwrap_or_default());
                }
                put_bytes(out, headers);
                put_signed(out, timestamp_ms.into());
            }
            Self::Rows { target, rows, content } => {
                out.push(ROWS);
                put_bytes(out, target);
                put_unsigned(out, rows);
                put_bytes(out, content);
            }
        }
    }

    pub fn decode(reader: &mut Reader<'a>) -> Result<Self> {
        let optional = |reader: &mut Reader<'a>| -> Result<_> { Ok((reader.byte()? != 0).then_some(reader.bytes()?)) };
        match reader.byte()? {
            RECORD => Ok(Self::Record {
                topic: reader.bytes()?,
                key: optional(reader)?,
                payload: optional(reader)?,
                headers: reader.bytes()?,
                timestamp_ms: reader.time()?,
            }),
            ROWS => Ok(Self::Rows { target: reader.bytes()?, rows: reader.unsigned()?, content: reader.bytes()? }),
            _ => Err(Reader::damaged()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RECORD_BYTES: &[u8] = b"\x00\x01t\x01\x01k\x00\x00\x00\x02";
    const ROWS_BYTES: &[u8] = b"\x01\x01t\x02\x01c";
    const PIECE: &[u8] = b"\x06\x14\x01\x01t\x02\x01c";

    /// Golden: users' stores and checkpoints hold these.
    #[test]
    fn stored_forms() {
        let record = Correction::Record { topic: b"t", key: Some(b"k"), payload: None, headers: b"", timestamp_ms: 1 };
        let rows = Correction::Rows { target: b"t", rows: 2, content: b"c" };
        for (correction, golden) in [(record, RECORD_BYTES), (rows, ROWS_BYTES)] {
            let mut bytes = Vec::new();
            correction.encode(&mut bytes);
            assert_eq!(bytes, golden);
            assert_eq!(Correction::decode(&mut Reader(golden)).unwrap(), correction);
        }
        assert_eq!(Vec::from_iter(Correction::pieces(ROWS_BYTES)), [PIECE]);
        assert_eq!(Correction::unpack(PIECE).unwrap(), ROWS_BYTES);
        let switch = Switch { id: 1, stage: SwitchStage::Correcting(StateId(20)) };
        assert_eq!(serde_json::to_string(&switch).unwrap(), r#"{"id":1,"stage":{"correcting":20}}"#);
    }

    #[test]
    fn fuzz_corrections() {
        crate::base::fuzz(&[RECORD_BYTES, ROWS_BYTES, PIECE], |bytes| {
            Correction::decode(&mut Reader(bytes)).is_ok() || Correction::unpack(bytes).is_ok()
        });
    }
}
