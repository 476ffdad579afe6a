//! Ranks rows by an `ORDER BY` list.

use crate::{
    base::Result,
    data::{Chunk, Column},
    expr::{Expression, Scope, Sql},
    runtime::Output,
    state::{key, key::Direction},
};

#[derive(Clone, Default)]
pub(super) struct OrderBy(Vec<(Expression, Direction)>);

/// A row's place in an order.
#[derive(Clone, Default)]
pub(super) struct Rank {
    /// They sort as the row does.
    pub bytes: Vec<u8>,
    pub has_null: bool,
}

impl OrderBy {
    pub fn parse(text: &str, scope: &Scope) -> Result<Self> {
        let mut items = Vec::new();
        for (sql, direction) in Sql::parse_order(text, &scope.fields)? {
            items.push((Expression::new(&sql, scope)?, direction));
        }
        Ok(Self(items))
    }

    /// Gives the rows for which each expression has a value, and their ranks. The other rows follow `on_error`.
    pub fn rank(&self, mut chunk: Chunk, out: &mut Output<'_>) -> Result<(Chunk, Vec<Rank>)> {
        let width = chunk.columns.len();
        for (expression, _) in &self.0 {
            chunk = out.append(expression, chunk)?;
        }
        let mut ranks = vec![Rank::default(); chunk.len()];
        for (array, (expression, direction)) in chunk.columns.split_off(width).iter().zip(&self.0) {
            let column = Column::new(array, &expression.ty);
            for (row, rank) in ranks.iter_mut().enumerate() {
                let value = column.get(row);
                key::encode_ordered(&mut rank.bytes, &value, *direction);
                rank.has_null |= value.is_null();
            }
        }
        Ok((chunk, ranks))
    }
}
