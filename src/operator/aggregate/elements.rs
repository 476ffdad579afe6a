//! The elements of distinct counts. They are the entries of a sorted map, so that a count's own cell stays small.

use super::{accumulators::Accumulators, aggregation::Aggregation};
use crate::{
    base::Result,
    data::Arena,
    runtime::{Batch, Layout, SortedMapState, StateDef, StateKey},
    state::{ELEMENTS_OF, Key, Loaded},
};

/// The maps of all the distinct counts of one state.
#[derive(Clone, Default)]
pub(crate) struct DistinctElements(Vec<MemberElements>);

#[derive(Clone)]
struct MemberElements {
    member: usize,
    map: SortedMapState,
}

/// A group of some accumulators, and the key that its elements are stored under.
#[derive(Clone, Copy)]
pub(crate) struct ElementsOwner<'a> {
    pub group: usize,
    pub key: StateKey<'a>,
}

impl DistinctElements {
    /// Each count gets a hidden keyspace, so that an edit can add and remove it. `layout` is that of the totals.
    pub fn declare(state: &mut StateDef, aggregation: &Aggregation, layout: Layout) -> Self {
        let mut all = Vec::new();
        for (index, member) in aggregation.members.iter().enumerate() {
            if member.aggregate.is_distinct() {
                let element = &aggregation.prepared[aggregation.arguments[index].start].ty;
                let keyspace = state.hidden_keyspace(&member.names[0], &format!("{ELEMENTS_OF}{element}"));
                all.push(MemberElements { member: index, map: state.sorted_map(keyspace, layout) });
            }
        }
        Self(all)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes the batch's elements out of the accumulators, and counts and stores those that are new.
    ///
    /// Gives the cell of each new one, after its group.
    pub async fn add(
        &self,
        accumulators: &mut Accumulators,
        owners: &[ElementsOwner<'_>],
        batch: &Batch,
    ) -> Result<Vec<(usize, Key)>> {
        let mut added = Vec::new();
        for elements in &self.0 {
            let (mut cells, new) = elements.count_new(accumulators, owners, batch).await?;
            for (index, owner) in new {
                cells.put(index, &[]).map_err(|error| accumulators.aggregation.blame_key(owner.key.fields, error))?;
                added.push((owner.group, cells.key(index).into()));
            }
            batch.cells.store(cells)?;
        }
        Ok(added)
    }

    /// For keys that expire in this batch: counts their last new elements, and deletes all that are stored.
    pub async fn end(
        &self,
        accumulators: &mut Accumulators,
        owners: &[ElementsOwner<'_>],
        batch: &Batch,
    ) -> Result<()> {
        let keys: Vec<StateKey<'_>> = owners.iter().map(|owner| owner.key).collect();
        for elements in &self.0 {
            elements.count_new(accumulators, owners, batch).await?;
            elements.map.open(&batch.manifest)?.clear(&keys, &batch.cells, &batch.memory).await?;
        }
        Ok(())
    }
}

impl MemberElements {
    /// Gives the cells of the batch's elements, and the index and the owner of each that was not stored yet.
    async fn count_new<'a>(
        &self,
        accumulators: &mut Accumulators,
        owners: &[ElementsOwner<'a>],
        batch: &Batch,
    ) -> Result<(Loaded, Vec<(usize, ElementsOwner<'a>)>)> {
        let map = self.map.open(&batch.manifest)?;
        let accumulator = &mut accumulators.members[self.member];
        let mut keys = Arena::default();
        let mut candidates = Vec::new();
        for &owner in owners {
            for element in accumulator.take_elements(owner.group) {
                candidates.push((keys.len(), owner));
                keys.push(Some(&map.cell(owner.key, &element)));
            }
        }
        let cells = batch.cells.load(keys).await?;
        candidates.retain(|&(index, _)| cells.value(index).is_none());
        for (_, owner) in &candidates {
            accumulator.count_element(owner.group);
        }
        Ok((cells, candidates))
    }
}
