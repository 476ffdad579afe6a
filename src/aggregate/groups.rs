//! Numbers the distinct keys of a batch, in the order in which they first appear.

use crate::{
    base::spread,
    data::{Arena, Column},
    state::{key, sorted_indices},
};
use arrow::array::StringArray;
use hashbrown::HashTable;
use std::hash::BuildHasher;

/// A key of up to this many bytes is kept in the table itself, where comparing it touches no other memory.
const SHORT: usize = 16;

/// The distinct keys that a step has met, each with its *group*: its index in the order of first appearance.
///
/// Keys are held [encoded](key::encode), without a state's id, so they are ready to be the keys of cells.
#[derive(Default)]
pub(crate) struct Groups {
    /// Each short key and its group. A key is padded with zeros, which can't make two the same, since no key is the
    /// start of another.
    short: HashTable<([u8; SHORT], u32)>,
    /// The longer keys, which are compared in `keys`.
    long: HashTable<LongKey>,
    /// Every key, by group.
    keys: Arena,
    hasher: foldhash::fast::RandomState,
    /// Scratch space for one chunk's keys, end to end.
    encoded: Vec<u8>,
    /// Scratch space for where each of those keys ends.
    ends: Vec<usize>,
}

/// With part of its key's hash at hand, the table can grow without a look at any key.
struct LongKey {
    hash: u32,
    group: u32,
}

impl Groups {
    /// Replaces `groups` with the group of each row.
    pub fn assign(&mut self, key_columns: &[Column<'_>], rows: usize, groups: &mut Vec<u32>) {
        groups.clear();
        if let [only] = key_columns
            && let Some(texts) = only.plain_text()
        {
            return self.assign_texts(texts, groups);
        }
        // All keys are encoded first: reading bytes right after writing them piecemeal stalls the processor.
        let mut encoded = std::mem::take(&mut self.encoded);
        let mut ends = std::mem::take(&mut self.ends);
        for row in 0..rows {
            key::encode_row(&mut encoded, key_columns, row);
            ends.push(encoded.len());
        }
        // With this padding a whole block can be loaded at the start of any key, even of the last.
        encoded.extend([0; SHORT]);
        let mut start = 0;
        for end in ends.drain(..) {
            let key = &encoded[start..end];
            let group = match encoded[start..].first_chunk() {
                Some(&block) if key.len() < SHORT => {
                    let mask = (1 << (8 * key.len())) - 1;
                    self.intern_short(u128::from_le_bytes(block) & mask, key.len())
                }
                _ => self.intern(key),
            };
            groups.push(group);
            start = end;
        }
        encoded.clear();
        self.encoded = encoded;
        self.ends = ends;
    }

    /// The fast path for the usual key, one text with no null. A short one is encoded within a register.
    fn assign_texts(&mut self, texts: &StringArray, groups: &mut Vec<u32>) {
        let bytes = texts.value_data();
        let mut encoded = Vec::new();
        // Unlike a push for each row, `extend` checks the vector's capacity only once.
        groups.extend(texts.value_offsets().windows(2).enumerate().map(|(row, bounds)| {
            let start = bounds[0] as usize;
            let length = (bounds[1] - bounds[0]) as usize;
            match bytes[start..].first_chunk().and_then(|block| key::encode_short_text(block, length)) {
                Some((padded, length)) => self.intern_short(padded, length),
                None => {
                    encoded.clear();
                    key::encode(&mut encoded, &texts.value(row).into());
                    self.intern(&encoded)
                }
            }
        }));
    }

    /// The group of an encoded key, which is a new group if the key is new.
    pub fn intern(&mut self, key: &[u8]) -> u32 {
        if key.len() <= SHORT {
            let mut padded = [0; SHORT];
            padded[..key.len()].copy_from_slice(key);
            return self.intern_short(u128::from_le_bytes(padded), key.len());
        }
        let Self { long, keys, hasher, .. } = self;
        let hash = hasher.hash_one(key) as u32;
        if let Some(known) =
            long.find(spread(hash), |known| known.hash == hash && keys.bytes(known.group as usize) == key)
        {
            return known.group;
        }
        let group = keys.len() as u32;
        keys.push(Some(key));
        long.insert_unique(spread(hash), LongKey { hash, group }, |known| spread(known.hash));
        group
    }

    /// Like [`Self::intern`], for a key of `length` bytes that is given as a little-endian number.
    #[inline(always)]
    fn intern_short(&mut self, padded: u128, length: usize) -> u32 {
        let Self { short, keys, hasher, .. } = self;
        let hash = hasher.hash_one(padded);
        if let Some(&(_, group)) = short.find(hash, |(known, _)| u128::from_le_bytes(*known) == padded) {
            return group;
        }
        let group = keys.len() as u32;
        keys.push(Some(&padded.to_le_bytes()[..length]));
        short.insert_unique(hash, (padded.to_le_bytes(), group), |(known, _)| {
            hasher.hash_one(u128::from_le_bytes(*known))
        });
        group
    }

    /// Numbers the groups anew, in the order of their keys, which is that of their cells. Gives each one's new number.
    pub fn sort(&mut self) -> Vec<u32> {
        let mut renumbered = vec![0; self.len()];
        let mut sorted = Arena::with_capacity(self.len(), self.byte_len());
        for (new, old) in (0..).zip(sorted_indices(&self.keys)) {
            sorted.push(Some(self.key(old as usize)));
            renumbered[old as usize] = new;
        }
        self.keys = sorted;
        for (_, group) in &mut self.short {
            *group = renumbered[*group as usize];
        }
        for LongKey { group, .. } in &mut self.long {
            *group = renumbered[*group as usize];
        }
        renumbered
    }

    pub fn key(&self, group: usize) -> &[u8] {
        self.keys.bytes(group)
    }

    pub fn keys(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.len()).map(|group| self.key(group))
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    /// The length of all keys together.
    pub fn byte_len(&self) -> usize {
        self.keys.byte_len()
    }

    pub fn memory(&self) -> usize {
        self.keys.memory() + self.short.allocation_size() + self.long.allocation_size()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Type;
    use arrow::array::ArrayRef;

    #[test]
    fn the_short_cut_for_text_gives_the_stored_keys() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut text =
            || (0..random.usize(..18)).map(|_| ['a', 'a', 'é', '\u{1}', 'a', '\0'][random.usize(..6)]).collect();
        let texts: Vec<String> = (0..3000).map(|_| text()).collect();
        let array: ArrayRef = std::sync::Arc::new(StringArray::from(texts.clone()));
        let mut groups = Groups::default();
        let mut assigned = Vec::new();
        groups.assign(&[Column::new(&array, &Type::String)], texts.len(), &mut assigned);
        for (text, group) in texts.iter().zip(assigned) {
            let mut encoded = Vec::new();
            key::encode(&mut encoded, &text.as_str().into());
            assert_eq!(groups.key(group as usize), encoded);
            assert_eq!(groups.intern(&encoded), group);
        }
    }
}
