//! Picking whole rows by an order: `min`, `max`, `min_by`, `max_by` and `first_n`.

use crate::{
    base::{Result, users_code},
    data::{CHUNK_ROWS, Chunk, Column, Fields, Tuple},
    expr::Expression,
    runtime::{HeldMemory, Operator, Output},
    state::key::{self, Direction},
};
use arrow::array::UInt32Array;
use async_trait::async_trait;
use std::{cmp::Ordering, sync::Arc};

type Comparator = dyn Fn(&Tuple<'_>, &Tuple<'_>) -> Result<Ordering> + Send + Sync;

#[derive(Clone)]
pub(crate) enum Ranking {
    Order(Vec<(Expression, Direction)>),
    /// With the field whose nulls are skipped, if there is one.
    Comparator(Arc<Comparator>, Option<usize>),
}

/// Bytes that sort as a row does, and whether its order has a null.
type Rank = (Vec<u8>, bool);

/// The rows that have a value for each expression, and their ranks.
fn rank(order: &[(Expression, Direction)], mut chunk: Chunk, out: &mut Output<'_>) -> Result<(Chunk, Vec<Rank>)> {
    let width = chunk.columns.len();
    for (expression, _) in order {
        let values;
        (chunk, values) = out.evaluate(expression, chunk)?;
        chunk.columns.push(values);
    }
    let mut ranks = vec![(Vec::new(), false); chunk.len()];
    for (array, (expression, direction)) in chunk.columns.split_off(width).iter().zip(order) {
        let column = Column::new(array, &expression.ty);
        for (row, (bytes, has_null)) in ranks.iter_mut().enumerate() {
            let value = column.get(row);
            key::encode_ordered(bytes, &value, *direction);
            *has_null |= value.is_null();
        }
    }
    Ok((chunk, ranks))
}

/// One row a partition and batch. Nulls are skipped, and the last of a tie wins.
#[derive(Clone)]
pub(crate) struct Best {
    ranking: Ranking,
    fields: Fields,
    /// How a row compares with the best so far when it loses.
    worse: Ordering,
    best: Option<(Chunk, Vec<u8>)>,
}

impl Best {
    pub fn new(ranking: Ranking, fields: Fields, wants_greatest: bool) -> Self {
        Self { ranking, fields, worse: if wants_greatest { Ordering::Less } else { Ordering::Greater }, best: None }
    }

    fn by_comparator(
        &self,
        compare: &Comparator,
        skips_nulls_of: Option<usize>,
        chunk: &Chunk,
    ) -> Result<Option<usize>> {
        let (columns, earlier) =
            (chunk.views(&self.fields), self.best.as_ref().map(|(best, _)| best.views(&self.fields)));
        let (mut best, mut winner) = (earlier.as_ref().map(|columns| Tuple::new(columns, &self.fields, 0)), None);
        for row in (0..chunk.len()).filter(|&row| skips_nulls_of.is_none_or(|field| !columns[field].get(row).is_null()))
        {
            let tuple = Tuple::new(&columns, &self.fields, row);
            if best.map(|best| compare(&tuple, &best)).transpose()? != Some(self.worse) {
                (best, winner) = (Some(tuple), Some(row));
            }
        }
        Ok(winner)
    }
}

#[async_trait]
impl Operator for Best {
    fn push(&mut self, mut chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        let mut winner = None;
        match &self.ranking {
            Ranking::Comparator(compare, field) => {
                winner = users_code(|| self.by_comparator(&**compare, *field, &chunk))?.map(|row| (row, Vec::new()));
            }
            Ranking::Order(order) => {
                let ranks;
                (chunk, ranks) = rank(order, chunk, out)?;
                for (row, (bytes, has_null)) in ranks.into_iter().enumerate() {
                    let best = winner.as_ref().map(|(_, best)| best).or(self.best.as_ref().map(|(_, best)| best));
                    if !has_null && best.is_none_or(|best| bytes.cmp(best) != self.worse) {
                        winner = Some((row, bytes));
                    }
                }
            }
        }
        if let Some((row, bytes)) = winner {
            self.best = Some((chunk.take(&vec![row as u32].into())?, bytes));
        }
        Ok(())
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        self.best.take().map_or(Ok(()), |(best, _)| out.emit(best))
    }
}

/// A partition's first rows by an order. Ties, and all rows where there is no order, go by arrival.
pub(crate) struct FirstN {
    n: usize,
    order: Vec<(Expression, Direction)>,
    fields: Fields,
    chunks: Vec<Chunk>,
    ranks: Vec<Vec<u8>>,
    held: HeldMemory,
}

impl FirstN {
    pub fn new(n: usize, order: Vec<(Expression, Direction)>, fields: Fields) -> Self {
        Self { n, order, fields, chunks: Vec::new(), ranks: Vec::new(), held: HeldMemory::default() }
    }

    fn keep_first(&mut self) -> Result<()> {
        let mut rows: Vec<usize> = (0..self.ranks.len()).collect();
        rows.sort_by_key(|&row| &self.ranks[row]);
        rows.truncate(self.n);
        self.ranks = rows.iter().map(|&row| std::mem::take(&mut self.ranks[row])).collect();
        self.chunks = vec![
            Chunk::concat(&self.chunks, &self.fields)?
                .take(&rows.iter().map(|&row| row as u32).collect::<UInt32Array>())?,
        ];
        Ok(())
    }
}

#[async_trait]
impl Operator for FirstN {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        let (chunk, ranks) = rank(&self.order, chunk, out)?;
        self.chunks.push(chunk);
        self.ranks.extend(ranks.into_iter().map(|(bytes, _)| bytes));
        if self.ranks.len() / 2 > self.n {
            self.keep_first()?;
        }
        self.held.set(self.chunks.iter().map(Chunk::memory).sum::<usize>() + 2 * size_of_val(&*self.ranks), out)
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        self.keep_first()?;
        self.chunks.remove(0).split(CHUNK_ROWS)?.into_iter().try_for_each(|chunk| out.emit(chunk))
    }
}
