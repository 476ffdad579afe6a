//! Subqueries in expressions. Each is joined to the rows that the expression is over, and gives way to a column.

use super::{
    guard::Guard,
    rewrite::{has_part, rewrite},
    scope::{Bound, Names},
};
use crate::{
    base::{Result, planted},
    data::Type,
    expr::call,
    sql::{
        calls::{AggregateFunction, Call},
        keys::has_at_most_one_row,
        planner::{IS_SINGLE_ROW, Planner},
        relation::{JoinKind, Relation},
        scalar::{Scalar, binary, boolean, case, null, operands, reference},
    },
};
use datafusion_sql::sqlparser::ast::{BinaryOperator, CaseWhen, Expr, Query, UnaryOperator};

pub(super) fn is_subquery(part: &Expr) -> bool {
    matches!(part, Expr::Subquery(_) | Expr::Exists { .. } | Expr::InSubquery { .. })
}

/// A value that is compared with each row of a subquery, as by `IN`, `ANY` or `ALL`.
struct Comparison<'a> {
    /// Several make a row.
    values: Vec<Expr>,
    operator: BinaryOperator,
    query: &'a Query,
    /// The result is the opposite of whether any row passes.
    is_negated: bool,
}

impl<'a> Comparison<'a> {
    fn of(part: &'a Expr) -> Option<Self> {
        let (value, operator, query, is_negated) = match part {
            Expr::InSubquery { expr, subquery, negated } => (expr, BinaryOperator::Eq, subquery, *negated),
            Expr::AnyOp { left, compare_op, right, .. } if let Expr::Subquery(query) = &**right => {
                (left, compare_op.clone(), query, false)
            }
            Expr::AllOp { left, compare_op, right } if let Expr::Subquery(query) = &**right => {
                (left, opposite(compare_op)?, query, true)
            }
            _ => return None,
        };
        let values = if let Expr::Tuple(values) = &**value { values.clone() } else { vec![(**value).clone()] };
        Some(Self { values, operator, query, is_negated })
    }
}

fn opposite(operator: &BinaryOperator) -> Option<BinaryOperator> {
    use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
    let pairs = [(Eq, NotEq), (NotEq, Eq), (Lt, GtEq), (GtEq, Lt), (Gt, LtEq), (LtEq, Gt)];
    pairs.into_iter().find(|(known, _)| known == operator).map(|(_, opposite)| opposite)
}

fn not_if(is_negated: bool, value: Expr) -> Expr {
    if is_negated { Expr::UnaryOp { op: UnaryOperator::Not, expr: Box::new(value) } } else { value }
}

fn is_null(value: Expr) -> Expr {
    Expr::IsNull(Box::new(value))
}

