//! A key's open slices: the buckets that overlapping windows share.

use super::{
    buckets::{Buckets, Firing},
    grid::Grid,
    slots::Span,
};
use crate::{
    base::Result,
    state::{Loaded, Reader, put_signed, put_unsigned},
};

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Slices {
    /// Every window that ends by this position has fired. It means nothing while there are no slices.
    pub done: i64,
    /// In order.
    pub spans: Vec<Span>,
}

impl Slices {
    pub fn read_all(heads: &Loaded) -> Result<Vec<Self>> {
        (0..heads.len()).map(|index| heads.value(index).map_or_else(|| Ok(Self::default()), Self::decode)).collect()
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        let mut reader = Reader(bytes);
        let mut slices = Self { done: reader.time()?, spans: Vec::new() };
        while !reader.is_empty() {
            let first = slices.spans.last().map_or(slices.done, |span| span.0).wrapping_add(reader.time()?);
            slices.spans.push((first, first.wrapping_add(reader.unsigned()?)));
        }
        Ok(slices)
    }

    /// `None` if there are none.
    pub fn encode(&self) -> Option<Vec<u8>> {
        let (mut out, mut earlier) = (Vec::new(), self.done);
        put_signed(&mut out, self.done.into());
        for &(first, last) in &self.spans {
            put_signed(&mut out, (first - std::mem::replace(&mut earlier, first)).into());
            put_unsigned(&mut out, last.abs_diff(first));
        }
        (!self.spans.is_empty()).then_some(out)
    }

    /// The next window that has a row.
    pub fn next_end(&self, grid: Grid) -> Option<i64> {
        self.spans.first().map(|(first, _)| grid.first_end(self.done).max(*first))
    }

    /// Fires each window that has a row and for which `ended` gives a firing, and retires the slices that are then over.
    ///
    /// `ended` is given the window's end, and the slot of its last slice. Gives whether any fired.
    pub fn fire(
        &mut self,
        grid: Grid,
        group: u32,
        buckets: &mut Buckets,
        mut ended: impl FnMut(i64, u32) -> Option<Firing>,
    ) -> bool {
        let (base, mut low, mut high, mut next) = (buckets.members.len(), 0, 0, self.next_end(grid));
        let mut has_fired = false;
        while let Some(end) = next {
            let count = high + self.spans[high..].partition_point(|(first, _)| *first <= end);
            let Some(firing) = ended(end, buckets.slots.intern(group, self.spans[count - 1])) else { break };
            buckets.members.extend(self.spans[high..count].iter().map(|&span| buckets.slots.intern(group, span)));
            buckets.firings.push(Firing { members: base + low..base + count, ..firing });
            (self.done, high, has_fired) = (end, count, true);
            low += self.spans[low..high].iter().take_while(|(_, last)| *last <= end).count();
            next = self.spans.get(low).map(|(first, _)| (end + grid.slide).max(*first));
        }
        if has_fired {
            let over = self.spans.extract_if(..high, |(_, last)| *last <= self.done);
            buckets.retired.extend(over.map(|span| buckets.slots.intern(group, span)));
        }
        has_fired
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Golden: users' stores hold these.
    #[test]
    fn stored_bytes() {
        let slices = Slices { done: 5, spans: vec![(4, 8), (6, 6)] };
        assert_eq!(slices.encode().unwrap(), [10, 1, 4, 4, 0]);
        assert_eq!(Slices::decode(&[10, 1, 4, 4, 0]).unwrap(), slices);
    }

    #[test]
    fn fuzz_slices() {
        crate::base::fuzz(&[&[10, 1, 4, 4, 0]], |head| Slices::decode(head).is_ok());
    }
}
