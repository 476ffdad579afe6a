//! `min`, `max`, `min_by` and `max_by`: one whole row of each partition of each batch.

use super::order_by::{OrderBy, Rank};
use crate::{
    base::{Result, users_code},
    data::{Chunk, Fields, Tuple, Value},
    logical::{Context, Derived, Doubt, Lowering, Operation},
    runtime::{Operator, Output},
    topology::Stream,
};
use async_trait::async_trait;
use std::{cmp::Ordering, sync::Arc};

impl Stream {
    /// Keeps the row with the least value of a field, in each partition of each batch.
    ///
    /// Here and in its kin, nulls are skipped, and the last of a tie wins.
    pub fn min_by(&self, field: &str) -> Self {
        self.step(BestNode { wanted: Wanted::Least, by: Criterion::Field(field.to_owned()) })
    }

    /// Keeps the row with the greatest value of a field, in each partition of each batch.
    pub fn max_by(&self, field: &str) -> Self {
        self.step(BestNode { wanted: Wanted::Greatest, by: Criterion::Field(field.to_owned()) })
    }

    /// As [`Self::min_by`], with a comparator of the field's values.
    pub fn min_by_with(
        &self,
        field: &str,
        compare: impl Fn(&Value<'_>, &Value<'_>) -> Ordering + Send + Sync + 'static,
    ) -> Self {
        self.step(BestNode { wanted: Wanted::Least, by: Criterion::Values(field.to_owned(), Arc::new(compare)) })
    }

    /// As [`Self::max_by`], with a comparator of the field's values.
    pub fn max_by_with(
        &self,
        field: &str,
        compare: impl Fn(&Value<'_>, &Value<'_>) -> Ordering + Send + Sync + 'static,
    ) -> Self {
        self.step(BestNode { wanted: Wanted::Greatest, by: Criterion::Values(field.to_owned(), Arc::new(compare)) })
    }

    /// Keeps the least row by a comparator, in each partition of each batch.
    pub fn min(&self, compare: impl Fn(&Tuple<'_>, &Tuple<'_>) -> Result<Ordering> + Send + Sync + 'static) -> Self {
        self.step(BestNode { wanted: Wanted::Least, by: Criterion::Rows(Arc::new(compare)) })
    }

    /// Keeps the greatest row by a comparator, in each partition of each batch.
    pub fn max(&self, compare: impl Fn(&Tuple<'_>, &Tuple<'_>) -> Result<Ordering> + Send + Sync + 'static) -> Self {
        self.step(BestNode { wanted: Wanted::Greatest, by: Criterion::Rows(Arc::new(compare)) })
    }

    /// As [`Self::min`], by an `ORDER BY` list such as `amount DESC, id`.
    pub fn min_sql(&self, order: &str) -> Self {
        self.step(BestNode { wanted: Wanted::Least, by: Criterion::Order(order.to_owned()) })
    }

    /// As [`Self::max`], by an `ORDER BY` list.
    pub fn max_sql(&self, order: &str) -> Self {
        self.step(BestNode { wanted: Wanted::Greatest, by: Criterion::Order(order.to_owned()) })
    }
}

type CompareRows = Arc<dyn Fn(&Tuple<'_>, &Tuple<'_>) -> Result<Ordering> + Send + Sync>;
type CompareValues = Arc<dyn Fn(&Value<'_>, &Value<'_>) -> Ordering + Send + Sync>;

#[derive(Clone, Copy)]
enum Wanted {
    Least,
    Greatest,
}

enum Criterion {
    Field(String),
    Values(String, CompareValues),
    Order(String),
    Rows(CompareRows),
}

struct BestNode {
    wanted: Wanted,
    by: Criterion,
}

impl BestNode {
    fn bind(&self, context: &Context<'_>) -> Result<Ranking> {
        Ok(match &self.by {
            Criterion::Order(order) => Ranking::Order(OrderBy::parse(order, &context.scope())?),
            Criterion::Field(field) => {
                context.fields().index_of(field)?;
                let quoted = format!("\"{}\"", field.replace('"', "\"\""));
                Ranking::Order(OrderBy::parse(&quoted, &context.scope())?)
            }
            Criterion::Rows(compare) => Ranking::Comparator { compare: compare.clone(), skips_nulls_of: None },
            Criterion::Values(field, compare) => {
                let column = context.fields().index_of(field)?;
                let compare = compare.clone();
                let compare = move |a: &Tuple<'_>, b: &Tuple<'_>| Ok(compare(&a.get(column)?, &b.get(column)?));
                Ranking::Comparator { compare: Arc::new(compare), skips_nulls_of: Some(column) }
            }
        })
    }
}

