//! The cells that one step of a batch reads and changes.
//!
//! They are held in key order, in which the store reads and writes fastest. The step knows each by its *index*, which
//! is where it asked for the key. Its *place* is where the key sorts.

use super::{
    cell::{Cell, Versioned},
    changes::CellList,
    sort::sorted_indices,
};
use crate::{
    base::{Error, HeldMemory, Reservation, Result, Txid},
    data::Arena,
};
use std::sync::Arc;

/// A cell must fit in a Kafka record, which by default holds a little over a million bytes.
const MAX_CELL_BYTES: usize = 960 << 10;
/// The most that one row may bring to a cell, with its key. The rest of the cell is room for what a step adds to it.
pub(crate) const MAX_ROW_BYTES: usize = 900 << 10;

/// Values are charged to the batch's memory once they have grown by so many bytes.
const CHARGE_BYTES: usize = 64 << 10;
/// Stands for no entry of [`Loaded::values`].
const NO_VALUE: u32 = u32::MAX;

/// Some cells as the batch has them, to be read, changed and handed back.
pub(crate) struct Loaded {
    /// By place.
    keys: Arena,
    /// With this at hand, nearly no write has to look at its key, which is seldom in the processor's cache.
    longest_key: usize,
    /// By place, each cell's entry of `values`. A step reads and writes these in no order, so they are kept dense.
    current: Vec<u32>,
    /// By place.
    is_changed: Vec<bool>,
    /// By place.
    bases: Vec<Base>,
    /// More cells were appended, so the keys are several sorted runs and not one.
    has_appended: bool,
    /// By index.
    places: Vec<u32>,
    /// Every value that a cell has had since it was loaded.
    values: Arena,
    /// How much of `values` is part of `held`.
    charged_bytes: usize,
    held: HeldMemory,
}

/// What a cell held before the batch.
#[derive(Clone, Copy)]
struct Base {
    /// An entry of [`Loaded::values`].
    value: u32,
    txid: Txid,
}

impl Base {
    const NONE: Self = Self { value: NO_VALUE, txid: Txid(0) };
}

/// What a cell takes besides its key and its values.
const CELL_BYTES: usize = 2 * size_of::<u32>() + size_of::<bool>() + size_of::<Base>();

impl Loaded {
    /// No cells at all.
    pub fn empty(memory: &Arc<Reservation>) -> Self {
        Self {
            keys: Arena::default(),
            longest_key: 0,
            current: Vec::new(),
            is_changed: Vec::new(),
            bases: Vec::new(),
            has_appended: false,
            places: Vec::new(),
            values: Arena::default(),
            charged_bytes: 0,
            held: HeldMemory::new(memory),
        }
    }

    /// A cell with no value for each key.
    pub(super) fn blank(keys: &Arena, memory: &Arc<Reservation>) -> Result<Self> {
        let mut loaded = Self::empty(memory);
        loaded.held.add(keys.memory() + keys.len() * CELL_BYTES)?;
        loaded.keys = Arena::with_capacity(keys.len(), keys.byte_len());
        loaded.longest_key = keys.iter().map(<[u8]>::len).max().unwrap_or(0);
        loaded.add_blanks(keys.len());
        loaded.places = vec![0; keys.len()];
        for (place, index) in (0..).zip(sorted_indices(keys)) {
            loaded.keys.push(Some(keys.bytes(index as usize)));
            loaded.places[index as usize] = place;
        }
        debug_assert!(loaded.keys.iter().is_sorted_by(|a, b| a < b), "a key occurs twice in one load");
        Ok(loaded)
    }

    fn add_blanks(&mut self, count: usize) {
        let len = self.len() + count;
        self.current.resize(len, NO_VALUE);
        self.is_changed.resize(len, false);
        self.bases.resize(len, Base::NONE);
    }

    pub fn len(&self) -> usize {
        self.current.len()
    }

    #[inline]
    pub fn key(&self, index: usize) -> &[u8] {
        self.key_at(self.places[index])
    }

    /// A key's value, with this batch's changes so far.
    #[inline]
    pub fn value(&self, index: usize) -> Option<&[u8]> {
        self.entry(self.current[self.places[index] as usize])
    }

    /// Whether the batch has given a key its value, or taken it.
    pub fn is_own(&self, index: usize) -> bool {
        self.is_own_at(self.places[index])
    }

    #[inline]
    fn is_own_at(&self, place: u32) -> bool {
        self.current[place as usize] != self.bases[place as usize].value
    }

    /// The earlier batch that last wrote a cell.
    pub fn written_by(&self, index: usize) -> Option<Txid> {
        Some(self.base_at(self.places[index])?.txid)
    }

    /// Gives a key a value, which the batch sees once these cells are [stored](super::BatchCells::store).
    ///
    /// Fails if the cell would be too large, and the caller then names the key in the error.
    #[inline]
    pub fn put(&mut self, index: usize, value: &[u8]) -> Result<()> {
        if self.longest_key + value.len() > MAX_CELL_BYTES {
            check_size(self.key(index).len() + value.len())?;
        }
        let value = self.add_value(value)?;
        self.change(index, value);
        Ok(())
    }

