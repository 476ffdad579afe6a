//! A whole query: `WITH`, `ORDER BY` and `LIMIT`.

use super::scope::{Bound, Named, Names, find, unknown_column};
use crate::{
    base::{Result, excerpt},
    data::{Field, Type},
    expr::direction,
    sql::{
        calls::{Ranking, SortKey},
        parse::Purpose,
        planner::Planner,
        relation::{Relation, Top},
        scalar::{binary, null, number, reference},
    },
};
use datafusion_sql::sqlparser::ast::{
    BinaryOperator, Expr, LimitClause, OrderByExpr, OrderByKind, OrderBySort, Query, SetExpr, Value, With,
};
use std::collections::HashSet;

/// Which of a query's rows are wanted.
pub(in crate::sql) struct Limit {
    pub rows: u64,
    pub offset: u64,
    ranking: Ranking,
}

/// More rows than any query has.
const ALL_ROWS: u64 = i64::MAX as u64;

/// A query that is answered once, and so has an order.
pub(in crate::sql) struct BoundQuery {
    pub relation: Relation,
    /// Each field of the answer, with its column in the relation.
    pub outputs: Vec<(String, Field)>,
    pub order: Vec<SortKey>,
    /// Set if the query has a limit and no order. Any rows will then do, so the relation does not choose them.
    pub limit: Option<Limit>,
}