impl Planner<'_> {
    /// Keeps the rows that meet a condition whose names are resolved. Its parts with no subquery go first.
    pub(super) fn filter(&mut self, relation: &mut Relation, condition: &Expr, names: Names<'_>) -> Result<()> {
        let (with_subqueries, plain): (Vec<&Expr>, Vec<&Expr>) =
            operands(condition, &BinaryOperator::And).into_iter().partition(|part| has_part(part, is_subquery));
        let plain = plain.into_iter().map(|part| self.condition(part.clone())).collect::<Result<_>>()?;
        relation.wrap(|rows| rows.filter(plain));
        for part in with_subqueries {
            if let Expr::Exists { subquery, negated } = part {
                let right = self.rows_only(subquery, names)?;
                relation
                    .wrap(|rows| rows.join(if *negated { JoinKind::Anti } else { JoinKind::Semi }, right, Vec::new()));
            } else if let Some(mut comparison) = Comparison::of(part)
                && !comparison.is_negated
            {
                self.join_subqueries_of_values(relation, &mut comparison, &Guard::default(), names)?;
                let (right, passes) = self.compared_rows(&comparison, names)?;
                relation.wrap(|rows| rows.join(JoinKind::Semi, right.relation, vec![passes]));
            } else {
                let mut part = part.clone();
                self.join_subqueries(relation, &mut part, names)?;
                let condition = self.condition(part)?;
                relation.wrap(|rows| rows.filter(vec![condition]));
            }
        }
        Ok(())
    }

    /// Rids an expression of its subqueries. Each row of the relation stays, and gets the columns that stand for them.
    pub(super) fn join_subqueries(
        &mut self,
        relation: &mut Relation,
        syntax: &mut Expr,
        names: Names<'_>,
    ) -> Result<()> {
        self.join_guarded(relation, syntax, &Guard::default(), names)
    }

    fn join_guarded(
        &mut self,
        relation: &mut Relation,
        syntax: &mut Expr,
        guard: &Guard,
        names: Names<'_>,
    ) -> Result<()> {
        rewrite(syntax, |part| {
            if let Some(mut comparison) = Comparison::of(part) {
                self.join_subqueries_of_values(relation, &mut comparison, guard, names)?;
                return Ok(Some(not_if(comparison.is_negated, self.passes_any(relation, &comparison, guard, names)?)));
            }
            match part {
                Expr::Subquery(query) => self.single_value(relation, query, guard, names).map(Some),
                Expr::Exists { subquery, negated } => {
                    let mut right = self.rows_only(subquery, names)?;
                    self.guard_subquery(relation, &mut right, guard)?;
                    Ok(Some(not_if(*negated, self.mark(relation, right, Vec::new()))))
                }
                Expr::Case { .. } | Expr::BinaryOp { op: BinaryOperator::And | BinaryOperator::Or, .. }
                    if has_part(part, is_subquery) =>
                {
                    self.join_in_turn(relation, part.clone(), guard, names).map(Some)
                }
                _ => Ok(None),
            }
        })
    }

    /// Joins the subqueries of a `CASE`, an `AND` or an `OR`, in which each part guards those after it.
    fn join_in_turn(
        &mut self,
        relation: &mut Relation,
        mut syntax: Expr,
        guard: &Guard,
        names: Names<'_>,
    ) -> Result<Expr> {
        match &mut syntax {
            Expr::BinaryOp { left, op, right } => {
                self.join_guarded(relation, left, guard, names)?;
                let is_open =
                    if *op == BinaryOperator::And { guard.and_not_false(left) } else { guard.and_not_true(left) };
                self.join_guarded(relation, right, &is_open, names)?;
            }
            Expr::Case { operand, conditions, else_result, .. } => {
                if let Some(operand) = operand {
                    self.join_guarded(relation, operand, guard, names)?;
                }
                let mut is_open = guard.clone();
                for CaseWhen { condition, result } in conditions {
                    self.join_guarded(relation, condition, &is_open, names)?;
                    let holds = match operand {
                        Some(operand) => binary((**operand).clone(), BinaryOperator::Eq, condition.clone()),
                        None => condition.clone(),
                    };
                    self.join_guarded(relation, result, &is_open.and(holds.clone()), names)?;
                    is_open = is_open.and_not_true(&holds);
                }
                if let Some(otherwise) = else_result {
                    self.join_guarded(relation, otherwise, &is_open, names)?;
                }
            }
            _ => unreachable!("no other expression guards its parts"),
        }
        Ok(syntax)
    }

    fn join_subqueries_of_values(
        &mut self,
        relation: &mut Relation,
        comparison: &mut Comparison<'_>,
        guard: &Guard,
        names: Names<'_>,
    ) -> Result<()> {
        for value in &mut comparison.values {
            self.join_guarded(relation, value, guard, names)?;
            self.guard_value(value, guard);
        }
        Ok(())
    }

    /// A subquery without the columns that it computes last, since `EXISTS` does not look at them.
    fn rows_only(&mut self, query: &Query, names: Names<'_>) -> Result<Relation> {
        Ok(match self.query(query, names)?.relation {
            Relation::Map { input, .. } => *input,
            other => other,
        })
    }

    /// Gives whether `right` has a row that meets the conditions.
    fn mark(&mut self, relation: &mut Relation, right: Relation, conditions: Vec<Scalar>) -> Expr {
        let mark = self.column("found", Type::Bool);
        relation.wrap(|rows| rows.join(JoinKind::Mark(mark.clone()), right, conditions));
        reference(&mark)
    }

    fn subquery_of_width(&mut self, query: &Query, width: usize, names: Names<'_>) -> Result<Bound> {
        let bound = self.query(query, names)?;
        if bound.outputs.len() != width {
            let message = format!("this subquery has {} columns. Select just {width}", bound.outputs.len());
            return Err(self.sql.refuse(query, message));
        }
        Ok(bound)
    }

    /// A comparison's subquery, and the condition that one of its rows passes.
    fn compared_rows(&mut self, comparison: &Comparison<'_>, names: Names<'_>) -> Result<(Bound, Scalar)> {
        let Comparison { values, operator, query, .. } = comparison;
        if values.len() > 1 && *operator != BinaryOperator::Eq {
            return Err(self.sql.refuse(*query, "rows are compared with a subquery only by IN. Use EXISTS"));
        }
        let right = self.subquery_of_width(query, values.len(), names)?;
        let mut parts = Vec::new();
        for (value, column) in values.iter().zip(right.columns()) {
            parts.push(self.condition(binary(value.clone(), operator.clone(), reference(&column)))?);
        }
        Ok((right, Scalar::all(&parts)))
    }

    /// Gives true if some row passes, null if none does and a null leaves that open for some, and else false.
    fn passes_any(
        &mut self,
        relation: &mut Relation,
        comparison: &Comparison<'_>,
        guard: &Guard,
        names: Names<'_>,
    ) -> Result<Expr> {
        let (mut right, passes) = self.compared_rows(comparison, names)?;
        self.guard_subquery(relation, &mut right.relation, guard)?;
        let has_passed = self.mark(relation, right.relation, vec![passes]);
        let (mut right, passes) = self.compared_rows(comparison, names)?;
        self.guard_subquery(relation, &mut right.relation, guard)?;
        let is_open = if let [value] = &comparison.values[..] {
            // This is null for no rows. It changes so seldom that the outer rows are hardly ever read again for it.
            let has_null = self.column("has_null", Type::Bool);
            let value_is_null = is_null(reference(&right.outputs[0].column));
            let value_is_null = self.compute(&mut right.relation, value_is_null, "is_null")?;
            let total =
                right.relation.total(vec![Call::new(AggregateFunction::Max, Some(value_is_null), has_null.clone())]);
            relation.wrap(|rows| rows.join(JoinKind::Left, total, Vec::new()));
            let has_rows = not_if(true, is_null(reference(&has_null)));
            binary(
                has_rows,
                BinaryOperator::And,
                binary(reference(&has_null), BinaryOperator::Or, is_null(value.clone())),
            )
        } else {
            let is_open = self.scalar(is_null(passes.syntax));
            self.mark(relation, right.relation, vec![is_open])
        };
        let unknown = if planted!(NullIsNotIn) { boolean(false) } else { null() };
        Ok(case([(has_passed, boolean(true)), (is_open, unknown)], Some(boolean(false))))
    }

    /// A subquery that stands for one value: null if it has no row, and an error if it has several.
    fn single_value(
        &mut self,
        relation: &mut Relation,
        query: &Query,
        guard: &Guard,
        names: Names<'_>,
    ) -> Result<Expr> {
        let Bound { relation: mut right, mut outputs } = self.subquery_of_width(query, 1, names)?;
        self.guard_subquery(relation, &mut right, guard)?;
        let value = outputs.remove(0).column;
        if has_at_most_one_row(&right, self) {
            relation.wrap(|rows| rows.join(JoinKind::Left, right, Vec::new()));
            return Ok(reference(&value));
        }
        let count = self.column("rows", Type::Int);
        let only = self.column(&format!("({query})"), value.ty.clone());
        self.note_local_time(&only, self.is_local_time(&value));
        let total = right.total(vec![
            Call::new(AggregateFunction::Count, None, count.clone()),
            Call::new(AggregateFunction::Min, Some(value), only.clone()),
        ]);
        relation.wrap(|rows| rows.join(JoinKind::Left, total, Vec::new()));
        Ok(case([(call(IS_SINGLE_ROW, [reference(&count)]), reference(&only))], None))
    }
}
