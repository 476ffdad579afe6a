//! Numbers the distinct keys of a batch, in the order in which they first appear.

use crate::{
    data::{Arena, Column},
    state::key,
};
use arrow::array::StringArray;
use hashbrown::HashTable;
use std::hash::BuildHasher;

/// A key of up to this many bytes is kept in the table itself, where comparing it touches no other memory.
const SHORT: usize = 16;

#[derive(Default)]
pub(crate) struct Groups {
    /// Padded with zeros. No key is the start of another, so padding can't make two the same.
    short: HashTable<([u8; SHORT], u32)>,
    long: HashTable<u32>,
    keys: Arena,
    hasher: foldhash::fast::RandomState,
    /// One chunk's keys, and where each ends.
    encoded: Vec<u8>,
    ends: Vec<usize>,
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
        let (mut encoded, mut ends) = (std::mem::take(&mut self.encoded), std::mem::take(&mut self.ends));
        for row in 0..rows {
            key::encode_row(&mut encoded, key_columns, row);
            ends.push(encoded.len());
        }
        encoded.extend([0; SHORT]);
        let mut start = 0;
        for end in ends.drain(..) {
            let key = &encoded[start..end];
            groups.push(match encoded[start..].first_chunk() {
                Some(&block) if key.len() < SHORT => {
                    self.intern_short(u128::from_le_bytes(block) & ((1 << (8 * key.len())) - 1), key.len())
                }
                _ => self.intern(key),
            });
            start = end;
        }
        encoded.clear();
        (self.encoded, self.ends) = (encoded, ends);
    }

    /// The usual key, one short text, is encoded in a register.
    fn assign_texts(&mut self, texts: &StringArray, groups: &mut Vec<u32>) {
        let (bytes, mut encoded) = (texts.value_data(), Vec::new());
        groups.extend(texts.value_offsets().windows(2).enumerate().map(|(row, ends)| {
            let (start, length) = (ends[0] as usize, (ends[1] - ends[0]) as usize);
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

    /// The group of an encoded key.
    pub fn intern(&mut self, key: &[u8]) -> u32 {
        if key.len() <= SHORT {
            let mut padded = [0; SHORT];
            padded[..key.len()].copy_from_slice(key);
            return self.intern_short(u128::from_le_bytes(padded), key.len());
        }
        let Self { long, keys, hasher, .. } = self;
        let hash = hasher.hash_one(key);
        if let Some(&group) = long.find(hash, |&group| keys.bytes(group as usize) == key) {
            return group;
        }
        let group = keys.len() as u32;
        keys.push(Some(key));
        long.insert_unique(hash, group, |&group| hasher.hash_one(keys.bytes(group as usize)));
        group
    }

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

    pub fn key(&self, group: usize) -> &[u8] {
        self.keys.bytes(group)
    }

    pub fn keys(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.len()).map(|group| self.key(group))
    }

    pub fn len(&self) -> usize {
        self.keys.len()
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
        let (array, mut groups, mut assigned) =
            (std::sync::Arc::new(StringArray::from(texts.clone())) as ArrayRef, Groups::default(), Vec::new());
        groups.assign(&[Column::new(&array, &Type::String)], texts.len(), &mut assigned);
        for (text, group) in texts.iter().zip(assigned) {
            let mut encoded = Vec::new();
            key::encode(&mut encoded, &text.as_str().into());
            assert_eq!((groups.key(group as usize).to_vec(), groups.intern(&encoded)), (encoded, group));
        }
    }
}
