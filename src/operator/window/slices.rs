//! A key's open slices: the buckets that its overlapping windows share.

use super::buckets::{Buckets, Firing};
use crate::{
    base::{Result, put_signed, put_unsigned},
    runtime::{Grid, Span},
    state::{Loaded, Reader},
};

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct OpenSlices {
    /// Every window that ends by this position has fired. It means nothing while there are no slices.
    pub done: i64,
    /// In order.
    pub spans: Vec<Span>,
}

impl OpenSlices {
    pub fn read_all(cells: &Loaded) -> Result<Vec<Self>> {
        let read = |index| match cells.value(index) {
            Some(bytes) => Self::decode(bytes),
            None => Ok(Self::default()),
        };
        (0..cells.len()).map(read).collect()
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        let mut reader = Reader(bytes);
        let mut slices = Self { done: reader.time()?, spans: Vec::new() };
        let mut first = slices.done;
        while !reader.is_empty() {
            first = first.wrapping_add(reader.time()?);
            slices.spans.push(Span { first, last: first.wrapping_add(reader.unsigned()?) });
        }
        Ok(slices)
    }

    /// `None` if there are no slices.
    pub fn encode(&self) -> Option<Vec<u8>> {
        if self.spans.is_empty() {
            return None;
        }
        let mut out = Vec::new();
        put_signed(&mut out, self.done.into());
        let mut earlier = self.done;
        for span in &self.spans {
            put_signed(&mut out, (span.first - earlier).into());
            put_unsigned(&mut out, span.last.abs_diff(span.first));
            earlier = span.first;
        }
        Some(out)
    }

    /// The end of the next window that has a row.
    pub fn next_end(&self, grid: Grid) -> Option<i64> {
        self.spans.first().map(|span| grid.first_end(self.done).max(span.first))
    }

    /// Fires each window that has a row and has ended, and retires the slices that are then over. Gives whether any fired.
    ///
    /// `if_ended` is given a window's end and the slot of its last slice. It gives the firing, but for its members.
    pub fn fire(
        &mut self,
        grid: Grid,
        group: u32,
        buckets: &mut Buckets,
        mut if_ended: impl FnMut(i64, u32) -> Option<Firing>,
    ) -> bool {
        // The window in hand has the slices `live`. They move on by a few for each window, and are listed only once.
        let first_member = buckets.members.len();
        let mut live = 0..0;
        let mut next_end = self.next_end(grid);
        while let Some(end) = next_end {
            let begun = live.end + self.spans[live.end..].partition_point(|span| span.first <= end);
            let Some(firing) = if_ended(end, buckets.slots.intern(group, self.spans[begun - 1])) else { break };
            for &span in &self.spans[live.end..begun] {
                buckets.members.push(buckets.slots.intern(group, span));
            }
            live.end = begun;
            buckets.firings.push(Firing { members: first_member + live.start..first_member + live.end, ..firing });
            self.done = end;
            live.start += self.spans[live.clone()].iter().take_while(|span| span.last <= end).count();
            next_end = self.spans.get(live.start).map(|span| (end + grid.slide).max(span.first));
        }
        for span in self.spans.extract_if(..live.end, |span| span.last <= self.done) {
            buckets.retired.push(buckets.slots.intern(group, span));
        }
        live.end > 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Golden: users' stores hold these.
    #[test]
    fn stored_bytes() {
        let slices = OpenSlices { done: 5, spans: vec![Span { first: 4, last: 8 }, Span { first: 6, last: 6 }] };
        assert_eq!(slices.encode().unwrap(), [10, 1, 4, 4, 0]);
        assert_eq!(OpenSlices::decode(&[10, 1, 4, 4, 0]).unwrap(), slices);
    }

    #[test]
    fn fuzz_slices() {
        crate::base::fuzz(&[&[10, 1, 4, 4, 0]], |bytes| OpenSlices::decode(bytes).is_ok());
    }
}
