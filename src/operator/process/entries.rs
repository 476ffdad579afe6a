//! What one key has, as a sorted map of bytes: its stored bag, with the changes of this batch over it.
//!
//! An **entry** has a name and a value. The bag's row for it is the name, the value, and the name's length. No name is the start
//! of another, so rows sort as names do.

use crate::{
    base::{Error, Result},
    runtime::{BagEdits, BagEntry, Bags, Batch, Seek},
    state::{MAX_ROW_BYTES, Reader},
};
use futures::executor::block_on;
use itertools::Itertools;
use std::{
    collections::{BTreeMap, BTreeSet},
    ops::{Bound, ControlFlow, Range},
};

/// What a changed entry takes in memory beside its bytes.
const ENTRY_BYTES: usize = 96;

/// A name, and its value.
pub(super) type Entry = (Vec<u8>, Vec<u8>);

/// Comes after every name, since those start with their kind.
const END: &[u8] = &[u8::MAX];

/// What a batch has done to the entries of one key.
#[derive(Default)]
pub(super) struct Changes {
    /// The entries that it has set.
    values: BTreeMap<Vec<u8>, Vec<u8>>,
    /// The names of the stored entries that it has deleted. Some may have been set again.
    deleted: BTreeSet<Vec<u8>>,
    /// Lets a walk jump over deleted entries: from the first of a run of those, to the name of the next that is stored.
    jumps: BTreeMap<Vec<u8>, Vec<u8>>,
    /// What the running call has changed, the last one last.
    undo: Vec<Undo>,
    /// About how many bytes all that has been set takes.
    pub memory: usize,
}

struct Undo {
    name: Vec<u8>,
    /// What [`Changes::values`] had under the name.
    value: Option<Vec<u8>>,
    has_deleted_stored: bool,
}

impl Changes {
    /// Keeps what the running call has set.
    pub fn keep(&mut self) {
        self.undo.clear();
    }

    /// Takes it back.
    pub fn undo(&mut self) {
        while let Some(Undo { name, value, has_deleted_stored }) = self.undo.pop() {
            if has_deleted_stored {
                self.deleted.remove(&name);
                self.jumps.clear();
            }
            self.replace(name, value);
        }
    }

    fn replace(&mut self, name: Vec<u8>, value: Option<Vec<u8>>) -> Option<Vec<u8>> {
        match value {
            Some(value) => self.values.insert(name, value),
            None => self.values.remove(&name),
        }
    }

    /// `next` is the name of the stored entry after it.
    fn delete_stored(&mut self, name: &[u8], next: Vec<u8>) {
        self.deleted.insert(name.to_vec());
        let until = self.jumps.remove(&next).unwrap_or(next);
        let first = self.last_jump_from(name).filter(|(_, end)| *end == name).map_or(name, |(first, _)| first);
        self.jumps.insert(first.to_vec(), until);
    }

    /// The last jump that starts at a name, or before it.
    fn last_jump_from(&self, name: &[u8]) -> Option<(&[u8], &[u8])> {
        let (first, until) = self.jumps.range::<[u8], _>((Bound::Unbounded, Bound::Included(name))).next_back()?;
        Some((first, until))
    }

    /// Some names around that of a deleted entry, among which no stored one is left.
    fn deleted_around(&self, name: &[u8]) -> Range<Vec<u8>> {
        match self.last_jump_from(name) {
            Some((first, until)) if name < until => first.to_vec()..until.to_vec(),
            _ => name.to_vec()..after(name),
        }
    }
}

/// Its methods wait for pages to be read, and so must not be called on a worker of tokio's.
pub(super) struct Entries<'a> {
    pub bags: &'a Bags,
    pub bag: usize,
    pub batch: &'a Batch,
    pub changes: &'a mut Changes,
}

fn split(row: &[u8]) -> Result<(&[u8], &[u8])> {
    let (entry, name_len) = row.split_last_chunk().ok_or_else(Reader::damaged)?;
    entry.split_at_checked(u32::from_be_bytes(*name_len) as usize).ok_or_else(Reader::damaged)
}

/// The least bytes that are greater than all which start so.
pub(super) fn after(start: &[u8]) -> Vec<u8> {
    let mut bytes = start.to_vec();
    while bytes.pop_if(|last| *last == u8::MAX).is_some() {}
    *bytes.last_mut().expect("a name starts with its kind") += 1;
    bytes
}

