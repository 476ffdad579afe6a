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
use std::{
    collections::BTreeMap,
    ops::{Bound, ControlFlow},
};

/// What a changed entry takes in memory beside its bytes.
const ENTRY_BYTES: usize = 96;

/// A name, and its value.
pub(super) type Entry = (Vec<u8>, Vec<u8>);

/// The entries of one key that a batch has set. `None` deletes one.
#[derive(Default)]
pub(super) struct Changes {
    values: BTreeMap<Vec<u8>, Option<Vec<u8>>>,
    /// What `values` had under each name that the running call has set, the last one last.
    undo: Vec<(Vec<u8>, Option<Option<Vec<u8>>>)>,
    /// About how many bytes all that has been set takes.
    pub memory: usize,
}

impl Changes {
    /// Keeps what the running call has set.
    pub fn keep(&mut self) {
        self.undo.clear();
    }

    /// Takes it back.
    pub fn undo(&mut self) {
        while let Some((name, before)) = self.undo.pop() {
            match before {
                Some(value) => self.values.insert(name, value),
                None => self.values.remove(&name),
            };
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
    /// The first stored entry of a walk for which `is_wanted` says so.
    fn find_stored(&self, seek: Seek<'_>, is_wanted: impl Fn(&[u8]) -> bool + Sync) -> Result<Option<Entry>> {
        let mut found = None;
        let take = |entry: BagEntry<'_>| {
            let (name, value) = split(entry.row)?;
            if !is_wanted(name) {
                return Ok(ControlFlow::Continue(()));
            }
            found = Some((name.to_vec(), value.to_vec()));
            Ok(ControlFlow::Break(()))
        };
        block_on(self.bags.seek(self.bag, seek, &self.batch.cells, take))?;
        Ok(found)
    }

    fn stored(&self, name: &[u8]) -> Result<Option<Vec<u8>>> {
        let found = self.find_stored(Seek::From(name), |_| true)?;
        Ok(found.filter(|(other, _)| other == name).map(|(_, value)| value))
    }

    pub fn get(&self, name: &[u8]) -> Result<Option<Vec<u8>>> {
        match self.changes.values.get(name) {
            Some(value) => Ok(value.clone()),
            None => self.stored(name),
        }
    }

    pub fn set(&mut self, name: Vec<u8>, value: Option<Vec<u8>>) -> Result<()> {
        let bytes = name.len() + value.as_ref().map_or(0, Vec::len);
        if bytes > MAX_ROW_BYTES {
            let message =
                format!("it would take {bytes} bytes, and the limit is {MAX_ROW_BYTES}. Keep what grows in a map");
            return Err(Error::failed(message));
        }
        // Each later walk would pass over the delete of an entry that was never stored.
        let before = if value.is_none() && self.stored(&name)?.is_none() {
            self.changes.values.remove(&name)
        } else {
            self.changes.values.insert(name.clone(), value)
        };
        let old_bytes = before.as_ref().map_or(0, |old| name.len() + old.as_ref().map_or(0, Vec::len) + ENTRY_BYTES);
        self.changes.memory += (bytes + ENTRY_BYTES).saturating_sub(old_bytes);
        self.changes.undo.push((name, before));
        Ok(())
    }

    /// The first entry whose name is at least `from` and less than `until`, or with `is_from_end` the last.
    pub fn next(&self, from: &[u8], until: &[u8], is_from_end: bool) -> Result<Option<Entry>> {
        if from >= until {
            return Ok(None);
        }
        let changed = &self.changes.values;
        let mut own = changed.range::<[u8], _>((Bound::Included(from), Bound::Excluded(until)));
        let present = |(name, value): (&Vec<u8>, &Option<Vec<u8>>)| Some((name.clone(), value.clone()?));
        let own = if is_from_end { own.rev().find_map(present) } else { own.find_map(present) };
        let is_within = |name: &[u8]| (from..until).contains(&name);
        let seek = if is_from_end { Seek::Before(until) } else { Seek::From(from) };
        let stored = self.find_stored(seek, |name| !is_within(name) || !changed.contains_key(name))?;
        let both = own.into_iter().chain(stored.filter(|(name, _)| is_within(name)));
        Ok(if is_from_end { both.max() } else { both.min() })
    }

    /// Adds what the changes make of the bag's rows.
    pub fn add_edits(&self, edits: &mut BagEdits) -> Result<()> {
        for (name, new) in &self.changes.values {
            let old = self.stored(name)?;
            if old == *new {
                continue;
            }
            let name_len = (name.len() as u32).to_be_bytes();
            let mut both = Vec::from_iter(old.iter().map(|old| (old, -1)).chain(new.iter().map(|new| (new, 1))));
            both.sort_by(|(one, _), (other, _)| one.iter().chain(&name_len).cmp(other.iter().chain(&name_len)));
            for (value, weight) in both {
                edits.add(self.bag, &[name, value, &name_len], weight)?;
            }
        }
        Ok(())
    }
}
