//! Many byte strings in one allocation.

/// Is set in the end of an entry that is absent.
const ABSENT: usize = 1 << (usize::BITS - 1);

/// An *arena* is a list of byte strings that lie end to end in one buffer. Entries are only ever appended.
///
/// An entry may be *absent*, which is not the same as empty: a delete in a list of writes, for example.
#[derive(Clone, Debug, Default)]
pub(crate) struct Arena {
    bytes: Vec<u8>,
    /// Where each entry ends in `bytes`. An entry starts where the one before ends.
    ends: Vec<usize>,
}

impl Arena {
    pub fn with_capacity(entries: usize, bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), ends: Vec::with_capacity(entries) }
    }

    #[inline]
    pub fn push(&mut self, entry: Option<&[u8]>) {
        match entry {
            Some(bytes) => self.push_with(|out| out.extend_from_slice(bytes)),
            None => self.ends.push(self.bytes.len() | ABSENT),
        }
    }

    /// Adds the entry that `write` appends.
    #[inline]
    pub fn push_with(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        write(&mut self.bytes);
        self.ends.push(self.bytes.len());
    }

    /// An entry's bytes. An absent entry reads as empty.
    #[inline]
    pub fn bytes(&self, index: usize) -> &[u8] {
        let start = if index == 0 { 0 } else { self.ends[index - 1] };
        &self.bytes[start & !ABSENT..self.ends[index] & !ABSENT]
    }

    /// An entry's bytes, or `None` if the entry is absent.
    #[inline]
    pub fn get(&self, index: usize) -> Option<&[u8]> {
        if self.ends[index] & ABSENT == 0 { Some(self.bytes(index)) } else { None }
    }

    /// Each entry's bytes, as [`Self::bytes`] gives them.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        (0..self.len()).map(|index| self.bytes(index))
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn byte_len(&self) -> usize {
        self.bytes.len()
    }

    pub fn memory(&self) -> usize {
        self.bytes.len() + size_of_val(&*self.ends)
    }
}

impl<T: AsRef<[u8]>> FromIterator<T> for Arena {
    fn from_iter<I: IntoIterator<Item = T>>(entries: I) -> Self {
        let mut arena = Self::default();
        for entry in entries {
            arena.push(Some(entry.as_ref()));
        }
        arena
    }
}
