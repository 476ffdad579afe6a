//! Sorts keys, by comparing numbers in place of their bytes.

use crate::data::Arena;

/// So few keys are compared as they are.
const FEW_KEYS: usize = 8;
/// Keys that are the same this far are compared as they are too, which bounds the recursion.
const MAX_DEPTH: usize = 128;

/// One key that is being sorted.
struct Item {
    /// Eight bytes of the key.
    word: u64,
    index: u32,
}

/// The indices of the keys, in the order of their bytes.
pub(crate) fn sorted_indices(keys: &Arena) -> Vec<u32> {
    let mut items: Vec<Item> = (0..keys.len() as u32).map(|index| Item { word: 0, index }).collect();
    sort_from(keys, &mut items, shared_by_all(keys));
    items.iter().map(|item| item.index).collect()
}

/// How many bytes two keys have in common at their start.
#[inline]
pub(crate) fn shared_length(a: &[u8], b: &[u8]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

fn shared_by_all(keys: &Arena) -> usize {
    let mut all = keys.iter();
    let mut shared = all.next().unwrap_or_default();
    for key in all {
        shared = &shared[..shared_length(shared, key)];
    }
    shared.len()
}

/// Sorts keys whose first `depth` bytes are the same.
fn sort_from(keys: &Arena, items: &mut [Item], depth: usize) {
    if items.len() <= FEW_KEYS || depth > MAX_DEPTH {
        items.sort_unstable_by_key(|item| keys.bytes(item.index as usize));
        return;
    }
    for item in items.iter_mut() {
        item.word = word_at(keys.bytes(item.index as usize), depth);
    }
    items.sort_unstable_by_key(|item| item.word);
    for ties in items.chunk_by_mut(|a, b| a.word == b.word) {
        if ties.len() > 1 {
            sort_from(keys, ties, depth + size_of::<u64>());
        }
    }
}

/// A number that sorts as the eight bytes from `start` on do. A key that ends before is padded with zeros.
#[inline]
fn word_at(key: &[u8], start: usize) -> u64 {
    let rest = key.get(start..).unwrap_or_default();
    if let Some(&bytes) = rest.first_chunk() {
        return u64::from_be_bytes(bytes);
    }
    let mut word = 0;
    for (index, &byte) in rest.iter().enumerate() {
        word |= u64::from(byte) << (56 - 8 * index);
    }
    word
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_sort_as_their_bytes() {
        let mut random = fastrand::Rng::with_seed(1);
        for shared in [0, 3, 200] {
            let mut keys = Vec::new();
            for _ in 0..2000 {
                let mut key = vec![7; shared];
                // Zeros look like padding.
                key.extend((0..random.usize(..30)).map(|_| [0, 0, 0, 0, 0, 255][random.usize(..6)]));
                keys.push(key);
            }
            let order = sorted_indices(&keys.iter().collect());
            let sorted: Vec<Vec<u8>> = order.iter().map(|&index| keys[index as usize].clone()).collect();
            keys.sort();
            assert_eq!(sorted, keys);
        }
    }
}
