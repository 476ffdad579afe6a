//! The cells that a batch has changed.
//!
//! Each cell is encoded once, in the form that the store holds, and then stays where it is. The store, the cache and
//! the changelog all read it from there.

use super::cell::Cell;
use crate::data::Arena;

/// Some cells with their keys, in the order in which they were added.
#[derive(Debug, Default)]
pub(crate) struct CellList {
    keys: Arena,
    cells: Arena,
}

impl CellList {
    pub(super) fn with_capacity(cells: usize, key_bytes: usize, cell_bytes: usize) -> Self {
        Self { keys: Arena::with_capacity(cells, key_bytes), cells: Arena::with_capacity(cells, cell_bytes) }
    }

    #[inline]
    pub fn push(&mut self, key: &[u8], cell: Cell<'_>) {
        self.keys.push(Some(key));
        self.cells.push_with(|out| cell.encode(out));
    }

    /// One sorted list of all their cells. Of several cells of one key, the last counts.
    pub(super) fn merged(lists: &[Self]) -> Self {
        let mut merged = Self::default();
        for Slot { list, index } in last_of_each_key(lists) {
            let list = &lists[list as usize];
            merged.keys.push(Some(list.key(index as usize)));
            merged.cells.push(Some(list.cells.bytes(index as usize)));
        }
        merged
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn memory(&self) -> usize {
        self.keys.memory() + self.cells.memory()
    }

    #[inline]
    pub(super) fn key(&self, index: usize) -> &[u8] {
        self.keys.bytes(index)
    }

    /// A cell with its key. Were this not inlined, the processor would stall on the copy of the result.
    #[inline(always)]
    pub(super) fn get(&self, index: usize) -> Change<'_> {
        let encoded = self.cells.bytes(index);
        let cell = Cell::decode(encoded).expect("the list has encoded this cell itself");
        Change { key: self.key(index), cell, encoded }
    }

    /// In a sorted list, the index of the first key from `start` on that is not less than `key`.
    ///
    /// It looks ahead in growing steps, so a walk over many sorted keys is no slower than a merge.
    pub(super) fn seek(&self, start: usize, key: &[u8]) -> usize {
        let mut low = start;
        let mut high = start;
        let mut step = 1;
        while high < self.len() && self.key(high) < key {
            low = high + 1;
            high += step;
            step *= 2;
        }
        high = high.min(self.len());
        while low < high {
            let middle = low.midpoint(high);
            if self.key(middle) < key {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        low
    }
}

/// One changed cell.
#[derive(Clone, Copy)]
pub(crate) struct Change<'a> {
    pub key: &'a [u8],
    pub cell: Cell<'a>,
    pub encoded: &'a [u8],
}

/// All the changes of one batch: in key order, and each key once.
#[derive(Debug, Default)]
pub(crate) struct ChangedCells {
    lists: Vec<CellList>,
    order: Vec<Slot>,
    new_cells: usize,
}

/// Where a cell is among some lists.
#[derive(Clone, Copy, Debug)]
struct Slot {
    list: u32,
    index: u32,
}

/// Where each key's last cell is, in key order. Lists that are sorted are only merged.
fn last_of_each_key(lists: &[CellList]) -> Vec<Slot> {
    let mut order = Vec::with_capacity(lists.iter().map(CellList::len).sum());
    for (list, cells) in (0..).zip(lists) {
        order.extend((0..cells.len() as u32).map(|index| Slot { list, index }));
    }
    let key_at = |slot: &Slot| lists[slot.list as usize].key(slot.index as usize);
    order.sort_by_key(key_at);
    order.dedup_by(|later, kept| {
        let is_same_key = key_at(later) == key_at(kept);
        if is_same_key {
            *kept = *later;
        }
        is_same_key
    });
    order
}

impl ChangedCells {
    /// Of several cells of one key, the last counts.
    pub fn new(lists: Vec<CellList>) -> Self {
        let mut order = last_of_each_key(&lists);
        let encoded = |slot: &Slot| lists[slot.list as usize].cells.bytes(slot.index as usize);
        order.retain(|slot| !Cell::is_void(encoded(slot)));
        let new_cells = order.iter().filter(|slot| Cell::is_new(encoded(slot))).count();
        Self { lists, order, new_cells }
    }

    pub fn iter(&self) -> impl Iterator<Item = Change<'_>> {
        self.order.iter().map(|slot| self.lists[slot.list as usize].get(slot.index as usize))
    }

    pub fn len(&self) -> usize {
        self.order.len()
    }

    /// How many of the keys had no value before.
    pub(super) fn new_cells(&self) -> usize {
        self.new_cells
    }

    pub fn memory(&self) -> usize {
        self.lists.iter().map(CellList::memory).sum()
    }
}
