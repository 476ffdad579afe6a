//! Many byte strings in one allocation.

/// An *arena* is a list of byte strings that lie end to end in one buffer. Entries are only ever appended.
///
/// An entry may be *absent*, which is not the same as empty: a delete in a list of writes, for example.
#[derive(Clone, Debug, Default)]
pub(crate) struct Arena {
    bytes: Vec<u8>,
    /// Where each entry ends in `bytes`. An entry starts where the one before ends.
    ends: Vec<usize>,
    /// The indices of the entries that are absent rather than empty, in order. Few or none are.
    absent: Vec<usize>,
}

impl Arena {
    pub fn with_capacity(entries: usize, bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), ends: Vec::with_capacity(entries), absent: Vec::new() }
    }

    #[inline]
    pub fn push(&mut self, entry: Option<&[u8]>) {
        match entry {
            Some(bytes) => self.bytes.extend_from_slice(bytes),
            None => self.absent.push(self.ends.len()),
        }
        self.ends.push(self.bytes.len());
    }

    /// Adds the entry that `write` appends.
    pub fn push_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        write(&mut self.bytes);
        self.ends.push(self.bytes.len());
    }

    /// An entry's bytes. An absent entry reads as empty.
    #[inline]
    pub fn bytes(&self, index: usize) -> &[u8] {
        let start = if index == 0 { 0 } else { self.ends[index - 1] };
        &self.bytes[start..self.ends[index]]
    }

    /// An entry's bytes, or `None` if the entry is absent.
    #[inline]
    pub fn get(&self, index: usize) -> Option<&[u8]> {
        let bytes = self.bytes(index);
        let is_absent = bytes.is_empty() && self.absent.binary_search(&index).is_ok();
        if is_absent { None } else { Some(bytes) }
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn byte_len(&self) -> usize {
        self.bytes.len()
    }

    pub fn memory(&self) -> usize {
        self.bytes.len() + (self.ends.len() + self.absent.len()) * size_of::<usize>()
    }
}
