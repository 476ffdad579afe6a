//! How the key of a cell is laid out.
//!
//! ```text
//! keyspace id | tag, if any | window, if any | the key's fields | a map's entry, if any
//! ```
//!
//! Users' stores hold these keys, so a layout that has been released never changes.

use crate::{
    base::{Result, put_signed, put_unsigned},
    data::Fields,
    state::{Key, Reader, StateId, key},
};

/// The first and the last window that something is in, each known by its end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Span {
    pub first: i64,
    pub last: i64,
}

/// What stands between the id of a keyspace and the fields of a key.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Layout {
    /// Tells the collections of one keyspace apart. Timers use 2 and 3.
    ///
    /// One collection of a keyspace may go without, if all the tags are above 1: a key's first field starts with 0 or 1.
    pub tag: Option<u8>,
    /// The window comes before the key, so that the cells of windows which have fired lie together.
    pub is_windowed: bool,
}

/// Whose cell is meant.
#[derive(Clone, Copy)]
pub(crate) struct StateKey<'a> {
    /// Given exactly where the layout is windowed.
    pub window: Option<Span>,
    /// The key's fields, encoded.
    pub fields: &'a [u8],
}

impl<'a> From<&'a [u8]> for StateKey<'a> {
    fn from(fields: &'a [u8]) -> Self {
        Self { window: None, fields }
    }
}

impl Layout {
    pub const PLAIN: Self = Self { tag: None, is_windowed: false };

    pub const fn tagged(tag: u8) -> Self {
        Self { tag: Some(tag), is_windowed: false }
    }

    pub const fn windowed(tag: u8) -> Self {
        Self { tag: Some(tag), is_windowed: true }
    }

    /// What all keys of this layout start with.
    pub(super) fn prefix(self, id: StateId) -> Key {
        id.key(self.tag.as_slice())
    }

    #[inline]
    pub(super) fn key(self, id: StateId, key: StateKey<'_>, entry: &[u8]) -> Key {
        debug_assert_eq!(key.window.is_some(), self.is_windowed, "only a windowed key has a window");
        match (self.tag, key.window) {
            (None, None) if entry.is_empty() => id.key(key.fields),
            (tag, None) => id.key_of(&[tag.as_slice(), key.fields, entry]),
            (tag, Some(Span { first, last })) => {
                let mut window = Key::new();
                put_signed(&mut window, first.into());
                put_unsigned(&mut window, last.abs_diff(first));
                id.key_of(&[tag.as_slice(), &window, key.fields, entry])
            }
        }
    }

    /// Reads what stands before the key's fields, from a cell's key without its id. Gives the window, if it has one.
    pub(super) fn read_start(self, reader: &mut Reader<'_>) -> Result<Option<Span>> {
        if self.tag.is_some() {
            reader.byte()?;
        }
        if !self.is_windowed {
            return Ok(None);
        }
        let first = reader.time()?;
        Ok(Some(Span { first, last: first.wrapping_add_unsigned(reader.unsigned()?) }))
    }

    /// Finds the key's fields in `rest`, which is a cell's key without its id. It fails if `rest` ends before they do.
    pub(super) fn fields_in<'a>(self, rest: &'a [u8], key_fields: &Fields) -> Result<&'a [u8]> {
        let mut reader = Reader(rest);
        self.read_start(&mut reader)?;
        let start = reader.0;
        for field in key_fields.iter() {
            key::decode(&mut reader, &field.ty)?;
        }
        Ok(&start[..start.len() - reader.0.len()])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Type;

    /// Golden: users' stores hold these.
    #[test]
    fn a_key_gives_back_its_fields() {
        let key_fields = Fields::unnamed([Type::Bool]);
        let mut fields = Vec::new();
        key::encode(&mut fields, &true.into());
        let cases = [
            (Layout::PLAIN, None, &b""[..]),
            (Layout::tagged(4), None, b"\x04"),
            (Layout::windowed(1), Some(Span { first: 5, last: 7 }), b"\x01\x0a\x02"),
        ];
        for (layout, window, start) in cases {
            let cell = layout.key(StateId::FIRST_USER, StateKey { window, fields: &fields }, b"entry");
            let rest = &cell[StateId::LEN..];
            assert_eq!(rest, [start, &fields, b"entry"].concat());
            assert_eq!(layout.fields_in(rest, &key_fields).unwrap(), fields);
            assert!(layout.fields_in(start, &key_fields).is_err());
        }
    }
}
