//! The parts of a record that fields read.

use super::path::Segment;

/// The parts of a JSON value that some field reads. All else is checked and skipped.
#[derive(Clone, Debug, Default)]
pub(crate) struct Wanted {
    /// The fields that take this very value.
    pub fields: Vec<usize>,
    pub keys: Vec<(Box<[u8]>, Wanted)>,
    pub items: Vec<(usize, Wanted)>,
}

impl Wanted {
    pub fn add(&mut self, path: &[Segment], field: usize) {
        fn child<K: PartialEq>(children: &mut Vec<(K, Wanted)>, name: K) -> &mut Wanted {
            let index = children.iter().position(|(known, _)| *known == name).unwrap_or_else(|| {
                children.push((name, Wanted::default()));
                children.len() - 1
            });
            &mut children[index].1
        }
        match path {
            [] => self.fields.push(field),
            [Segment::Key(key), rest @ ..] => child(&mut self.keys, key.as_bytes().into()).add(rest, field),
            [Segment::Index(index), rest @ ..] => child(&mut self.items, *index).add(rest, field),
        }
    }

    /// The one field that takes a key's value, if any does. An error if more than that is wanted of it.
    pub fn plain_field(&self, key: &[u8]) -> Result<Option<usize>, ()> {
        self.find_written(key, &mut 0).map(|child| child.only_field().ok_or(())).transpose()
    }

    pub fn child(&self, key: &str) -> Option<&Self> {
        self.find(key.as_bytes(), &mut 0)
    }

    /// The one field that takes this value, if nothing else is wanted of it.
    pub fn only_field(&self) -> Option<usize> {
        self.fields.first().copied().filter(|_| self.fields.len() == 1 && !self.has_children())
    }

    pub fn has_children(&self) -> bool {
        !self.keys.is_empty() || !self.items.is_empty()
    }

    /// A field to blame when the value has the wrong shape.
    pub fn first_field_inside(&self) -> Option<usize> {
        let mut children = self.keys.iter().map(|(_, child)| child).chain(self.items.iter().map(|(_, child)| child));
        children.find_map(|child| child.fields.first().copied().or_else(|| child.first_field_inside()))
    }

    /// Records mostly list their keys in one order, so the search starts after the last hit.
    #[inline(always)]
    fn find(&self, key: &[u8], next: &mut usize) -> Option<&Wanted> {
        let index = (*next..self.keys.len()).chain(0..*next).find(|&index| same(&self.keys[index].0, key))?;
        *next = index + 1;
        Some(&self.keys[index].1)
    }

    /// As [`Self::find`], for a key as it stands between its quotes. Python writes `é` as an escape, for one.
    #[inline(always)]
    pub fn find_written(&self, key: &[u8], next: &mut usize) -> Option<&Wanted> {
        if !key.contains(&b'\\') {
            return self.find(key, next);
        }
        let key: String = serde_json::from_slice(&[b"\"", key, b"\""].concat()).ok()?;
        self.find(key.as_bytes(), next)
    }
}

/// Keys are short, and a call to `memcmp` would cost more than comparing them here.
#[inline(always)]
fn same(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len()
        && match a.len() {
            ..4 => a.iter().zip(b).all(|(a, b)| a == b),
            4..8 => a.first_chunk::<4>() == b.first_chunk() && a.last_chunk::<4>() == b.last_chunk(),
            8..=16 => a.first_chunk::<8>() == b.first_chunk() && a.last_chunk::<8>() == b.last_chunk(),
            _ => a == b,
        }
}
