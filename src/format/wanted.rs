//! Which parts of a record a spout's fields read: the projection that every reader of nested values follows.

use super::path::Segment;

/// What is wanted of one value. The paths of all fields form a tree of these, whose root is the record.
///
/// A field is named by its index among the spout's fields. A reader skips whatever the tree does not reach.
#[derive(Clone, Debug, Default)]
pub(super) struct Wanted {
    /// The fields that take this very value.
    pub fields: Vec<usize>,
    /// What is wanted inside the value, if it is an object.
    pub keys: Vec<WantedKey>,
    /// What is wanted inside the value, if it is an array.
    pub items: Vec<WantedItem>,
}

#[derive(Clone, Debug)]
pub(super) struct WantedKey {
    pub name: Box<[u8]>,
    pub wanted: Wanted,
}

#[derive(Clone, Debug)]
pub(super) struct WantedItem {
    pub index: usize,
    pub wanted: Wanted,
}

impl Wanted {
    /// Notes that `field` reads the value at `path`.
    pub fn add(&mut self, path: &[Segment], field: usize) {
        match path {
            [] => self.fields.push(field),
            [Segment::Key(key), rest @ ..] => self.key_entry(key.as_bytes()).add(rest, field),
            [Segment::Index(index), rest @ ..] => self.item_entry(*index).add(rest, field),
        }
    }

    /// Notes that `field` reads the value under one key.
    pub fn add_member(&mut self, name: &str, field: usize) {
        self.key_entry(name.as_bytes()).fields.push(field);
    }

    /// The fields that take this value, or one inside it.
    pub fn all_fields(&self) -> Vec<usize> {
        let inside = self.keys.iter().map(|key| &key.wanted).chain(self.items.iter().map(|item| &item.wanted));
        self.fields.iter().copied().chain(inside.flat_map(Self::all_fields)).collect()
    }

    pub fn has(&self, field: usize) -> bool {
        self.all_fields().contains(&field)
    }

    pub fn is_empty(&self) -> bool {
        self.fields.is_empty() && !self.has_children()
    }

    /// What is wanted for some of the fields.
    pub fn only(&self, fields: &[usize]) -> Self {
        let keys = self.keys.iter().map(|key| WantedKey { name: key.name.clone(), wanted: key.wanted.only(fields) });
        let items = self.items.iter().map(|item| WantedItem { index: item.index, wanted: item.wanted.only(fields) });
        Self {
            fields: self.fields.iter().copied().filter(|field| fields.contains(field)).collect(),
            keys: keys.filter(|key| !key.wanted.is_empty()).collect(),
            items: items.filter(|item| !item.wanted.is_empty()).collect(),
        }
    }

    fn key_entry(&mut self, name: &[u8]) -> &mut Self {
        let position = self.keys.iter().position(|key| *key.name == *name).unwrap_or(self.keys.len());
        if position == self.keys.len() {
            self.keys.push(WantedKey { name: name.into(), wanted: Self::default() });
        }
        &mut self.keys[position].wanted
    }

    fn item_entry(&mut self, index: usize) -> &mut Self {
        let position = self.items.iter().position(|item| item.index == index).unwrap_or(self.items.len());
        if position == self.items.len() {
            self.items.push(WantedItem { index, wanted: Self::default() });
        }
        &mut self.items[position].wanted
    }

    /// What is wanted of the value under a key, if anything is.
    pub fn child(&self, key: &str) -> Option<&Self> {
        self.find(key.as_bytes(), &mut 0)
    }

    /// As [`Self::child`], for each key of an object in turn.
    ///
    /// Records mostly list their keys in one order, so the search starts at `next`, which is left after the last hit.
    #[inline(always)]
    pub fn find(&self, key: &[u8], next: &mut usize) -> Option<&Self> {
        let mut positions = (*next..self.keys.len()).chain(0..*next);
        let position = positions.find(|&position| is_same_key(&self.keys[position].name, key))?;
        *next = position + 1;
        Some(&self.keys[position].wanted)
    }

    /// The one field that takes this value, if nothing else is wanted of it.
    pub fn only_field(&self) -> Option<usize> {
        match self.fields[..] {
            [field] if !self.has_children() => Some(field),
            _ => None,
        }
    }

    /// Whether some field reads from inside this value.
    #[inline]
    pub fn has_children(&self) -> bool {
        !self.keys.is_empty() || !self.items.is_empty()
    }

    /// A field to blame when this value can't be read.
    pub fn first_field(&self) -> Option<usize> {
        self.fields.first().copied().or_else(|| self.first_field_inside())
    }

    /// A field to blame when this value is not the object or array that a path leads through.
    pub fn first_field_inside(&self) -> Option<usize> {
        let under_keys = self.keys.iter().map(|key| &key.wanted);
        let under_items = self.items.iter().map(|item| &item.wanted);
        under_keys.chain(under_items).find_map(Self::first_field)
    }
}

/// `a == b`. Keys are short, and a call to `memcmp` would cost more than comparing two words that may overlap.
#[inline(always)]
fn is_same_key(a: &[u8], b: &[u8]) -> bool {
    if a.len() != b.len() {
        return false;
    }
    match a.len() {
        ..4 => a.iter().zip(b).all(|(a, b)| a == b),
        4..8 => a.first_chunk::<4>() == b.first_chunk() && a.last_chunk::<4>() == b.last_chunk(),
        8..=16 => a.first_chunk::<8>() == b.first_chunk() && a.last_chunk::<8>() == b.last_chunk(),
        _ => a == b,
    }
}
