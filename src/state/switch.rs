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

const RECORD: u8 = 0;
const ROWS: u8 = 1;

impl<'a> Correction<'a> {
    /// A *page* is some whole corrections, end to end. It is cut into pieces, which are its cells.
    pub fn cell(id: StateId, page: u64, piece: u32) -> Key {
        id.key_of(&[&page.to_be_bytes(), &piece.to_be_bytes()])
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
        let switch = Switch { id: 1, stage: SwitchStage::Correcting(StateId(20)) };
        assert_eq!(serde_json::to_string(&switch).unwrap(), r#"{"id":1,"stage":{"correcting":20}}"#);
    }

    #[test]
    fn fuzz_corrections() {
        crate::base::fuzz(&[RECORD_BYTES, ROWS_BYTES], |bytes| Correction::decode(&mut Reader(bytes)).is_ok());
    }
}
