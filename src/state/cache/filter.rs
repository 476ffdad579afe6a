//! A Bloom filter of all the keys of a store.
//!
//! RocksDB has a filter for each of its files, and a read of a new key pays for them all. This one is asked once.

use crate::state::key::Key;

/// The size of the first layer, in words. It fits in a processor's cache.
const FIRST_WORDS: usize = 1 << 15;
/// Each further layer is so many times as large as the one before.
const GROWTH: usize = 16;
/// With so many keys for each word, a layer is full. It then lets about one absent key in 200 pass.
const KEYS_A_WORD: usize = 4;

/// A filter can't be resized, so it grows by *layers*: a key is added to the last, and looked for in all.
///
/// Once the layers have all the memory, the last takes ever more keys, and lets ever more absent ones pass.
pub(super) struct KeyFilter {
    layers: Vec<Vec<u64>>,
    /// How many words all layers may have.
    max_words: usize,
    /// How many more keys the last layer takes before the filter is looked over.
    room: usize,
    /// How many keys were added since the filter was empty, and how many keys the store has deleted.
    added: usize,
    removed: usize,
    pub coverage: Coverage,
}

/// Which of the store's keys the filter has. It also has every key that was written since it was empty.
#[derive(Clone, PartialEq)]
pub(super) enum Coverage {
    /// Those up to this one. The filter is of no use yet.
    Until(Key),
    All,
}

/// The word of a layer that a key has its bits in.
#[inline]
fn word_index(hash: u64, words: usize) -> usize {
    (((hash >> 32) * words as u64) >> 32) as usize
}

/// A key's five bits. They share a word, so that a key costs one access to memory.
#[inline]
fn bits(hash: u64) -> u64 {
    let mut bits = 0;
    for shift in [0, 6, 12, 18, 24] {
        bits |= 1 << ((hash >> shift) & 63);
    }
    bits
}

impl KeyFilter {
    pub fn new(max_bytes: usize) -> Self {
        let max_words = (max_bytes / size_of::<u64>()).clamp(1, u32::MAX as usize);
        Self::starting_with(FIRST_WORDS.min(max_words), max_words)
    }

    fn starting_with(words: usize, max_words: usize) -> Self {
        Self {
            layers: vec![vec![0; words]],
            max_words,
            room: words * KEYS_A_WORD,
            added: 0,
            removed: 0,
            coverage: Coverage::Until(Key::new()),
        }
    }

    /// Whether the store is sure to lack the key of this hash.
    #[inline]
    pub fn rules_out(&self, hash: u64) -> bool {
        let bits = bits(hash);
        let mut may_have = !matches!(self.coverage, Coverage::All);
        for layer in &self.layers {
            may_have |= layer[word_index(hash, layer.len())] & bits == bits;
        }
        !may_have
    }

    #[inline]
    pub fn add(&mut self, hash: u64) {
        if self.room == 0 {
            self.grow();
        }
        self.room -= 1;
        self.added += 1;
        let layer = self.layers.last_mut().expect("a filter has a layer");
        let index = word_index(hash, layer.len());
        layer[index] |= bits(hash);
    }

    /// A filter can't forget one key, so this only counts it.
    pub fn note_removal(&mut self) {
        self.removed += 1;
    }

    /// Starts afresh if the filter has all its memory, and is mostly of keys that are gone.
    pub fn drop_if_stale(&mut self) {
        let words = self.words();
        if words == self.max_words && self.added > words * KEYS_A_WORD && self.removed > self.added / 2 {
            self.layers.clear();
            *self = Self::starting_with(words, words);
        }
    }

    fn words(&self) -> usize {
        self.layers.iter().map(Vec::len).sum()
    }

    #[cold]
    fn grow(&mut self) {
        let free = self.max_words - self.words();
        let wanted = GROWTH * self.layers.last().map_or(0, Vec::len);
        // The last layer may get any number of keys, so it must not be a small rest.
        let words = if free < 2 * wanted { free } else { wanted };
        if words == 0 {
            self.room = usize::MAX;
        } else {
            self.layers.push(vec![0; words]);
            self.room = words * KEYS_A_WORD;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_has_every_key_as_it_grows_and_rules_out_most_others() {
        let mut random = fastrand::Rng::with_seed(1);
        let hashes: Vec<u64> = (0..400_000).map(|_| random.u64(..)).collect();
        let mut filter = KeyFilter::new(1 << 20);
        for &hash in &hashes {
            filter.add(hash);
        }
        assert!(!filter.rules_out(random.u64(..)), "it has not seen the store's earlier keys");
        filter.coverage = Coverage::All;
        assert_eq!(filter.words(), 1 << 17);
        assert!(!hashes.iter().any(|&hash| filter.rules_out(hash)));
        let mut passed = 0;
        for _ in 0..10_000 {
            if !filter.rules_out(random.u64(..)) {
                passed += 1;
            }
        }
        assert!(passed < 100, "{passed}");
    }
}