impl Operation for BestNode {
    fn name(&self) -> &'static str {
        match (self.wanted, &self.by) {
            (Wanted::Least, Criterion::Field(_) | Criterion::Values(..)) => "min_by",
            (Wanted::Greatest, Criterion::Field(_) | Criterion::Values(..)) => "max_by",
            (Wanted::Least, Criterion::Order(_) | Criterion::Rows(_)) => "min",
            (Wanted::Greatest, Criterion::Order(_) | Criterion::Rows(_)) => "max",
        }
    }

    fn arguments(&self) -> String {
        match &self.by {
            Criterion::Field(text) | Criterion::Order(text) => text.clone(),
            Criterion::Values(field, _) => format!("{field}, by a Rust comparator"),
            Criterion::Rows(_) => "a Rust comparator".to_owned(),
        }
    }

    fn derive(&self, context: &Context<'_>) -> Result<Derived> {
        self.bind(context)?;
        let doubt = Doubt::per_batch(
            "every batch has a winner of its own",
            "Use `persistent_aggregate` or `window`, with min, max or last_value(x ORDER BY y)",
        );
        Ok(Derived::from(context.input().per_batch(context.label)).doubting([doubt]))
    }

    fn lower(&self, context: &Context<'_>, lowering: &mut Lowering<'_>) -> Result<()> {
        let loses = match self.wanted {
            Wanted::Least => Ordering::Greater,
            Wanted::Greatest => Ordering::Less,
        };
        lowering.stateless(Best { ranking: self.bind(context)?, fields: context.fields().clone(), loses, best: None });
        Ok(())
    }
}

#[derive(Clone)]
enum Ranking {
    Order(OrderBy),
    Comparator { compare: CompareRows, skips_nulls_of: Option<usize> },
}

#[derive(Clone)]
struct Best {
    ranking: Ranking,
    fields: Fields,
    /// How a row compares with the best so far when it loses. A tie wins.
    loses: Ordering,
    best: Option<BestRow>,
}

#[derive(Clone)]
struct BestRow {
    row: Chunk,
    /// Empty where a comparator ranks the rows.
    rank: Vec<u8>,
}

impl Best {
    /// The row of a chunk that is the best so far, if one is.
    fn by_comparator(
        &self,
        compare: &CompareRows,
        skips_nulls_of: Option<usize>,
        chunk: &Chunk,
    ) -> Result<Option<usize>> {
        let columns = chunk.views(&self.fields);
        let earlier = self.best.as_ref().map(|best| best.row.views(&self.fields));
        let mut best = earlier.as_ref().map(|columns| Tuple::new(columns, &self.fields, 0));
        let mut winner = None;
        for row in 0..chunk.len() {
            if skips_nulls_of.is_some_and(|column| columns[column].get(row).is_null()) {
                continue;
            }
            let tuple = Tuple::new(&columns, &self.fields, row);
            let wins = match &best {
                Some(best) => compare(&tuple, best)? != self.loses,
                None => true,
            };
            if wins {
                best = Some(tuple);
                winner = Some(row);
            }
        }
        Ok(winner)
    }

    /// As [`Self::by_comparator`], given each row's rank.
    fn by_ranks(&self, ranks: &[Rank]) -> Option<usize> {
        let mut best = self.best.as_ref().map(|best| &best.rank);
        let mut winner = None;
        for (row, rank) in ranks.iter().enumerate() {
            if !rank.has_null && best.is_none_or(|best| rank.bytes.cmp(best) != self.loses) {
                best = Some(&rank.bytes);
                winner = Some(row);
            }
        }
        winner
    }

    fn keep(&mut self, chunk: &Chunk, row: usize, rank: Vec<u8>) -> Result<()> {
        self.best = Some(BestRow { row: chunk.take(&vec![row as u32].into())?, rank });
        Ok(())
    }
}

#[async_trait]
impl Operator for Best {
    fn push(&mut self, chunk: Chunk, out: &mut Output<'_>) -> Result<()> {
        match &self.ranking {
            Ranking::Comparator { compare, skips_nulls_of } => {
                if let Some(row) = users_code(|| self.by_comparator(compare, *skips_nulls_of, &chunk))? {
                    self.keep(&chunk, row, Vec::new())?;
                }
            }
            Ranking::Order(order) => {
                let (chunk, mut ranks) = order.rank(chunk, out)?;
                if let Some(row) = self.by_ranks(&ranks) {
                    self.keep(&chunk, row, ranks.swap_remove(row).bytes)?;
                }
            }
        }
        Ok(())
    }

    async fn finish(&mut self, out: &mut Output<'_>) -> Result<()> {
        match self.best.take() {
            Some(best) => out.emit(best.row),
            None => Ok(()),
        }
    }
}
