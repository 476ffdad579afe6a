//! The values of the buckets that a batch touches. A bucket has a cell of its own, unless its key's head holds it.

use crate::{
    base::{Reservation, Result},
    data::Arena,
    runtime::StateDef,
    state::{BatchCells, Key, Loaded},
};
use std::sync::Arc;

/// Where a bucket's value is.
#[derive(Clone, Copy, PartialEq)]
enum Home {
    Unread,
    /// An index into [`BucketValues::cells`].
    Cell(usize),
    /// An index into [`BucketValues::inline`].
    Inline(usize),
}

pub(super) struct BucketValues {
    /// By slot.
    homes: Vec<Home>,
    cells: Loaded,
    /// Every value that an inline bucket has had in this batch. The window itself stores the last.
    inline: Arena,
}

impl BucketValues {
    pub fn new(memory: &Arc<Reservation>) -> Self {
        Self { homes: Vec::new(), cells: Loaded::empty(memory), inline: Arena::default() }
    }

    /// Gives a bucket that has no cell its value, which is `None` if the bucket is new.
    pub fn set_inline(&mut self, slot: usize, value: Option<&[u8]>) {
        if self.homes.len() <= slot {
            self.homes.resize(slot + 1, Home::Unread);
        }
        self.homes[slot] = Home::Inline(self.inline.len());
        self.inline.push(value);
    }

    /// Reads those of the first `slots` buckets that have a cell, and are not read yet.
    pub async fn load(&mut self, slots: usize, cell_of: impl Fn(usize) -> Key, batch: &BatchCells) -> Result<()> {
        self.homes.resize(slots, Home::Unread);
        let mut keys = Arena::default();
        for (slot, home) in self.homes.iter_mut().enumerate() {
            if *home == Home::Unread {
                *home = Home::Cell(self.cells.len() + keys.len());
                keys.push(Some(&cell_of(slot)));
            }
        }
        self.cells.append(batch.load(keys).await?)
    }

    #[inline]
    pub fn get(&self, slot: usize) -> Option<&[u8]> {
        match self.homes[slot] {
            Home::Cell(index) => self.cells.value(index),
            Home::Inline(index) => self.inline.get(index),
            Home::Unread => unreachable!("a bucket is loaded before it is used"),
        }
    }

    /// `key` names the bucket's key in an error.
    #[inline]
    pub fn set(&mut self, slot: usize, state: &StateDef, key: &[u8], value: &[u8]) -> Result<()> {
        match self.homes[slot] {
            Home::Cell(index) => state.set(&mut self.cells, index, key, Some(value))?,
            Home::Inline(_) => self.set_inline(slot, Some(value)),
            Home::Unread => unreachable!("a bucket is loaded before it is used"),
        }
        Ok(())
    }

    /// Deletes a bucket's cell. An inline bucket goes with its session.
    pub fn delete(&mut self, slot: usize) {
        if let Home::Cell(index) = self.homes[slot] {
            self.cells.delete(index);
        }
    }

    /// What is held besides the cells, which charge themselves.
    pub fn memory(&self) -> usize {
        size_of_val(&*self.homes) + self.inline.memory()
    }

    pub fn store(self, batch: &BatchCells) -> Result<()> {
        batch.store(self.cells)
    }
}