    pub fn delete(&mut self, index: usize) {
        self.change(index, NO_VALUE);
    }

    pub(super) fn with_all_deleted(mut self) -> Self {
        self.current.fill(NO_VALUE);
        self.is_changed.fill(true);
        self
    }

    /// Has a cell read as another value here, such as the whole of one that is stored in pieces. It changes nothing.
    pub fn show(&mut self, index: usize, value: &[u8]) -> Result<()> {
        self.current[self.places[index] as usize] = self.add_value(value)?;
        Ok(())
    }

    /// Adds more cells, whose indices follow these.
    pub fn append(&mut self, more: Self) -> Result<()> {
        if self.len() == 0 {
            *self = more;
            return Ok(());
        }
        self.held.add(more.keys.memory() + more.len() * CELL_BYTES)?;
        self.has_appended = true;
        self.longest_key = self.longest_key.max(more.longest_key);
        let first_place = self.len() as u32;
        self.places.extend(more.places.iter().map(|place| first_place + place));
        self.add_blanks(more.len());
        for place in 0..more.len() as u32 {
            self.keys.push(Some(more.key_at(place)));
            self.fill_own(first_place + place, more.entry(more.current[place as usize]), more.base_at(place))?;
        }
        self.is_changed[first_place as usize..].copy_from_slice(&more.is_changed);
        Ok(())
    }

    #[inline]
    fn change(&mut self, index: usize, value: u32) {
        let place = self.places[index] as usize;
        self.current[place] = value;
        self.is_changed[place] = true;
    }

    #[inline]
    fn entry(&self, value: u32) -> Option<&[u8]> {
        if value == NO_VALUE { None } else { Some(self.values.bytes(value as usize)) }
    }

    #[inline]
    fn add_value(&mut self, value: &[u8]) -> Result<u32> {
        self.values.push(Some(value));
        let uncharged = self.values.memory() - self.charged_bytes;
        if uncharged >= CHARGE_BYTES {
            self.charged_bytes += uncharged;
            self.held.add(uncharged)?;
        }
        Ok(self.values.len() as u32 - 1)
    }

    #[inline]
    pub(super) fn key_at(&self, place: u32) -> &[u8] {
        self.keys.bytes(place as usize)
    }

    /// What a key held before this batch.
    #[inline]
    pub(super) fn base_at(&self, place: u32) -> Option<Versioned<'_>> {
        let Base { value, txid } = self.bases[place as usize];
        Some(Versioned { txid, value: self.entry(value)? })
    }

    /// As [`Self::base_at`], if the key still has that value.
    #[inline]
    pub(super) fn unchanged_at(&self, place: u32) -> Option<Versioned<'_>> {
        if self.is_own_at(place) { None } else { self.base_at(place) }
    }

    /// Has a cell read as if it had no value. It changes nothing.
    pub(super) fn hide_at(&mut self, place: u32) {
        self.current[place as usize] = NO_VALUE;
    }

    /// Fills in a cell that the batch has not changed.
    #[inline]
    pub(super) fn fill(&mut self, place: u32, base: Versioned<'_>) -> Result<()> {
        let value = self.add_value(base.value)?;
        self.current[place as usize] = value;
        self.bases[place as usize] = Base { value, txid: base.txid };
        Ok(())
    }

    /// Fills in a cell that the batch has changed before.
    pub(super) fn fill_own(&mut self, place: u32, value: Option<&[u8]>, base: Option<Versioned<'_>>) -> Result<()> {
        if let Some(base) = base {
            self.fill(place, base)?;
        }
        self.current[place as usize] = match value {
            Some(value) => self.add_value(value)?,
            None => NO_VALUE,
        };
        Ok(())
    }

    /// The cells that were changed, as sorted lists. There are several only after [`Self::append`].
    pub(super) fn changes(&self, txid: Txid) -> Vec<CellList> {
        /// About what a cell takes besides its values.
        const FRAME_BYTES: usize = 10;
        let count = self.is_changed.iter().filter(|is_changed| **is_changed).count();
        let share = |bytes: usize| bytes.div_ceil(self.len().max(1)) * count;
        let mut list = CellList::with_capacity(
            count,
            share(self.keys.byte_len()),
            share(self.values.byte_len()) + count * FRAME_BYTES,
        );
        let mut lists = Vec::new();
        for place in (0..self.len() as u32).filter(|&place| self.is_changed[place as usize]) {
            let key = self.key_at(place);
            if list.len() > 0 && self.has_appended && list.key(list.len() - 1) > key {
                lists.push(std::mem::take(&mut list));
            }
            list.push(
                key,
                Cell { txid, value: self.entry(self.current[place as usize]), previous: self.base_at(place) },
            );
        }
        if list.len() > 0 {
            lists.push(list);
        }
        lists
    }
}

#[cold]
fn check_size(bytes: usize) -> Result<()> {
    if bytes <= MAX_CELL_BYTES {
        return Ok(());
    }
    Err(Error::failed(format!(
        "its cell would take {bytes} bytes, and the limit is {MAX_CELL_BYTES}. Filter out or shorten such values"
    )))
}
