//! The rows that a top-N shows of some partitions, with their ranks.

use super::rows::RowCoding;
use crate::{
    base::{Result, planted},
    data::Arena,
    sql::Ranking,
};
use std::ops::{ControlFlow, Range};

/// Which rows of a partition are its first.
pub(super) struct Ranks {
    /// Its key is the partition.
    pub coding: RowCoding,
    /// How many columns the `ORDER BY` has. Rows that agree in those are peers, and share a rank.
    pub order_len: usize,
    pub ranking: Ranking,
    pub limit: u64,
    /// Whether the output has the rank.
    pub are_shown: bool,
}

/// So many copies of a row, as the top-N emits them. The rank is 0 where it is not shown.
#[derive(Clone, Copy)]
pub(super) struct Ranked<'a> {
    pub row: &'a [u8],
    pub rank: u64,
    pub copies: i64,
}

/// It is given one partition after the other, and the rows of each in order.
pub(super) struct FirstRows<'a> {
    ranks: &'a Ranks,
    rows: Arena,
    /// For each row, its weight and the rank of its first copy.
    places: Vec<(i64, u64)>,
    /// Where the rows of each partition end.
    ends: Vec<usize>,
    /// The copies so far of the partition that has not ended.
    copies_before: u64,
}

impl<'a> FirstRows<'a> {
    pub fn new(ranks: &'a Ranks) -> Self {
        Self { ranks, rows: Arena::default(), places: Vec::new(), ends: Vec::new(), copies_before: 0 }
    }

    /// Takes the next row, or breaks off if that is not among the first.
    pub fn take(&mut self, row: &[u8], weight: i64) -> Result<ControlFlow<()>> {
        let Ok(copies @ 1..) = u64::try_from(weight) else { return Ok(ControlFlow::Continue(())) };
        let rank = self.next_rank(row)?;
        if rank > self.ranks.limit {
            return Ok(ControlFlow::Break(()));
        }
        self.copies_before = self.copies_before.saturating_add(copies);
        self.rows.push(Some(row));
        self.places.push((weight, rank));
        Ok(ControlFlow::Continue(()))
    }

    fn next_rank(&self, row: &[u8]) -> Result<u64> {
        let Ranks { coding, order_len, ranking, .. } = self.ranks;
        let number = self.copies_before.saturating_add(1);
        if *ranking == Ranking::RowNumber || number == 1 {
            return Ok(number);
        }
        let last = self.places.len() - 1;
        let (_, last_rank) = self.places[last];
        Ok(if self.rows.bytes(last).starts_with(coding.start_of(row, *order_len)?) {
            last_rank
        } else if *ranking == Ranking::DenseRank || planted!(RankIsDense) {
            last_rank + 1
        } else {
            number
        })
    }

    pub fn end_partition(&mut self) {
        self.ends.push(self.places.len());
        self.copies_before = 0;
    }

    pub fn memory(&self) -> usize {
        self.rows.memory() + size_of_val(&*self.places)
    }

    fn indices(&self, partition: usize) -> Range<usize> {
        partition.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[partition]
    }

    /// A partition's rows with their whole weights, as its bag has them.
    pub fn weighted(&self, partition: usize) -> impl Iterator<Item = (&[u8], i64)> {
        self.indices(partition).map(|index| (self.rows.bytes(index), self.places[index].0))
    }

    /// What a partition gives, in order of the rows and then of their ranks.
    pub fn ranked(&self, partition: usize) -> impl Iterator<Item = Ranked<'_>> {
        let Ranks { ranking, limit, are_shown, .. } = *self.ranks;
        self.indices(partition).flat_map(move |index| {
            let row = self.rows.bytes(index);
            let (weight, rank) = self.places[index];
            // Only `row_number` tells the copies of a row apart, and so may leave some out.
            let last_number = (rank - 1).saturating_add(weight.unsigned_abs()).min(limit);
            let (ranks, copies) = match (ranking, are_shown) {
                (Ranking::RowNumber, true) => (rank..=last_number, 1),
                (Ranking::RowNumber, false) => (0..=0, (last_number - rank + 1) as i64),
                (_, true) => (rank..=rank, weight),
                (_, false) => (0..=0, weight),
            };
            ranks.map(move |rank| Ranked { row, rank, copies })
        })
    }
}
