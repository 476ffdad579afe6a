//! Numbers the distinct keys of a batch, in the order in which they first appear.

use crate::{
    data::{Arena, Column},
    state::key,
};
use hashbrown::HashTable;
use std::hash::{BuildHasher, Hasher};

#[derive(Default)]
pub(crate) struct Groups {
    table: HashTable<u32>,
    keys: Arena,
    hasher: foldhash::fast::RandomState,
}

impl Groups {
    /// Replaces `groups` with the group of each row.
    pub fn assign(&mut self, key_columns: &[Column<'_>], rows: usize, groups: &mut Vec<u32>) {
        let mut encoded = Vec::new();
        groups.clear();
        groups.extend((0..rows).map(|row| {
            encoded.clear();
            key_columns.iter().for_each(|column| key::encode(&mut encoded, &column.get(row)));
            self.intern(&encoded)
        }));
    }

    /// The group of an encoded key.
    #[inline]
    pub fn intern(&mut self, key: &[u8]) -> u32 {
        let Self { table, keys, hasher } = self;
        let hash = |key: &[u8]| {
            let mut hasher = hasher.build_hasher();
            hasher.write(key);
            hasher.finish()
        };
        if let Some(&group) = table.find(hash(key), |&group| keys.bytes(group as usize) == key) {
            return group;
        }
        let group = keys.len() as u32;
        keys.push(Some(key));
        table.insert_unique(hash(key), group, |&group| hash(keys.bytes(group as usize)));
        group
    }

    pub fn key(&self, group: usize) -> &[u8] {
        self.keys.bytes(group)
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn memory(&self) -> usize {
        self.keys.memory() + self.table.allocation_size()
    }
}
