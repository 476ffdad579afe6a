//! Values of any size, such as the items of an `array_agg`.
//!
//! A large value **spills**: its bytes go to numbered pieces under its own key, and its cell holds only how many there
//! are. A batch writes only the pieces that it changes, so a value that grows at its end costs little to keep.
//!
//! A value that grows in several places is first cut into **sections**. Each has pieces of its own, so that a change of
//! its length moves no byte of the others.

use crate::{
    base::{Result, put_unsigned},
    data::Arena,
    state::{BatchCells, Cell, Key, Loaded, MAX_ROW_BYTES, Reader, Snapshot, get_all},
};
use foldhash::HashMap;
use std::ops::Range;

/// The start of a spilled value's cell. Every value that may spill starts with a number, and no number is this long. So
/// a version of Tine that knows no pieces fails on the cell, and does not misread it.
const SPILLED: [u8; 19] = [0xFF; 19];
/// The start of a piece, which tells a scan to pass it over.
const PIECE: [u8; 19] = [0xFD; 19];
const MIN_PIECE_BYTES: usize = 2 << 10;
/// The low bits of a piece's number count within its section, and the top byte is the section's number.
const SECTION_SHIFT: u32 = 24;
const MAX_SECTIONS: usize = 255;

/// When a value spills.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Spill {
    /// Once it has more than one piece. Only format 2 may choose this.
    Early,
    /// As early, for the value of an aggregate. Each large part is a section.
    ByPart,
    /// Once it would not fit in its cell.
    Late,
}

impl Spill {
    #[inline]
    fn applies(self, key: &[u8], value: &[u8]) -> bool {
        value.len() > piece_bytes(key) && (self != Self::Late || key.len() + value.len() > MAX_ROW_BYTES)
    }

    fn sections(self, value: &[u8]) -> Result<Vec<&[u8]>> {
        let mut sections = Vec::new();
        let mut start = 0;
        let mut parts = Reader(value);
        while self == Self::ByPart && !parts.is_empty() && sections.len() + 2 < MAX_SECTIONS {
            let part_start = value.len() - parts.0.len();
            if parts.bytes()?.len() > MIN_PIECE_BYTES {
                let part_end = value.len() - parts.0.len();
                sections.extend([&value[start..part_start], &value[part_start..part_end]]);
                start = part_end;
            }
        }
        sections.push(&value[start..]);
        Ok(sections)
    }
}

/// By its number, where each stored piece of a value lies in the whole.
type StoredPieces = HashMap<u32, Range<usize>>;

/// The values of some keys, to be read, changed and stored.
pub(crate) struct SpillingValues {
    /// Each reads as its whole value.
    pub cells: Loaded,
    /// By index, the values that are stored in pieces.
    spilled: HashMap<usize, StoredPieces>,
    /// The pieces to write, and those to delete, which are absent.
    piece_keys: Arena,
    pieces: Arena,
}

impl SpillingValues {
    /// Reads the pieces of those of the cells that have spilled.
    pub async fn new(mut cells: Loaded, batch: &BatchCells) -> Result<Self> {
        let mut spilled = HashMap::default();
        for index in 0..cells.len() {
            let Some(counts) = cells.value(index).and_then(|value| value.strip_prefix(&SPILLED)) else { continue };
            let numbers = piece_numbers(counts)?;
            let pieces = batch.look_up(piece_keys(cells.key(index), &numbers)).await?;
            let mut whole = Vec::new();
            let mut stored = StoredPieces::default();
            for (position, number) in numbers.into_iter().enumerate() {
                let start = whole.len();
                whole.extend_from_slice(content_of(pieces.value(position))?);
                stored.insert(number, start..whole.len());
            }
            cells.show(index, &whole)?;
            spilled.insert(index, stored);
        }
        Ok(Self { cells, spilled, piece_keys: Arena::default(), pieces: Arena::default() })
    }

    /// Replaces a value, or deletes it. Each value is set at most once.
    #[inline]
    pub fn set(&mut self, index: usize, value: Option<&[u8]>, spill: Spill) -> Result<()> {
        // The first test spares nearly every value a look at its key, which is seldom in the processor's cache.
        if let Some(value) = value
            && value.len() > MIN_PIECE_BYTES
            && spill.applies(self.cells.key(index), value)
        {
            let cell = self.set_pieces(index, &spill.sections(value)?);
            return self.cells.put(index, &cell);
        }
        if self.spilled.contains_key(&index) {
            self.set_pieces(index, &[]);
        }
        match value {
            Some(value) => self.cells.put(index, value)?,
            None => self.cells.delete(index),
        }
        Ok(())
    }

    /// Notes the pieces that are new, changed or gone. Gives what the value's own cell is to hold.
    fn set_pieces(&mut self, index: usize, sections: &[&[u8]]) -> Vec<u8> {
        let key = self.cells.key(index);
        let before = self.cells.value(index).unwrap_or_default();
        let mut stored = self.spilled.remove(&index).unwrap_or_default();
        let mut cell = SPILLED.to_vec();
        for (section, bytes) in (0..).zip(sections) {
            let pieces = bytes.chunks(piece_bytes(key));
            put_unsigned(&mut cell, pieces.len() as u64);
            for (number, piece) in (section << SECTION_SHIFT..).zip(pieces) {
                if stored.remove(&number).is_none_or(|range| before[range] != *piece) {
                    self.piece_keys.push(Some(&piece_key(key, number)));
                    self.pieces.push(Some(&[&PIECE, piece].concat()));
                }
            }
        }
        for number in stored.into_keys() {
            self.piece_keys.push(Some(&piece_key(key, number)));
            self.pieces.push(None);
        }
        cell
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
    let Some(counts) = value.strip_prefix(&SPILLED) else { return Ok(None) };
    let keys = piece_keys(key, &piece_numbers(counts)?);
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
fn piece_key(cell: &[u8], number: u32) -> Key {
    [cell, &number.to_be_bytes()].concat().into()
}

fn piece_keys(cell: &[u8], numbers: &[u32]) -> Arena {
    numbers.iter().map(|&number| piece_key(cell, number)).collect()
}

/// The numbers of a value's pieces, in order. `counts` says how many each section has.
fn piece_numbers(counts: &[u8]) -> Result<Vec<u32>> {
    let mut counts = Reader(counts);
    let mut numbers = Vec::new();
    for section in 0..MAX_SECTIONS as u32 {
        let count: u32 = counts.unsigned()?;
        numbers.extend((section << SECTION_SHIFT..).take(count as usize));
        if counts.is_empty() {
            return Ok(numbers);
        }
    }
    Err(Reader::damaged())
}

fn content_of(piece: Option<&[u8]>) -> Result<&[u8]> {
    piece.and_then(|piece| piece.strip_prefix(&PIECE)).ok_or_else(Reader::damaged)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Golden: users' stores hold these.
    #[test]
    fn stored_bytes() {
        assert_eq!(&piece_key(b"head", 258)[..], b"head\0\0\x01\x02");
        assert!(has_spilled(&[0xFF; 19]));
        assert_eq!(piece_numbers(&[1, 0, 2]).unwrap(), [0, 0x0200_0000, 0x0200_0001]);
        assert_eq!(content_of(Some(&[&[0xFD; 19][..], b"piece"].concat())).unwrap(), b"piece");
    }

    #[test]
    fn a_spilled_value_does_not_start_with_a_number() {
        assert!(Reader(&SPILLED).unsigned::<u128>().is_err());
        assert!(Reader(&PIECE).unsigned::<u128>().is_err());
    }
}
