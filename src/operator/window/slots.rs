//! Which buckets a batch touches.

use crate::{
    aggregate::Groups,
    runtime::{Span, StateKey},
};
use foldhash::HashMap;

/// An index of so many buckets costs nothing to clear.
const SMALL_INDEX: usize = 8;

/// One bucket of one key. A bucket of a session has its number for both ends of its span.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Bucket {
    pub group: u32,
    pub span: Span,
}

/// Numbers the buckets that a batch touches. Such a number is a **slot**.
#[derive(Default)]
pub(super) struct Slots {
    /// By slot.
    pub all: Vec<Bucket>,
    index: HashMap<Bucket, u32>,
    /// By group, its last bucket's span and slot. The group's next row is likely to want that too.
    recent: Vec<Option<(Span, u32)>>,
}

impl Slots {
    #[inline]
    pub fn intern(&mut self, group: u32, span: Span) -> u32 {
        match self.recent.get(group as usize) {
            Some(&Some((known, slot))) if known == span => slot,
            _ => self.find(Bucket { group, span }),
        }
    }

    fn find(&mut self, bucket: Bucket) -> u32 {
        let slot = *self.index.entry(bucket).or_insert_with(|| {
            self.all.push(bucket);
            self.all.len() as u32 - 1
        });
        let group = bucket.group as usize;
        if self.recent.len() <= group {
            self.recent.resize(group + 1, None);
        }
        self.recent[group] = Some((bucket.span, slot));
        slot
    }

    /// Forgets the slots of the groups so far, which must not be interned again. A small index stays in the cache.
    pub fn end_group(&mut self) {
        self.index.clear();
        self.index.shrink_to(SMALL_INDEX);
    }

    /// What a slot's cells are stored under.
    pub fn key<'a>(&self, slot: usize, keys: &'a Groups) -> StateKey<'a> {
        let Bucket { group, span } = self.all[slot];
        StateKey { window: Some(span), fields: keys.key(group as usize) }
    }

    pub fn memory(&self) -> usize {
        4 * size_of_val(&*self.all)
    }
}
