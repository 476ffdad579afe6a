//! Finds out from the cells whether a stored `avg` is of ints or of floats, where the manifest does not say.
//!
//! Early versions recorded only an aggregate's own type, and both means are floats. The first start of a later version
//! may come with an edit of the input's type, so the topology can't be believed.

use crate::{
    aggregate::{Aggregate, Call},
    base::{Error, Result, reset_command},
    plan::Plan,
    runtime::{StateDef, is_piece, read_spilled},
    state::{AggregateShape, Cell, Manifest, Pages, Reader, Role, Snapshot, Store},
};

/// So many pages of a state's first cells are looked at. The strict merge of `avg` guards the rest.
const SAMPLE_PAGES: usize = 16;
const PAGE_CELLS: usize = 64;

/// Whether the manifest has an `avg` whose input type it does not record.
pub(crate) fn has_unknown_means(manifest: &Manifest) -> bool {
    manifest.states.values().flat_map(|state| &state.shape.aggregates).any(AggregateShape::is_mean_of_unknown_type)
}

/// As [`confirm_means`], over the cells of a store, which may be behind the manifest.
pub(crate) async fn confirm_means_in(
    store: &dyn Store,
    plan: &Plan,
    stored: &Manifest,
    edited: &mut Manifest,
) -> Result<()> {
    if has_unknown_means(stored) {
        confirm_means(&*store.snapshot().await?, plan, stored, edited).await?;
    }
    Ok(())
}

/// Refuses a plan that would misread a mean of unknown type, and records in `edited` each type that the cells bear out.
///
/// With no cells the type stays unknown. Another shard may have some and refuse the edit, which must then be undone.
pub(crate) async fn confirm_means(
    cells: &dyn Snapshot,
    plan: &Plan,
    stored: &Manifest,
    edited: &mut Manifest,
) -> Result<()> {
    for def in plan.states.iter() {
        let Some(before) = stored.states.get(&def.name) else { continue };
        let Some(after) = edited.states.get_mut(&def.name) else { continue };
        let Some(value) = &def.value_with_parts else { continue };
        let prefix = value.open(stored)?.prefix();
        // An edit never moves a part, so the old and the new parts pair up by position.
        for (index, (old, new)) in before.shape.aggregates.iter().zip(&mut after.shape.aggregates).enumerate() {
            if !old.is_mean_of_unknown_type() {
                continue;
            }
            let Some(input) = assumed_input(def, new) else { continue };
            let call = Call { name: "avg", value: Some(input.parse()?), ..Call::default() };
            let mut mean = Aggregate::builtin(&call)?.start();
            for saved in sample(cells, &prefix, index).await? {
                // Each saved mean is merged into an empty group, which fails only if the types differ.
                mean.resize(0);
                mean.resize(1);
                if mean.merge(0, &saved).is_err() {
                    return Err(refusal(&def.name, old, &input));
                }
                new.input = Some(input.clone());
            }
        }
    }
    Ok(())
}

/// The type of input that the plan will read a stored mean as having. `None` if the plan does not read that mean.
fn assumed_input(def: &StateDef, part: &AggregateShape) -> Option<String> {
    match part.role() {
        Role::Live => def.shape().aggregates.iter().find(|declared| declared.field == part.field)?.input.clone(),
        Role::Widened => Some(part.ty.clone()),
        Role::Removed => None,
    }
}

/// The part at `index` of the first cells under a prefix.
async fn sample(cells: &dyn Snapshot, prefix: &[u8], index: usize) -> Result<Vec<Vec<u8>>> {
    let mut pages = Pages::new(cells, prefix, PAGE_CELLS);
    let mut found = Vec::new();
    for _ in 0..SAMPLE_PAGES {
        let Some(page) = pages.next().await? else { break };
        for (key, stored) in &page {
            let value = Cell::decode(stored)?.value.unwrap_or_default();
            if is_piece(value) {
                continue;
            }
            let whole = read_spilled(cells, key, value).await?;
            if let Some(part) = Reader(whole.as_deref().unwrap_or(value)).parts()?.get(index) {
                found.push(part.to_vec());
            }
        }
    }
    Ok(found)
}

fn refusal(state: &str, mean: &AggregateShape, input: &str) -> Error {
    Error::invalid(format!(
        "state `{state}` can't keep its cells, because its field `{}` was {} over another type than {input}. \
         Undo the edit, or remove the field, or drop the cells with {}",
        mean.field,
        mean.call,
        reset_command(format_args!("--state {state}"))
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        base::{Budget, Txid},
        data::Arena,
        runtime::{Spill, SpillingValues},
        state::{BatchCells, CellCache, OverlayStore, StateId, WriteBatch, put_bytes},
    };
    use std::sync::Arc;

    #[tokio::test]
    async fn a_mean_is_found_in_a_value_that_has_spilled() {
        let store = Arc::new(OverlayStore::default());
        let cache = Arc::new(CellCache::new(store.clone(), Arc::default(), 1 << 20));
        let batch = BatchCells::new(Txid(1), cache, Arc::new(Budget::new(usize::MAX).reserve()));
        let mut value = Vec::new();
        put_bytes(&mut value, &[7; 5000]);
        put_bytes(&mut value, b"mean");
        let cells = batch.load(Arena::from_iter([StateId::FIRST_USER.key(b"\0")])).await.unwrap();
        let mut values = SpillingValues::new(cells, &batch).await.unwrap();
        values.set(0, Some(&value), Spill::ByPart).unwrap();
        values.store(&batch).await.unwrap();
        let mut write = WriteBatch::default();
        for change in batch.take_changes().iter() {
            write.put(change.key, |out| change.cell.encode(out));
        }
        store.write(write, false).await.unwrap();
        assert_eq!(sample(&*store.snapshot().await.unwrap(), &[], 1).await.unwrap(), [b"mean"]);
    }
}
