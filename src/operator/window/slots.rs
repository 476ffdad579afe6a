//! Which buckets a batch touches.

use foldhash::HashMap;

/// The first and the last window that a bucket is in. For a session, its number, twice.
pub(super) type Span = (i64, i64);

/// Numbers the buckets that a batch touches.
#[derive(Default)]
pub(super) struct Slots {
    /// Each one's key, as a group.
    pub all: Vec<(u32, Span)>,
    index: HashMap<(u32, Span), u32>,
    /// Each group's last one, which its next row is likely to want too.
    recent: Vec<Option<(Span, u32)>>,
}

impl Slots {
    #[inline]
    pub fn intern(&mut self, group: u32, span: Span) -> u32 {
        match self.recent.get(group as usize) {
            Some(&Some((known, slot))) if known == span => slot,
            _ => self.find(group, span),
        }
    }

    fn find(&mut self, group: u32, span: Span) -> u32 {
        let slot = *self.index.entry((group, span)).or_insert_with(|| {
            self.all.push((group, span));
            self.all.len() as u32 - 1
        });
        self.recent.resize(self.recent.len().max(group as usize + 1), None);
        self.recent[group as usize] = Some((span, slot));
        slot
    }

    pub fn memory(&self) -> usize {
        4 * size_of_val(&*self.all)
    }
}
