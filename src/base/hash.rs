//! Hashes of 32 bits, which a table keeps beside each entry so that it can grow without a look at any key.

/// Widens a hash for hashbrown's `HashTable`, which takes both its lowest and its highest bits.
#[inline]
pub(crate) fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}
