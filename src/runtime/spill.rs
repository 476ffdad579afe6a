//! Values of any size, such as the items of an `array_agg`.
//!
//! A large value **spills**: its bytes go to numbered pieces under its own key, and its cell holds only how many there
//! are. A batch writes only the pieces that it changes, so a value that grows at its end costs little to keep.

use crate::{
    base::{Result, put_unsigned},
    data::Arena,
    state::{BatchCells, Cell, Key, Loaded, MAX_ROW_BYTES, Reader, Snapshot, get_all},
};
use foldhash::HashSet;

/// The start of a spilled value's cell. Every value that may spill starts with a number, and no number is this long. So
/// a version of Tine that knows no pieces fails on the cell, and does not misread it.
const SPILLED: [u8; 19] = [0xFF; 19];
/// The start of a piece, which tells a scan to pass it over.
const PIECE: [u8; 19] = [0xFD; 19];
const MIN_PIECE_BYTES: usize = 2 << 10;

/// When a value spills.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Spill {
    /// Once it has more than one piece. Only format 2 may choose this.
    Early,
    /// Once it would not fit in its cell.
    Late,
}

impl Spill {
    fn applies(self, key: &[u8], value: &[u8]) -> bool {
        value.len() > piece_bytes(key) && (self == Self::Early || key.len() + value.len() > MAX_ROW_BYTES)
    }
}

/// The values of some keys, to be read, changed and stored.
pub(crate) struct SpillingValues {
    /// Each reads as its whole value.
    pub cells: Loaded,
    /// The indices of the values that are stored in pieces.
    spilled: HashSet<usize>,
    /// The pieces to write, and those to delete, which are absent.
    piece_keys: Arena,
    pieces: Arena,
}

impl SpillingValues {
    /// Reads the pieces of those of the cells that have spilled.
    pub async fn new(mut cells: Loaded, batch: &BatchCells) -> Result<Self> {
        let mut spilled = HashSet::default();
        for index in 0..cells.len() {
            let Some(value) = cells.value(index).filter(|value| has_spilled(value)) else { continue };
            let Some(keys) = piece_keys(cells.key(index), value)? else { continue };
            let pieces = batch.look_up(keys).await?;
            let mut whole = Vec::new();
            for number in 0..pieces.len() {
                whole.extend_from_slice(content_of(pieces.value(number))?);
            }
            cells.show(index, &whole)?;
            spilled.insert(index);
        }
        Ok(Self { cells, spilled, piece_keys: Arena::default(), pieces: Arena::default() })
    }

    /// Replaces a value, or deletes it. Each value is set at most once.
    #[inline]
    pub fn set(&mut self, index: usize, value: Option<&[u8]>, spill: Spill) -> Result<()> {
        let large = value.filter(|value| value.len() > MIN_PIECE_BYTES && spill.applies(self.cells.key(index), value));
        if large.is_some() || self.spilled.contains(&index) {
            self.set_pieces(index, large.unwrap_or_default());
        }
        match (large, value) {
            (Some(large), _) => {
                let count = large.len().div_ceil(piece_bytes(self.cells.key(index)));
                self.cells.put(index, &spilled_cell(count))?;
            }
            (None, Some(value)) => self.cells.put(index, value)?,
            (None, None) => self.cells.delete(index),
        }
        Ok(())
    }

    fn set_pieces(&mut self, index: usize, value: &[u8]) {
        let key = self.cells.key(index);
        let before = if self.spilled.contains(&index) { self.cells.value(index) } else { None };
        let mut old_pieces = before.unwrap_or_default().chunks(piece_bytes(key)).enumerate();
        for (number, piece) in value.chunks(piece_bytes(key)).enumerate() {
            if old_pieces.next() != Some((number, piece)) {
                self.piece_keys.push(Some(&piece_key(key, number)));
                self.pieces.push(Some(&[&PIECE, piece].concat()));
            }
        }
        for (number, _) in old_pieces {
            self.piece_keys.push(Some(&piece_key(key, number)));
            self.pieces.push(None);
        }
    }

    /// Makes the values that were set part of the batch.
    pub async fn store(self, batch: &BatchCells) -> Result<()> {
        batch.store(self.cells)?;
        if self.pieces.len() == 0 {
            return Ok(());
        }
        let mut cells = batch.load(self.piece_keys).await?;
        for index in 0..cells.len() {
            match self.pieces.get(index) {
                Some(piece) => cells.put(index, piece)?,
                None => cells.delete(index),
            }
        }
        batch.store(cells)
    }
}

/// Whether a cell that a scan has met is only a piece of another's value.
pub(crate) fn is_piece(value: &[u8]) -> bool {
    value.starts_with(&PIECE)
}

/// Whether a cell holds only how many pieces its value has.
pub(crate) fn has_spilled(value: &[u8]) -> bool {
    value.starts_with(&SPILLED)
}

/// The whole value of a cell that a scan of this snapshot has met, if the cell has spilled.
pub(crate) async fn read_spilled(snapshot: &dyn Snapshot, key: &[u8], value: &[u8]) -> Result<Option<Vec<u8>>> {
    let Some(keys) = piece_keys(key, value)? else { return Ok(None) };
    let mut whole = Vec::new();
    let append = |_, stored: Option<&[u8]>| {
        whole.extend_from_slice(content_of(Cell::decode(stored.unwrap_or_default())?.value)?);
        Ok(())
    };
    get_all(snapshot, &keys.iter().collect::<Vec<_>>(), append).await?;
    Ok(Some(whole))
}

/// A piece is no shorter than its key, so that long keys do not multiply, and yet fits in a cell beside the longest.
#[inline]
fn piece_bytes(key: &[u8]) -> usize {
    key.len().clamp(MIN_PIECE_BYTES, 48 << 10)
}

/// The number follows the key's fields, so a piece is on the same shard as its value.
fn piece_key(cell: &[u8], number: usize) -> Key {
    [cell, &(number as u32).to_be_bytes()].concat().into()
}

/// The keys of a cell's pieces, if it has spilled.
#[inline]
fn piece_keys(key: &[u8], value: &[u8]) -> Result<Option<Arena>> {
    let Some(count) = value.strip_prefix(&SPILLED) else { return Ok(None) };
    let count: u32 = Reader(count).unsigned()?;
    Ok(Some((0..count as usize).map(|number| piece_key(key, number)).collect()))
}

fn content_of(piece: Option<&[u8]>) -> Result<&[u8]> {
    piece.and_then(|piece| piece.strip_prefix(&PIECE)).ok_or_else(Reader::damaged)
}

fn spilled_cell(pieces: usize) -> Vec<u8> {
    let mut cell = SPILLED.to_vec();
    put_unsigned(&mut cell, pieces as u64);
    cell
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Golden: users' stores hold these.
    #[test]
    fn stored_bytes() {
        assert_eq!(&piece_key(b"head", 258)[..], b"head\0\0\x01\x02");
        assert_eq!(spilled_cell(20), [&[0xFF; 19][..], &[20]].concat());
        assert_eq!(content_of(Some(&[&[0xFD; 19][..], b"piece"].concat())).unwrap(), b"piece");
    }

    #[test]
    fn a_spilled_value_does_not_start_with_a_number() {
        assert!(Reader(&spilled_cell(1)).unsigned::<u128>().is_err());
        assert!(Reader(&PIECE).unsigned::<u128>().is_err());
    }
}