impl Entries<'_> {
    /// The first stored entry of a walk, whether it has been deleted or not.
    fn first_stored(&self, seek: Seek<'_>) -> Result<Option<Entry>> {
        let mut found = None;
        let take = |entry: BagEntry<'_>| {
            let (name, value) = split(entry.row)?;
            found = Some((name.to_vec(), value.to_vec()));
            Ok(ControlFlow::Break(()))
        };
        block_on(self.bags.seek(self.bag, seek, &self.batch.cells, take))?;
        Ok(found)
    }

    fn stored(&self, name: &[u8]) -> Result<Option<Vec<u8>>> {
        let found = self.first_stored(Seek::From(name))?;
        Ok(found.filter(|(other, _)| other == name).map(|(_, value)| value))
    }

    pub fn get(&self, name: &[u8]) -> Result<Option<Vec<u8>>> {
        match self.changes.values.get(name) {
            Some(value) => Ok(Some(value.clone())),
            None if self.changes.deleted.contains(name) => Ok(None),
            None => self.stored(name),
        }
    }

    /// With no value, it deletes the entry.
    pub fn set(&mut self, name: Vec<u8>, value: Option<Vec<u8>>) -> Result<()> {
        let bytes = name.len() + value.as_ref().map_or(0, Vec::len);
        if bytes > MAX_ROW_BYTES {
            let message =
                format!("it would take {bytes} bytes, and the limit is {MAX_ROW_BYTES}. Keep what grows in a map");
            return Err(Error::failed(message));
        }
        let deletes_stored = value.is_none() && !self.changes.deleted.contains(&name) && self.stored(&name)?.is_some();
        if deletes_stored {
            let next = self.first_stored(Seek::From(&after(&name)))?;
            self.changes.delete_stored(&name, next.map_or_else(|| END.to_vec(), |(next, _)| next));
        }
        let before = self.changes.replace(name.clone(), value);
        let old_bytes = before.as_ref().map_or(0, |old| name.len() + old.len() + ENTRY_BYTES);
        self.changes.memory += (bytes + ENTRY_BYTES).saturating_sub(old_bytes);
        self.changes.undo.push(Undo { name, value: before, has_deleted_stored: deletes_stored });
        Ok(())
    }

    /// The first entry whose name is at least `from` and less than `until`, or with `is_from_end` the last.
    pub fn next(&self, from: &[u8], until: &[u8], is_from_end: bool) -> Result<Option<Entry>> {
        if from >= until {
            return Ok(None);
        }
        let mut own = self.changes.values.range::<[u8], _>((Bound::Included(from), Bound::Excluded(until)));
        let own = if is_from_end { own.next_back() } else { own.next() };
        let stored = self.next_stored(from.to_vec()..until.to_vec(), is_from_end)?;
        // A stored entry that has been set anew is never before the first of those.
        let stored = stored.filter(|(name, _)| !self.changes.values.contains_key(name));
        let both = own.map(|(name, value)| (name.clone(), value.clone())).into_iter().chain(stored);
        Ok(if is_from_end { both.max() } else { both.min() })
    }

    /// As [`Self::next`], among the stored entries that have not been deleted.
    fn next_stored(&self, mut names: Range<Vec<u8>>, is_from_end: bool) -> Result<Option<Entry>> {
        loop {
            let seek = if is_from_end { Seek::Before(&names.end) } else { Seek::From(&names.start) };
            let found = self.first_stored(seek)?.filter(|(name, _)| names.contains(name));
            match &found {
                Some((name, _)) if self.changes.deleted.contains(name) && is_from_end => {
                    names.end = self.changes.deleted_around(name).start;
                }
                Some((name, _)) if self.changes.deleted.contains(name) => {
                    names.start = self.changes.deleted_around(name).end;
                }
                _ => return Ok(found),
            }
        }
    }

    /// Adds what the changes make of the bag's rows.
    pub fn add_edits(&self, edits: &mut BagEdits) -> Result<()> {
        let Changes { values, deleted, .. } = &*self.changes;
        for name in values.keys().merge(deleted).dedup() {
            let old = self.stored(name)?;
            let new = values.get(name);
            if old.as_ref() == new {
                continue;
            }
            let name_len = (name.len() as u32).to_be_bytes();
            let mut both = Vec::from_iter(old.iter().map(|old| (old, -1)).chain(new.map(|new| (new, 1))));
            both.sort_by(|(one, _), (other, _)| one.iter().chain(&name_len).cmp(other.iter().chain(&name_len)));
            for (value, weight) in both {
                edits.add(self.bag, &[name, value, &name_len], weight)?;
            }
        }
        Ok(())
    }
}
