//! The cells that hold the outbox. `migrations/README.md` describes their keys.

use crate::{
    base::{Result, Txid},
    plan::Plan,
    runtime::Batch,
    state::{Cell, Key, Reader, Snapshot, StateId, scan_all},
};
use std::{collections::BTreeMap, sync::Arc};

/// The most output in one cell. Larger output is cut into numbered pieces.
const PIECE_BYTES: usize = 256 << 10;
/// What follows the target's name in a key: a zero, and the number of the piece.
const KEY_SUFFIX_BYTES: usize = 1 + size_of::<u32>();
/// Cells are read only this many at a time, since each may be large.
const SCAN_CELLS: usize = 16;

/// One batch's output for one target.
pub(super) struct Output {
    pub txid: Txid,
    pub content: Arc<[u8]>,
    pub rows: u64,
    /// The keys of the cells that hold the content.
    pub keys: Vec<Key>,
}

impl Output {
    pub fn memory(&self) -> usize {
        size_of::<Self>() + self.content.len()
    }
}

/// The cells of one output that have been read so far.
#[derive(Default)]
struct Pieces {
    content: Vec<u8>,
    keys: Vec<Key>,
}

fn key(txid: Txid, target: &str, piece: u32) -> Key {
    StateId::OUTBOX.key(&[&txid.0.to_be_bytes(), target.as_bytes(), &[0], &piece.to_be_bytes()].concat())
}

/// The batch and the target's name that a key has.
fn parse_key(key: &[u8]) -> Result<(Txid, String)> {
    let mut reader = Reader(&key[StateId::LEN..]);
    let txid = Txid(u64::from_be_bytes(reader.array()?));
    let target = reader.take(reader.0.len().saturating_sub(KEY_SUFFIX_BYTES))?;
    Ok((txid, String::from_utf8_lossy(target).into_owned()))
}

/// Makes a target's output part of the batch.
pub(super) async fn write(batch: &Batch, target: &str, content: Vec<u8>, rows: u64) -> Result<Output> {
    let pieces: Vec<&[u8]> = content.chunks(PIECE_BYTES).collect();
    let keys: Vec<Key> = (0..pieces.len() as u32).map(|piece| key(batch.txid, target, piece)).collect();
    batch.cells.put(keys.iter().collect(), &pieces).await?;
    Ok(Output { txid: batch.txid, content: content.into(), rows, keys })
}

/// All that the outbox holds, oldest first, each with the name of its target.
pub(super) async fn read(plan: &Plan, snapshot: &dyn Snapshot) -> Result<Vec<(String, Output)>> {
    let mut found = BTreeMap::<(Txid, String), Pieces>::new();
    let gather = |key: &Key, stored: &[u8]| {
        if let Some(piece) = Cell::decode(stored)?.value {
            let pieces = found.entry(parse_key(key)?).or_default();
            pieces.content.extend_from_slice(piece);
            pieces.keys.push(key.clone());
        }
        Ok(())
    };
    scan_all(snapshot, &StateId::OUTBOX.key(&[]), SCAN_CELLS, gather).await?;
    let mut outputs = Vec::new();
    for ((txid, target), Pieces { content, keys }) in found {
        let rows = plan.targets.get(&target).map_or(0, |target| target.count_rows(&content)) as u64;
        outputs.push((target, Output { txid, content: content.into(), rows, keys }));
    }
    Ok(outputs)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Golden: users' stores hold these.
    #[test]
    fn keys() {
        let key = key(Txid(258), "stdout", 1);
        assert_eq!(&key[..], b"\0\0\0\x01\0\0\0\0\0\0\x01\x02stdout\0\0\0\0\x01");
        assert_eq!(parse_key(&key).unwrap(), (Txid(258), "stdout".to_owned()));
    }
}
