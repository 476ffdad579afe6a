//! The elements of distinct counts. They are the entries of a sorted map, so that a count's own cell stays small.
//!
//! When a key expires, its elements are deleted a page a batch, and the key may start afresh meanwhile. So it gets an
//! **end mark**, under the empty entry: the elements that were written before the mark's batch no longer count.

use super::{accumulators::Accumulators, aggregation::Aggregation};
use crate::{
    aggregate::Groups,
    base::{Result, Txid, put_unsigned},
    data::Arena,
    runtime::{Batch, Layout, SortedMapState, StateDef, StateKey},
    state::{ELEMENTS_OF, Key, Loaded, Reader, is_full_page},
};

/// The elements of an expired key are scanned so many at a time.
const PAGE_LEN: usize = 4096;
/// The most that an end mark holds of an element, so that it fits in a cell beside the longest key.
const MAX_MARK_BYTES: usize = 48 << 10;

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

    /// For keys that expire in this batch: counts their last new elements, and marks the end of all that are stored.
    pub async fn end(
        &self,
        accumulators: &mut Accumulators,
        owners: &[ElementsOwner<'_>],
        batch: &Batch,
    ) -> Result<()> {
        let mark = EndMark { txid: batch.txid, after: Vec::new() }.encode();
        for elements in &self.0 {
            elements.count_new(accumulators, owners, batch).await?;
            let marks = elements.mark_cells(owners.iter().map(|owner| owner.key), batch)?;
            batch.cells.put(marks, &vec![&mark[..]; owners.len()]).await?;
        }
        Ok(())
    }

    /// Deletes a page of the elements of those keys that have an end mark. Gives the groups of the keys that have more.
    pub async fn delete_ended(&self, keys: &Groups, batch: &Batch) -> Result<Vec<usize>> {
        // A daemon of the first release would not know a mark, so none may be left for it.
        let mut cells_left = if batch.manifest.has_format_2() { batch.stream().most_expiries() } else { usize::MAX };
        let mut unfinished = Vec::new();
        for elements in &self.0 {
            let mut marks = batch.cells.load(elements.mark_cells(keys.keys().map(StateKey::from), batch)?).await?;
            for group in 0..marks.len() {
                let Some(mark) = marks.value(group) else { continue };
                let mut mark = EndMark::decode(mark)?;
                if cells_left == 0 {
                    unfinished.push(group);
                } else if mark.delete_page(marks.key(group), &mut cells_left, batch).await? {
                    marks.delete(group);
                } else {
                    marks.put(group, &mark.encode())?;
                    unfinished.push(group);
                }
            }
            batch.cells.store(marks)?;
        }
        Ok(unfinished)
    }
}

/// How far the deleting of a key's elements has come.
struct EndMark {
    /// The batch in which the key expired.
    txid: Txid,
    /// The start of the last element that was looked at. The rest is left out, so that the mark fits in a cell.
    after: Vec<u8>,
}

impl EndMark {
    fn decode(bytes: &[u8]) -> Result<Self> {
        let mut reader = Reader(bytes);
        Ok(Self { txid: Txid(reader.unsigned()?), after: reader.0.to_vec() })
    }

    fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        put_unsigned(&mut bytes, self.txid.0);
        bytes.extend_from_slice(&self.after[..self.after.len().min(MAX_MARK_BYTES)]);
        bytes
    }

    /// Deletes the next ended elements of the key whose mark is in `cell`. Gives whether those were the last.
    async fn delete_page(&mut self, cell: &[u8], cells_left: &mut usize, batch: &Batch) -> Result<bool> {
        while *cells_left > 0 {
            let limit = (*cells_left).min(PAGE_LEN);
            let page = batch.cells.before().await?.scan(cell, Some(&[cell, &self.after].concat()), limit).await?;
            let mut elements = batch.cells.load_scanned(&page)?;
            for index in 0..elements.len() {
                if has_ended(&elements, index, self.txid) {
                    elements.delete(index);
                }
            }
            batch.cells.store(elements)?;
            *cells_left -= page.len();
            match page.last() {
                Some((last, _)) if is_full_page(&page, limit) => self.after = last[cell.len()..].to_vec(),
                _ => return Ok(true),
            }
        }
        Ok(false)
    }
}

/// Whether an element is from before the batch in which its key expired.
fn has_ended(elements: &Loaded, index: usize, expired_in: Txid) -> bool {
    !elements.is_own(index) && elements.written_by(index).is_some_and(|txid| txid < expired_in)
}

impl MemberElements {
    fn mark_cells<'a>(&self, keys: impl Iterator<Item = StateKey<'a>>, batch: &Batch) -> Result<Arena> {
        let map = self.map.open(&batch.manifest)?;
        Ok(keys.map(|key| map.cell(key, &[])).collect())
    }

    /// Gives the cells of the batch's elements, and the index and the owner of each that is not stored or has ended.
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
        let marks = batch.cells.load(self.mark_cells(owners.iter().map(|owner| owner.key), batch)?).await?;
        // By element, the batch in which its key last expired, if that still matters.
        let mut expiries: Vec<Option<Txid>> = Vec::new();
        for (index, &owner) in owners.iter().enumerate() {
            let expired_in = marks.value(index).map(EndMark::decode).transpose()?.map(|mark| mark.txid);
            for element in accumulator.take_elements(owner.group) {
                candidates.push((keys.len(), owner));
                expiries.push(expired_in);
                keys.push(Some(&map.cell(owner.key, &element)));
            }
        }
        let cells = batch.cells.load(keys).await?;
        let is_gone = |index: usize| expiries[index].is_some_and(|txid| has_ended(&cells, index, txid));
        candidates.retain(|&(index, _)| cells.value(index).is_none() || is_gone(index));
        for (_, owner) in &candidates {
            accumulator.count_element(owner.group);
        }
        Ok((cells, candidates))
    }
}
