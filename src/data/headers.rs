//! The headers of a Kafka record, packed into one string of bytes while they are in memory.

use crate::base::{put_unsigned, take_unsigned};

/// A record's headers, in order. A name may repeat, and a value may be null.
#[derive(Clone, Copy, Default)]
pub(crate) struct Headers<'a> {
    /// What [`put_header`] has appended.
    packed: &'a [u8],
}

/// Appends a header to a packed list.
#[inline]
pub(crate) fn put_header(packed: &mut Vec<u8>, name: &[u8], value: Option<&[u8]>) {
    for part in [Some(name), value] {
        // The length is one more than the part has, since 0 stands for null.
        put_unsigned(packed, part.map_or(0, |bytes| bytes.len() as u64 + 1));
        packed.extend_from_slice(part.unwrap_or_default());
    }
}

impl<'a> Headers<'a> {
    pub fn new(packed: &'a [u8]) -> Self {
        Self { packed }
    }

    /// The value of the last header of that name, which is the one that counts.
    #[inline]
    pub fn get(self, name: &str) -> Option<&'a [u8]> {
        let (_, value) = self.filter(|(own, _)| *own == name.as_bytes()).last()?;
        value
    }

    fn take_part(&mut self) -> Option<&'a [u8]> {
        let length = take_unsigned::<u64>(&mut self.packed)?.checked_sub(1)?;
        self.packed.split_off(..length as usize)
    }
}

impl<'a> Iterator for Headers<'a> {
    type Item = (&'a [u8], Option<&'a [u8]>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let name = self.take_part()?;
        Some((name, self.take_part()))
    }
}
