//! Changes of bags that an operator works out one at a time, and then applies together.

use super::{
    bags::{BagChange, Bags},
    batch::Batch,
};
use crate::{
    base::{HeldMemory, Result},
    data::Arena,
};

/// One key's bag, among those that have been opened.
#[derive(Clone, Copy)]
pub(crate) struct KeyedBag<'a> {
    pub key: &'a [u8],
    pub bags: &'a Bags,
    pub bag: usize,
}

/// Bags and their entries must be added in order.
pub(crate) struct BagEdits {
    entries: Arena,
    /// For each entry, its bag and what is added to its weight.
    weights: Vec<(usize, i64)>,
    held: HeldMemory,
}

impl BagEdits {
    pub fn new(batch: &Batch) -> Self {
        Self { entries: Arena::default(), weights: Vec::new(), held: HeldMemory::new(&batch.memory) }
    }

    /// Adds to the weight of the entry that these parts make together.
    pub fn add(&mut self, bag: usize, parts: &[&[u8]], weight: i64) -> Result<()> {
        if weight == 0 {
            return Ok(());
        }
        self.entries.push_with(|out| {
            for part in parts {
                out.extend_from_slice(part);
            }
        });
        self.weights.push((bag, weight));
        self.held.set(self.entries.memory() + self.weights.len() * size_of::<BagChange<'_>>())
    }

    pub async fn store(self, cells: &Arena, batch: &Batch) -> Result<()> {
        let change = |(row, &(bag, weight))| BagChange::new(bag, row, weight);
        let changes: Vec<BagChange<'_>> = self.entries.iter().zip(&self.weights).map(change).collect();
        Bags::change(cells, &changes, batch).await?;
        Ok(())
    }
}
