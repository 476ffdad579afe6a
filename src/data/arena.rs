//! Many byte strings in one allocation.

#[derive(Clone, Debug, Default)]
pub(crate) struct Arena {
    bytes: Vec<u8>,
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

    /// An entry's bytes, which are none if it is absent.
    #[inline]
    pub fn bytes(&self, index: usize) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.bytes[start..self.ends[index]]
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<&[u8]> {
        Some(self.bytes(index)).filter(|bytes| !bytes.is_empty() || self.absent.binary_search(&index).is_err())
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
