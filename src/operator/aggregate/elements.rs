//! The elements of distinct counts, a cell each, so that a count's own cell stays small.

use super::totals::Totals;
use crate::{
    base::Result,
    runtime::{Batch, StateDef},
    state::{Cell, Key, Update, scan_all},
};

/// Takes the elements out of some groups' accumulators, and counts those that have no cell under the group's prefix.
///
/// With `stores` they get one, and its key is given with the group.
pub(crate) async fn count_new(
    def: &StateDef,
    totals: &mut Totals,
    groups: &[(usize, &[u8])],
    stores: bool,
    batch: &Batch,
) -> Result<Vec<(usize, Key)>> {
    let mut stored = Vec::new();
    for (member, accumulator) in def.aggregation.members.iter().zip(&mut totals.accumulators) {
        let Some(name) = def.elements_of(member) else { continue };
        let (id, mut keys, mut owners) = (batch.manifest.state(&name)?.id, Vec::new(), Vec::new());
        for &(group, prefix) in groups {
            keys.extend(accumulator.take_elements(group).iter().map(|element| id.key_of(&[prefix, element])));
            owners.resize(keys.len(), (group, prefix));
        }
        let mut cells = batch.cells.load(keys).await?;
        for (index, (group, prefix)) in owners.into_iter().enumerate() {
            if cells.value(index).is_some() {
                continue;
            }
            accumulator.count_element(group);
            if stores {
                cells.set(index, Update::put(cells.key(index), &[]).map_err(|error| def.blame_key(prefix, error))?);
                stored.push((group, cells.key(index).clone()));
            }
        }
        batch.cells.store(cells)?;
    }
    Ok(stored)
}

/// Deletes the elements that earlier batches stored under these prefixes.
pub(super) async fn forget(def: &StateDef, prefixes: &[&[u8]], batch: &Batch) -> Result<()> {
    for name in def.aggregation.members.iter().filter_map(|member| def.elements_of(member)) {
        let (id, snapshot, mut keys) = (batch.manifest.state(&name)?.id, batch.cells.before().await?, Vec::new());
        for prefix in prefixes {
            let gather = |key: &Key, stored: &[u8]| {
                keys.extend(Cell::decode(stored)?.value.map(|_| key.clone()));
                batch.memory.grow(size_of::<Key>() + key.len())
            };
            scan_all(&*snapshot, &id.key(prefix), 1024, gather).await?;
        }
        batch.cells.delete(keys).await?;
    }
    Ok(())
}