impl Planner<'_> {
    /// Gives the view's relation, and each of the view's fields with its column there.
    pub(in crate::sql) fn bind(&mut self) -> Result<(Relation, Vec<(String, Field)>)> {
        let query = &self.sql.query;
        let Bound { relation, outputs } = self.query(query, Names::None)?;
        for (index, Named { name, .. }) in outputs.iter().enumerate() {
            if outputs[..index].iter().any(|earlier| earlier.name == *name) {
                let message = format!("two of its columns are called {}. Give one another name with AS", excerpt(name));
                return Err(self.sql.refuse(query, message));
            }
        }
        if outputs.is_empty() {
            return Err(self.sql.refuse(query, "a view needs a column. Name one after SELECT"));
        }
        Ok((relation, outputs.into_iter().map(|output| (output.name, output.column)).collect()))
    }

    /// As [`Self::bind`], for a query. A column whose name is taken gets a number after it.
    pub(in crate::sql) fn bind_query(&mut self) -> Result<BoundQuery> {
        let query = &self.sql.query;
        let (mut bound, order) = self.unlimited(query, Names::None)?;
        let mut limit = self.limit(query)?;
        if let Some(limit) = limit.take_if(|_| !order.is_empty()) {
            self.apply_limit(&mut bound, order.clone(), &limit);
        }
        let mut outputs = Vec::<(String, Field)>::new();
        let mut taken = HashSet::new();
        for Named { name, column, .. } in &bound.outputs {
            let numbered = (2..).map(|number| format!("{name}_{number}"));
            let own = [name.clone()].into_iter().chain(numbered).find(|own| taken.insert(own.clone()));
            outputs.push((own.expect("some number is free"), column.clone()));
        }
        if outputs.is_empty() {
            return Err(self.sql.refuse(query, "a query needs a column. Name one after SELECT"));
        }
        Ok(BoundQuery { relation: bound.relation, outputs, order, limit })
    }

    pub(super) fn query(&mut self, query: &Query, outer: Names<'_>) -> Result<Bound> {
        let (mut bound, order) = self.unlimited(query, outer)?;
        // A relation has no order, so without a limit `ORDER BY` changes nothing.
        if let Some(limit) = self.limit(query)? {
            self.apply_limit(&mut bound, order, &limit);
        }
        Ok(bound)
    }

    /// Binds all but the limit. Also gives the columns of `ORDER BY`.
    fn unlimited(&mut self, query: &Query, outer: Names<'_>) -> Result<(Bound, Vec<SortKey>)> {
        let Query { with, body, order_by, locks, for_clause, settings, format_clause, pipe_operators, .. } = query;
        let has_other_clause = for_clause.is_some() || settings.is_some() || format_clause.is_some();
        if has_other_clause || !locks.is_empty() || !pipe_operators.is_empty() {
            return Err(self.sql.refuse(query, "a query ends with its LIMIT. Remove the clause after that"));
        }
        let names = match with {
            Some(with) => {
                self.check_with(with)?;
                Names::With(&with.cte_tables, &outer)
            }
            None => outer,
        };
        let order = match order_by.as_ref().map(|order| (&order.kind, &order.interpolate)) {
            None => &[][..],
            Some((OrderByKind::Expressions(items), None)) => items,
            Some(_) => return Err(self.sql.refuse(query, "ORDER BY takes a list of expressions. Write each out")),
        };
        self.check_order(order)?;
        match &**body {
            SetExpr::Select(select) => self.select(select, order, names),
            other => {
                let bound = self.set(other, names)?;
                let order =
                    order.iter().map(|item| self.order_by_output(item, &bound.outputs)).collect::<Result<_>>()?;
                Ok((bound, order))
            }
        }
    }

    fn check_with(&self, with: &With) -> Result<()> {
        if with.recursive {
            let message = "WITH RECURSIVE is not built. For a depth that you know, write a join for each level";
            return Err(self.sql.refuse(with, message));
        }
        for (index, table) in with.cte_tables.iter().enumerate() {
            let name = &table.alias.name;
            if with.cte_tables[..index].iter().any(|earlier| earlier.alias.name.value == name.value) {
                return Err(self
                    .sql
                    .refuse_at(name.span, format!("WITH has {} twice. Rename one", excerpt(&name.value))));
            }
        }
        Ok(())
    }

    pub(super) fn check_order(&self, order: &[OrderByExpr]) -> Result<()> {
        for item in order {
            if item.with_fill.is_some() || matches!(item.options.sort, Some(OrderBySort::Using(_))) {
                return Err(self.sql.refuse(item, "ORDER BY takes only ASC, DESC, NULLS FIRST and NULLS LAST"));
            }
        }
        Ok(())
    }

    /// The index of the output that a number stands for, as in `ORDER BY 1`. `None` if the expression is no number.
    pub(super) fn ordinal(&self, syntax: &Expr, outputs: usize) -> Result<Option<usize>> {
        let Expr::Value(literal) = syntax else { return Ok(None) };
        let Value::Number(digits, _) = &literal.value else { return Ok(None) };
        match digits.parse::<usize>() {
            Ok(position) if (1..=outputs).contains(&position) => Ok(Some(position - 1)),
            _ => Err(self.sql.refuse(syntax, format!("there is no column number {digits}. The query has {outputs}"))),
        }
    }

    fn order_by_output(&self, item: &OrderByExpr, outputs: &[Named]) -> Result<SortKey> {
        let output = match (self.ordinal(&item.expr, outputs.len())?, &item.expr) {
            (Some(index), _) => Ok(&outputs[index]),
            (None, Expr::Identifier(name)) => {
                find(outputs, &name.value).and_then(|found| found.ok_or_else(|| unknown_column(&name.value, outputs)))
            }
            (None, _) => {
                Err("this ORDER BY takes only the query's own columns. Put the query in a subquery".to_owned())
            }
        };
        let output = output.map_err(|cause| self.sql.refuse(item, cause))?;
        Ok(SortKey { column: output.column.clone(), direction: direction(item) })
    }

    fn limit(&self, query: &Query) -> Result<Option<Limit>> {
        let (limit, offset) = match &query.limit_clause {
            None => (None, None),
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) if limit_by.is_empty() => {
                (limit.as_ref(), offset.as_ref())
            }
            Some(other) => return Err(self.sql.refuse(other, "write a limit as LIMIT n OFFSET m")),
        };
        let is_query = self.sql.purpose == Purpose::Query;
        // As in Postgres, a null is as good as none.
        let limit = limit.filter(|rows| !(is_query && **rows == null()));
        let offset = offset.filter(|offset| !(is_query && offset.value == null()));
        let skipped = offset.map_or(Ok(0), |offset| self.count(&offset.value))?;
        let (rows, ranking) = match (limit, &query.fetch) {
            (Some(rows), None) => (self.count(rows)?, Ranking::RowNumber),
            (None, Some(fetch)) if fetch.with_ties && query.order_by.is_none() => {
                return Err(self.sql.refuse(fetch, "WITH TIES needs an order. Add ORDER BY"));
            }
            (None, Some(fetch)) if !fetch.percent && (!fetch.with_ties || skipped == 0) => {
                let rows = fetch.quantity.as_ref().map_or(Ok(1), |rows| self.count(rows))?;
                (rows, if fetch.with_ties { Ranking::Rank } else { Ranking::RowNumber })
            }
            (_, Some(fetch)) => return Err(self.sql.refuse(fetch, "this FETCH is not built. Write LIMIT n OFFSET m")),
            (None, None) => match offset {
                Some(_) if is_query => (ALL_ROWS, Ranking::RowNumber),
                Some(offset) if skipped > 0 => {
                    return Err(self.sql.refuse(offset, "an OFFSET with no end can't be kept up. Add a LIMIT"));
                }
                _ => return Ok(None),
            },
        };
        Ok(Some(Limit { rows, offset: skipped, ranking }))
    }

    fn count(&self, syntax: &Expr) -> Result<u64> {
        if let Expr::Value(literal) = syntax
            && let Value::Number(digits, _) | Value::SingleQuotedString(digits) = &literal.value
            && let Ok(count @ 0..) = digits.parse::<i64>()
        {
            return Ok(count.unsigned_abs());
        }
        Err(self.sql.refuse(syntax, "LIMIT and OFFSET are whole numbers. Write one"))
    }

    fn apply_limit(&mut self, bound: &mut Bound, order: Vec<SortKey>, limit: &Limit) {
        let rank = (limit.offset > 0).then(|| self.column("position", Type::Int));
        let mut after_offset = Vec::new();
        if let Some(rank) = &rank {
            after_offset.push(self.scalar(binary(reference(rank), BinaryOperator::Gt, number(limit.offset))));
        }
        let top = Top {
            tie_breakers: bound.columns(),
            input: std::mem::take(&mut bound.relation),
            partition: Vec::new(),
            order,
            ranking: limit.ranking,
            limit: limit.rows + limit.offset,
            rank,
            closing: None,
        };
        bound.relation = Relation::Top(Box::new(top)).filter(after_offset);
    }
}
